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

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/klog/v2"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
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
	klog.SetLogger(logr.Discard()) // If the cluster goes away, the next read says so in one line.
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
	if len(listing.Groups)+len(listing.Unplaced) == 0 {
		newScreen(cmd.ErrOrStderr()).linef(plain, "%s", whyEmpty(snapshot, only))
	}
	s := newScreen(cmd.OutOrStdout())
	for _, g := range listing.Groups {
		traits := fmt.Sprintf("%s, %d of %d running, %d waiting", g.Strategy, len(g.Running), g.Limit, len(g.Waiting))
		if g.Mode != v1alpha1.ControlModeEnforce {
			traits += ", " + string(g.Mode)
		}
		if g.Namespace == "" && !q.allNamespaces {
			traits += "; other namespaces share this group and are not counted"
		}
		s.linef(bold, "%s %s: %s (%s)", g.ControlKind, g.Control, g.Key, traits)
		q.printEntries(s, slices.Concat(g.Running, g.Waiting))
	}
	if len(listing.Unplaced) > 0 {
		s.linef(bold, "Held, and in no group shown here")
		q.printEntries(s, listing.Unplaced)
	}
	return nil
}

func (q *queueCommand) printEntries(s screen, entries []queue.Entry) {
	rows := [][]string{{"NAMESPACE", "RUN", "STATE", "POSITION", "WAIT", "WHY"}}
	for _, e := range entries {
		position := "-"
		if e.Position > 0 {
			position = strconv.Itoa(e.Position)
		}
		waited := duration.HumanDuration(time.Duration(e.WaitSeconds) * time.Second)
		rows = append(rows, []string{e.Namespace, nameOf(e.Kind, "", e.Name, false), string(e.State), position, waited, e.WaitingFor})
	}
	for i := range rows {
		if !q.allNamespaces {
			rows[i] = rows[i][1:]
		}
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
