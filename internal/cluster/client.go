package cluster

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// Client has every live read and every write that a reconciler makes. Each declares the few that it needs.
// All writes are conditional, so that none acts on an object other than the one that was decided on.
type Client struct{ Kube *kube.Client }

// GetRun reads a run by its name. It may be a new one.
func (c Client) GetRun(ctx context.Context, namespace string, owner run.Owner) (*run.Run, error) {
	return Runs(owner.Kind).Get(ctx, c.Kube, namespace, owner.Name)
}

// Namespace is GetNamespace, under the name that a Lookup has for it.
func (c Client) Namespace(ctx context.Context, name string) (*Namespace, error) {
	return c.GetNamespace(ctx, name)
}

// GetNamespace reads a namespace.
func (c Client) GetNamespace(ctx context.Context, name string) (*Namespace, error) {
	return Namespaces.Get(ctx, c.Kube, "", name)
}

// ListAssistants reads a namespace's affinity assistants.
func (c Client) ListAssistants(ctx context.Context, namespace string) ([]*workload.Assistant, error) {
	return Assistants.List(ctx, c.Kube, namespace)
}

// ListOtherPods reads the unfinished pods that are no task's, and so in no cache.
func (c Client) ListOtherPods(ctx context.Context, namespace string) ([]*workload.Pod, error) {
	return OtherPods.List(ctx, c.Kube, namespace)
}

// ChangeRun writes a change to a run that is still as it was seen, and returns the result. What it changes in the status goes first.
func (c Client) ChangeRun(ctx context.Context, r *run.Run, change run.Change, now time.Time) (*run.Run, error) {
	runs, ofStatus := Runs(r.Kind), change.RestartPatch(r)
	if mark := change.Mark(r, now); mark != nil {
		ofStatus = run.MarkPatch(r, mark)
	}
	if ofStatus != nil {
		stored, err := runs.Patch(ctx, c.Kube, r.Namespace, r.Name, ofStatus, "status")
		if err != nil || c.Kube.IsDryRun() || !change.EditsManifest() {
			return stored, err // In a dry run, the second write would not find the first.
		}
		r = stored
	}
	return runs.Patch(ctx, c.Kube, r.Namespace, r.Name, change.Conditional(r))
}

// DeletePod deletes a pod that has not changed. So one that has been scheduled or has finished meanwhile stays, with its logs.
func (c Client) DeletePod(ctx context.Context, pod *workload.Pod) error {
	return TaskPods.Delete(ctx, c.Kube, pod.Namespace, pod.Name, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
}

// DeleteAssistant deletes an affinity assistant's StatefulSet.
func (c Client) DeleteAssistant(ctx context.Context, a *workload.Assistant) error {
	return Assistants.Delete(ctx, c.Kube, a.Namespace, a.Name, metav1.Preconditions{UID: &a.UID})
}
