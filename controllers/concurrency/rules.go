package concurrency

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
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
		facts := evaluation.Facts
		var err error
		switch {
		case evaluation.Control.NeedsOutline(facts) && facts.Outline == nil:
			var whole *run.Run
			if whole, facts.Outline, err = r.client.ReadOutline(ctx, target, evaluation.Fetch); target.IsAbridged {
				target = whole
			}
		case target.IsAbridged && evaluation.Control.ReadsParams():
			target, err = r.client.GetRun(ctx, target.Namespace, target.AsOwner())
		}
		if err != nil {
			if !apierrors.IsNotFound(err) {
				log.FromContext(ctx).Error(err, "cannot read a run for its rules, and will try again", "run", evaluation.Run.Key())
			}
			r.intake.RecordEvaluation(evaluation, nil, nil, r.Clock.Now())
			return
		}
		demand := r.client.Evaluate(evaluation.Control, target, facts)
		if demand.MayRecover {
			log.FromContext(ctx).Info("cannot evaluate a rule, and will try again", "run", target.Key(), "failures", demand.RuleFailures)
			r.intake.RecordEvaluation(evaluation, nil, nil, r.Clock.Now())
			return
		}
		r.intake.RecordEvaluation(evaluation, &demand, facts.Outline, r.Clock.Now())
		r.restAfter(demand.Took, target.Namespace)
	})
}

// lookAhead reads which groups a started run's tasks will join. It may evaluate a rule for them.
func (r *reconciler) lookAhead(ctx context.Context, asked intake.Lookahead) {
	found, err := r.client.ReadPlan(ctx, asked.Run, asked.Facts)
	if err != nil {
		if !apierrors.IsNotFound(err) {
			log.FromContext(ctx).Error(err, "cannot read a run's tasks, and will try again", "run", asked.Run.Key())
		}
		r.intake.RecordLookahead(asked, nil, r.Clock.Now())
		return
	}
	var took time.Duration
	summary := found.Summarize(asked.Controls, func(c *concurrency.Control, task *run.Run, facts concurrency.Facts) concurrency.Demand {
		demand := r.client.Evaluate(c, task, facts)
		took += demand.Took
		return demand
	})
	r.intake.RecordLookahead(asked, summary, r.Clock.Now())
	r.restAfter(took, asked.Run.Namespace)
}

func (r *reconciler) restAfter(took time.Duration, namespace string) {
	if took > slowRule {
		r.enqueue(namespace)
		r.Clock.Sleep(restFactor * took)
	}
}
