package volumes

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// wording is a step's Event, as done and as audited.
type wording struct{ reason, did, auditReason, would string }

var wordings = map[volumes.Verb]wording{
	volumes.Adopt:           {"", "", "WouldAdoptClaim", "would make the run the owner of claim"},
	volumes.RemoveAssistant: {"AssistantRemoved", "removed", "WouldRemoveAssistant", "would remove"},
	volumes.RemovePod:       {"PodRemoved", "deleted pod", "WouldRemovePod", "would delete pod"},
	volumes.Delete:          {"ClaimDeleted", "deleted claim", "WouldDeleteClaim", "would delete claim"},
	volumes.Unprotect:       {"ClaimFreed", "removed the protection from claim", "WouldFreeClaim", "would remove the protection from claim"},
	volumes.ReportOrphan:    {"ClaimOrphaned", "kept claim", "ClaimOrphaned", "kept claim"},
	volumes.ReportPolicy:    {"InvalidCleanupPolicy", "kept claim", "InvalidCleanupPolicy", "kept claim"},
}

func (r *reconciler) take(ctx context.Context, step volumes.Step) error {
	words := wordings[step.Verb]
	if r.Config.Volumes == config.Audit {
		r.memory.audit(step)
		r.tell(step, words.auditReason, words.would)
		return nil
	}
	if err := r.perform(ctx, step); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("%s %s: %w", step.Verb, step.Name(), err))
	}
	if step.Verb.Destroys() {
		log.FromContext(ctx).Info(words.did, "object", step.Name(), "why", step.Why)
	}
	if words.reason != "" {
		r.tell(step, words.reason, words.did)
	}
	return nil
}

func (r *reconciler) perform(ctx context.Context, step volumes.Step) error {
	c := step.Claim
	switch step.Verb {
	case volumes.Adopt:
		return r.adopt(ctx, c, step.Run)
	case volumes.RemoveAssistant:
		a := step.Assistant
		return cluster.Assistants.Delete(ctx, r.Client, a.Namespace, a.Name, metav1.Preconditions{UID: &a.UID})
	case volumes.RemovePod:
		pod := step.Pod
		return cluster.TaskPods.Delete(ctx, r.Client, pod.Namespace, pod.Name, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion})
	case volumes.Delete:
		r.memory.reclaiming(c)
		return cluster.Claims.Delete(ctx, r.Client, c.Namespace, c.Name, metav1.Preconditions{UID: &c.UID, ResourceVersion: &c.ResourceVersion})
	case volumes.Unprotect:
		r.memory.reclaiming(c)
		finalizer := "/metadata/finalizers/" + strconv.Itoa(slices.Index(c.Finalizers, volumes.Protection))
		_, err := cluster.Claims.Patch(ctx, r.Client, c.Namespace, c.Name, []patch.Op{
			patch.Test("/metadata/uid", string(c.UID)), patch.Test(finalizer, volumes.Protection), patch.Remove(finalizer),
		})
		return err
	default:
		return nil
	}
}

// adopt adds a plain owner: the StatefulSet controller minds a claim that has another controller.
func (r *reconciler) adopt(ctx context.Context, c *volumes.Claim, owner *run.Run) error {
	// The cache may show a claim that has just been orphaned before it shows that the run is being deleted.
	live, err := cluster.Runs(owner.Kind).Get(ctx, r.Client, owner.Namespace, owner.Name)
	if err != nil || live.UID != owner.UID || live.Deleting {
		return err
	}
	// The garbage collector never acts on an owner whose version is not served.
	apiVersion, err := r.Client.APIVersion(ctx, cluster.Tekton)
	if err != nil {
		return err
	}
	reference, err := json.Marshal(metav1.OwnerReference{APIVersion: apiVersion, Kind: string(owner.Kind), Name: owner.Name, UID: owner.UID})
	if err != nil {
		return err
	}
	const owners = "/metadata/ownerReferences"
	ops := []patch.Op{patch.Test("/metadata/uid", string(c.UID))}
	if len(c.Owners) == 0 {
		ops = append(ops, patch.TestJSON(owners, patch.Null), patch.AddJSON(owners, []byte("[]")))
	}
	_, err = cluster.Claims.Patch(ctx, r.Client, c.Namespace, c.Name, append(ops, patch.AddJSON(owners+"/-", reference)))
	if err == nil {
		r.memory.adopted(c)
	}
	return err
}

func (r *reconciler) tell(step volumes.Step, reason, action string) {
	event := events.Event{
		Warning: step.Verb == volumes.ReportOrphan || step.Verb == volumes.ReportPolicy,
		Reason:  reason, Message: fmt.Sprintf("%s %s: %s", action, step.Name(), step.Why),
	}
	if c := step.Claim; step.Run == nil {
		event.About = corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID}
	} else {
		event.About = events.AboutRun(step.Run)
	}
	r.Events.Record(event)
}
