package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

func (q *queueCommand) print(cmd *cobra.Command, snapshot *queue.Queues, only *run.Run) error {
	listing := snapshot.Listing(only)
	if q.format != asText {
		return q.format.write(cmd.OutOrStdout(), listing)
	}
	if len(listing.Groups)+len(listing.Unplaced)+len(listing.Retries) == 0 {
		newScreen(cmd.ErrOrStderr()).linef(plain, "%s", whyEmpty(snapshot, only))
	}
	s := newScreen(cmd.OutOrStdout())
	if n := len(listing.HeldTasks); n > 0 {
		s.linef(plain, "%s has %s.", nameOf(only.Kind, "", only.Name, false), display.Count(n, "held task"))
	}
	for _, g := range listing.Groups {
		s.linef(bold, "%s %s: %s (%s)", g.ControlKind, g.Control, g.Key, describeGroup(g))
		if g.Message != "" {
			s.linef(plain, "  Message: %s", g.Message)
		}
		if len(g.Resources) > 0 {
			uses := mapped(g.Resources, func(r queue.Resource) string { return fmt.Sprintf("%s %s of %s", r.Name, r.Used, r.Capacity) })
			heading := "In use"
			if g.Partial {
				heading += " by this namespace"
			}
			s.linef(plain, "  %s: %s", heading, strings.Join(uses, ", "))
		}
		if !g.Pause.Until.IsZero() {
			s.linef(plain, "  Pause: %s", describePause(g.Pause, snapshot.Now))
		}
		q.printEntries(s, slices.Concat(g.Running, because(g.Sharing, "uses the slot of the run that it comes from"),
			because(g.Expected, "keeps its turn until its task is created"), g.Waiting))
	}
	if len(listing.Unplaced) > 0 {
		s.linef(bold, "Held, and in no group shown here")
		q.printEntries(s, listing.Unplaced)
	}
	for _, retry := range listing.Retries {
		heading := fmt.Sprintf("Retrying a fetch from %s: attempt %d", retry.Origin, retry.Attempt)
		if !retry.GivesUp.IsZero() {
			heading += ", and usher gives up by " + retry.GivesUp.UTC().Format(time.RFC3339)
		}
		s.linef(bold, "%s", heading)
		s.linef(plain, "  Last cause: %s", retry.Cause)
	}
	return nil
}

func because(entries []queue.Entry, why string) []queue.Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].WaitingFor = why
	}
	return entries
}

func describePause(pause calendar.Window, now time.Time) string {
	if pause.Contains(now) {
		return "now, " + waiting.Until(pause)
	}
	return "from " + pause.From.Format("2006-01-02 15:04") + " " + waiting.Until(pause)
}

func describeGroup(g queue.Group) string {
	running, held := len(g.Running)+g.RunningElsewhere, len(g.Waiting)+g.WaitingElsewhere
	traits := []string{string(g.Strategy)}
	switch {
	case g.Limit == scheduler.NoLimit:
		traits = append(traits, fmt.Sprintf("%d running", running))
	case g.Partial:
		traits = append(traits, fmt.Sprintf("limit %d, %d running", g.Limit, running))
	default:
		traits = append(traits, fmt.Sprintf("%d of %d running", running, g.Limit))
	}
	traits = append(traits, fmt.Sprintf("%d waiting", held))
	traits = append(traits, sharingTraits(g.SlotPer, g.Lend)...)
	if g.Mode != v1alpha1.ControlModeEnforce {
		traits = append(traits, string(g.Mode))
	}
	description := strings.Join(traits, ", ")
	if g.Partial {
		return description + "; other namespaces share this group, and you may not count their runs"
	}
	if elsewhere := g.RunningElsewhere + g.WaitingElsewhere; elsewhere > 0 {
		return fmt.Sprintf("%s; %d of these in other namespaces", description, elsewhere)
	}
	return description
}

func sharingTraits(slotPer run.Kind, lends bool) (traits []string) {
	if slotPer != "" {
		traits = append(traits, "a slot per "+string(slotPer))
	}
	if lends {
		traits = append(traits, "lends")
	}
	return traits
}

// column is one of the table's. An optional one is left out where no run has a value for it.
type column struct {
	title      string
	isOptional bool
	valueOf    func(queue.Entry) string
}

var queueColumns = []column{
	{"NAMESPACE", false, func(e queue.Entry) string { return e.Namespace }},
	{"RUN", false, func(e queue.Entry) string { return nameOf(e.Kind, "", e.Name, false) }},
	{"TASK", true, func(e queue.Entry) string { return e.Task }},
	{"STATE", false, func(e queue.Entry) string { return string(e.State) }},
	{"SLOT", true, func(e queue.Entry) string { return e.Slot }},
	{"POSITION", false, func(e queue.Entry) string {
		switch {
		case e.Position > 0:
			return strconv.Itoa(e.Position)
		case e.PositionRange.From > 0:
			return e.PositionRange.String()
		default:
			return "-"
		}
	}},
	{"WAIT", false, func(e queue.Entry) string { return duration.HumanDuration(time.Duration(e.WaitSeconds) * time.Second) }},
	{"LIKELY START", true, func(e queue.Entry) string {
		if e.LikelyStart.From.IsZero() {
			return ""
		}
		return e.LikelyStart.From.Format("15:04") + "-" + e.LikelyStart.To.Format("15:04 MST")
	}},
	{"PRIORITY", true, func(e queue.Entry) string {
		if e.Priority == nil {
			return ""
		}
		return strconv.FormatInt(*e.Priority, 10)
	}},
	{"SHARE", true, func(e queue.Entry) string { return e.Share }},
	{"REQUESTS", true, func(e queue.Entry) string { return concurrency.DescribeRequests(e.Requests) }},
	{"WHY", false, func(e queue.Entry) string { return strings.TrimSuffix(e.WaitingFor+"; "+e.Reservation, "; ") }},
}

func (q *queueCommand) printEntries(s screen, entries []queue.Entry) {
	columns := queueColumns
	if !q.allNamespaces {
		columns = columns[1:]
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return c.isOptional && !slices.ContainsFunc(entries, func(e queue.Entry) bool { return c.valueOf(e) != "" })
	})
	rows := [][]string{mapped(columns, func(c column) string { return c.title })}
	for _, e := range entries {
		rows = append(rows, mapped(columns, func(c column) string { return c.valueOf(e) }))
	}
	s.table("  ", rows)
	s.blank()
}

func whyEmpty(snapshot *queue.Queues, only *run.Run) string {
	if only == nil {
		return "No governed run is running or waiting."
	}
	i := slices.IndexFunc(snapshot.Runs, func(r *run.Run) bool { return r.UID == only.UID })
	if i < 0 {
		return nameOf(only.Kind, "", only.Name, false) + " has been deleted."
	}
	return nameOf(only.Kind, "", only.Name, false) + " " + whyNotHeld(snapshot.Runs[i]) + "."
}

func whyNotHeld(r *run.Run) string {
	cancelledBy := r.Annotations[v1alpha1.AnnotationCancelledBy]
	switch {
	case r.SpecStatus.Cancels() && cancelledBy != "":
		return "was cancelled by " + cancelledBy
	case r.Finished():
		return "has finished: " + strings.ToLower(cmp.Or(r.Reason, "unknown reason"))
	case r.SpecStatus.Cancels(), r.Cancelling():
		return "has been cancelled"
	case r.UserPending():
		return "was made Pending by its creator, not by usher; it arrives when its spec.status is cleared"
	default:
		return "is not held by usher"
	}
}
