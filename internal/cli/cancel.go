package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/run"
)

type cancelCommand struct {
	steerCommand

	waiting, started bool
	group            string
}

func newCancel() *cobra.Command {
	c := &cancelCommand{}
	cmd := &cobra.Command{
		Use:   "cancel RUN... | --waiting CONTROL",
		Short: "Cancel held runs, by name or by control",
		Long: `Cancel held runs: those that are named, or all that wait under a control or in one of its groups.
A run that has started is cancelled only if it is named and --started is passed. It still runs its finally tasks.

CONTROL is the name of a ConcurrencyControl, or ccc/NAME for a ClusterConcurrencyControl.`,
		Example: `  # Cancel one run that waits
  usher cancel deploy-x7k2p -n ci

  # Clear a control's queue
  usher cancel --waiting deploy -n ci

  # Clear one group, named by its hash or as "usher queue" shows it
  usher cancel --waiting deploy --group example.com/app=shop --dry-run`,
		ValidArgsFunction: c.completer(c.complete),
		RunE:              c.run,
	}
	cmd.Flags().BoolVar(&c.waiting, "waiting", false, "cancel the runs that wait under a control")
	cmd.Flags().StringVar(&c.group, "group", "", "with --waiting: only this group, by its key or its hash")
	cmd.Flags().BoolVar(&c.started, "started", false, "cancel a named run also if it has started")
	c.addFlags(cmd)
	return cmd
}

func (c *cancelCommand) complete(ctx context.Context, r queue.Reader) []string {
	if !c.waiting {
		return heldNames(ctx, r)
	}
	controls, _ := concurrencyapi.Controls.List(ctx, r.Client, r.Namespace)
	return mapped(controls, func(control *concurrencyapi.Control) string { return control.Name })
}

func (c *cancelCommand) checkFlags(cmd *cobra.Command, args []string) error {
	switch hasGroup := cmd.Flags().Changed("group"); {
	case len(args) == 0, c.waiting && len(args) != 1, hasGroup && !c.waiting:
		return errors.New("name the runs to cancel, or pass --waiting and the name of one control")
	case c.waiting && c.started:
		return errors.New("--started is only for runs that you name")
	case hasGroup && c.group == "":
		return errors.New("--group is empty: name a group, or leave the flag out to clear them all")
	default:
		return nil
	}
}

func (c *cancelCommand) run(cmd *cobra.Command, args []string) error {
	if err := c.checkFlags(cmd, args); err != nil {
		return err
	}
	reader, err := c.open()
	if err != nil {
		return err
	}
	who, err := whoAmI(cmd.Context(), reader.Client)
	if err != nil {
		return err
	}
	runs, err := c.choose(cmd, reader, args)
	if err != nil {
		return err
	}
	if c.started {
		return c.give(cmd, reader.Client, queue.CancelStarted(who), runs)
	}
	return c.give(cmd, reader.Client, queue.Cancel(who), runs)
}

func (c *cancelCommand) choose(cmd *cobra.Command, reader queue.Reader, args []string) ([]*run.Run, error) {
	if !c.waiting {
		return findHeld(cmd, reader, args, c.started, "cancelled")
	}
	return c.waitingUnder(cmd, reader, args[0], c.group)
}
