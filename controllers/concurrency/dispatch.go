package concurrency

import (
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/controllers/leader"
	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// decisionLife is how long a write may wait in its lane. After that it is decided again.
	decisionLife = time.Second
	// errandTimeout keeps a request that hangs from closing its lane for good.
	errandTimeout = 30 * time.Second
)

// dispatch assumes the writes and the errands, and sends them. Each job records its result, and asks for the pass that will use it.
func (r *reconciler) dispatch(ctx context.Context, view *intake.View, writes []write) {
	expires := r.Clock.Now().Add(decisionLife)
	for _, w := range r.assume(writes) {
		namespace := w.Run.Namespace
		controls := view.Index.RevisionFor(namespace)
		r.send(ctx, namespace, w.purpose(), func(ctx context.Context) {
			// A control may have been paused while the writes before this one took their time.
			if r.Clock.Now().After(expires) || r.index().RevisionFor(namespace) != controls {
				r.intake.Writes.Unsent(w.Write)
				return
			}
			r.write(ctx, w.write)
		})
	}
	for _, confirmation := range view.Confirmations {
		r.send(ctx, confirmation.Namespace, confirmations, func(ctx context.Context) { r.confirm(ctx, confirmation) })
	}
	for _, evaluation := range view.Evaluations {
		r.sendEvaluation(ctx, evaluation)
	}
	for _, asked := range view.Lookaheads {
		r.send(ctx, asked.Run.Namespace, lookaheads, func(ctx context.Context) { r.lookAhead(ctx, asked) })
	}
	written := runsOf(writes)
	for _, note := range view.Notes {
		if !written.Has(note.Run.UID) {
			r.intake.Writes.BeginNote(note.Run)
			r.send(ctx, note.Run.Namespace, notes, func(ctx context.Context) { r.note(ctx, note) })
		}
	}
	for _, stray := range view.StrayPods {
		r.intake.Strays.Begin(stray)
		r.send(ctx, stray.Pod.Namespace, podDeletions, func(ctx context.Context) { r.deletePod(ctx, stray) })
	}
}

// assumedWrite is a write on its way to a lane.
type assumedWrite struct {
	write

	lastFailure time.Time
}

func (w assumedWrite) purpose() purpose {
	switch {
	case !w.lastFailure.IsZero():
		return repeats
	case w.Kind == assume.Cancel:
		return cancels
	default:
		return releases
	}
}

// assume puts the repeats last, and of those first the one that has waited longest. Behind a write that hangs, the others expire.
func (r *reconciler) assume(writes []write) []assumedWrite {
	assumed := make([]assumedWrite, len(writes))
	for i, w := range writes {
		assumed[i] = assumedWrite{w, r.intake.Writes.Begin(w.Write)}
		r.intake.Touch(w.Run.Namespace)
	}
	slices.SortStableFunc(assumed, func(a, b assumedWrite) int { return a.lastFailure.Compare(b.lastFailure) })
	return assumed
}

func (r *reconciler) send(ctx context.Context, namespace string, purpose purpose, job func(ctx context.Context)) {
	r.background.Add(Lane{namespace, purpose}, func() {
		ctx, cancel := context.WithTimeout(ctx, errandTimeout)
		defer cancel()
		job(ctx)
		r.enqueue(namespace)
	})
}

func (r *reconciler) write(ctx context.Context, w write) {
	var (
		result assume.Result
		err    error
	)
	if w.Kind != assume.Recheck {
		result.Stored, err = r.client.ChangeRun(ctx, w.Run, w.Change, r.Clock.Now())
	}
	if result.Stored == nil {
		result.Failure, result.Live = failureOf(err), r.readAgain(ctx, w.Run)
	}
	switch r.intake.Writes.End(w.Write, result, r.Clock.Now()) {
	case assume.TookEffect:
		r.tellWrite(w)
	case assume.Overtaken:
	case assume.WillRetry:
		r.Metrics.FailedWrites.Inc()
		log.FromContext(ctx).Error(err, "cannot write to a run, and will try again", "kind", w.Run.Kind, "run", w.Run.Key(), "reason", w.reason)
		if kube.IsRefused(err) {
			r.tellRefusal(w.Run, "usher cannot start or cancel this run, and will keep trying", err)
		}
	}
}

// readAgain returns nil if the run cannot be read. A run that is gone comes back as one that is being deleted.
func (r *reconciler) readAgain(ctx context.Context, target *run.Run) *run.Run {
	ctx, cancel := context.WithTimeout(ctx, leader.WriteTimeout)
	defer cancel()
	switch live, err := r.client.GetRun(ctx, target.Namespace, target.AsOwner()); {
	case apierrors.IsNotFound(err), err == nil && live.UID != target.UID:
		gone := target.Clone()
		gone.Deleting = true
		return gone
	case err != nil:
		return nil
	default:
		return live
	}
}

func failureOf(err error) assume.Failure {
	switch {
	case err == nil:
		return 0
	case isWebhookOutage(err):
		return assume.WebhookOutage
	case kube.IsRefused(err):
		return assume.Refused
	default:
		return assume.NoAnswer
	}
}

// isWebhookOutage also knows an outage of usher's own, which fails open: Tekton then takes its changed defaults for an edit of the spec.
// Only the API server's and Tekton's words tell either.
func isWebhookOutage(err error) bool {
	return strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "has started, only status")
}

func (r *reconciler) confirm(ctx context.Context, confirmation intake.Confirmation) {
	reading, err := r.client.Confirm(ctx, confirmation)
	if err != nil {
		log.FromContext(ctx).Error(err, "cannot read the controls for a held run, and will try again", "namespace", confirmation.Namespace)
	}
	r.intake.RecordConfirmation(confirmation, reading, err, r.Clock.Now())
}

// note needs no log line: it mostly fails because the run has just changed, and is then decided again.
func (r *reconciler) note(ctx context.Context, note intake.Note) {
	_, err := r.client.ChangeRun(ctx, note.Run, note.Change, r.Clock.Now())
	r.intake.Writes.EndNote(note.Run, err == nil, r.Clock.Now())
}

func (r *reconciler) deletePod(ctx context.Context, stray occupancy.StrayPod) {
	err := r.client.DeletePod(ctx, stray.Pod)
	r.intake.Strays.End(stray, failureOf(kube.IgnoreNotFound(err)), r.Clock.Now())
	switch {
	case err == nil:
		r.tellPodDeletion(stray)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
	case stray.Abandoned && kube.IsRefused(err):
		r.tellRefusal(stray.Task, "usher cannot delete pod "+stray.Pod.Name+", and gives its slot away", err)
	default:
		log.FromContext(ctx).Error(err, "cannot delete a finished task's pod, and will try again", "task", stray.Task.Key())
	}
}
