package mutators

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// Retry keeps a ResolutionRequest from being stored as failed while its fault may still pass.
func Retry(policy resolution.Policy, clk clock.PassiveClock, exhausted prometheus.Counter) admission.Step[resolution.Request] {
	return func(_ context.Context, req *admission.Request[resolution.Request]) (admission.Result, error) {
		now := clk.Now().UTC()
		verdict := policy.Judge(req.OldObject, req.Object, now)
		condition := "/status/conditions/" + strconv.Itoa(req.Object.ConditionIndex)
		switch verdict.Ruling {
		case resolution.Postpone:
			ops, err := recordFailure(req, condition, verdict.Record, now)
			return admission.Result{Patch: ops}, err
		case resolution.Refuse:
			// Tekton would answer a 409 by trying again with no delay.
			return admission.Deny(http.StatusLocked,
				"usher is retrying this request, or another of its run, until "+verdict.Until.Format(time.RFC3339)), nil
		case resolution.GiveUp:
			exhausted.Inc()
			ops := req.Object.AnnotateStatus(v1alpha1.StatusAnnotationRetriesEnded, string(resolution.BudgetSpent))
			ops = append(ops, req.OldObject.MarkObserved())
			return admission.Result{
				Patch: append(ops, patch.Add(condition+"/reason", verdict.Reason), patch.Add(condition+"/message", verdict.Message)),
			}, nil
		default:
			if _, wasRetried := req.OldObject.Retrying(); wasRetried && req.Object.Outcome() == run.Failed {
				return admission.Result{Patch: []patch.Op{req.OldObject.MarkObserved()}}, nil
			}
			return admission.Result{}, nil
		}
	}
}

// recordFailure puts back the stored condition, or the one that Tekton was about to store.
// Tekton would rewrite any other, and so wake the resolver once more.
func recordFailure(
	req *admission.Request[resolution.Request], conditionPath string, record resolution.Record, now time.Time,
) ([]patch.Op, error) {
	undecided := req.OldObject.Condition
	if req.OldObject.ConditionIndex < 0 {
		undecided = run.Condition{Type: "Succeeded", Status: "Unknown", Reason: "ResolutionInProgress", Message: "waiting for resolver"}
	}
	if undecided.LastTransitionTime.IsZero() {
		undecided.LastTransitionTime = now.Truncate(time.Second)
	}
	condition, err := json.Marshal(undecided, apijson.Options)
	if err != nil {
		return nil, err
	}
	ops := []patch.Op{patch.ReplaceJSON(conditionPath, condition), req.OldObject.MarkObserved()}
	return append(ops, req.Object.AnnotateStatus(v1alpha1.StatusAnnotationRetry, record.String())...), nil
}
