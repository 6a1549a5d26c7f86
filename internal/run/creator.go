package run

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// Creator is who has created a run, as the API server told the webhook. Anyone can write an owner reference, and nobody can write this.
type Creator string

// ByUser is any creator but Tekton or a pod.
const ByUser Creator = "user"

const podPrefix = "pod:"

// ByParent is Tekton, for the PipelineRun with that UID. The chart's policies say the same in CEL.
func ByParent(uid types.UID) Creator { return "parent:" + Creator(uid) }

// ByPod is a request with a pod's token.
func ByPod(namespace, name string) Creator { return Creator(podPrefix + namespace + "/" + name) }

// IsPod reports whether the creator is one that ByPod gives.
func (c Creator) IsPod() bool { return strings.HasPrefix(string(c), podPrefix) }

// IsTektonsChild reports whether the webhook has seen Tekton create the run for its Parent.
func (r *Run) IsTektonsChild() bool {
	return r.Parent.Kind == PipelineRun && r.CreatedBy == ByParent(r.Parent.UID)
}

// IsCustomTasksChild reports whether the run's Parent is a custom task's run.
func (r *Run) IsCustomTasksChild() bool { return isCustom(r.Parent.Kind) }

func isCustom(kind Kind) bool { return kind == "CustomRun" || kind == "Run" }

// IsFinally reports whether the run is one of its parent's finally tasks.
func (r *Run) IsFinally() bool { return r.Labels[v1alpha1.LabelMemberOf] == "finally" }

// PutFirstStamp is the value of the annotation that puts a run first.
func PutFirstStamp(now time.Time, who string) string { return ArrivalStamp(now) + " by " + who }

// PutFirstAt is when someone put the run first in its queues, or zero. A stamp that came with a copy does not count.
func (r *Run) PutFirstAt() time.Time {
	stamp, _, _ := strings.Cut(r.Annotations[v1alpha1.AnnotationPutFirst], " ")
	if stamp == "" {
		return time.Time{}
	}
	if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && !at.Before(r.Created) {
		return at
	}
	return time.Time{}
}
