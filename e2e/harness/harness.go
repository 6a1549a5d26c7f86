// Package harness lets a scenario read like the bug report that it prevents.
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/kube"
)

// Patience is how long any condition is waited for. It is no claim about speed.
var Patience = flag.Duration("patience", 3*time.Minute, "how long to wait for a condition")

// Cluster is a sandbox with a client.
type Cluster struct {
	*sandbox.Sandbox

	Client *kube.Client
}

// Start starts a sandbox.
func Start(ctx context.Context, options sandbox.Options) (*Cluster, error) {
	klog.SetLogger(logr.Discard())
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(s.Config)
	return &Cluster{Sandbox: s, Client: client}, err
}

// Main runs a package's tests against one sandbox, and keeps its logs if they fail. Without a sandbox they fail; they never skip.
func Main(m *testing.M, into **Cluster, options sandbox.Options, prepare func(context.Context, *Cluster) error) int {
	ctx := context.Background()
	c, err := Start(ctx, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer c.Stop()
	*into = c
	if err := prepare(ctx, c); err != nil {
		fmt.Fprintf(os.Stderr, "%v\nThe logs are in %s\n", err, c.Dir)
		return 1
	}
	code := m.Run()
	if err := c.Harm(); code != 0 || err != nil {
		fmt.Fprintf(os.Stderr, "The logs are in %s. Harm to the cluster: %v\n", c.Dir, err)
		return 1
	}
	if err := c.Remove(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return 0
}

// Own gives one test a sandbox of its own, and keeps its logs if the test fails.
func Own(tb testing.TB, options sandbox.Options) *Cluster {
	tb.Helper()
	c, err := Start(tb.Context(), options)
	Must(tb, err)
	tb.Cleanup(func() {
		if err := c.Harm(); err != nil {
			tb.Error(err)
		}
		if tb.Failed() {
			c.Stop()
			tb.Log("the logs are in", c.Dir)
		} else {
			Must(tb, c.Remove())
		}
	})
	return c
}

// Harm reports a part of the cluster that has died, and any process of usher's that has passed the chart's memory limit.
func (c *Cluster) Harm() error {
	kills := c.TakeOOMKills()
	return errors.Join(c.Died(), Unless(len(kills) == 0, "out of memory: %s", strings.Join(kills, "; ")))
}

// Must fails the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually waits until check returns no error, and fails the test with the last if it never does.
func Eventually(tb testing.TB, check func() error) {
	tb.Helper()
	Within(tb, *Patience, check)
}

// Within is Eventually where the time itself is what the product promises.
func Within(tb testing.TB, limit time.Duration, check func() error) {
	tb.Helper()
	var last error
	backoff := wait.Backoff{Duration: 25 * time.Millisecond, Factor: 1.4, Steps: 100, Cap: 500 * time.Millisecond}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}) != nil {
		tb.Fatalf("after %s: %v", limit, last)
	}
}

// Unless returns an error if ok is false.
func Unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Same fails the test unless got is want.
func Same[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s is %v; want %v", what, got, want)
	}
}

// Contains fails the test unless text has each of the parts.
func Contains(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// Exec runs kubectl, helm or usher, which must succeed. It also works in a cleanup.
func (c *Cluster) Exec(tb testing.TB, program string, args ...string) sandbox.Output {
	tb.Helper()
	output, err := c.Run(context.Background(), "", program, args...)
	Must(tb, err)
	return output
}

// AwaitNextSecond returns once the clock shows another second, which is all that Kubernetes' timestamps can tell apart.
func AwaitNextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }
