package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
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

// WriteStatus replaces the status of a control.
func (c Client) WriteStatus(ctx context.Context, control *concurrency.Control, status v1alpha1.ControlStatus) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return err
	}
	ops := []patch.Op{patch.Test("/metadata/uid", string(control.UID)), patch.AddJSON("/status", encoded)}
	_, err = ControlsIn(control.Namespace).Patch(ctx, c.Kube, control.Namespace, control.Name, ops, "status")
	return err
}

// DeletePod deletes a pod that has not changed. So one that has been scheduled or has finished meanwhile stays, with its logs.
func (c Client) DeletePod(ctx context.Context, pod *workload.Pod) error {
	return TaskPods.Delete(ctx, c.Kube, pod.Namespace, pod.Name, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
}

// DeleteAssistant deletes an affinity assistant's StatefulSet.
func (c Client) DeleteAssistant(ctx context.Context, a *workload.Assistant) error {
	return Assistants.Delete(ctx, c.Kube, a.Namespace, a.Name, metav1.Preconditions{UID: &a.UID})
}

// DeleteClaim deletes a claim that has not changed.
func (c Client) DeleteClaim(ctx context.Context, claim *volumes.Claim) error {
	unchanged := metav1.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
	return Claims.Delete(ctx, c.Kube, claim.Namespace, claim.Name, unchanged)
}

// UnprotectClaim removes Kubernetes' own finalizer, and no other.
func (c Client) UnprotectClaim(ctx context.Context, claim *volumes.Claim) error {
	finalizer := "/metadata/finalizers/" + strconv.Itoa(slices.Index(claim.Finalizers, volumes.Protection))
	ops := []patch.Op{patch.Test("/metadata/uid", string(claim.UID)), patch.Test(finalizer, volumes.Protection), patch.Remove(finalizer)}
	_, err := Claims.Patch(ctx, c.Kube, claim.Namespace, claim.Name, ops)
	return err
}

// AddClaimOwner adds a plain owner, since the StatefulSet controller minds a claim that has another controller.
func (c Client) AddClaimOwner(ctx context.Context, claim *volumes.Claim, owner *run.Run) error {
	// The garbage collector never acts on an owner whose version is not served.
	apiVersion, err := c.Kube.APIVersion(ctx, Tekton)
	if err != nil {
		return err
	}
	reference, err := json.Marshal(metav1.OwnerReference{APIVersion: apiVersion, Kind: string(owner.Kind), Name: owner.Name, UID: owner.UID})
	if err != nil {
		return err
	}
	const owners = "/metadata/ownerReferences"
	ops := []patch.Op{patch.Test("/metadata/uid", string(claim.UID))}
	if len(claim.Owners) == 0 {
		ops = append(ops, patch.TestJSON(owners, patch.Null), patch.AddJSON(owners, []byte("[]")))
	}
	_, err = Claims.Patch(ctx, c.Kube, claim.Namespace, claim.Name, append(ops, patch.AddJSON(owners+"/-", reference)))
	return err
}

// ChangeRequest takes a step, if its request has not changed.
func (c Client) ChangeRequest(ctx context.Context, step resolution.Step, now time.Time) (err error) {
	switch request := step.Request; step.Verb {
	case resolution.Delete:
		err = Requests.Delete(ctx, c.Kube, request.Namespace, request.Name, metav1.Preconditions{UID: &request.UID})
	case resolution.Attempt, resolution.Amend:
		_, err = Requests.Patch(ctx, c.Kube, request.Namespace, request.Name, step.Edit.Patch(request))
	case resolution.Fail, resolution.Defer, resolution.Deliver:
		_, err = Requests.Patch(ctx, c.Kube, request.Namespace, request.Name, step.StatusPatch(now), "status")
	}
	return err
}
