package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

const noDryRun = "none"

// steerCommand is what release and cancel share.
type steerCommand struct {
	connection

	dryRun string
}

func (s *steerCommand) addFlags(cmd *cobra.Command) {
	config.Choice(cmd.Flags(), &s.dryRun, "dry-run", "unless none, have the API server check each change, and store nothing",
		noDryRun, "server", "client")
	cmd.Flags().Lookup("dry-run").NoOptDefVal = "server"
	s.connection.addFlags(cmd)
	s.addAllNamespaces(cmd)
}

// give carries out an order on each run, and goes on past those that fail.
func (s *steerCommand) give(cmd *cobra.Command, c *kube.Client, order queue.Command, runs []*run.Run) error {
	out, messages, suffix := newScreen(cmd.OutOrStdout()), newScreen(cmd.ErrOrStderr()), ""
	if s.dryRun != noDryRun {
		c, suffix = c.DryRun(), " (dry run)"
	}
	if len(runs) == 0 {
		messages.linef(plain, "No run is waiting.")
	}
	var result error
	for r, err := range order.Give(cmd.Context(), c, runs) {
		name := nameOf(r.Kind, r.Namespace, r.Name, s.allNamespaces)
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case err == nil:
			out.linef(plain, "%s %s%s", name, order.Done, suffix)
		case errors.Is(err, queue.ErrNotHeld):
			messages.linef(plain, "%s skipped: %v", name, err)
		case !s.allNamespaces && apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot patch resource"):
			return err // The same goes for the rest.
		default:
			messages.linef(red, "%s could not be %s: %s", name, order.Done, oneLine(err))
			result = errNo
		}
	}
	return result
}

func newRelease() *cobra.Command {
	s, all := &steerCommand{}, false
	cmd := &cobra.Command{
		Use:   "release RUN... | --all",
		Short: "Start held runs now, past their limits",
		Long: `Start held runs now, past their limits, and record who did on each run.

This takes the verb "bypass" on concurrencycontrols.tekton.dev, and works with no usher pod alive.`,
		Example: `  # Let a hotfix jump the queue
  usher release deploy-x7k2p -n ci

  # The way out in an emergency: see first, then do
  usher release --all -A --dry-run
  usher release --all -A`,
		ValidArgsFunction: s.completer(heldNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("name the runs to release, or pass --all, but not both")
			}
			return s.release(cmd, args)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "release every held run")
	s.addFlags(cmd)
	return cmd
}

func (s *steerCommand) release(cmd *cobra.Command, names []string) error {
	ctx := cmd.Context()
	reader, err := s.open()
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
	var runs []*run.Run
	if len(names) == 0 {
		if runs, err = queue.Held(ctx, reader.Client, reader.Namespace); err != nil {
			return err
		}
	}
	for _, name := range names {
		r, err := findRun(ctx, reader, name)
		if err != nil {
			return err
		}
		if !r.Held() {
			newScreen(cmd.ErrOrStderr()).linef(red, "Nothing was released: %s %s.", nameOf(r.Kind, "", r.Name, false), whyNotHeld(r))
			return errNo
		}
		runs = append(runs, r)
	}
	return s.give(cmd, reader.Client, queue.Release(who), runs)
}

// requireBypass asks first, for a clear answer whether or not the webhook is there to refuse.
func requireBypass(ctx context.Context, reader queue.Reader, who string) error {
	reviews := kube.Whole[authorizationv1.SelfSubjectAccessReview]("/apis/authorization.k8s.io/v1", "selfsubjectaccessreviews")
	review, err := reviews.Create(ctx, reader.Client,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: reader.Namespace, Verb: v1alpha1.VerbBypass, Group: v1alpha1.GroupVersion.Group, Resource: cluster.Controls.Plural,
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
			controls, _ := cluster.Controls.List(ctx, r.Client, r.Namespace)
			return mapped(controls, func(c *cluster.Control) string { return c.Name })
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

// waitingUnder lists a queue from its end, so that no run moves up and starts while it is being cleared.
func waitingUnder(snapshot *queue.Queues, control, group string) ([]*run.Run, error) {
	kind, name := v1alpha1.KindConcurrencyControl, control
	if prefix, rest, ok := strings.Cut(control, "/"); ok {
		if name = rest; prefix == "ccc" || strings.EqualFold(prefix, v1alpha1.KindClusterConcurrencyControl) {
			kind = v1alpha1.KindClusterConcurrencyControl
		} else if prefix != "cc" && !strings.EqualFold(prefix, kind) {
			return nil, fmt.Errorf("%q is not a kind of control: use cc/NAME or ccc/NAME", prefix)
		}
	}
	named := func(c *concurrency.Control) bool { return c.ResourceKind() == kind && c.Name == name }
	holds := func(c *concurrency.Control) bool { return named(c) && c.Acts() }
	switch all := snapshot.Index.All(); {
	case !slices.ContainsFunc(all, named):
		return nil, fmt.Errorf("there is no %s %q here that you can read", kind, name)
	case !slices.ContainsFunc(all, holds):
		return nil, fmt.Errorf("%s %s is in mode Audit, so no run waits under it", kind, name)
	}
	var (
		runs   []*run.Run
		others []string
	)
	for _, g := range snapshot.Groups {
		switch {
		case !holds(g.Control):
		case group != "" && group != g.Hash && group != g.Describe():
			others = append(others, fmt.Sprintf("%q", g.Describe()))
		default:
			for _, p := range slices.Backward(g.Waiting) {
				runs = append(runs, p.Run)
			}
		}
	}
	for _, wait := range snapshot.Waits {
		if group == "" && slices.ContainsFunc(wait.Undecided, named) {
			runs = append(runs, wait.Run)
		}
	}
	if len(runs) == 0 && len(others) > 0 {
		return nil, fmt.Errorf("no run waits in group %q; these have waiting runs: %s", group, strings.Join(others, ", "))
	}
	return runs, nil
}
