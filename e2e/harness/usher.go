package harness

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// Install installs or upgrades usher, and waits until no pod of the old release is left.
func (c *Cluster) Install(tb testing.TB, helmArgs ...string) {
	tb.Helper()
	Must(tb, c.InstallUsher(context.Background(), helmArgs...))
	c.AwaitRollout(tb)
}

// AwaitRollout waits until usher's Deployments have their replicas, all ready, and no other pod.
func (c *Cluster) AwaitRollout(tb testing.TB) {
	tb.Helper()
	c.awaitSettled(tb, "webhook")
	c.awaitSettled(tb, "controller")
}

// Pods lists the pods of "webhook" or "controller".
func (c *Cluster) Pods(tb testing.TB, component string) []corev1.Pod {
	tb.Helper()
	pods, err := c.Kube.CoreV1().Pods(sandbox.UsherNamespace).
		List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + component})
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

// Freeze is Down for processes that hang: the kernel still accepts their connections.
func (c *Cluster) Freeze(tb testing.TB, components ...string) (thaw func()) {
	tb.Helper()
	var frozen []*sandbox.Process
	for _, component := range components {
		for _, pod := range c.Pods(tb, component) {
			process := c.PodProcess(sandbox.UsherNamespace, pod.Name)
			process.Freeze()
			frozen = append(frozen, process)
		}
	}
	thaw = sync.OnceFunc(func() {
		for _, process := range frozen {
			process.Thaw()
		}
		// A thawed leader exits, and no later test should take that restart for a crash.
		if slices.Contains(components, "controller") {
			c.Scale(tb, "controller", 0)
			c.Scale(tb, "controller", 2)
		}
		c.AwaitRollout(tb)
	})
	tb.Cleanup(thaw)
	return thaw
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

// APIServerMetric sums the API server's series with this name and all of these labels, such as verb="GET".
func (c *Cluster) APIServerMetric(tb testing.TB, name string, labels ...string) (sum float64) {
	tb.Helper()
	for line := range strings.Lines(c.Exec(tb, "kubectl", "get", "--raw", "/metrics").Stdout) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, lacks) {
			sum += valueOf(tb, line)
		}
	}
	return sum
}

func valueOf(tb testing.TB, series string) float64 {
	tb.Helper()
	fields := strings.Fields(series)
	value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
	Must(tb, err)
	return value
}

// Metric sums the series that start with prefix, over a component's replicas.
func (c *Cluster) Metric(tb testing.TB, component, prefix string) float64 {
	tb.Helper()
	var sum float64
	for _, pod := range c.Pods(tb, component) {
		page, err := Scrape(tb.Context(), &pod, "/metrics")
		Must(tb, err)
		for line := range strings.Lines(page) {
			if strings.HasPrefix(line, prefix) {
				sum += valueOf(tb, line)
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

// Restarts lists usher's pods whose containers have been restarted.
func (c *Cluster) Restarts(tb testing.TB) (names []string) {
	tb.Helper()
	for _, pod := range append(c.Pods(tb, "webhook"), c.Pods(tb, "controller")...) {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount > 0 {
				names = append(names, pod.Name)
			}
		}
	}
	return names
}

// Traffic creates dry runs in a strict namespace, where any failure of admission shows, until stop is called.
func (c *Cluster) Traffic(tb testing.TB) (stop func()) {
	tb.Helper()
	s := c.Space(tb, Strict)
	ctx, cancel := context.WithCancel(tb.Context())
	var (
		sender sync.WaitGroup
		sent   int
	)
	sender.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
			r, err := PipelineRun("probe").Create(ctx, c.Client.DryRun(), s.Name)
			if sent++; ctx.Err() == nil && (err != nil || r.Annotations[v1alpha1.AnnotationArrived] == "") {
				tb.Errorf("admission %d failed at %s: %v", sent, time.Now().Format(time.StampMilli), err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		sender.Wait()
		tb.Logf("%d admissions", sent)
	})
	tb.Cleanup(stop)
	return stop
}

// Holding makes a namespace with a run named "held", which a paused control named "one" holds.
func (c *Cluster) Holding(tb testing.TB) *Space {
	tb.Helper()
	s := c.Space(tb, Strict)
	s.Control("one", "strategy: Queue, mode: Paused")
	s.Submit(PipelineRun("held"))
	s.AwaitHeld("held")
	return s
}

// HelmIsAtLeast compares the sandbox's Helm with a release such as v3.18.
func (c *Cluster) HelmIsAtLeast(tb testing.TB, release string) bool {
	tb.Helper()
	installed := version.MustParseGeneric(strings.TrimSpace(c.Exec(tb, "helm", "version", "--short").Stdout))
	return installed.AtLeast(version.MustParseGeneric(release))
}

// Uninstall removes usher with Helm, waits until nothing of it is left, and returns what the admin gets to read.
func (c *Cluster) Uninstall(tb testing.TB, helmArgs ...string) string {
	tb.Helper()
	const ns = sandbox.UsherNamespace
	notes := c.Exec(tb, "helm", "get", "notes", "usher", "-n", ns).Stdout
	output := c.Exec(tb, "helm", append([]string{"uninstall", "usher", "-n", ns, "--wait"}, helmArgs...)...)
	if logs := logsCommand.FindString(notes); logs != "" && !slices.Contains(helmArgs, "--no-hooks") {
		var err error
		output, err = c.Shell(tb.Context(), logs)
		Must(tb, err)
	}
	// Finished Jobs that are kept for their logs go by themselves in an hour. What a failed "helm test" leaves is there to be read.
	if !c.HelmIsAtLeast(tb, "v3.18") {
		c.Exec(tb, "kubectl", "-n", ns, "delete", "jobs", "--field-selector=status.successful=1")
	}
	c.AwaitRemoved(tb)
	return output.Stdout + output.Stderr
}

// AwaitRemoved waits until nothing of usher is left but its CRDs.
func (c *Cluster) AwaitRemoved(tb testing.TB) {
	tb.Helper()
	Eventually(tb, func() error {
		left := c.Exec(tb, "kubectl", "get", "-A", "-o", "name", "-l", "app.kubernetes.io/name=usher",
			"mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings,"+
				"validatingadmissionpolicies,validatingadmissionpolicybindings,"+
				"roles,serviceaccounts,deployments,pods,jobs,services,configmaps").Stdout
		left = emptyList.ReplaceAllString(left, "")
		return Unless(strings.TrimPrefix(left, "pod/usher-test\n") == "", "still there:\n%s", left)
	})
}

// Kubernetes 1.30 leaves the items out of an empty list of policies, and kubectl takes that list for an object.
var emptyList = regexp.MustCompile(`\w+list\.admissionregistration\.k8s\.io/<unknown>\n`)

var logsCommand = regexp.MustCompile(`kubectl .* logs job/.*`)
