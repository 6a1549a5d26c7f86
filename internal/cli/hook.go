package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tekton-usher/usher/internal/cli/doctor"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/display"
)

// newHook holds the commands that the chart's hooks and its test run.
func newHook() *cobra.Command {
	cmd := &cobra.Command{Use: "hook", Hidden: true}
	cmd.AddCommand(newProbeHook(), newTestHook(), newFreeHook())
	return cmd
}

func newProbeHook() *cobra.Command {
	var (
		c       connection
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Wait until admission works",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reader, err := c.open()
			if err != nil {
				return err
			}
			// Several in a row, since there may be several API servers and replicas.
			const needed = 5
			out, passed, last := newScreen(cmd.OutOrStdout()), 0, ""
			err = wait.PollUntilContextTimeout(cmd.Context(), 200*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
				answer, err := cluster.Probe(ctx, reader.Client, reader.Namespace, nil)
				if passed++; err != nil {
					if passed = 0; ctx.Err() == nil && oneLine(err) != last {
						last = oneLine(err)
						out.linef(plain, "waiting for admission to work: %s", last)
					}
				}
				if passed == needed {
					out.linef(plain, "usher %s admitted %d dry runs", answer.Version, needed)
				}
				return passed == needed, nil
			})
			if err != nil {
				return fmt.Errorf("admission does not work after %s: %s", timeout, last)
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 4*time.Minute, "how long to wait")
	c.addFlags(cmd)
	return cmd
}

func newTestHook() *cobra.Command {
	var (
		c       connection
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "test",
		Short: "Check the installation in a namespace",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reader, err := c.open()
			if err != nil {
				return err
			}
			// A rollout or a change of leader may be just about to end.
			var report *doctor.Report
			_ = wait.PollUntilContextTimeout(cmd.Context(), time.Second, timeout, true, func(context.Context) (bool, error) {
				d := &doctor.Doctor{Client: reader.Client, TektonNamespace: reader.TektonNamespace, Now: time.Now()}
				report, err = d.Test(cmd.Context(), reader.Namespace)
				return err == nil && len(report.Findings) == 0, nil
			})
			if err != nil {
				return err
			}
			printExamination(newScreen(cmd.OutOrStdout()), report)
			if len(report.Findings) > 0 {
				return fmt.Errorf("usher does not work: %s", display.Count(len(report.Findings), "finding"))
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 10*time.Second, "how long to wait for the findings to go")
	c.addFlags(cmd)
	return cmd
}
