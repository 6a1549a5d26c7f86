package e2e_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster/volumeapi"
	"github.com/tekton-usher/usher/internal/tekton"
)

// backUp starts a run in a per-run mode, and returns its claim once that is bound and usher has given it an owner.
func backUp(t *testing.T, s *Space, name string) (claim *corev1.PersistentVolumeClaim) {
	t.Helper()
	r := s.Submit(PipelineRun(name).Long().Template("data"))
	s.AwaitPod(name)
	Eventually(t, func() (err error) {
		claim, err = env.Kube.CoreV1().PersistentVolumeClaims(s.Name).
			Get(t.Context(), tekton.RunAssistantClaimName("", "data", name, r.UID), metav1.GetOptions{})
		return Unless(err == nil && len(claim.OwnerReferences) > 0, "the claim has no owner (%v)", err)
	})
	return claim
}

// checkLeftAlone looks at a claim once usher has been through its namespace.
func checkLeftAlone(t *testing.T, s *Space, name, when string) {
	t.Helper()
	awaitSweep(t, s, "sweep-"+when)
	if claim, err := volumeapi.Claims.Get(t.Context(), env.Client, s.Name, name); err != nil || claim.Terminating() || len(claim.Owners) > 0 {
		t.Fatalf("%s, the claim is %+v (%v); want it kept, with no owner", when, claim, err)
	}
}

func TestRestoredClaimIsKept(t *testing.T) {
	setCoschedule(t, tekton.CoschedulePipelineRuns)
	s := env.Space(t)
	saved := backUp(t, s, "owner")
	s.EndPod("owner")
	s.Await("owner", Succeeded)
	awaitGone(t, s, saved.Name)
	// Tekton deletes the claim again whenever it looks at the finished run, as it does just after the end.
	awaitSweep(t, s, "settled")

	Must(t, s.Restore(t.Context(), saved))
	checkLeftAlone(t, s, saved.Name, "restored")
	s.Kubectl("delete", "pipelinerun", "owner")
	checkLeftAlone(t, s, saved.Name, "run-deleted")
}

func TestClaimThatIsOrphanedBehindAFinalizerIsKept(t *testing.T) {
	setCoschedule(t, tekton.CoschedulePipelineRuns)
	s := env.Space(t)
	claim := backUp(t, s, "owner").Name
	env.Down(t, "controller")() // A fresh one does not remember that it has adopted the claim.
	const finalizers = `["chains.tekton.dev/pipelinerun"]`
	s.Kubectl("patch", "pipelinerun", "owner", "--type=merge", "-p", `{"metadata":{"finalizers":`+finalizers+`}}`)
	s.Kubectl("delete", "pipelinerun", "owner", "--cascade=orphan", "--wait=false")
	Eventually(t, func() error {
		left := s.Kubectl("get", "pipelinerun", "owner", "-o", "jsonpath={.metadata.finalizers}").Stdout
		return Unless(left == finalizers, "the finalizers are %s", left)
	})
	s.EndPod("owner")
	checkLeftAlone(t, s, claim, "orphaned")
	s.Kubectl("patch", "pipelinerun", "owner", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	checkLeftAlone(t, s, claim, "run-gone")
}
