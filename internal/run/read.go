package run

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/units"
)

const (
	tektonController = "tekton.dev/pipeline"
	maxMessage       = 512
)

// Read decodes a PipelineRun or a TaskRun.
func Read(data []byte) (*Run, error) {
	r := new(Run)
	if err := json.Unmarshal(data, r, apijson.Options); err != nil {
		return nil, err
	}
	return r, nil
}

// manifest has the fields that usher reads, which are the same in v1 and
// v1beta1. The decoder checks the syntax of the rest in the same single pass.
type manifest struct {
	Kind     Kind `json:"kind"`
	Metadata struct {
		Namespace         string               `json:"namespace"`
		Name              string               `json:"name"`
		GenerateName      string               `json:"generateName"`
		UID               types.UID            `json:"uid"`
		ResourceVersion   string               `json:"resourceVersion"`
		CreationTimestamp timestamp            `json:"creationTimestamp"`
		DeletionTimestamp timestamp            `json:"deletionTimestamp"`
		Labels            map[string]string    `json:"labels"`
		Annotations       map[string]string    `json:"annotations"`
		Finalizers        list[string]         `json:"finalizers"`
		OwnerReferences   list[OwnerReference] `json:"ownerReferences"`
		ManagedFields     arrivalOwner         `json:"managedFields"`
	} `json:"metadata"`
	Spec struct {
		Status       Status        `json:"status"`
		ManagedBy    string        `json:"managedBy"`
		PipelineRef  *storedRef    `json:"pipelineRef"`
		TaskRef      *storedRef    `json:"taskRef"`
		PipelineSpec *inlineSpec   `json:"pipelineSpec"`
		TaskSpec     *inlineSpec   `json:"taskSpec"`
		Params       list[Param]   `json:"params"`
		Workspaces   list[binding] `json:"workspaces"`
		// Timeout is v1beta1's, and a TaskRun's.
		Timeout  duration `json:"timeout"`
		Timeouts struct {
			Pipeline duration `json:"pipeline"`
			Tasks    duration `json:"tasks"`
			Finally  duration `json:"finally"`
		} `json:"timeouts"`
	} `json:"spec"`
	Status struct {
		StartTime      timestamp             `json:"startTime"`
		CompletionTime timestamp             `json:"completionTime"`
		PodName        string                `json:"podName"`
		PipelineSpec   *inlineSpec           `json:"pipelineSpec"`
		TaskSpec       *inlineSpec           `json:"taskSpec"`
		Conditions     list[storedCondition] `json:"conditions"`
		storedProgress
	} `json:"status"`
}

// OwnerReference is the part of an owner reference that tells parentage.
type OwnerReference struct {
	APIVersion string    `json:"apiVersion"`
	Kind       Kind      `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller"`
}

// ParentOf returns the Tekton run among refs that controls their object. Custom
// tasks count: the runs that they create inherit their parent's labels too.
func ParentOf(refs []OwnerReference) Owner {
	for _, ref := range refs {
		isRun := ref.Kind == PipelineRun || ref.Kind == TaskRun || isCustom(ref.Kind)
		if isRun && ref.Controller && strings.HasPrefix(ref.APIVersion, "tekton.dev/") {
			return Owner{Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
		}
	}
	return Owner{}
}

// ControllerOf is ParentOf for an object that was decoded whole.
func ControllerOf(object metav1.Object) Owner {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil {
		return Owner{}
	}
	return ParentOf([]OwnerReference{{APIVersion: ref.APIVersion, Kind: Kind(ref.Kind), Name: ref.Name, UID: ref.UID, Controller: true}})
}

// Condition is a status condition as Tekton writes it.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// Conditions are the conditions of a run or a ResolutionRequest.
type Conditions []Condition

// Succeeded returns the index of the condition that holds the outcome, or -1.
func (cs Conditions) Succeeded() int {
	return slices.IndexFunc(cs, func(c Condition) bool { return c.Type == conditionSucceeded })
}

// Outcome interprets a Succeeded condition.
func (c Condition) Outcome() Outcome {
	switch metav1.ConditionStatus(c.Status) {
	case metav1.ConditionTrue:
		return Succeeded
	case metav1.ConditionFalse:
		return Failed
	default:
		return Unfinished
	}
}

// storedCondition and storedRef take all that Tekton's own types do.
type (
	storedCondition struct {
		Type               string    `json:"type"`
		Status             string    `json:"status"`
		Reason             string    `json:"reason"`
		Message            string    `json:"message"`
		LastTransitionTime timestamp `json:"lastTransitionTime"`
	}
	storedRef struct {
		Name     string      `json:"name"`
		Resolver string      `json:"resolver"`
		Params   list[Param] `json:"params"`
		Bundle   string      `json:"bundle"`
	}
)

type inlineSpec struct {
	Params  ParamSpecs `json:"params"`
	Tasks   bulk       `json:"tasks"`
	Finally bulk       `json:"finally"`
	Steps   bulk       `json:"steps"`
}

func (s *inlineSpec) defaults() Params {
	if s == nil {
		return nil
	}
	return s.Params.Defaults()
}

type named struct {
	Name string `json:"name"`
}

type binding struct {
	Name  string `json:"name"`
	Claim *struct {
		ClaimName string `json:"claimName"`
	} `json:"persistentVolumeClaim"`
	Template *struct {
		Metadata struct {
			Name        string `json:"name"`
			Annotations struct {
				// Kubernetes still puts this before the field.
				Class *string `json:"volume.beta.kubernetes.io/storage-class"`
			} `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			DataSource    named   `json:"dataSource"`
			DataSourceRef named   `json:"dataSourceRef"`
			Class         *string `json:"storageClassName"`
			Resources     struct {
				Requests struct {
					Storage Value `json:"storage"`
				} `json:"requests"`
			} `json:"resources"`
		} `json:"spec"`
	} `json:"volumeClaimTemplate"`
}

// UnmarshalJSONFrom lets a Run be decoded in place inside a larger document.
func (r *Run) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var m manifest
	if err := json.UnmarshalDecode(dec, &m); err != nil {
		return err
	}
	meta, spec, status := &m.Metadata, &m.Spec, &m.Status
	stored := cmp.Or(status.PipelineSpec, status.TaskSpec)
	*r = Run{
		Kind:             m.Kind,
		Namespace:        meta.Namespace,
		Name:             meta.Name,
		GenerateName:     meta.GenerateName,
		UID:              meta.UID,
		ResourceVersion:  meta.ResourceVersion,
		Labels:           meta.Labels,
		Annotations:      meta.Annotations,
		Parent:           ParentOf(meta.OwnerReferences.items),
		CreatedBy:        Creator(meta.Annotations[v1alpha1.AnnotationCreatedBy]),
		SpecStatus:       spec.Status,
		Params:           spec.Params.items,
		Workspaces:       claimBacked(spec.Workspaces.items),
		Defaults:         cmp.Or(stored, spec.PipelineSpec, spec.TaskSpec).defaults(),
		Created:          meta.CreationTimestamp.Time,
		Started:          status.StartTime.Time,
		Completed:        status.CompletionTime.Time,
		PodName:          status.PodName,
		Timeout:          shortest(spec.Timeout, spec.Timeouts.Pipeline, spec.Timeouts.Tasks),
		WholeTimeout:     shortest(spec.Timeout, spec.Timeouts.Pipeline),
		FinallyTimeout:   shortest(spec.Timeouts.Finally),
		Resolved:         stored != nil,
		HasTasks:         status.hasTasks(),
		BroughtArrival:   bool(meta.ManagedFields),
		ManagedElsewhere: spec.ManagedBy != "" && spec.ManagedBy != tektonController,
		Deleting:         !meta.DeletionTimestamp.IsZero(),
	}
	r.Orphaning = r.Deleting && slices.Contains(meta.Finalizers.items, metav1.FinalizerOrphanDependents)
	if ref := cmp.Or(spec.PipelineRef, spec.TaskRef); ref != nil {
		r.Ref = &Ref{Name: ref.Name, Resolver: ref.Resolver, Params: ref.Params.items, Bundle: ref.Bundle}
	}
	if r.readConditions(status.Conditions.items); !r.Finished() {
		r.Progress = status.progress()
	}
	r.Excess = cmp.Or(m.excess(), r.expand())
	return nil
}

// excess names a list in the manifest that is too long, if there is one.
func (m *manifest) excess() error {
	err := cmp.Or(m.Metadata.OwnerReferences.excess("metadata.ownerReferences"), m.Spec.Params.excess("spec.params"),
		m.Spec.Workspaces.excess("spec.workspaces"))
	if ref := cmp.Or(m.Spec.PipelineRef, m.Spec.TaskRef); ref != nil {
		err = cmp.Or(err, ref.Params.excess("the params of its reference"))
	}
	if inline := cmp.Or(m.Spec.PipelineSpec, m.Spec.TaskSpec); inline != nil {
		err = cmp.Or(err, inline.Params.excess("the params of its inline spec"))
	}
	return err
}

func (r *Run) readConditions(stored []storedCondition) {
	conditions := make(Conditions, len(stored))
	for i, c := range stored {
		conditions[i] = Condition{c.Type, c.Status, c.Reason, display.Truncate(c.Message, maxMessage), c.LastTransitionTime.Time}
	}
	r.CancelMark = conditions.cancelMark()
	i := conditions.Succeeded()
	if i < 0 {
		return
	}
	c := conditions[i]
	r.Outcome, r.Reason = c.Outcome(), c.Reason
	if r.Outcome == Failed {
		r.Message = c.Message
	}
	if r.Finished() && r.Completed.IsZero() {
		r.Completed = c.LastTransitionTime
	}
}

func claimBacked(bindings []binding) []Workspace {
	var workspaces []Workspace
	for _, b := range bindings {
		switch {
		case b.Claim != nil:
			workspaces = append(workspaces, Workspace{Name: b.Name, Claim: b.Claim.ClaimName})
		case b.Template != nil:
			source := cmp.Or(b.Template.Spec.DataSource.Name, b.Template.Spec.DataSourceRef.Name)
			class := cmp.Or(b.Template.Metadata.Annotations.Class, b.Template.Spec.Class)
			template := &Template{Name: b.Template.Metadata.Name, Source: source, Class: class}
			template.Storage, _ = units.ParseAmount(b.Template.Spec.Resources.Requests.Storage.Text) // Tekton or Kubernetes will refuse a bad one.
			workspaces = append(workspaces, Workspace{Name: b.Name, Template: template})
		}
	}
	return workspaces
}

// AsCreated drops what the API server drops from a create. A manifest saved
// from an old run still has it all while it is in admission.
func (r *Run) AsCreated(namespace string, by Creator) {
	r.Namespace, r.CreatedBy, r.Progress = namespace, by, Progress{}
	r.UID, r.ResourceVersion = "", ""
	r.Created, r.Started, r.Completed = time.Time{}, time.Time{}, time.Time{}
	r.Outcome, r.Reason, r.Message, r.PodName = Unfinished, "", "", ""
	r.CancelMark = nil
	if r.Ref != nil {
		r.Defaults = nil
	}
	r.Resolved, r.HasTasks, r.Deleting, r.Orphaning = false, false, false, false
}
