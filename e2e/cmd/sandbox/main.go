// Command sandbox runs the sandbox in the foreground until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tekton-usher/usher/e2e/sandbox"
)

func main() {
	usher := flag.String("usher", "on", `"off" for plain Tekton`)
	flag.Parse()
	if err := run(*usher); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(usher string) error {
	if usher != "on" && usher != "off" {
		return fmt.Errorf("USHER is %q, and must be on or off", usher)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	started := time.Now()
	fmt.Println("Starting Kubernetes and Tekton")
	s, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer s.Stop()
	if usher == "on" {
		fmt.Println("Installing usher with Helm")
		if err := s.InstallUsher(ctx); err != nil {
			return fmt.Errorf("%w (the logs are in %s)", err, s.Dir)
		}
	}
	kubeconfig := filepath.Join(s.Root, ".sandbox", "kubeconfig")
	content, err := os.ReadFile(s.Kubeconfig)
	if err == nil {
		err = os.WriteFile(kubeconfig, content, 0o600) //nolint:gosec // A path in the checkout.
	}
	if err != nil {
		return err
	}
	fmt.Printf("Ready after %s. The logs are in %s. Ctrl-C stops it. In another terminal:\n\n  export KUBECONFIG=%s PATH=%s:$PATH\n\n",
		time.Since(started).Round(time.Second), s.Dir, kubeconfig, s.Program(""))
	<-ctx.Done()
	return errors.Join(os.Remove(kubeconfig), s.Remove())
}
