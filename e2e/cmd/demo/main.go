// Command demo plays each case on plain Tekton, installs usher, plays them again, and prints what the cluster showed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/kube"
)

func main() {
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := demo(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func demo(ctx context.Context) error {
	started := time.Now()
	step := func(what string) { fmt.Fprintf(os.Stderr, "[%3.0fs] %s\n", time.Since(started).Seconds(), what) }

	step("Starting Kubernetes and Tekton on this machine")
	s, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer s.Stop()
	step("Playing the cases on plain Tekton")
	// A control needs its CRD to be stored at all. Nothing acts on it yet.
	for _, verb := range [][]string{{"create"}, {"wait", "--for=condition=Established"}} {
		if _, err := s.Run(ctx, "", "kubectl", append(verb, "-f", "charts/usher/files/crds")...); err != nil {
			return err
		}
	}
	without, err := playAll(ctx, s, "plain")
	if err != nil {
		return fmt.Errorf("%w (the logs are in %s)", err, s.Dir)
	}
	step("Installing usher with Helm")
	if err := s.InstallUsher(ctx, "--take-ownership", "--force-conflicts"); err != nil {
		return err
	}
	step("Playing them again")
	with, err := playAll(ctx, s, "usher")
	if err != nil {
		return fmt.Errorf("%w (the logs are in %s)", err, s.Dir)
	}
	return errors.Join(report(without, with), s.Remove())
}

// playAll plays the cases side by side, one coschedule mode after the other.
func playAll(ctx context.Context, s *sandbox.Sandbox, prefix string) ([]outcome, error) {
	client, err := kube.NewClient(s.Config)
	if err != nil {
		return nil, err
	}
	outcomes := make([]outcome, len(plays))
	for _, perRun := range []bool{true, false} {
		if err := s.SetCoschedule(ctx, map[bool]string{true: "pipelineruns", false: "workspaces"}[perRun]); err != nil {
			return nil, err
		}
		var players errgroup.Group
		for i, p := range plays {
			if p.perRun == perRun {
				players.Go(func() error {
					st := &stage{Sandbox: s, client: client, namespace: fmt.Sprint(prefix, "-", i)}
					st.open(ctx)
					outcomes[i] = p.play(ctx, st)
					return st.err
				})
			}
		}
		if err := players.Wait(); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

func report(without, with []outcome) error {
	var errs []error
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nCASE\tPLAIN TEKTON\tWITH USHER\t")
	for i, p := range plays {
		verdict := "fixed"
		switch {
		case !with[i].right:
			verdict, errs = "NOT FIXED", append(errs, fmt.Errorf("usher did not fix %q", p.name))
		case without[i].right:
			verdict, errs = "NO FAULT", append(errs, fmt.Errorf("%q did not fail on plain Tekton", p.name))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.name, without[i].text, with[i].text, verdict)
	}
	return errors.Join(append(errs, table.Flush())...)
}
