package explain

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// taskSettings are what a PipelineRun's spec says of its tasks' pods, in v1 and in v1beta1.
type taskSettings struct {
	PodTemplate     *podTemplate `json:"podTemplate"`
	TaskRunTemplate struct {
		PodTemplate *podTemplate `json:"podTemplate"`
	} `json:"taskRunTemplate"`
	TaskRunSpecs []taskRunSpec `json:"taskRunSpecs"`
}

type taskRunSpec struct {
	PipelineTaskName string              `json:"pipelineTaskName"`
	Metadata         definition.Metadata `json:"metadata"`
	PodTemplate      *podTemplate        `json:"podTemplate"`
	TaskPodTemplate  *podTemplate        `json:"taskPodTemplate"`
}

type podTemplate struct {
	NodeSelector map[string]string `json:"nodeSelector"`
	Affinity     *struct {
		NodeAffinity struct {
			Required corev1.NodeSelector `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `json:"nodeAffinity"`
	} `json:"affinity"`
}

// byTask indexes the taskRunSpecs. As in Tekton, the last for a task counts.
func (s taskSettings) byTask() map[string]taskRunSpec {
	specs := make(map[string]taskRunSpec, len(s.TaskRunSpecs))
	for _, spec := range s.TaskRunSpecs {
		specs[spec.PipelineTaskName] = spec
	}
	return specs
}

// affinityOf is the annotation that Tekton gives a TaskRun: that of its taskRunSpec, else the run's, else that of its inline spec.
func affinityOf(r *run.Run, task definition.Task, spec taskRunSpec) string {
	for _, annotations := range []map[string]string{spec.Metadata.Annotations, r.Annotations} {
		if value, isSet := annotations[v1alpha1.AnnotationAffinity]; isSet {
			return value
		}
	}
	return task.Inline().Metadata.Annotations[v1alpha1.AnnotationAffinity]
}

// nodeLabels are the values that a node must have one of, by label.
type nodeLabels map[string]sets.Set[string]

// nodesOf is what a task requires of its node, as far as that is a plain list of values.
func (s taskSettings) nodesOf(spec taskRunSpec) nodeLabels {
	shared := cmp.Or(s.TaskRunTemplate.PodTemplate, s.PodTemplate, &podTemplate{})
	own := cmp.Or(spec.PodTemplate, spec.TaskPodTemplate, &podTemplate{})
	required := nodeLabels{}
	if nodes := cmp.Or(own.Affinity, shared.Affinity); nodes != nil && len(nodes.NodeAffinity.Required.NodeSelectorTerms) == 1 {
		for _, expression := range nodes.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions {
			if expression.Operator == corev1.NodeSelectorOpIn {
				required[expression.Key] = sets.New(expression.Values...)
			}
		}
	}
	selector := own.NodeSelector
	if selector == nil {
		selector = shared.NodeSelector
	}
	for key, value := range selector {
		required[key] = sets.New(value)
	}
	return required
}

// conflictWith returns a label for which no node could suit both, or "".
func (a nodeLabels) conflictWith(b nodeLabels) string {
	for _, key := range slices.Sorted(maps.Keys(a)) {
		if values, isSet := b[key]; isSet && a[key].Intersection(values).Len() == 0 {
			return key
		}
	}
	return ""
}
