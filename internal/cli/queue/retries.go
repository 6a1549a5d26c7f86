package queue

import (
	"context"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// Retry is a fetch of a Pipeline, a Task or a step that has failed, and that usher is retrying.
type Retry struct {
	// Request is the name of the ResolutionRequest.
	Request string    `json:"request"`
	Origin  string    `json:"origin"`
	Attempt int       `json:"attempt"`
	Cause   string    `json:"cause"`
	GivesUp time.Time `json:"givesUp,omitzero"`
}

// readRetries finds those of one run and of its tasks.
func (q *Queues) readRetries(ctx context.Context, r Reader) error {
	if r.Only == nil {
		return nil
	}
	requests, err := kube.Optional(resolutionapi.Requests.List(ctx, r.Client, r.Only.Namespace))
	for _, request := range requests {
		retry, retrying := request.Retrying()
		isItsTask := func(task *run.Run) bool { return task.UID == request.Owner.UID && task.Parent.UID == r.Only.UID }
		if retrying && (request.Owner.UID == r.Only.UID || slices.ContainsFunc(q.Runs, isItsTask)) {
			q.retries = append(q.retries, Retry{
				Request: request.Name, Origin: request.Origin.String(), Attempt: request.Attempt(), Cause: retry.Cause(),
				GivesUp: retry.StoredDeadline(),
			})
		}
	}
	return q.tolerate(err, "you may not list ResolutionRequests, so look for retried fetches in the run's Events")
}
