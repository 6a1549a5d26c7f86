// Package harness lets a scenario read like the bug report that it prevents.
package harness

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
)

// Patience is how long any condition is waited for. It is no claim about speed.
var Patience = flag.Duration("patience", 3*time.Minute, "how long to wait for a condition")

// Cluster is a sandbox with a client.
type Cluster struct {
	*sandbox.Sandbox

	Client *cluster.Client
}

// Start starts a sandbox.
func Start(ctx context.Context, options sandbox.Options) (*Cluster, error) {
	klog.SetLogger(logr.Discard())
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	client, err := cluster.NewClient(s.Config)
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
	if code, died := m.Run(), c.Died(); code != 0 || died != nil {
		fmt.Fprintf(os.Stderr, "The logs are in %s. Died: %v\n", c.Dir, died)
		return 1
	}
	if err := c.Remove(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return 0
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

// Install installs or upgrades usher, and waits until no pod of the old release is left.
func (c *Cluster) Install(tb testing.TB, helmArgs ...string) {
	tb.Helper()
	Must(tb, c.InstallUsher(context.Background(), helmArgs...))
	c.awaitSettled(tb, "webhook")
	c.awaitSettled(tb, "controller")
}

// Pods lists the pods of "webhook" or "controller".
func (c *Cluster) Pods(tb testing.TB, component string) []corev1.Pod {
	tb.Helper()
	pods, err := c.Kube.CoreV1().Pods(sandbox.UsherNamespace).List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
	Must(tb, err)
	return pods.Items
}

func (c *Cluster) awaitSettled(tb testing.TB, component string) {
	tb.Helper()
	Eventually(tb, func() error {
		deployment, err := c.Kube.AppsV1().Deployments(sandbox.UsherNamespace).Get(context.Background(), "usher-"+component, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pods, ready := c.Pods(tb, component), 0
		for i := range pods {
			if sandbox.IsReady(&pods[i]) {
				ready++
			}
		}
		want := int(*deployment.Spec.Replicas)
		return Unless(len(pods) == want && ready == want, "%s has %d pods, %d ready; want %d", component, len(pods), ready, want)
	})
}

// Scale sets the replicas of "webhook" or "controller", and waits for them.
func (c *Cluster) Scale(tb testing.TB, component string, replicas int) {
	tb.Helper()
	c.Exec(tb, "kubectl", "-n", sandbox.UsherNamespace, "scale", "deployment/usher-"+component, "--replicas", strconv.Itoa(replicas))
	c.awaitSettled(tb, component)
	if component == "webhook" && replicas > 0 {
		c.Exec(tb, "usher", "hook", "probe", "-n", sandbox.UsherNamespace)
	}
}

// Down stops components until the returned function is called, or the test ends.
func (c *Cluster) Down(tb testing.TB, components ...string) (up func()) {
	tb.Helper()
	for _, component := range components {
		c.Scale(tb, component, 0)
	}
	up = func() {
		for _, component := range components {
			c.Scale(tb, component, 2)
		}
		components = nil
	}
	tb.Cleanup(up)
	return up
}

// Leader returns the name of the pod that holds the lease.
func (c *Cluster) Leader(ctx context.Context) (string, error) {
	lease, err := c.Kube.CoordinationV1().Leases(sandbox.UsherNamespace).Get(ctx, "usher-controller", metav1.GetOptions{})
	if err != nil || lease.Spec.HolderIdentity == nil {
		return "", err
	}
	pod, _, _ := strings.Cut(*lease.Spec.HolderIdentity, "_")
	return pod, nil
}

// Scrape returns a page of a pod's metrics port.
func Scrape(ctx context.Context, pod *corev1.Pod, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+pod.Status.PodIP+":9402"+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// Metric sums the series that start with prefix, over a component's replicas.
func (c *Cluster) Metric(tb testing.TB, component, prefix string) float64 {
	tb.Helper()
	var sum float64
	for _, pod := range c.Pods(tb, component) {
		page, err := Scrape(tb.Context(), &pod, "/metrics")
		Must(tb, err)
		for line := range strings.Lines(page) {
			if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
				value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
				Must(tb, err)
				sum += value
			}
		}
	}
	return sum
}

// Logs returns what a component's current pods have written.
func (c *Cluster) Logs(tb testing.TB, component string) string {
	tb.Helper()
	return c.Exec(tb, "kubectl", "-n", sandbox.UsherNamespace, "logs", "--tail=-1", "-l", "app.kubernetes.io/component="+component).Stdout
}

// AwaitNextSecond returns once the clock shows another second, which is all that Kubernetes' timestamps can tell apart.
func AwaitNextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }
