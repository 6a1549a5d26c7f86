package concurrency

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/intake"
)

// All namespaces share the process that evaluates rules. One whose rule is slow rests for restFactor times as long afterwards.
const (
	slowRule   = 20 * time.Millisecond
	restFactor = 4
)

// sendEvaluation keeps rules away from the worker and the intake's lock.
func (r *reconciler) sendEvaluation(ctx context.Context, evaluation *intake.Evaluation) {
	target, lane := evaluation.Run, ownRules
	if evaluation.Control.Namespace == "" {
		lane = clusterRules
	}
	r.send(ctx, target.Namespace, lane, func(ctx context.Context) {
		if target.IsAbridged && evaluation.Control.ReadsParams() {
			var err error
			if target, err = r.client.GetRun(ctx, target.Namespace, target.AsOwner()); err != nil {
				r.intake.RecordEvaluation(evaluation, nil, r.Clock.Now())
				return
			}
		}
		demand := r.client.Evaluate(evaluation.Control, target, evaluation.Facts)
		if demand.MayRecover {
			log.FromContext(ctx).Info("cannot evaluate a rule, and will try again", "run", target.Key(), "failures", demand.RuleFailures)
			r.intake.RecordEvaluation(evaluation, nil, r.Clock.Now())
			return
		}
		r.intake.RecordEvaluation(evaluation, &demand, r.Clock.Now())
		if demand.Took > slowRule {
			r.enqueue(target.Namespace)
			r.Clock.Sleep(restFactor * demand.Took)
		}
	})
}
