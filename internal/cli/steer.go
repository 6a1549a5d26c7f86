package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

const noDryRun = "none"

// steerCommand is what release and cancel share.
type steerCommand struct {
	connection

	dryRun string
	// elsewhere counts the runs that the named control holds in other namespaces.
	elsewhere int
}

// waitingUnder also counts the runs that are out of this namespace's reach.
func (s *steerCommand) waitingUnder(cmd *cobra.Command, reader queue.Reader, control, group string) ([]*run.Run, error) {
	held, err := queue.Held(cmd.Context(), reader.Client, reader.Namespace)
	if err != nil {
		return nil, err
	}
	snapshot, err := reader.Read(cmd.Context(), held, time.Now())
	if err != nil {
		return nil, err
	}
	runs, err := waitingUnder(snapshot, control, group)
	if kind, name, _ := parseControl(control); err == nil && kind == v1alpha1.KindClusterConcurrencyControl && reader.Namespace != "" &&
		group == "" {
		s.elsewhere = queue.HeldElsewhere(cmd.Context(), reader.Client, reader.Namespace, name, len(runs))
	}
	return runs, err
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
		messages.linef(plain, "No run is waiting%s.", map[bool]string{true: " here"}[s.elsewhere > 0])
	}
	var result error
	if s.elsewhere > 0 {
		defer messages.linef(yellow, "The control holds %s in other namespaces. Pass -A for those.", display.Count(s.elsewhere, "run"))
		if len(runs) == 0 {
			result = errNo
		}
	}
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

// parseControl takes NAME, cc/NAME or ccc/NAME. A bare name has no kind.
func parseControl(arg string) (kind, name string, err error) {
	switch prefix, rest, hasKind := strings.Cut(arg, "/"); {
	case !hasKind:
		return "", arg, nil
	case prefix == "cc" || strings.EqualFold(prefix, v1alpha1.KindConcurrencyControl):
		return v1alpha1.KindConcurrencyControl, rest, nil
	case prefix == "ccc" || strings.EqualFold(prefix, v1alpha1.KindClusterConcurrencyControl):
		return v1alpha1.KindClusterConcurrencyControl, rest, nil
	default:
		return "", "", fmt.Errorf("%q is not a kind of control: use cc/NAME or ccc/NAME", prefix)
	}
}

// findControl returns a test for the controls of that name which hold runs. With -A, several namespaces may have one.
func findControl(index *concurrency.Index, arg string) (func(*concurrency.Control) bool, error) {
	kind, name, err := parseControl(arg)
	if err != nil {
		return nil, err
	}
	if kind == "" {
		kind = v1alpha1.KindConcurrencyControl
	}
	named := func(c *concurrency.Control) bool { return c.ResourceKind() == kind && c.Name == name }
	holds := func(c *concurrency.Control) bool { return named(c) && !c.IsAudit() }
	switch all := index.All(); {
	case !slices.ContainsFunc(all, named) && kind == v1alpha1.KindConcurrencyControl:
		return nil, fmt.Errorf("there is no %s %q here that you can read; name a cluster control as ccc/NAME", kind, name)
	case !slices.ContainsFunc(all, named):
		return nil, fmt.Errorf("there is no %s %q here that you can read", kind, name)
	case !slices.ContainsFunc(all, holds):
		return nil, fmt.Errorf("%s %s is in mode Audit, so no run waits under it", kind, name)
	}
	return holds, nil
}

// waitingUnder lists a queue from its end, so that no run moves up and starts while it is being cleared.
func waitingUnder(snapshot *queue.Queues, control, group string) ([]*run.Run, error) {
	named, err := findControl(snapshot.Index, control)
	if err != nil {
		return nil, err
	}
	var (
		runs   []*run.Run
		others []string
	)
	for _, g := range snapshot.Groups {
		switch {
		case !named(g.Control):
		case group != "" && group != g.Hash && group != g.Hash[:min(len(g.Hash), shortHash)] && group != g.Describe():
			others = append(others, fmt.Sprintf("%q", g.Describe()))
		default:
			for _, p := range slices.Backward(g.Waiting) {
				runs = append(runs, p.Run)
			}
		}
	}
	for _, wait := range snapshot.Waits {
		if group == "" && slices.ContainsFunc(wait.Undecided, func(m concurrency.Membership) bool { return named(m.Control) }) {
			runs = append(runs, wait.Run)
		}
	}
	if len(runs) == 0 && len(others) > 0 {
		return nil, fmt.Errorf("no run waits in group %q; these have waiting runs: %s", group, strings.Join(others, ", "))
	}
	return runs, nil
}

// findHeld returns the named runs. If one is not held, or with orStarted has ended, it says that nothing was done.
func findHeld(cmd *cobra.Command, reader queue.Reader, names []string, orStarted bool, done string) (runs []*run.Run, _ error) {
	for _, name := range names {
		found, err := findRun(cmd.Context(), reader, name)
		if err != nil {
			return nil, err
		}
		gated, err := queue.AtGates(cmd.Context(), reader.Client, found.Namespace, []*run.Run{found})
		if err != nil {
			return nil, err
		}
		isGoing := !found.Finished() && !found.SpecStatus.Cancels() && !found.UserPending() && !found.Cancelling()
		if !found.Held() && len(gated) == 0 && (!orStarted || !isGoing) {
			newScreen(cmd.ErrOrStderr()).linef(red, "Nothing was %s: %s %s.", done, nameOf(found.Kind, "", found.Name, false), whyNotHeld(found))
			return nil, errNo
		}
		runs = append(runs, found)
	}
	return runs, nil
}
