package validators

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	// readTimeout keeps a slow API server from using up the webhook's time. These checks then pass.
	readTimeout = time.Second
	// clientRetries is how many of client-go's ten retries are to cover a pod's grace period.
	clientRetries = 8
	// maxRetryAfter keeps a long grace period from blocking a client for more than about five minutes.
	maxRetryAfter = 30 * time.Second
)

// Predecessor puts off a TaskRun's creation while Tekton would give it the pod or the assistant of a deleted run with the same name.
func Predecessor(read func(context.Context, *run.Run) (affinity.Namesakes, error), clk clock.PassiveClock) admission.Step[run.Run] {
	return func(ctx context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
		task := req.Object
		if req.Operation != admissionv1.Create || req.DryRun || task.Kind != run.TaskRun || task.Name == "" || task.ManagedElsewhere {
			return admission.Result{}, nil
		}
		if task.IsLaterShard() {
			return admission.Result{}, nil // The first has waited for all.
		}
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		stored, err := read(ctx, task)
		if err != nil {
			slog.Warn("admitted a TaskRun without looking for an earlier one's pod", "namespace", task.Namespace, "name", task.Name, "error", err)
			return admission.Result{}, nil
		}
		predecessor := affinity.PredecessorOf(task, stored)
		switch {
		case predecessor == nil:
			return admission.Result{}, nil
		case task.IsChild():
			// Tekton tries again by itself. A Retry-After would block one of its few workers.
			return admission.Deny(http.StatusConflict, predecessor.Why+"; the task starts when it has"), nil
		default:
			wait := min(max(predecessor.Gone.Sub(clk.Now()), 0)/clientRetries+time.Second, maxRetryAfter)
			return admission.Result{Denial: &admission.Denial{
				Code: http.StatusTooManyRequests, Message: predecessor.Why + "; try again when it has", RetryAfterSeconds: int32(wait.Seconds()),
			}}, nil
		}
	}
}
