package compare_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/run"
)

// How long things last in a case. No verdict depends on these, since both sides are judged only by how they end.
const (
	firstTaskSeconds = 4
	eventLength      = 8 * time.Second
)

// standstill is how long runs may wait while nothing runs. Tekton tries a pod that a quota has refused again after a minute.
const standstill = 100 * time.Second

// side is one of the two plays of a case.
type side struct {
	*Space

	t      *testing.T
	c      testCase
	origin Origin
	first  string
	// want has the tasks that each run asks for.
	want map[string]int
}

var runNames = []string{"a", "b"}

// setUp makes all that is there before the first run.
func setUp(t *testing.T, c testCase, labels ...string) *side {
	t.Helper()
	files, err := c.files()
	Must(t, err)
	s := &side{Space: env.Space(t, labels...), t: t, c: c, origin: env.Serve(t, "http", files)}
	s.first = s.AddOwnNode(sandbox.Node{Name: "first"})
	if c["storage"] == "shared" {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: sharedClaim}, Spec: ClaimSpec()}
		claim.Spec.StorageClassName = new(sandbox.DiskStorage)
		_, err = s.Kube.CoreV1().PersistentVolumeClaims(s.Name).Create(t.Context(), claim, metav1.CreateOptions{})
		Must(t, err)
	}
	if c["control"] == "quota" {
		s.Kubectl("create", "quota", "team", "--hard=pods=8,persistentvolumeclaims=3")
		s.Kubectl("wait", "quota/team", "--for=jsonpath={.status.used.pods}", "--timeout=3m")
	}
	t.Cleanup(s.tearDown)
	return s
}

func (s *side) play() {
	switch {
	case s.c["event"] == "origin" && s.c["remote"] != "none":
		Must(s.t, s.origin.Set(s.t.Context(), http.StatusServiceUnavailable))
		s.submit("a")
		s.awaitUnlessStill(func() bool { return s.origin.Requests() > 0 })
		time.Sleep(eventLength)
		Must(s.t, s.origin.Set(s.t.Context(), origin.Healthy))
	case s.c["event"] == "recreate":
		// Tekton gives a new task the result of an old pod that has its name, so that pod must end in the same way on both sides.
		s.submit("a", (*Builder).Long)
	default:
		s.submit("a")
	}
	s.awaitFirstTask("a")
	if s.c["event"] == "recreate" {
		s.recreate("a")
		s.awaitFirstTask("a")
	}
	if s.c["nodes"] == "together" {
		s.submit("b")
		s.addNodes()
	} else {
		s.addNodes()
		s.submit("b")
	}
	if s.c["event"] == "cordon" {
		s.Kubectl("cordon", s.first)
		time.Sleep(firstTaskSeconds*time.Second + eventLength)
		s.Kubectl("uncordon", s.first)
	}
}

// submit tries again as a CI system would, since a strict namespace refuses a run while the webhook is down.
func (s *side) submit(name string, edits ...func(*Builder) *Builder) {
	var b *Builder
	b, s.want = s.c.pipeline(name, s.Name, s.origin)
	for _, edit := range edits {
		b = edit(b)
	}
	Eventually(s.t, func() error {
		_, err := b.Create(s.t.Context(), s.Client, s.Name)
		return err
	})
	AwaitNextSecond() // Without the webhook, only the second tells which run is newer.
}

// addNodes gives each run and each child a node of its own, in case they are kept apart.
func (s *side) addNodes() {
	for i := range 3 {
		node := sandbox.Node{Name: fmt.Sprint("other-", i)}.InPool(s.Name)
		if s.c["nodes"] == "full" {
			s.fill(node.Name)
		}
		Must(s.t, s.AddNode(s.t.Context(), node))
	}
}

// fill has a pod of another namespace take most of a node, before the node is there. It does not end within the case.
func (s *side) fill(node string) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: node, Annotations: map[string]string{sandbox.Seconds: "3000"}},
		Spec: corev1.PodSpec{NodeName: node, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "work", Image: "busybox", Resources: PipelineRun("").WithCPUs("3500m").LastTask().TaskSpec.Steps[0].ComputeResources,
		}}},
	}
	_, err := s.Kube.CoreV1().Pods(metav1.NamespaceDefault).Create(s.t.Context(), pod, metav1.CreateOptions{})
	Must(s.t, err)
}

func (s *side) awaitFirstTask(name string) {
	s.awaitUnlessStill(func() bool {
		return s.Get(name).Finished() || slices.ContainsFunc(s.PodsOf(name), func(pod corev1.Pod) bool {
			return pod.Labels[v1alpha1.LabelPipelineTask] == "work" && pod.Status.Phase != corev1.PodPending && pod.DeletionTimestamp == nil
		})
	})
}

// recreate deletes a run and creates it again, while the last running pod of its first task has yet to go.
func (s *side) recreate(name string) {
	if s.Get(name).Finished() {
		return
	}
	running := slices.DeleteFunc(s.PodsOf(name), func(pod corev1.Pod) bool {
		return pod.Labels[v1alpha1.LabelPipelineTask] != "work" || pod.Status.Phase != corev1.PodRunning
	})
	slow := running[max(len(running)-1, 0):]
	setFinalizers := func(list string) {
		for _, pod := range slow {
			s.Kubectl("patch", "pod/"+pod.Name, "--type=merge", "-p", `{"metadata":{"finalizers":`+list+`}}`)
		}
	}
	setFinalizers(`["example.com/slow"]`)
	s.Kubectl("delete", "pipelinerun", name)
	Eventually(s.t, func() error {
		left := len(List(s.Space, cluster.TaskRuns)) + len(List(s.Space, cluster.PipelineRuns)) + len(List(s.Space, cluster.Assistants))
		return Unless(left == 0 && len(s.PodsOf(name)) == len(slow), "the old run has not been collected")
	})
	s.submit(name)
	time.Sleep(eventLength)
	setFinalizers("null")
}

// awaitUnlessStill gives up once no task of the namespace has run for the time of a standstill.
func (s *side) awaitUnlessStill(isReached func() bool) {
	awaitUnlessStillFor(s.Space, standstill, isReached)
}

func awaitUnlessStillFor(s *Space, limit time.Duration, isReached func() bool) {
	// A short task may come and go between two looks, so a task that has ended counts as one that has run.
	lastProgress, lastEnded := time.Now(), 0
	for ; !isReached(); time.Sleep(time.Second) {
		tasks := List(s, cluster.TaskRuns)
		isRunning := slices.ContainsFunc(tasks, func(task *run.Run) bool { return task.Reason == "Running" })
		if ended := len(slices.DeleteFunc(tasks, func(task *run.Run) bool { return !task.Finished() })); isRunning || ended != lastEnded {
			lastProgress, lastEnded = time.Now(), ended
		}
		if time.Since(lastProgress) > limit {
			return
		}
	}
}

func (s *side) haveAllEnded() bool {
	return !slices.ContainsFunc(List(s.Space, cluster.PipelineRuns), func(r *run.Run) bool { return !hasEnded(r) && !r.IsChild() })
}

func (s *side) result() result {
	found := result{}
	tasks, claims := List(s.Space, cluster.TaskRuns), List(s.Space, volumeapi.Claims)
	for _, name := range runNames {
		o := outcome{Run: s.Get(name), tasks: map[string]int{}}
		for _, task := range tasks {
			if strings.HasPrefix(task.Name, name+"-") && task.Outcome == run.Succeeded {
				o.tasks[task.Labels[v1alpha1.LabelPipelineTask]]++
			}
		}
		for _, claim := range claims {
			isOwn := slices.Contains(claim.Owners, o.UID)
			// In the per-run modes Tekton deletes a template's claim when its run ends.
			if !claim.Terminating() && (claim.Name == sharedClaim || isOwn && !strings.Contains(claim.Name, "affinity-assistant")) {
				o.claims++
			}
		}
		found[name] = o
	}
	return found
}

// tearDown keeps the scheduler's and Tekton's work from growing with each case. What has failed stays, to be looked at.
func (s *side) tearDown() {
	if s.t.Failed() {
		return
	}
	s.Exec(s.t, "kubectl", "delete", "nodes", "-l", sandbox.Pool+"="+s.Name, "--wait=false")
	s.Kubectl("delete", "pipelineruns", "--all", "--wait=false")
}
