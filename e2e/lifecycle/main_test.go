// Package lifecycle_test installs, upgrades and removes usher as an admin would. Its tests run in order, on a sandbox of their own.
package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

var env *Cluster

const ns = sandbox.UsherNamespace

func TestMain(m *testing.M) {
	os.Exit(Main(m, &env, sandbox.Options{WithoutTekton: true}, installBeforeTekton))
}

// beforeTekton is what usher's pods showed while they waited.
var beforeTekton struct{ readiness, restarts []string }

func installBeforeTekton(ctx context.Context, c *Cluster) error {
	installed := make(chan error, 1)
	go func() { installed <- c.InstallUsher(ctx) }()
	for len(beforeTekton.readiness) < 4 {
		select {
		case err := <-installed:
			return fmt.Errorf("helm returned before Tekton was there: %w", err)
		case <-time.After(200 * time.Millisecond):
		}
		pods, err := c.Kube.CoreV1().Pods(ns).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		beforeTekton.readiness = nil
		for i := range pods.Items {
			if page, _ := Scrape(ctx, &pods.Items[i], "/readyz"); strings.HasPrefix(page, "waiting for") {
				beforeTekton.readiness = append(beforeTekton.readiness, page)
			}
		}
	}
	if err := errors.Join(c.InstallTekton(ctx), <-installed); err != nil {
		return err
	}
	output, err := c.Run(ctx, "", "kubectl", "-n", ns, "get", "pods", "-o", "jsonpath={..restartCount}")
	beforeTekton.restarts = strings.Fields(output.Stdout)
	return err
}

func TestInstalledBeforeTektonUsherWaitsAndSaysWhy(t *testing.T) {
	for _, readiness := range beforeTekton.readiness {
		Contains(t, readiness, "Tekton Pipelines to be installed")
	}
	if fmt.Sprint(beforeTekton.restarts) != "[0 0 0 0]" {
		t.Errorf("the pods' restarts are %v", beforeTekton.restarts)
	}
}

func get(t *testing.T, what, path string) string {
	t.Helper()
	return env.Exec(t, "kubectl", "-n", ns, "get", what, "-o", "jsonpath="+path).Stdout
}

// forcingConflicts adds the flag that Helm 4 needs to take over another manager's fields. Helm 3 always does.
func forcingConflicts(t *testing.T, helmArgs ...string) []string {
	t.Helper()
	if env.HelmIsAtLeast(t, "v4.0") {
		return append(helmArgs, "--force-conflicts")
	}
	return helmArgs
}
