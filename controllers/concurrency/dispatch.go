package concurrency

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/controllers/leader"
	"github.com/tekton-usher/usher/internal/scheduler"
)

const (
	// decisionLife is how long an action may wait in its lane. After that it is decided again.
	decisionLife = time.Second
	// errandTimeout keeps a request that hangs from closing its lane for good.
	errandTimeout = 30 * time.Second
)

// dispatch sends what the cache has assumed. Each job records its result, and asks for the pass that will use it.
func (r *reconciler) dispatch(ctx context.Context, partition scheduler.Partition, decision scheduler.Decision) {
	expires := r.Clock.Now().Add(decisionLife)
	for _, action := range r.inTurn(decision.Actions) {
		namespace := action.Run.Namespace
		controls := partition.Index.RevisionFor(namespace)
		r.send(ctx, namespace, action.lane(), func(ctx context.Context) {
			// A control may have been paused while the writes before this one took their time.
			if r.Clock.Now().After(expires) || r.caches.Index().RevisionFor(namespace) != controls {
				r.cache.RecordUnsent(action.Action)
				return
			}
			r.write(ctx, action.Action)
		})
	}
	for _, confirmation := range decision.Confirmations {
		r.send(ctx, confirmation.Namespace, confirmations, func(ctx context.Context) { r.confirm(ctx, confirmation) })
	}
	for _, evaluation := range decision.Evaluations {
		r.sendEvaluation(ctx, evaluation)
	}
	for _, note := range decision.Notes {
		r.send(ctx, note.Run.Namespace, notes, func(ctx context.Context) { r.note(ctx, note) })
	}
	for _, stray := range decision.StrayPods {
		r.send(ctx, stray.Pod.Namespace, podDeletions, func(ctx context.Context) { r.deletePod(ctx, stray) })
	}
}

// pendingWrite is an action on its way to a lane.
type pendingWrite struct {
	scheduler.Action

	lastFailure time.Time
}

func (w pendingWrite) lane() purpose {
	switch {
	case !w.lastFailure.IsZero():
		return repeats
	case w.Starts() || w.Reason == scheduler.ReasonFetchFailed:
		return releases
	default:
		return cancels
	}
}

// inTurn puts the repeats last, and of those first the one that has waited longest. Behind a write that hangs, the others expire.
func (r *reconciler) inTurn(actions []scheduler.Action) []pendingWrite {
	writes := make([]pendingWrite, len(actions))
	for i, action := range actions {
		writes[i] = pendingWrite{action, r.cache.LastFailure(action.Run)}
	}
	slices.SortStableFunc(writes, func(a, b pendingWrite) int { return a.lastFailure.Compare(b.lastFailure) })
	return writes
}

func (r *reconciler) send(ctx context.Context, namespace string, purpose purpose, job func(ctx context.Context)) {
	r.background.Add(Lane{namespace, purpose}, func() {
		ctx, cancel := context.WithTimeout(ctx, errandTimeout)
		defer cancel()
		job(ctx)
		r.enqueue(namespace)
	})
}

func (r *reconciler) write(ctx context.Context, action scheduler.Action) {
	var result scheduler.WriteResult
	target := action.Run
	if action.Reason != scheduler.ReasonRecheck {
		result.Stored, result.Err = r.client.ChangeRun(ctx, target, action.Change, r.Clock.Now())
	}
	if result.Stored == nil {
		readCtx, cancel := context.WithTimeout(ctx, leader.WriteTimeout)
		defer cancel()
		result.Live, result.ReadErr = r.client.GetRun(readCtx, target.Namespace, target.AsOwner())
	}
	switch r.cache.RecordWrite(action, result, r.Clock.Now()) {
	case scheduler.TookEffect:
		r.tellAction(action)
	case scheduler.Overtaken:
	case scheduler.WillRetry:
		r.Metrics.FailedWrites.Inc()
		log.FromContext(ctx).Error(result.Err, "cannot write to a run, and will try again",
			"kind", target.Kind, "run", target.Key(), "reason", action.Reason)
		if scheduler.Refused(result.Err) {
			r.tellRefusal(target, "usher cannot start or cancel this run, and will keep trying", result.Err)
		}
	}
}

func (r *reconciler) confirm(ctx context.Context, confirmation scheduler.Confirmation) {
	reading, err := r.client.Confirm(ctx, confirmation)
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot read the controls for a held run, and will try again", "namespace", confirmation.Namespace)
	}
	r.cache.RecordConfirmation(confirmation, reading, err, r.Clock.Now())
}

// note needs no log line: it mostly fails because the run has just changed, and is then decided again.
func (r *reconciler) note(ctx context.Context, note scheduler.Note) {
	_, err := r.client.ChangeRun(ctx, note.Run, note.Change, r.Clock.Now())
	r.cache.RecordNote(note, err, r.Clock.Now())
}

func (r *reconciler) deletePod(ctx context.Context, stray scheduler.StrayPod) {
	err := r.client.DeletePod(ctx, stray.Pod)
	r.cache.RecordPodDeletion(stray, err, r.Clock.Now())
	switch {
	case err == nil:
		r.tellPodDeletion(stray)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
	case stray.Abandoned && scheduler.Refused(err):
		r.tellRefusal(stray.Task, "usher cannot delete pod "+stray.Pod.Name+", and gives its slot away", err)
	default:
		log.FromContext(ctx).Error(err, "cannot delete a finished task's pod, and will try again", "task", stray.Task.Key())
	}
}
