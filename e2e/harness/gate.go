package harness

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// TektonsUser is the identity of Tekton's controller.
const TektonsUser = "system:serviceaccount:" + sandbox.TektonNamespace + ":tekton-pipelines-controller"

// AsTekton is a client with that identity.
func (c *Cluster) AsTekton(tb testing.TB) *kube.Client {
	tb.Helper()
	impersonating := rest.CopyConfig(c.Config)
	impersonating.Impersonate.UserName = TektonsUser
	client, err := kube.NewClient(impersonating)
	Must(tb, err)
	return client
}

// TaskOf is a TaskRun as Tekton creates it for a PipelineRun with this name, which is also its UID.
func (c *Cluster) TaskOf(parent string) *Builder {
	task := TaskRun("task").Label(v1alpha1.LabelPipelineTask + "=task")
	task.OwnerReferences = c.OwnedBy(&run.Run{Kind: run.PipelineRun, Name: parent, UID: types.UID(parent)})
	return task
}

// AwaitGate waits until the API server enforces the gate. After a first install it needs up to 30 seconds to learn of the controls' CRDs.
func (c *Cluster) AwaitGate(tb testing.TB) {
	tb.Helper()
	s, asTekton := c.Space(tb), c.AsTekton(tb).DryRun()
	s.Create(ControlManifest("all", "strategy: Queue"))
	Eventually(tb, func() error {
		_, err := c.TaskOf("missed").Create(tb.Context(), asTekton, s.Name)
		return Unless(err != nil && strings.Contains(err.Error(), config.ControlsGatePolicy), "the gate is not in force yet (%v)", err)
	})
	s.Kubectl("delete", "cc", "all")
}
