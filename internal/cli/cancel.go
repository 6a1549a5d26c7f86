package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
)

func newCancel() *cobra.Command {
	s, waiting, group := &steerCommand{}, false, ""
	cmd := &cobra.Command{
		Use:   "cancel --waiting CONTROL",
		Short: "Cancel the runs that wait under a control",
		Long: `Cancel the runs that wait under a control, or in one of its groups. Started runs are left alone.

CONTROL is the name of a ConcurrencyControl, or ccc/NAME for a ClusterConcurrencyControl.`,
		Example: `  # Clear a control's queue
  usher cancel --waiting deploy -n ci

  # Clear one group, named by its hash or as "usher queue" shows it
  usher cancel --waiting deploy --group example.com/app=shop --dry-run`,
		ValidArgsFunction: s.completer(func(ctx context.Context, r queue.Reader) (names []string) {
			controls, _ := concurrencyapi.Controls.List(ctx, r.Client, r.Namespace)
			return mapped(controls, func(c *concurrencyapi.Control) string { return c.Name })
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !waiting || len(args) != 1 {
				return errors.New("pass --waiting and the name of one control: this command cancels only runs that have not started")
			}
			if group == "" && cmd.Flags().Changed("group") {
				return errors.New("--group is empty: name a group, or leave the flag out to clear them all")
			}
			return s.cancel(cmd, args[0], group)
		},
	}
	cmd.Flags().BoolVar(&waiting, "waiting", false, "cancel the waiting runs")
	cmd.Flags().StringVar(&group, "group", "", "only this group, by its key or its hash")
	s.addFlags(cmd)
	return cmd
}

func (s *steerCommand) cancel(cmd *cobra.Command, control, group string) error {
	ctx := cmd.Context()
	reader, err := s.open()
	if err != nil {
		return err
	}
	who, err := whoAmI(ctx, reader.Client)
	if err != nil {
		return err
	}
	held, err := queue.Held(ctx, reader.Client, reader.Namespace)
	if err != nil {
		return err
	}
	snapshot, err := reader.Read(ctx, held, time.Now())
	if err != nil {
		return err
	}
	runs, err := waitingUnder(snapshot, control, group)
	if err != nil {
		return err
	}
	return s.give(cmd, reader.Client, queue.Cancel(who), runs)
}
