package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	resolutionv1beta1 "github.com/tektoncd/pipeline/pkg/apis/resolution/v1beta1"
	"github.com/tektoncd/pipeline/pkg/resolution/resource"
	"github.com/tektoncd/pipeline/pkg/substitution"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// maxRefBytes is a limit because Tekton's substitution takes quadratic time in the size of the reference.
const maxRefBytes = 16 << 10

// NewRequest is a ResolutionRequest to create. Tekton's own struct writes an empty status, with fields that old releases refuse.
type NewRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec resolutionv1beta1.ResolutionRequestSpec `json:"spec"`
}

// RequestForPipeline builds the very request that Tekton will make for a PipelineRun's
// remote Pipeline. Tekton reuses one that exists under that name, so the Pipeline is fetched once.
func RequestForPipeline(manifest []byte, settings tekton.Settings) (*NewRequest, error) {
	r, err := run.Read(manifest)
	if err != nil {
		return nil, err
	}
	var raw struct {
		APIVersion string `json:"apiVersion"`
		Spec       struct {
			Ref jsontext.Value `json:"pipelineRef"`
		} `json:"spec"`
	}
	if err := cmp.Or(r.Excess, json.Unmarshal(manifest, &raw, run.JSONOptions)); err != nil {
		return nil, err
	}
	if len(raw.Spec.Ref) > maxRefBytes {
		return nil, fmt.Errorf("pipelineRef is larger than the limit of %d KiB", maxRefBytes>>10)
	}
	var ref pipelinev1.PipelineRef
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw.Spec.Ref, &ref); err != nil {
		return nil, fmt.Errorf("reading pipelineRef: %w", err)
	}

	spec, err := expandedSpec(r, &ref)
	if err != nil {
		return nil, err
	}
	hashed := &spec
	if !settings.NamesRequestsByParams() {
		hashed = &resolutionv1beta1.ResolutionRequestSpec{}
	}
	name, err := resource.GenerateDeterministicNameFromSpec(string(ref.Resolver), r.Key().String(), hashed)
	if err != nil {
		return nil, err
	}
	owner := &metav1.ObjectMeta{Name: r.Name, UID: r.UID}
	return &NewRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: resolutionv1beta1.SchemeGroupVersion.String(), Kind: "ResolutionRequest"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace,
			Name:      name,
			Labels:    map[string]string{v1alpha1.LabelResolverType: string(ref.Resolver)},
			OwnerReferences: []metav1.OwnerReference{
				*metav1.NewControllerRef(owner, schema.FromAPIVersionAndKind(raw.APIVersion, string(run.PipelineRun))),
			},
		},
		Spec: spec,
	}, nil
}

func expandedSpec(r *run.Run, ref *pipelinev1.PipelineRef) (resolutionv1beta1.ResolutionRequestSpec, error) {
	texts := []string{ref.Name}
	for _, p := range ref.Params {
		texts = append(append(texts, p.Value.StringVal), p.Value.ArrayVal...)
		texts = slices.AppendSeq(texts, maps.Values(p.Value.ObjectVal))
	}
	var spec resolutionv1beta1.ResolutionRequestSpec
	expander := r.Params.Expander()
	vars := expander.Variables(strings.Join(texts, "\n"))
	if err := expander.Err(); err != nil {
		return spec, err
	}
	maps.Copy(vars.Strings, map[string]string{
		"context.pipeline.name":         "",
		"context.pipelineRun.name":      r.Name,
		"context.pipelineRun.namespace": r.Namespace,
		"context.pipelineRun.uid":       string(r.UID),
	})
	spec.Params = ref.Params.ReplaceVariables(vars.Strings, vars.Arrays, vars.Objects)
	if pipelinev1.RefNameLikeUrl(ref.Name) == nil {
		spec.URL = substitution.ApplyReplacements(ref.Name, vars.Strings)
	}
	return spec, nil
}
