package clustertest

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
)

// Tasks are the cluster's and the origins'. A remote one is found by its reference's name, like a local one.
type Tasks struct {
	// CPUs has what each Task's only step requests.
	CPUs map[string]string
	// OriginIsDown leaves each request without an answer.
	OriginIsDown bool
	// Unanswered are the runs whose requests have no answer yet, though the origin is up.
	Unanswered sets.Set[string]
	// Unreadable are the runs for which every read fails, once they are near the front.
	Unreadable sets.Set[string]
	// RequestErr fails each read that would ask for remote Tasks.
	RequestErr error
	// Requested are the runs that have requests for their remote Tasks.
	Requested sets.Set[string]
}

// ReadOutline has a remote Task from the read after the one that has asked for it.
func (a api) ReadOutline(_ context.Context, r *run.Run, fetch intake.Fetch) (_ *run.Run, outline *peak.Outline, _ error) {
	a.Requests.Add("outline " + r.Name)
	if fetch == intake.Request && a.Tasks.RequestErr != nil {
		return nil, nil, a.Tasks.RequestErr
	}
	if fetch != intake.ReadOnly && a.Tasks.Unreadable.Has(r.Name) {
		return nil, nil, ErrTimeout
	}
	a.locked(func() {
		wasRequested, hasRemoteTask := a.Tasks.Requested.Has(r.Name) || r.HasStarted(), false
		manifest := fmt.Sprintf(`{"apiVersion": "tekton.dev/v1", "kind": "PipelineRun", "spec": {"pipelineSpec": %s}}`, a.pipelineSpecs[r.Name])
		outline = peak.Read([]byte(manifest), peak.Environment{}, func(task *run.Run) ([]byte, definition.State) {
			isAtHand := !definition.IsRemote(task) || wasRequested && !a.Tasks.OriginIsDown && !a.Tasks.Unanswered.Has(r.Name)
			switch hasRemoteTask = hasRemoteTask || definition.IsRemote(task); {
			case isAtHand:
				const spec = `{"spec": {"steps": [{"computeResources": {"requests": {"cpu": %q}}}]}}`
				return fmt.Appendf(nil, spec, a.Tasks.CPUs[task.Ref.Name]), definition.Known
			case fetch == intake.GiveUp:
				return nil, definition.Failed
			default:
				return nil, definition.Loading
			}
		})
		outline.Assistants = peak.AssistantsOf(r, "")
		if hasRemoteTask && fetch == intake.Request {
			a.Tasks.Requested.Insert(r.Name)
		} else if fetch == intake.GiveUp && a.Tasks.OriginIsDown {
			a.Tasks.Requested.Delete(r.Name)
		}
	})
	return r, outline, a.ReadErr
}
