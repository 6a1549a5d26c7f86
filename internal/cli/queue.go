package cli

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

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

	format                  format
	watch, summary, verbose bool
	control                 string
	filter                  queue.Filter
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

  # One line for each control in the cluster
  usher queue -A --summary

  # The groups of one control in which runs wait
  usher queue --control deploy --waiting

  # Follow every queue
  usher queue -A --watch`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: q.completer(heldNames),
		RunE:              q.run,
	}
	cmd.Flags().BoolVarP(&q.watch, "watch", "w", false, "print the queues again whenever they change")
	cmd.Flags().StringVar(&q.control, "control", "", "list only this control: NAME, cc/NAME or ccc/NAME")
	cmd.Flags().BoolVar(&q.filter.OnlyWaiting, "waiting", false, "list only the groups in which runs wait")
	cmd.Flags().BoolVar(&q.summary, "summary", false, "print only one line for each control")
	cmd.Flags().BoolVarP(&q.verbose, "verbose", "v", false, "list every group and run on a terminal too, with whole keys")
	q.format.addFlag(cmd)
	q.addFlags(cmd)
	q.addAllNamespaces(cmd)
	return cmd
}

func (q *queueCommand) run(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	var err error
	if q.filter.ControlKind, q.filter.Control, err = parseControl(q.control); err != nil {
		return err
	}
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
	reader.Only, reader.Watches = only, q.watch
	snapshot, reader, err := reader.ReadWhole(ctx, time.Now())
	if err != nil {
		return err
	}
	isNamed := func(c *concurrency.Control) bool { return c.Name == q.filter.Control }
	if q.control != "" && len(snapshot.Notes) == 0 && !slices.ContainsFunc(snapshot.Index.All(), isNamed) {
		return fmt.Errorf("there is no control %q here", q.filter.Control)
	}
	for _, note := range snapshot.Notes {
		newScreen(cmd.ErrOrStderr()).wrapped(yellow, "note: ", note)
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
		if shown.Now = snapshot.Now; reflect.DeepEqual(shown.Listing(only).Filtered(q.filter), snapshot.Listing(only).Filtered(q.filter)) {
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
