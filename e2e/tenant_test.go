package e2e_test

import (
	"fmt"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/tekton"
)

// In these a tenant has the role edit in its own namespace.

func TestWritingARuleTakesAPermissionThatEditLacks(t *testing.T) {
	s := space(t)
	tenant, author := s.User("tenant", "edit", "admin"), s.User("author", "edit", "usher-write-rules")
	control := func(limit int, requests, priority string) string {
		return ControlManifest("q", fmt.Sprintf("strategy: Queue, limit: %d, capacity: {a: 1}, queue: {order: Priority%s}%s",
			limit, priority, requests))
	}
	apply := func(user, manifest string) {
		t.Helper()
		_, err := s.Try(manifest, "apply", "-f", "-", user)
		Must(t, err)
	}
	const requests, priority = ", requests: '{}'", ", priority: '1'"
	asTenant := []string{"apply", "-f", "-", tenant}
	s.Refused(control(1, requests, ""), asTenant, v1alpha1.VerbWriteRules)
	s.Refused(control(1, "", priority), asTenant, v1alpha1.VerbWriteRules)
	apply(author, control(1, requests, priority))

	t.Log("the tenant can still edit the rest of a stored control, and remove its rules")
	apply(tenant, control(2, requests, priority))
	s.Refused(control(2, requests, ", priority: '2'"), asTenant, "usher-write-rules")
	apply(tenant, control(2, "", ""))
}

func TestTenantCannotForgeTheRecordOfAMove(t *testing.T) {
	s := space(t, PlainTekton)
	s.AwaitPod(s.Submit(PipelineRun("run").Long().Template("data")).Name)
	forged := v1alpha1.AnnotationMoves + `={"node":"node-1","original":{"tolerations":[{"operator":"Exists"}]}}`
	s.Refused("", []string{"annotate", "statefulset", tekton.AssistantName("data", "run"), forged, s.User("tenant", "edit")},
		"only usher writes")
}

func TestRequestToCancelNamesWhoeverWroteIt(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue, mode: Paused")
	const forged = v1alpha1.AnnotationCancelRequestedBy + "=the-admin"
	s.Submit(PipelineRun("edited"), PipelineRun("created").UserPending().Annotate(forged))
	s.Kubectl("annotate", "pipelinerun", "edited", forged, s.User("tenant", "edit"))
	Contains(t, s.AwaitEvent("edited", "CancelledByHand"), "by tenant")
	Contains(t, s.AwaitEvent("created", "CancelledByHand"), "by its creator")
}
