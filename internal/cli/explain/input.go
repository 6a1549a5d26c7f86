package explain

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// input is the objects that matter, by kind. A later one replaces an earlier of the same name, as applying them would.
type input struct {
	runs        []runInput
	controls    []controlInput
	definitions map[definitionKey]*definition
	namespaces  map[string]*cluster.Namespace
	warnings    []string
	// blind is true for a tenant who may not list cluster controls.
	blind bool

	controlIndex map[types.NamespacedName]int
	// values counts towards maxValues.
	values int
}

type runInput struct {
	manifest.Object

	run *run.Run
	// tasks are those of an inline pipelineSpec.
	tasks    []affinity.PipelineTask
	settings taskSettings
}

type controlInput struct {
	*concurrency.Control

	source string
	size   int
	// mistakes are what the API server refuses before usher is asked.
	mistakes []error
}

// definitionKey has the kind of run that would refer to the definition.
type definitionKey struct {
	kind            run.Kind
	namespace, name string
}

type definition struct {
	*run.Definition

	tasks []affinity.PipelineTask
}

// otherKinds are the rest of the group tekton.dev. Anything else there is probably misspelt.
var otherKinds = []string{"StepAction", "CustomRun", "VerificationPolicy", "ClusterTask", "Run", "PipelineResource"}

func readInput(objects []manifest.Object, namespace string, now time.Time) (*input, error) {
	in := &input{
		definitions: map[definitionKey]*definition{}, namespaces: map[string]*cluster.Namespace{}, controlIndex: map[types.NamespacedName]int{},
	}
	for _, o := range objects {
		isNamespace := o.APIVersion == "v1" && o.Kind == "Namespace"
		if !isNamespace && o.Group() != v1alpha1.GroupVersion.Group {
			continue
		}
		err := in.checkSize(o)
		switch {
		case err != nil:
		case isNamespace:
			err = in.addNamespace(o)
		case o.Kind == string(run.PipelineRun) || o.Kind == string(run.TaskRun):
			err = in.addRun(o, namespace)
		case o.Kind == "Pipeline" || o.Kind == "Task":
			err = in.addDefinition(o, namespace)
		case o.Kind == v1alpha1.KindConcurrencyControl || o.Kind == v1alpha1.KindClusterConcurrencyControl:
			err = in.addControl(o, namespace, now)
		case !slices.Contains(otherKinds, o.Kind):
			in.warnings = append(in.warnings, o.Errorf("/kind", "Tekton has no kind %.60q, so this object was passed over", o.Kind).Error())
		}
		if err != nil {
			return nil, err
		}
	}
	return in, nil
}

type metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

func metadataOf(o manifest.Object) (metadata, error) {
	var head struct {
		Metadata metadata `json:"metadata"`
	}
	err := o.Decode(&head)
	return head.Metadata, err
}

func (in *input) addNamespace(o manifest.Object) error {
	meta, err := metadataOf(o)
	ns := &corev1.Namespace{}
	ns.Name, ns.Labels, ns.Annotations = meta.Name, meta.Labels, meta.Annotations
	in.namespaces[ns.Name] = cluster.NamespaceOf(ns)
	return err
}

func (in *input) addRun(o manifest.Object, namespace string) error {
	r := new(run.Run)
	var inline struct {
		Spec *struct {
			PipelineSpec affinity.PipelineSpec `json:"pipelineSpec"`
			taskSettings
		} `json:"spec"`
	}
	if err := cmp.Or(o.Decode(r), o.Decode(&inline)); err != nil {
		return err
	}
	switch {
	case r.Name == "" && r.GenerateName == "":
		return o.Errorf("/metadata", "the %s has neither a name nor a generateName", o.Kind)
	case inline.Spec == nil:
		return o.Errorf("", "the %s has no spec", o.Kind)
	}
	r.Kind = run.Kind(o.Kind)
	r.AsCreated(cmp.Or(r.Namespace, namespace))
	in.runs = append(in.runs, runInput{Object: o, run: r, tasks: inline.Spec.PipelineSpec.All(), settings: inline.Spec.taskSettings})
	return nil
}

func (in *input) addDefinition(o manifest.Object, namespace string) error {
	meta, err := metadataOf(o)
	if err != nil {
		return err
	}
	d, err := readDefinition(o.JSON)
	in.definitions[definitionKey{run.Kind(o.Kind + "Run"), cmp.Or(meta.Namespace, namespace), meta.Name}] = d
	return o.Locate(err)
}

func readDefinition(data []byte) (*definition, error) {
	view, err := run.ReadDefinition(data)
	var pipeline struct {
		Spec affinity.PipelineSpec `json:"spec"`
	}
	err = cmp.Or(err, json.Unmarshal(data, &pipeline, run.JSONOptions))
	return &definition{Definition: view, tasks: pipeline.Spec.All()}, err
}

func (in *input) addControl(o manifest.Object, namespace string, now time.Time) error {
	var resource concurrency.Resource
	var head struct {
		Spec *struct{} `json:"spec"`
	}
	// kubectl has the API server refuse a misspelt field.
	mistakes, err := kjson.UnmarshalStrict(o.JSON, &resource, kjson.DisallowUnknownFields)
	if err = cmp.Or(err, o.Decode(&head)); err != nil {
		// Only this decoder can say which line it is.
		return cmp.Or(o.Decode(new(concurrency.Resource)), o.Errorf("/spec", "%v", err))
	}
	if resource.Kind = o.Kind; !resource.IsCluster() {
		mistakes, _ = kjson.UnmarshalStrict(o.JSON, new(v1alpha1.ConcurrencyControl), kjson.DisallowUnknownFields)
		resource.Namespace = cmp.Or(resource.Namespace, namespace)
	}
	if version := v1alpha1.GroupVersion.String(); o.APIVersion != version {
		mistakes = append(mistakes, field.NotSupported(field.NewPath("apiVersion"), o.APIVersion, []string{version}))
	}
	for _, message := range validation.IsDNS1123Subdomain(resource.Name) {
		mistakes = append(mistakes, field.Invalid(field.NewPath("metadata", "name"), resource.Name, message))
	}
	if head.Spec == nil {
		mistakes = append(mistakes, field.Required(field.NewPath("spec"), ""))
	}
	mistakes = append(mistakes, schemaMistakes(o, &resource)...)
	control := controlInput{Control: concurrency.Compile(&resource, now), source: o.Position(), size: len(o.JSON), mistakes: mistakes}
	in.putControl(control)
	return nil
}

func (in *input) putControl(c controlInput) {
	if i, known := in.controlIndex[keyOf(c.Control)]; known {
		in.controls[i] = c
		return
	}
	in.controlIndex[keyOf(c.Control)] = len(in.controls)
	in.controls = append(in.controls, c)
}

func keyOf(c *concurrency.Control) types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
}

// complete fetches from the cluster what the runs need and the files lack.
func (in *input) complete(ctx context.Context, c *kube.Client) error {
	seen := map[string]bool{}
	for _, r := range in.runs {
		if namespace := r.run.Namespace; !seen[namespace] {
			seen[namespace] = true
			if err := in.completeNamespace(ctx, c, namespace); err != nil {
				return err
			}
		}
		key, api := definitionKey{r.run.Kind, r.run.Namespace, concurrency.LocalDefinition(r.run)}, cluster.Pipelines.API
		if key.kind == run.TaskRun {
			api = cluster.Tasks.API
		}
		if in.definitions[key] != nil || len(validation.IsDNS1123Subdomain(key.name)) > 0 {
			continue
		}
		data, err := kube.Optional(api.GetJSON(ctx, c, key.namespace, key.name))
		if data != nil {
			in.definitions[key], err = readDefinition(data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *input) completeNamespace(ctx context.Context, c *kube.Client, name string) error {
	live, err := cluster.ReadControls(ctx, c, name)
	if err != nil {
		return err
	}
	in.blind = apierrors.IsForbidden(live.ClusterErr)
	if live.ClusterErr != nil && !in.blind {
		return live.ClusterErr
	}
	for _, control := range live.All {
		if _, known := in.controlIndex[keyOf(control.Control)]; !known {
			in.putControl(controlInput{Control: control.Control})
		}
	}
	if in.namespaces[name] != nil {
		return nil
	}
	in.namespaces[name], err = kube.Optional(cluster.Namespaces.Get(ctx, c, "", name))
	return err
}
