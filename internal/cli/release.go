package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

type releaseCommand struct {
	steerCommand

	all, next         bool
	selector, control string
	past              []string
}

func newRelease() *cobra.Command {
	r := &releaseCommand{}
	cmd := &cobra.Command{
		Use:   "release RUN... | -l SELECTOR | --control CONTROL | --all",
		Short: "Start held runs now, past their limits, or put one first",
		Long: `Start held runs now, past their limits, and record who did on each run.

This takes the verb "bypass" on concurrencycontrols.tekton.dev, and works even when no usher pod is running.
With --past, a run skips only the named controls, and usher's controller starts it once its other controls have room.
With --next, a run skips no control. It goes before all others that wait, and so do its tasks.

It prints the locks and pauses that the runs pass, and the older runs that still wait.

CONTROL is the name of a ConcurrencyControl, or ccc/NAME for a ClusterConcurrencyControl.`,
		Example: `  # Have a hotfix deploy as soon as the current deployment has ended
  usher release deploy-x7k2p -n ci --next

  # Start it now, beside that deployment
  usher release deploy-x7k2p -n ci

  # Let it through a freeze, and still wait for the deploy lock
  usher release deploy-x7k2p -n ci --past ccc/freeze

  # Start the runs of one application that wait under a control
  usher release -l app=shop --control builds

  # The way out in an emergency: see first, then do
  usher release --all -A --dry-run
  usher release --all -A`,
		ValidArgsFunction: r.completer(heldNames),
		RunE:              r.run,
	}
	cmd.Flags().BoolVar(&r.all, "all", false, "release every held run")
	cmd.Flags().StringVarP(&r.selector, "selector", "l", "", "release the held runs with these labels")
	cmd.Flags().StringVar(&r.control, "control", "", "release the runs that wait under this control")
	cmd.Flags().StringSliceVar(&r.past, "past", nil, "skip only this control, and wait for the others; repeatable")
	cmd.Flags().BoolVar(&r.next, "next", false, "put the run first, and still wait for its slots")
	r.addFlags(cmd)
	return cmd
}

// checkFlags refuses an empty value, so that a script's unset variable does not release everything.
func (r *releaseCommand) checkFlags(cmd *cobra.Command, names []string) error {
	isEmpty := map[string]bool{"selector": r.selector == "", "control": r.control == "", "past": len(r.past) == 0}
	for _, flag := range []string{"selector", "control", "past"} {
		if cmd.Flags().Changed(flag) && isEmpty[flag] {
			return fmt.Errorf("--%s is empty", flag)
		}
	}
	choosesMany := r.all || r.selector != "" || r.control != ""
	if choosesMany == (len(names) > 0) {
		return errors.New("name the runs to release, or pass -l, --control or --all, but not both")
	}
	if r.next && (len(names) != 1 || len(r.past) > 0) {
		return errors.New("--next takes one run, and no --past: only one can be first")
	}
	return nil
}

func (r *releaseCommand) run(cmd *cobra.Command, names []string) error {
	ctx := cmd.Context()
	if err := r.checkFlags(cmd, names); err != nil {
		return err
	}
	selector, err := labels.Parse(r.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	reader, err := r.open()
	if err != nil {
		return err
	}
	who, err := whoAmI(ctx, reader.Client)
	if err != nil {
		return err
	}
	if err := requireBypass(ctx, reader, who); err != nil {
		return err
	}
	runs, err := r.choose(cmd, reader, names)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(held *run.Run) bool { return !selector.Matches(labels.Set(held.Labels)) })
	command, skips := queue.Release(who), func(*concurrency.Control) bool { return !r.next }
	switch {
	case r.next:
		command = queue.PutFirst(who)
	case len(r.past) > 0:
		past, err := r.shortNamesOfPast(ctx, reader, runs)
		if err != nil {
			return err
		}
		command, skips = queue.ReleasePast(who, past), func(c *concurrency.Control) bool { return slices.Contains(past, c.ShortName()) }
	}
	passed, lookErr := lookBefore(ctx, reader, runs, skips)
	if err := r.give(cmd, reader.Client, command, runs); err != nil {
		return err
	}
	if printPassed(newScreen(cmd.OutOrStdout()), passed); lookErr != nil {
		newScreen(cmd.ErrOrStderr()).linef(yellow, "note: the queues could not be read, so what was passed is not shown: %s", oneLine(lookErr))
	}
	return nil
}

// lookBefore gives up after a while, since a release is also the way out when the cluster is in trouble.
func lookBefore(ctx context.Context, reader queue.Reader, runs []*run.Run, skips func(*concurrency.Control) bool) ([]queue.Passed, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	queues, _, err := reader.ReadWhole(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	return queues.PassedBy(runs, skips), nil
}

func (r *releaseCommand) choose(cmd *cobra.Command, reader queue.Reader, names []string) ([]*run.Run, error) {
	ctx := cmd.Context()
	if len(names) > 0 {
		return findHeld(cmd, reader, names, r.next, "released")
	}
	if r.control == "" {
		return queue.Held(ctx, reader.Client, reader.Namespace)
	}
	runs, err := r.waitingUnder(cmd, reader, r.control, "")
	slices.Reverse(runs)
	return runs, err
}

// shortNamesOfPast refuses a misspelt name, which would leave the run waiting in silence.
func (r *releaseCommand) shortNamesOfPast(ctx context.Context, reader queue.Reader, runs []*run.Run) ([]string, error) {
	queues, err := reader.Read(ctx, nil, time.Now())
	if err != nil {
		return nil, err
	}
	var shortNames []string
	for _, arg := range r.past {
		kind, name, _ := parseControl(arg)
		shortName, label := "cc/"+name, v1alpha1.LabelGroupPrefix+name
		if kind == v1alpha1.KindClusterConcurrencyControl {
			shortName, label = "ccc/"+name, v1alpha1.LabelClusterGroupPrefix+name
		}
		// A user who may not list cluster controls still sees their labels on the runs.
		isStamped := slices.ContainsFunc(runs, func(held *run.Run) bool { return held.Labels[label] != "" })
		if _, err := findControl(queues.Index, arg); err != nil && !isStamped {
			return nil, err
		}
		shortNames = append(shortNames, shortName)
	}
	return shortNames, nil
}

// requireBypass asks first, for a clear answer whether or not the webhook is there to refuse.
func requireBypass(ctx context.Context, reader queue.Reader, who string) error {
	reviews := kube.Whole[authorizationv1.SelfSubjectAccessReview]("/apis/authorization.k8s.io/v1", "selfsubjectaccessreviews")
	review, err := reviews.Create(ctx, reader.Client,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: reader.Namespace, Verb: v1alpha1.VerbBypass, Group: v1alpha1.GroupVersion.Group, Resource: concurrencyapi.Controls.Plural,
			},
		}})
	if err != nil || review.Status.Allowed {
		return err
	}
	where := "in all namespaces"
	if reader.Namespace != "" {
		where = "in namespace " + reader.Namespace
	}
	return fmt.Errorf("%s may not release runs %s: that takes the verb %q on concurrencycontrols.tekton.dev", who, where, v1alpha1.VerbBypass)
}
