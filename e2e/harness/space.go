package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// Labels for a Space.
const (
	Strict = v1alpha1.LabelStrict + "=true"
	// PlainTekton keeps usher's webhook and controller out, to show that a fault occurs without them.
	PlainTekton = v1alpha1.LabelIgnore + "=true"
)

// Space is a test's own namespace.
type Space struct {
	*Cluster

	Name string
	tb   testing.TB
}

var spaces atomic.Int64

// Space creates a namespace with labels given as key=value.
func (c *Cluster) Space(tb testing.TB, labels ...string) *Space {
	tb.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("test-", spaces.Add(1)), Labels: pairs(nil, labels)}}
	_, err := c.Kube.CoreV1().Namespaces().Create(tb.Context(), ns, metav1.CreateOptions{})
	Must(tb, err)
	Must(tb, c.AwaitNamespace(tb.Context(), ns.Name))
	s := &Space{Cluster: c, Name: ns.Name, tb: tb}
	tb.Cleanup(func() {
		if tb.Failed() {
			output, _ := c.Run(context.Background(), "", "kubectl", "-n", s.Name, "get", "pipelineruns,taskruns,pods,pvc,statefulsets")
			tb.Logf("namespace %s has:\n%.4000s", s.Name, output.Stdout)
		}
	})
	return s
}

func pairs(into map[string]string, assignments []string) map[string]string {
	if into == nil {
		into = map[string]string{}
	}
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		into[key] = value
	}
	return into
}

// Try runs kubectl in the namespace, with stdin.
func (s *Space) Try(stdin string, args ...string) (sandbox.Output, error) {
	return s.Run(context.Background(), s.Manifests(stdin), "kubectl", append([]string{"-n", s.Name}, args...)...)
}

// Kubectl runs kubectl in the namespace, which must succeed.
func (s *Space) Kubectl(args ...string) sandbox.Output {
	s.tb.Helper()
	return s.Exec(s.tb, "kubectl", append([]string{"-n", s.Name}, args...)...)
}

// Create creates manifests in one "kubectl create".
func (s *Space) Create(manifests string, args ...string) sandbox.Output {
	s.tb.Helper()
	output, err := s.Try(manifests, append([]string{"create", "-f", "-"}, args...)...)
	Must(s.tb, err)
	return output
}

// CreateOne creates manifests, and returns the name of the last.
func (s *Space) CreateOne(manifests string) string {
	s.tb.Helper()
	names := strings.Fields(s.Create(manifests, "-o", "name").Stdout)
	_, name, _ := strings.Cut(names[len(names)-1], "/")
	return name
}

// Refused runs kubectl, which must fail with each of the parts in its message.
func (s *Space) Refused(stdin string, args []string, parts ...string) {
	s.tb.Helper()
	output, err := s.Try(stdin, args...)
	if err == nil {
		s.tb.Errorf("kubectl %v succeeded; want it refused with %q", args, parts)
		return
	}
	Contains(s.tb, output.Stderr, parts...)
}

// Usher runs the command line in the namespace, and returns what it printed, whatever its exit code.
func (s *Space) Usher(args ...string) sandbox.Output {
	output, _ := s.Run(context.Background(), "", "usher", append(args, "-n", s.Name)...)
	return output
}

// ControlManifest is a ConcurrencyControl whose spec is given as the inside of a YAML flow mapping.
func ControlManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: tekton.dev/v1alpha1\nkind: ConcurrencyControl\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

// Control creates or edits a control, and waits until usher has seen it.
func (s *Space) Control(name, spec string) {
	s.tb.Helper()
	_, err := s.Try(ControlManifest(name, spec), "apply", "-f", "-")
	Must(s.tb, err)
	s.AwaitControl(name, "observed", func(v1alpha1.ControlStatus) bool { return true })
}

// AwaitControl waits for the status of a control's current generation.
func (s *Space) AwaitControl(name, what string, reached func(v1alpha1.ControlStatus) bool) v1alpha1.ControlStatus {
	s.tb.Helper()
	return s.AwaitStatus(s.tb, s.Name, name, what, reached)
}

// AwaitStatus is Space.AwaitControl for any control. A cluster control has no namespace.
func (c *Cluster) AwaitStatus(
	tb testing.TB, namespace, name, what string, reached func(v1alpha1.ControlStatus) bool,
) (status v1alpha1.ControlStatus) {
	tb.Helper()
	Eventually(tb, func() error {
		control, err := concurrencyapi.ControlsIn(namespace).Get(tb.Context(), c.Client, namespace, name)
		if err != nil {
			return err
		}
		status = control.Status
		return Unless(status.ObservedGeneration == control.Generation && reached(status), "control %s is not %s: %+v", name, what, status)
	})
	return status
}

// Submit creates runs one after another, and returns the last as it was admitted.
func (s *Space) Submit(builders ...*Builder) (admitted *run.Run) {
	s.tb.Helper()
	for _, b := range builders {
		var err error
		admitted, err = b.Create(s.tb.Context(), s.Client, s.Name)
		Must(s.tb, err)
	}
	return admitted
}

func (s *Space) read(name string) (*run.Run, error) {
	if name, ok := strings.CutPrefix(name, "taskrun/"); ok {
		return cluster.TaskRuns.Get(s.tb.Context(), s.Client, s.Name, name)
	}
	return cluster.PipelineRuns.Get(s.tb.Context(), s.Client, s.Name, name)
}

// Get reads a PipelineRun, or a TaskRun given as taskrun/NAME.
func (s *Space) Get(name string) *run.Run {
	s.tb.Helper()
	r, err := s.read(name)
	Must(s.tb, err)
	return r
}

// State is something that a run comes to.
type State struct {
	Name    string
	Reached func(*run.Run) bool
}

// The states that scenarios wait for.
var (
	Started  = State{"started", func(r *run.Run) bool { return r.HasStarted() && !r.Finished() }}
	Finished = State{"finished", (*run.Run).Finished}
	// Ended includes a run that Tekton cannot cancel.
	Ended     = State{"ended", (*run.Run).HasEnded}
	Succeeded = State{"succeeded", func(r *run.Run) bool { return r.Outcome == run.Succeeded }}
	Failed    = State{"failed", func(r *run.Run) bool { return r.Outcome == run.Failed && !r.SpecStatus.Cancels() }}
	Cancelled = State{"cancelled", func(r *run.Run) bool { return r.Outcome == run.Failed && r.SpecStatus.Cancels() }}
)

// Await waits for a run to reach a state, and fails at once if it ends in another.
func (s *Space) Await(name string, state State) (r *run.Run) {
	s.tb.Helper()
	Eventually(s.tb, func() (err error) {
		if r, err = s.read(name); err != nil {
			return err
		}
		return Unless(state.Reached(r) || r.Finished(), "%s has not %s: spec.status %q, reason %q", name, state.Name, r.SpecStatus, r.Reason)
	})
	if !state.Reached(r) {
		s.tb.Fatalf("%s has ended with %s: %s; want it %s", name, r.Reason, r.Message, state.Name)
	}
	return r
}

// AwaitHeld waits until the controller has seen the run and decided that it waits. It returns the reason.
func (s *Space) AwaitHeld(name string) string {
	s.tb.Helper()
	why := s.AwaitEvent(strings.TrimPrefix(name, "taskrun/"), "Held")
	if r := s.Get(name); !r.Held() {
		s.tb.Fatalf("%s is not held: spec.status %q", name, r.SpecStatus)
	}
	return why
}

// Events returns the messages of usher's Events about an object.
func (s *Space) Events(name, reason string) []string {
	s.tb.Helper()
	events, err := s.Kube.CoreV1().Events(s.Name).List(s.tb.Context(), metav1.ListOptions{
		FieldSelector: "source=usher,involvedObject.name=" + name + ",reason=" + reason,
	})
	Must(s.tb, err)
	var messages []string
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

// AwaitEvent waits for an Event from usher, and returns the messages of all with that reason.
func (s *Space) AwaitEvent(name, reason string) (messages string) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		messages = strings.Join(s.Events(name, reason), "\n")
		return Unless(messages != "", "%s has no %s Event", name, reason)
	})
	return messages
}

// List reads the namespace's objects of one resource.
func List[V any](s *Space, resource kube.Resource[V]) []*V {
	s.tb.Helper()
	views, err := resource.List(s.tb.Context(), s.Client, s.Name)
	Must(s.tb, err)
	return views
}

// PodsOf lists the task pods of a PipelineRun, or of a TaskRun given as taskrun/NAME.
func (s *Space) PodsOf(name string) []corev1.Pod {
	s.tb.Helper()
	selector := v1alpha1.LabelTaskRun + "," + v1alpha1.LabelPipelineRun + "=" + name
	if name, ok := strings.CutPrefix(name, "taskrun/"); ok {
		selector = v1alpha1.LabelTaskRun + "=" + name
	}
	pods, err := s.Kube.CoreV1().Pods(s.Name).List(s.tb.Context(), metav1.ListOptions{LabelSelector: selector})
	Must(s.tb, err)
	return pods.Items
}

// AwaitPod waits until a run has a running pod.
func (s *Space) AwaitPod(name string) (pod corev1.Pod) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		pods := s.PodsOf(name)
		i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.Status.Phase == corev1.PodRunning })
		if i < 0 {
			return fmt.Errorf("%s has no running pod", name)
		}
		pod = pods[i]
		return nil
	})
	return pod
}

// AwaitUnschedulable waits until the scheduler has found no node for a run's pod, for want of its assistant.
func (s *Space) AwaitUnschedulable(name string) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		assistants := List(s, cluster.Assistants)
		for _, pod := range s.PodsOf(name) {
			wanted := workload.PodOf(&pod).Assistant
			for _, c := range pod.Status.Conditions {
				if strings.Contains(c.Message, "affinity") &&
					!slices.ContainsFunc(assistants, func(a *workload.Assistant) bool { return a.Name == wanted }) {
					return nil
				}
			}
		}
		return errors.New("no pod waits for a missing assistant")
	})
}

// EndPod lets a run's running pod succeed now, so that a scenario decides when a long task ends.
func (s *Space) EndPod(name string) {
	s.tb.Helper()
	pod := s.AwaitPod(name)
	ops := []patch.Op{patch.Add("/status/phase", string(corev1.PodSucceeded))}
	ended := fmt.Appendf(nil, `{"terminated":{"exitCode":0,"reason":"Completed","startedAt":%[1]q,"finishedAt":%[1]q}}`,
		time.Now().UTC().Format(time.RFC3339))
	for i := range pod.Status.ContainerStatuses {
		ops = append(ops, patch.AddJSON(fmt.Sprintf("/status/containerStatuses/%d/state", i), ended))
	}
	_, err := s.Kube.CoreV1().Pods(s.Name).
		Patch(s.tb.Context(), pod.Name, types.JSONPatchType, patch.Encode(ops), metav1.PatchOptions{}, "status")
	Must(s.tb, err)
}

// SetStatus is the arguments with which kubectl sets a PipelineRun's spec.status.
func SetStatus(name string, status run.Status, more ...string) []string {
	return append([]string{"patch", "pipelinerun", name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"status":%q}}`, status)}, more...)
}

// AwaitClaims waits until the namespace has n claims, none of them Terminating.
func (s *Space) AwaitClaims(n int) (claims []*volumes.Claim) {
	s.tb.Helper()
	Eventually(s.tb, func() error {
		claims = List(s, volumeapi.Claims)
		return Unless(len(claims) == n &&
			!slices.ContainsFunc(claims, (*volumes.Claim).Terminating), "there are %d claims, or some are Terminating; want %d", len(claims), n)
	})
	return claims
}

// User grants cluster roles in the namespace to a user, and returns kubectl's flag to act as that user.
func (s *Space) User(name string, roles ...string) string {
	s.tb.Helper()
	for _, role := range roles {
		s.Kubectl("create", "rolebinding", name+"-"+role, "--clusterrole", role, "--user", name)
	}
	Eventually(s.tb, func() error {
		_, err := s.Try("", "auth", "can-i", "list", "pipelineruns", "--as", name)
		return err
	})
	return "--as=" + name
}

// Curse adds an admission policy, named for the namespace, which refuses to let the named PipelineRun start.
func (s *Space) Curse(name string) {
	s.tb.Helper()
	s.Create(strings.NewReplacer("NS", s.Name, "RUN", name).Replace(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NS}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [tekton.dev], apiVersions: ["*"], resources: [pipelineruns], operations: [CREATE, UPDATE]}]
  validations:
  - expression: "object.metadata.name != 'cursed-probe' && (object.metadata.name != 'RUN' || has(object.spec.status))"
    message: it is cursed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NS}
spec:
  policyName: NS
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}}
`))
	Eventually(s.tb, func() error {
		_, err := PipelineRun("cursed-probe").Create(s.tb.Context(), s.Client.DryRun(), s.Name)
		return Unless(err != nil && strings.Contains(err.Error(), "it is cursed"), "the policy is not in force yet (%v)", err)
	})
}
