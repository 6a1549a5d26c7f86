package cli

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// A watch looks again this soon after a run changes, and this often anyway, for controls and pods.
const watchGap, watchIdle = 300 * time.Millisecond, 3 * time.Second

type queueCommand struct {
	connection

	format format
	watch  bool
}

func newQueue() *cobra.Command {
	q := &queueCommand{}
	cmd := &cobra.Command{
		Use:   "queue [RUN]",
		Short: "List the groups with their running and waiting runs",
		Example: `  # What is running and waiting in this namespace?
  usher queue

  # Why has this run not started?
  usher queue deploy-x7k2p -n ci

  # Follow every queue
  usher queue -A --watch`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: q.completer(heldNames),
		RunE:              q.run,
	}
	cmd.Flags().BoolVarP(&q.watch, "watch", "w", false, "print the queues again whenever they change")
	q.format.addFlag(cmd)
	q.addFlags(cmd)
	q.addAllNamespaces(cmd)
	return cmd
}

func (q *queueCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	reader, err := q.open()
	if err != nil {
		return err
	}
	var only *run.Run
	if len(args) == 1 {
		if only, err = findRun(ctx, reader, args[0]); err != nil {
			return err
		}
	}
	reader.Only = only
	runs, err := reader.Runs(ctx)
	if err != nil {
		return err
	}
	snapshot, err := reader.Read(ctx, runs, time.Now())
	if err != nil {
		return err
	}
	for _, note := range snapshot.Notes {
		newScreen(cmd.ErrOrStderr()).linef(yellow, "note: %s", note)
	}
	if err := q.print(cmd, snapshot, only); err != nil || !q.watch {
		return err
	}
	if err := q.follow(ctx, cmd, reader, snapshot, only); ctx.Err() == nil {
		return err
	}
	return nil
}

func (q *queueCommand) follow(ctx context.Context, cmd *cobra.Command, reader queue.Reader, shown *queue.Queues, only *run.Run) error {
	runCache, changed := cluster.NewRunCache(reader.Client, reader.Namespace), make(chan struct{}, 1)
	runCache.OnRunChange(func(_, _ *run.Run) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	if err := kube.Start(ctx, runCache.PipelineRuns, runCache.TaskRuns); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			time.Sleep(watchGap)
		case <-time.After(watchIdle):
		}
		snapshot, err := reader.Read(ctx, slices.Concat(runCache.PipelineRuns.All(), runCache.TaskRuns.All()), time.Now())
		if err != nil {
			return err
		}
		// Compared at the same moment, the two differ only by a real change.
		if shown.Now = snapshot.Now; reflect.DeepEqual(shown.Listing(only), snapshot.Listing(only)) {
			continue
		}
		shown = snapshot
		switch q.format {
		case asText:
			newScreen(cmd.OutOrStdout()).linef(bold, "--- %s", shown.Now.Format(time.TimeOnly))
		case asYAML:
			fmt.Fprintln(cmd.OutOrStdout(), "---")
		case asJSON:
		}
		if err := q.print(cmd, shown, only); err != nil {
			return err
		}
	}
}

func (q *queueCommand) print(cmd *cobra.Command, snapshot *queue.Queues, only *run.Run) error {
	listing := snapshot.Listing(only)
	if q.format != asText {
		return q.format.write(cmd.OutOrStdout(), listing)
	}
	if len(listing.Groups)+len(listing.Unplaced)+len(listing.Retries) == 0 {
		newScreen(cmd.ErrOrStderr()).linef(plain, "%s", whyEmpty(snapshot, only))
	}
	s := newScreen(cmd.OutOrStdout())
	for _, g := range listing.Groups {
		traits := fmt.Sprintf("%s, %d of %d running, %d waiting", g.Strategy, len(g.Running), g.Limit, len(g.Waiting))
		if g.Limit == concurrency.NoLimit {
			traits = fmt.Sprintf("%s, %d running, %d waiting", g.Strategy, len(g.Running), len(g.Waiting))
		}
		if g.Mode != v1alpha1.ControlModeEnforce {
			traits += ", " + string(g.Mode)
		}
		if g.Namespace == "" && !q.allNamespaces {
			traits += "; other namespaces share this group and are not counted"
		}
		s.linef(bold, "%s %s: %s (%s)", g.ControlKind, g.Control, g.Key, traits)
		if len(g.Resources) > 0 {
			uses := mapped(g.Resources, func(r queue.Resource) string { return fmt.Sprintf("%s %s of %s", r.Name, r.Used, r.Capacity) })
			s.linef(plain, "  In use: %s", strings.Join(uses, ", "))
		}
		q.printEntries(s, slices.Concat(g.Running, g.Waiting))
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

// column is one of the table's. An optional one is left out where no run has a value for it.
type column struct {
	title      string
	isOptional bool
	valueOf    func(queue.Entry) string
}

var queueColumns = []column{
	{"NAMESPACE", false, func(e queue.Entry) string { return e.Namespace }},
	{"RUN", false, func(e queue.Entry) string { return nameOf(e.Kind, "", e.Name, false) }},
	{"STATE", false, func(e queue.Entry) string { return string(e.State) }},
	{"POSITION", false, func(e queue.Entry) string {
		if e.Position == 0 {
			return "-"
		}
		return strconv.Itoa(e.Position)
	}},
	{"WAIT", false, func(e queue.Entry) string { return duration.HumanDuration(time.Duration(e.WaitSeconds) * time.Second) }},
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
