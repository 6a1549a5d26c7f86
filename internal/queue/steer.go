package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
)

// Held lists the held runs of a namespace, or of all if it is empty, oldest first.
func Held(ctx context.Context, c *cluster.Client, namespace string) ([]*run.Run, error) {
	var held []*run.Run
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		labelled, err := cluster.Optional(cluster.Runs(kind).WithLabels(v1alpha1.LabelHeld+"="+run.True).List(ctx, c, namespace))
		if err != nil {
			return nil, err
		}
		held = append(held, slices.DeleteFunc(labelled, func(r *run.Run) bool { return !r.Held() || r.Deleting || r.Foreign })...)
	}
	slices.SortFunc(held, func(a, b *run.Run) int { return cmp.Or(a.Arrived().Compare(b.Arrived()), run.CompareCreation(a, b)) })
	return held, nil
}

// Order is something that a person, or an uninstall, does to a held run.
type Order struct {
	// Done is the order's past participle.
	Done            string
	change          func(*run.Run) run.Change
	reason, message string
}

// Release starts a run past its limits, and records who did.
func Release(who string) Order {
	return Order{"released", func(*run.Run) run.Change {
		change := concurrency.Release()
		change.SetAnnotation(v1alpha1.AnnotationReleasedBy, who)
		return change
	}, "ReleasedByHand", "started past its limits by " + who}
}

// Cancel cancels a run, and leaves usher's stamps alone, so that it takes no bypass verb.
func Cancel(who string) Order {
	return Order{"cancelled", func(r *run.Run) run.Change {
		var change run.Change
		change.SetStatus(run.CancelStatus(r.Kind))
		return change
	}, "CancelledByHand", "cancelled while waiting by " + who}
}

// CancelFor cancels a run in usher's own name.
func CancelFor(why string) Order {
	return Order{"cancelled", func(r *run.Run) run.Change { return concurrency.CancelWaiting(r, why) }, "CancelledByUsher", "cancelled by usher: " + why}
}

// ErrNotHeld means that the run has been started, cancelled or deleted meanwhile.
var ErrNotHeld = errors.New("it is no longer held")

// Give carries out the order, if the run is still held when the write arrives.
func (o Order) Give(ctx context.Context, c *cluster.Client, r *run.Run) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	runs := cluster.Runs(r.Kind)
	if _, err := runs.Patch(ctx, c, r.Namespace, r.Name, o.change(r).Conditional(r)); err != nil {
		if live, readErr := cluster.Optional(runs.Get(ctx, c, r.Namespace, r.Name)); readErr == nil && (live == nil || live.UID != r.UID || !live.Held()) {
			return ErrNotHeld
		}
		return err
	}
	// Few users may create Events, and the order stands without one.
	_ = events.Write(ctx, c, events.Event{About: events.AboutRun(r), Reason: o.reason, Message: o.message})
	return nil
}
