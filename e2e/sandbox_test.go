package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tektoncd/pipeline/pkg/apis/pipeline/pod"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// These show that the sandbox is as unforgiving as the other scenarios take it to be.

func TestClaimQuotaIsEnforcedAndCleanupFreesIt(t *testing.T) {
	s := space(t)
	s.Kubectl("create", "quota", "claims", "--hard=persistentvolumeclaims=1")
	awaitUsed := func(n string) {
		s.Kubectl("wait", "quota/claims", "--for=jsonpath={.status.used.persistentvolumeclaims}="+n, "--timeout="+Patience.String())
	}
	awaitUsed("0")
	s.Submit(PipelineRun("first").Long().Template("data").Annotate(onCompletion))
	s.AwaitPod("first")
	const claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: more}, spec: {accessModes: [ReadWriteOnce], " +
		"resources: {requests: {storage: 1Mi}}}}"
	s.Refused(claim, []string{"create", "-f", "-"}, "exceeded quota")
	s.EndPod("first")
	awaitUsed("0")
	s.Create(claim)
}

func TestOwnerReferencesTakeAPermission(t *testing.T) {
	s := space(t)
	owner := s.Submit(PipelineRun("owner").UserPending())
	dependent := "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, ownerReferences: [" +
		"{apiVersion: tekton.dev/v1, kind: PipelineRun, name: owner, blockOwnerDeletion: true, uid: " + string(owner.UID) + "}]}}"
	s.Refused(dependent, []string{"create", "-f", "-", s.User("user", "edit")}, "cannot set blockOwnerDeletion")
}

func awaitNoNodeFits(t *testing.T, s *Space, name, why string) {
	t.Helper()
	Eventually(t, func() error {
		said := s.Kubectl("get", "pods", "-l", v1alpha1.LabelPipelineRun+"="+name, "-o", "jsonpath={..message}").Stdout
		return Unless(regexp.MustCompile(why).MatchString(said), "the scheduler says %q of %s; want %q", said, name, why)
	})
}

func TestLargeTaskWaitsForALargeNode(t *testing.T) {
	s := space(t)
	b := PipelineRun("large")
	b.Spec.PipelineSpec.Tasks[0].TaskSpec.Steps[0].ComputeResources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")}
	s.Submit(b)
	awaitNoNodeFits(t, s, "large", "Insufficient cpu")
	Must(t, env.AddNode(t.Context(), sandbox.Node{Name: "large", CPU: "16"}))
	s.Await("large", Succeeded)
}

func TestOnlyAMovableVolumeFollowsItsPods(t *testing.T) {
	s := space(t)
	on := func(node string, b *Builder) *Builder {
		b.Spec.TaskRunTemplate.PodTemplate = &pod.Template{NodeSelector: map[string]string{corev1.LabelHostname: node}}
		return b
	}
	for _, class := range []string{sandbox.MovableStorage, sandbox.LocalStorage} {
		s.Submit(on("node-1", PipelineRun("write-"+class).Template("data").Class(class)))
		claim := claimOf(s.Await("write-"+class, Succeeded), "data")
		s.Submit(on("node-2", PipelineRun("read-"+class).Claim("data", claim)))
	}
	s.Await("read-"+sandbox.MovableStorage, Succeeded)
	// The scheduler's words differ between releases. Some try only the volume's node, and blame the pod's selector.
	awaitNoNodeFits(t, s, "read-"+sandbox.LocalStorage,
		"volume node affinity conflict|PersistentVolume's node affinity|available: 1 node.s. didn't match Pod's node")
}

func TestProcessThatPassesItsMemoryLimitIsFound(t *testing.T) {
	s := env.Space(t)
	Must(t, env.Harm())
	s.Create("---\n{apiVersion: v1, kind: Pod, metadata: {name: greedy}, spec: {restartPolicy: Never, " +
		"containers: [{name: usher, image: 'usher:dev', args: [hook, probe], resources: {limits: {memory: 4Mi}}}]}}")
	Eventually(t, func() error {
		harm := env.Harm()
		return Unless(harm != nil && strings.Contains(harm.Error(), "pod greedy took"), "the harm is %v", harm)
	})
}
