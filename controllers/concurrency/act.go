package concurrency

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/controllers/leader"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

const (
	// planLife is how long a plan is acted on before it is made again.
	planLife = time.Second
	lanes    = 8
)

// act writes each namespace's actions in their order, and namespaces side by side. It reports whether it got through them all.
func (r *reconciler) act(ctx context.Context, actions []scheduler.Action) bool {
	byNamespace := map[string][]scheduler.Action{}
	for _, action := range actions {
		byNamespace[action.Run.Namespace] = append(byNamespace[action.Run.Namespace], action)
	}
	var (
		writers errgroup.Group
		cutOff  atomic.Bool
	)
	writers.SetLimit(lanes)
	planned := r.Clock.Now()
	for _, lane := range byNamespace {
		writers.Go(func() error {
			for _, action := range lane {
				if r.Clock.Since(planned) > planLife {
					cutOff.Store(true)
					break
				}
				r.write(ctx, action)
			}
			return nil
		})
	}
	_ = writers.Wait() // Failures go to the ledger.
	return !cutOff.Load()
}

func (r *reconciler) write(ctx context.Context, action scheduler.Action) {
	target, runs := action.Run, cluster.Runs(action.Run.Kind)
	stored, err := cluster.ChangeRun(ctx, r.Client, target, action.Change, r.Clock.Now())
	if err == nil {
		r.assumeCache.Stored(stored)
		r.tell(action)
		return
	}
	// A failed test, a refusal and a lost reply look much alike. The run itself tells them apart.
	readCtx, cancel := context.WithTimeout(ctx, leader.WriteTimeout)
	defer cancel()
	live, readErr := runs.Get(readCtx, r.Client, target.Namespace, target.Name)
	switch r.assumeCache.Failed(action, err, live, readErr, r.Clock.Now()) {
	case scheduler.TookEffect:
		r.tell(action)
	case scheduler.Overtaken:
	case scheduler.WillRetry:
		r.Metrics.FailedWrites.Inc()
		log.FromContext(ctx).Error(err, "cannot write to a run, and will try again", "kind", target.Kind, "run", target.Key(), "reason", action.Reason)
		if scheduler.Refused(err) {
			r.Events.Record(events.Event{About: events.AboutRun(target), Warning: true, Reason: "WriteRefused", Message: "usher cannot start or cancel this run, and will keep trying: " + err.Error()})
		}
	}
}

func (r *reconciler) tell(action scheduler.Action) {
	event := events.Event{About: events.AboutRun(action.Run), Reason: string(action.Reason), Message: "cancelled by usher: " + action.Message}
	switch {
	case action.Starts():
		event.Reason, event.Message = "Released", "held on arrival, and started by usher: "+action.Message
		r.Metrics.Wait.Observe(max(r.Clock.Since(action.Run.Arrived()), 0).Seconds())
	case action.Reason == scheduler.ReasonCancelledByHand:
		event.Message = action.Message
	default:
		r.Metrics.Cancels.WithLabelValues(string(action.Reason)).Inc()
	}
	r.Events.Record(event)
}

// tellWaits says once why each run waits. Saying its position would cost a write to every run whenever the queue moved.
func (r *reconciler) tellWaits(plan scheduler.Decision) {
	for _, wait := range plan.Waits {
		known := r.placer.known[wait.Run.UID]
		if known != nil && !known.toldWhy && (wait.Blocker != nil || len(wait.Undecided) > 0) {
			known.toldWhy = wait.Blocker != nil
			r.Events.Record(events.Event{About: events.AboutRun(wait.Run), Reason: "Held", Message: "held by usher: " + wait.Why()})
		}
	}
	for _, audit := range plan.Audits {
		event := events.Event{About: events.AboutRun(audit.Run), Reason: "WouldHold", Message: audit.Message}
		if audit.Cancels {
			event.Reason = "WouldCancel"
		}
		r.Events.Record(event)
	}
}

func (r *reconciler) mayTouch(ctx context.Context, target *run.Run) bool {
	inScope, _ := r.InScope(ctx, target) // In doubt, it is left for the next plan.
	return inScope && r.Config.Concurrency == config.Enforce
}
