package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// On a terminal, and without --verbose, a listing is cut after this many groups, and each list of runs after this many.
const maxGroups, maxEntries = 10, 10

// shortHash is how much of a group's hash is enough to name it.
const shortHash = 8

func (q *queueCommand) print(cmd *cobra.Command, snapshot *queue.Queues, only *run.Run) error {
	listing := snapshot.Listing(only).Filtered(q.filter)
	if q.format != asText {
		return q.format.write(cmd.OutOrStdout(), listing)
	}
	if len(listing.Groups)+len(listing.Unplaced)+len(listing.Retries) == 0 {
		newScreen(cmd.ErrOrStderr()).wrapped(plain, "", q.whyEmpty(snapshot, only))
	}
	s := newScreen(cmd.OutOrStdout())
	if q.summary {
		q.printSummary(s, listing)
		return nil
	}
	if n := len(listing.HeldTasks); n > 0 {
		s.linef(plain, "%s has %s.", nameOf(only.Kind, "", only.Name, false), display.Count(n, "held task"))
	}
	isCut, groups := s.width > 0 && !q.verbose && only == nil, listing.Groups
	if isCut && len(groups) > maxGroups {
		groups = slices.SortedStableFunc(slices.Values(groups), func(a, b queue.Group) int { return len(b.Waiting) - len(a.Waiting) })[:maxGroups]
	}
	for _, g := range groups {
		q.printGroup(s, g, snapshot.Now, isCut)
	}
	if len(listing.Unplaced) > 0 {
		s.linef(bold, "%s", snapshot.WhyUnplaced(len(listing.Unplaced)))
		q.printRuns(s, nil, listing.Unplaced, isCut)
	}
	if len(groups) < len(listing.Groups) {
		s.linef(plain, "and %d more groups, which -v lists", len(listing.Groups)-len(groups))
	}
	// It comes last, where a terminal still shows it.
	if only == nil && len(listing.Groups) > 1 {
		q.printSummary(s, listing)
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

func (q *queueCommand) printSummary(s screen, listing queue.Listing) {
	rows := [][]string{{"NAMESPACE", "CONTROL", "GROUPS", "RUNNING", "WAITING", "LONGEST WAIT"}}
	for _, total := range listing.Totals() {
		name, longest := "cc/"+total.Control, "-"
		if total.ControlKind == v1alpha1.KindClusterConcurrencyControl {
			name = "ccc/" + total.Control
		}
		if total.Waiting > 0 {
			longest = humanSeconds(total.LongestWaitSeconds)
		}
		rows = append(rows, []string{
			cmp.Or(total.Namespace, "-"), name, strconv.Itoa(total.Groups), strconv.Itoa(total.Running), strconv.Itoa(total.Waiting), longest,
		})
	}
	if n := len(listing.Unplaced); n > 0 {
		longest := slices.MaxFunc(listing.Unplaced, func(a, b queue.Entry) int { return cmp.Compare(a.WaitSeconds, b.WaitSeconds) })
		rows = append(rows, []string{"-", "(others)", "-", "-", strconv.Itoa(n), humanSeconds(longest.WaitSeconds)})
	}
	for i := range rows {
		if !q.allNamespaces {
			rows[i] = rows[i][1:]
		}
	}
	if len(rows) > 1 {
		s.table("", rows)
	}
}

func (q *queueCommand) printGroup(s screen, g queue.Group, now time.Time, isCut bool) {
	key := g.Key
	if !q.verbose {
		key, g.Waiting = shortKey(g), slices.Clone(g.Waiting)
		for i := range g.Waiting {
			g.Waiting[i].WaitingFor = strings.Replace(g.Waiting[i].WaitingFor, "("+g.Key+")", "("+key+")", 1)
		}
	}
	s.wrapped(bold, "", fmt.Sprintf("%s %s: %s (%s)", g.ControlKind, g.Control, key, describeGroup(g)))
	if g.Message != "" {
		s.wrapped(plain, "  Message: ", g.Message)
	}
	if len(g.Resources) > 0 {
		uses := mapped(g.Resources, func(r queue.Resource) string { return fmt.Sprintf("%s %s of %s", r.Name, r.Used, r.Capacity) })
		heading := "  In use: "
		if g.Partial {
			heading = "  In use by this namespace: "
		}
		s.wrapped(plain, heading, strings.Join(uses, ", "))
	}
	if !g.Pause.Until.IsZero() {
		s.linef(plain, "  Pause: %s", describePause(g.Pause, now))
	}
	// Whoever looks for the cause of a wait needs the idle runs most.
	running := slices.SortedStableFunc(slices.Values(g.Running), func(a, b queue.Entry) int {
		return cmp.Compare(b.IdleSeconds/60, a.IdleSeconds/60)
	})
	q.printRuns(s, slices.Concat(running, because(g.Sharing, "uses the slot of the run that it comes from"),
		because(g.Expected, "keeps its turn until its task is created")), g.Waiting, isCut)
}

func (q *queueCommand) printRuns(s screen, started, held []queue.Entry, isCut bool) {
	entries := slices.Concat(started, held)
	if isCut {
		entries = slices.Concat(started[:min(len(started), maxEntries)], held[:min(len(held), maxEntries)])
	}
	q.printEntries(s, entries)
	if more := len(started) + len(held) - len(entries); more > 0 {
		s.linef(plain, "  and %d more, which -v lists", more)
	}
	s.blank()
}

var keyDomain = regexp.MustCompile(`(^|, )(no )?[-a-z0-9.]+/`)

// shortKey leaves the domains out of a long key, and then its longest parts. The start of the hash still names the group.
func shortKey(g queue.Group) string {
	const longest = 64
	if len(g.Key) <= longest {
		return g.Key
	}
	parts := strings.Split(keyDomain.ReplaceAllString(g.Key, "$1$2"), ", ")
	for len(parts) > 1 && len(strings.Join(parts, ", ")) > longest {
		i := slices.Index(parts, slices.MaxFunc(parts, func(a, b string) int { return len(a) - len(b) }))
		parts = slices.Delete(parts, i, i+1)
	}
	return display.Truncate(strings.Join(parts, ", "), longest) + ", group " + g.Hash[:min(len(g.Hash), shortHash)]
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
	if g.RunningElsewhere+g.WaitingElsewhere > 0 {
		return fmt.Sprintf("%s; of these, other namespaces have %d running and %d waiting", description, g.RunningElsewhere, g.WaitingElsewhere)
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

func (q *queueCommand) whyEmpty(snapshot *queue.Queues, only *run.Run) string {
	if only == nil && q.filter.OnlyWaiting {
		return "No run is waiting."
	}
	if only == nil {
		return "No governed run is running or waiting."
	}
	i := slices.IndexFunc(snapshot.Runs, func(r *run.Run) bool { return r.UID == only.UID })
	if i < 0 {
		return nameOf(only.Kind, "", only.Name, false) + " has been deleted."
	}
	return nameOf(only.Kind, "", only.Name, false) + " " + whyNotHeld(snapshot.Runs[i]) + "." + howLongItWaited(snapshot.Runs[i])
}

// howLongItWaited leaves out what a task has inherited from its run.
func howLongItWaited(r *run.Run) string {
	if waited := r.Annotations[v1alpha1.AnnotationWaited]; waited != "" && r.Released() {
		return " It waited " + strings.TrimSuffix(waited, ".") + "."
	}
	return ""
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
