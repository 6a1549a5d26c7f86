package run

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/apijson"
)

// Revision is one side of an update to a run. Updates are rare in admission,
// so it can afford to keep more than a Run does.
type Revision struct {
	*Run
	// Spec is the whole spec, as the API server sent it.
	Spec jsontext.Value

	managed []managedFields
}

type managedFields struct {
	Operation metav1.ManagedFieldsOperationType `json:"operation"`
	Fields    struct {
		Metadata struct {
			Labels      map[string]struct{} `json:"f:labels"`
			Annotations map[string]struct{} `json:"f:annotations"`
		} `json:"f:metadata"`
		Spec struct {
			Status *struct{} `json:"f:status"`
		} `json:"f:spec"`
	} `json:"fieldsV1"`
}

// UnmarshalJSONFrom reads a PipelineRun or a TaskRun.
func (r *Revision) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	view, err := Read(raw)
	if err != nil {
		return err
	}
	var rest struct {
		Metadata struct {
			ManagedFields []managedFields `json:"managedFields"`
		} `json:"metadata"`
		Spec jsontext.Value `json:"spec"`
	}
	err = json.Unmarshal(raw, &rest, apijson.Options)
	*r = Revision{Run: view, Spec: rest.Spec, managed: rest.Metadata.ManagedFields}
	return err
}

// SameSpec reports whether the two revisions differ in nothing but spec.status and its message.
func (r *Revision) SameSpec(other *Revision) bool {
	rest := func(spec jsontext.Value) []byte {
		var members map[string]jsontext.Value
		if json.Unmarshal(spec, &members, apijson.Options) != nil {
			return spec
		}
		delete(members, "status")
		delete(members, "statusMessage")
		sorted, err := json.Marshal(members, apijson.Options, json.Deterministic(true), jsontext.ReorderRawObjects(true))
		if err != nil {
			return spec
		}
		return sorted
	}
	return bytes.Equal(rest(r.Spec), rest(other.Spec))
}

// StatusMessage is a TaskRun's spec.statusMessage.
func (r *Revision) StatusMessage() string {
	var spec struct {
		StatusMessage string `json:"statusMessage"`
	}
	if json.Unmarshal(r.Spec, &spec, apijson.Options) != nil {
		return ""
	}
	return spec.StatusMessage
}

// Applied says which of a revision's current values come from an applied manifest.
type Applied struct {
	Labels, Annotations map[string]bool
	Status              bool
}

// Applied reads the records that client-side and server-side apply keep.
func (r *Revision) Applied() Applied {
	applied := Applied{Labels: map[string]bool{}, Annotations: map[string]bool{}}
	var last struct {
		Metadata struct {
			Labels      map[string]string `json:"labels"`
			Annotations map[string]string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Status *Status `json:"status"`
		} `json:"spec"`
	}
	if json.Unmarshal([]byte(r.Annotations[corev1.LastAppliedConfigAnnotation]), &last, apijson.Options) == nil {
		for key, value := range last.Metadata.Labels {
			applied.Labels[key] = r.Labels[key] == value
		}
		for key, value := range last.Metadata.Annotations {
			applied.Annotations[key] = r.Annotations[key] == value
		}
		applied.Status = last.Spec.Status != nil && *last.Spec.Status == r.SpecStatus
	}
	for _, m := range r.managed {
		if m.Operation != metav1.ManagedFieldsOperationApply {
			continue
		}
		for key := range r.Labels {
			if _, ok := m.Fields.Metadata.Labels["f:"+key]; ok {
				applied.Labels[key] = true
			}
		}
		for key := range r.Annotations {
			if _, ok := m.Fields.Metadata.Annotations["f:"+key]; ok {
				applied.Annotations[key] = true
			}
		}
		applied.Status = applied.Status || m.Fields.Spec.Status != nil
	}
	return applied
}
