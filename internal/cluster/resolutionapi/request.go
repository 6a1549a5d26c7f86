package resolutionapi

import (
	"cmp"
	"errors"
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
	"knative.dev/pkg/kmeta"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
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

// reference is a pipelineRef or a taskRef.
type reference struct {
	pipelinev1.ResolverRef `json:",inline"`

	Name string `json:"name"`
}

// RequestFor builds the very request that Tekton will make for a run's remote Pipeline or Task.
// Tekton reuses one that exists under that name, so the origin is asked once.
func RequestFor(manifest []byte, settings tekton.Settings) (*NewRequest, error) {
	r, err := run.Read(manifest)
	if err != nil {
		return nil, err
	}
	var raw struct {
		APIVersion string `json:"apiVersion"`
		Spec       struct {
			PipelineRef jsontext.Value `json:"pipelineRef"`
			TaskRef     jsontext.Value `json:"taskRef"`
		} `json:"spec"`
	}
	if err := cmp.Or(r.Excess, json.Unmarshal(manifest, &raw, apijson.Options)); err != nil {
		return nil, err
	}
	written := raw.Spec.PipelineRef
	if r.Kind == run.TaskRun {
		written = raw.Spec.TaskRef
	}
	if len(written) > maxRefBytes {
		return nil, fmt.Errorf("its reference is larger than the limit of %d KiB", maxRefBytes>>10)
	}
	var ref reference
	if err := kjson.UnmarshalCaseSensitivePreserveInts(written, &ref); err != nil {
		return nil, fmt.Errorf("reading its reference: %w", err)
	}
	if ref.Resolver == "" {
		return nil, errors.New("its reference names no resolver")
	}

	spec, err := expandedSpec(r, &ref)
	if err != nil {
		return nil, err
	}
	return newRequest(r, raw.APIVersion, r.Name, string(ref.Resolver), spec, settings)
}

// RequestForTask is RequestFor for one of a PipelineRun's remote Tasks. task is its TaskRun, with the run's parameters put in.
func RequestForTask(manifest []byte, task *run.Run, settings tekton.Settings) (*NewRequest, error) {
	var owner metav1.PartialObjectMetadata
	if err := kjson.UnmarshalCaseSensitivePreserveInts(manifest, &owner); err != nil {
		return nil, err
	}
	context := strings.NewReplacer("$(context.pipelineRun.name)", owner.Name, "$(context.pipelineRun.namespace)", owner.Namespace,
		"$(context.pipelineRun.uid)", string(owner.UID), "$(context.pipeline.name)", task.Labels[v1alpha1.LabelPipeline])
	var spec resolutionv1beta1.ResolutionRequestSpec
	size := 0
	for _, p := range task.Ref.Params {
		text := context.Replace(p.Value.Text)
		value := *pipelinev1.NewStructuredValues(text)
		if size += len(text); size > maxRefBytes || strings.Contains(text, "$(") || p.Value.Structured &&
			value.UnmarshalJSON([]byte(text)) != nil {
			return nil, errors.New("its reference is too large, or is not known before the start")
		}
		spec.Params = append(spec.Params, pipelinev1.Param{Name: p.Name, Value: value})
	}
	if task.Ref.Resolver == "" {
		return nil, errors.New("its reference names no resolver")
	}
	r := &run.Run{Kind: run.PipelineRun, Namespace: owner.Namespace, Name: owner.Name, UID: owner.UID}
	return newRequest(r, owner.APIVersion, kmeta.ChildName(r.Name, "-"+task.Labels[v1alpha1.LabelPipelineTask]), task.Ref.Resolver, spec,
		settings)
}

// newRequest takes the name of the run that the definition is for.
func newRequest(
	r *run.Run, apiVersion, forRun, resolver string, spec resolutionv1beta1.ResolutionRequestSpec, settings tekton.Settings,
) (*NewRequest, error) {
	hashed := &spec
	if !settings.NamesRequestsByParams() {
		hashed = &resolutionv1beta1.ResolutionRequestSpec{}
	}
	name, err := resource.GenerateDeterministicNameFromSpec(resolver, r.Namespace+"/"+forRun, hashed)
	if err != nil {
		return nil, err
	}
	owner := &metav1.ObjectMeta{Name: r.Name, UID: r.UID}
	return &NewRequest{
		TypeMeta: metav1.TypeMeta{APIVersion: resolutionv1beta1.SchemeGroupVersion.String(), Kind: "ResolutionRequest"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.Namespace,
			Name:      name,
			Labels:    map[string]string{v1alpha1.LabelResolverType: resolver},
			OwnerReferences: []metav1.OwnerReference{
				*metav1.NewControllerRef(owner, schema.FromAPIVersionAndKind(apiVersion, string(r.Kind))),
			},
		},
		Spec: spec,
	}, nil
}

func expandedSpec(r *run.Run, ref *reference) (resolutionv1beta1.ResolutionRequestSpec, error) {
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
	context := "context.pipeline"
	if r.Kind == run.TaskRun {
		// Tekton puts no whole object into a taskRef.
		context, vars.Strings["context.task.retry-count"], vars.Objects = "context.task", "0", nil
	}
	maps.Copy(vars.Strings, map[string]string{
		context + ".name": "", context + "Run.name": r.Name, context + "Run.namespace": r.Namespace, context + "Run.uid": string(r.UID),
	})
	spec.Params = ref.Params.ReplaceVariables(vars.Strings, vars.Arrays, vars.Objects)
	if pipelinev1.RefNameLikeUrl(ref.Name) == nil {
		spec.URL = substitution.ApplyReplacements(ref.Name, vars.Strings)
	}
	return spec, nil
}
