package volumes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/volumes"
)

const (
	// cacheLag is how long a write is given to show in the cache.
	cacheLag = 30 * time.Second
	// auditAgain is how soon a step that was only reported, and so stays due, is checked again.
	auditAgain = time.Hour
)

// wording is an Event's reason, and the words with which its message starts.
type wording struct {
	reason events.Reason
	action string
}

var wordings = map[volumes.Verb]struct{ done, audited wording }{
	volumes.Adopt:           {audited: wording{events.WouldAdoptClaim, "would make the run the owner of claim"}},
	volumes.RemoveAssistant: {wording{events.AssistantRemoved, "removed"}, wording{events.WouldRemoveAssistant, "would remove"}},
	volumes.RemovePod:       {wording{events.PodRemoved, "deleted pod"}, wording{events.WouldRemovePod, "would delete pod"}},
	volumes.Delete:          {wording{events.ClaimDeleted, "deleted claim"}, wording{events.WouldDeleteClaim, "would delete claim"}},
	volumes.Unprotect: {
		wording{events.ClaimFreed, "removed the protection from claim"}, wording{events.WouldFreeClaim, "would remove the protection from claim"},
	},
	volumes.ReportOrphan: {wording{events.ClaimOrphaned, "kept claim"}, wording{events.ClaimOrphaned, "kept claim"}},
	volumes.ReportPolicy: {wording{events.InvalidCleanupPolicy, "kept claim"}, wording{events.InvalidCleanupPolicy, "kept claim"}},
}

func (r *reconciler) take(ctx context.Context, step volumes.Step) error {
	words := wordings[step.Verb]
	if r.Config.Volumes == config.Audit {
		if step.Verb.Destroys() {
			r.memory.postpone(step, auditAgain)
		}
		r.tell(step, words.audited)
		return nil
	}
	err := r.perform(ctx, step)
	if err != nil {
		return kube.IgnoreNotFound(fmt.Errorf("%s %s: %w", step.Verb, step.Name(), err))
	}
	if step.Verb.Destroys() {
		r.memory.postpone(step, cacheLag)
		log.FromContext(ctx).Info(words.done.action, "object", step.Name(), "why", step.Why)
	}
	if words.done.reason != "" {
		r.tell(step, words.done)
	}
	return nil
}

func (r *reconciler) perform(ctx context.Context, step volumes.Step) error {
	switch step.Verb {
	case volumes.Adopt:
		return r.adopt(ctx, step)
	case volumes.RemoveAssistant:
		return r.client.DeleteAssistant(ctx, step.Assistant)
	case volumes.RemovePod:
		return r.client.DeletePod(ctx, step.Pod)
	case volumes.Delete:
		r.memory.reclaiming(step.Claim)
		return r.client.DeleteClaim(ctx, step.Claim)
	case volumes.Unprotect:
		r.memory.reclaiming(step.Claim)
		return r.client.UnprotectClaim(ctx, step.Claim)
	default:
		return nil
	}
}

func (r *reconciler) adopt(ctx context.Context, step volumes.Step) error {
	// The cache may show a claim that has just been orphaned before it shows that the run is being deleted.
	live, err := r.client.GetRun(ctx, step.Run.Namespace, step.Run.AsOwner())
	if err != nil || live.UID != step.Run.UID || live.Deleting {
		return err
	}
	err = r.client.AddClaimOwner(ctx, step.Claim, step.Run)
	if err == nil {
		r.memory.postpone(step, cacheLag)
	}
	return err
}

func (r *reconciler) tell(step volumes.Step, words wording) {
	event := events.Event{
		Warning: step.Verb == volumes.ReportOrphan || step.Verb == volumes.ReportPolicy,
		Reason:  words.reason, Message: fmt.Sprintf("%s %s: %s", words.action, step.Name(), step.Why),
	}
	if c := step.Claim; step.Run == nil {
		event.About = corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: c.Namespace, Name: c.Name, UID: c.UID}
	} else {
		event.About = events.AboutRun(step.Run)
	}
	r.Events.Record(event)
}
