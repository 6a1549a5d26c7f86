package validators

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

const (
	// maxPipelineBytes bounds what is decoded for the sake of a warning.
	maxPipelineBytes = 256 << 10
	maxClaimWarnings = 5
)

// Pipelines is what TwoClaims reads.
type Pipelines interface {
	Tekton() tekton.Settings
	// GetPipeline returns the JSON of the run's Pipeline, or nil if it has none in its namespace.
	GetPipeline(ctx context.Context, r *run.Run) ([]byte, error)
}

// TwoClaims warns of tasks that Tekton will fail for binding more than one claim. It never refuses a run.
func TwoClaims(pipelines Pipelines) admission.Step[run.Run] {
	return func(ctx context.Context, req *admission.Request[run.Run]) (admission.Result, error) {
		r, mode := req.Object, pipelines.Tekton().In(req.Namespace).Coschedule
		// Tekton's own creates have nobody to read a warning.
		if req.Operation != admissionv1.Create || r.IsChild() || r.ManagedElsewhere || !affinity.HasTooManyClaims(r.Workspaces, mode) {
			return admission.Result{}, nil
		}
		if r.Kind == run.TaskRun {
			return admission.Result{Warnings: []string{affinity.TooManyClaims("this TaskRun", r.Workspaces)}}, nil
		}
		var result admission.Result
		workspaces := affinity.WorkspacesByName(r)
		for _, task := range tasksOf(ctx, req, pipelines) {
			bound := affinity.ClaimBacked(task, workspaces)
			if len(result.Warnings) < maxClaimWarnings && affinity.HasTooManyClaims(bound, mode) && task.MakesTaskRun() {
				result.Warnings = append(result.Warnings, affinity.TooManyClaims(fmt.Sprintf("task %.63s", display.Printable(task.Name)), bound))
			}
		}
		return result, nil
	}
}

// tasksOf is empty where the pipeline is remote, too large or unreadable. Tekton describes a mistake in it.
func tasksOf(ctx context.Context, req *admission.Request[run.Run], pipelines Pipelines) []definition.Task {
	if req.Object.Ref == nil {
		var review struct {
			Request struct {
				Object struct {
					Spec struct {
						PipelineSpec definition.PipelineSpec `json:"pipelineSpec"`
					} `json:"spec"`
				} `json:"object"`
			} `json:"request"`
		}
		if len(req.Review) <= maxPipelineBytes {
			_ = json.Unmarshal(req.Review, &review, apijson.Options)
		}
		return review.Request.Object.Spec.PipelineSpec.AllTasks()
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stored, err := pipelines.GetPipeline(ctx, req.Object)
	if err != nil || len(stored) > maxPipelineBytes {
		return nil
	}
	pipeline, err := definition.ReadWithTasks(stored)
	if err != nil {
		return nil
	}
	return pipeline.Tasks
}
