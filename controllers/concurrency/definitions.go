package concurrency

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

// loadDefinitions takes the steps that are due, and returns when the next one is.
func (r *reconciler) loadDefinitions(ctx context.Context, held []*intake.RunInfo) (next time.Time) {
	for _, info := range held {
		isDue, retryAt := r.loader.Begin(info.Run, r.Clock.Now())
		if next = times.Earliest(next, retryAt); isDue {
			r.send(ctx, info.Run.Namespace, fetches, func(ctx context.Context) { r.loadDefinition(ctx, info.Run) })
		}
	}
	return next
}

func (r *reconciler) loadDefinition(ctx context.Context, held *run.Run) {
	// The run may have gone since the view, and then the loader was told before it began.
	if !needsDefinition(r.caches.Find(held.Namespace, held.AsOwner())) {
		r.loader.Forget(held.UID)
		return
	}
	switch err := r.loader.Load(ctx, held); {
	case errors.Is(err, definition.ErrUnfetchable):
		log.FromContext(ctx).Info("leaving a held run's fetch to Tekton", "kind", held.Kind, "run", held.Key(), "cause", err.Error())
	case err != nil && !apierrors.IsNotFound(err):
		log.FromContext(ctx).Error(err, "cannot load a held run's definition, and will try again", "kind", held.Kind, "run", held.Key())
	}
}

// forgetDefinition takes a change to a run.
func (r *reconciler) forgetDefinition(old, current *run.Run) {
	if needsDefinition(old) && (!needsDefinition(current) || current.UID != old.UID) {
		r.loader.Forget(old.UID)
	}
}

func needsDefinition(r *run.Run) bool { return r != nil && !r.Finished() && definition.IsNeeded(r) }
