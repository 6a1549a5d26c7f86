package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cli/uninstall"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/kube"
)

type fate string

const (
	fateRelease fate = "Release"
	fateCancel  fate = "Cancel"
)

// freeCommand is the hook of an uninstall, and of an upgrade that disables concurrency.
type freeCommand struct {
	connection

	fate                          fate
	why, job                      string
	stopHolding, removeController bool
}

func newFreeHook() *cobra.Command {
	f := &freeCommand{}
	cmd := &cobra.Command{
		Use:   "free",
		Short: "Stop holding runs, and free those that are held",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	config.Choice(flags, &f.fate, "held", "what becomes of held runs", fateRelease, fateCancel)
	flags.StringVar(&f.why, "why", "helm uninstall", "what to record on each run and control")
	flags.BoolVar(&f.stopHolding, "stop-holding", false, "first remove the webhook rules that hold runs")
	flags.BoolVar(&f.removeController, "remove-controller", false, "also remove the controller and its Lease from --namespace")
	flags.StringVar(&f.job, "job", "",
		"the Job in --namespace that this runs in; if Helm has changed the install since it made that Job, nothing is done")
	f.addFlags(cmd)
	return cmd
}

func (f *freeCommand) run(cmd *cobra.Command) error {
	ctx := cmd.Context()
	reader, err := f.open()
	if err != nil {
		return err
	}
	c, namespace := reader.Client, reader.Namespace
	stillWanted := func(ctx context.Context) error {
		if f.job == "" {
			return nil
		}
		return uninstall.CheckRevision(ctx, c, namespace, f.job)
	}
	if err := stillWanted(ctx); err != nil {
		return err
	}
	if f.stopHolding {
		if err := uninstall.StopHolding(ctx, c); err != nil {
			return fmt.Errorf("removing the rules that hold runs: %w", err)
		}
	}
	// Under Release the controller goes last, so that if this is cut short, the runs that are still held keep their queue.
	// Under Cancel it goes first, or it could start a run between the two writes of that run's cancel.
	steps := []func() error{
		func() error { return f.free(cmd, c, stillWanted) },
		func() error { return f.stopController(ctx, c, namespace) },
	}
	if f.fate == fateCancel {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := stillWanted(ctx); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	if err := stillWanted(ctx); err != nil {
		return err
	}
	// A status is only information, and no reason to leave usher half removed.
	if err := uninstall.MarkControlsIdle(ctx, c, f.why); err != nil {
		newScreen(cmd.OutOrStdout()).linef(plain, "could not update every control's status: %s", oneLine(err))
	}
	return nil
}

func (f *freeCommand) stopController(ctx context.Context, c *kube.Client, namespace string) error {
	if !f.removeController {
		return nil
	}
	if err := uninstall.RemoveController(ctx, c, namespace); err != nil {
		return fmt.Errorf("removing the controller: %w", err)
	}
	return nil
}

func (f *freeCommand) free(cmd *cobra.Command, c *kube.Client, stillWanted func(context.Context) error) error {
	order := queue.Release(f.why)
	if f.fate == fateCancel {
		order = queue.CancelFor(f.why)
	}
	freed, stuck, err := queue.FreeAll(cmd.Context(), c, order, stillWanted)
	out := newScreen(cmd.OutOrStdout())
	out.linef(plain, "%s %s", order.Done, display.Count(len(freed), "held run"))
	// These do not fail the hook: that would leave usher half removed, and free no more of them.
	for _, s := range stuck {
		out.linef(plain, "could not free %s: %s", nameOf(s.Run.Kind, s.Run.Namespace, s.Run.Name, true), oneLine(s.Err))
	}
	queue.Tell(cmd.Context(), c, order, freed, stuck)
	return err
}
