package explain

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
)

// input is the objects that matter, by kind. A later one replaces an earlier of the same name, as applying them would.
type input struct {
	writtenRuns []writtenRun
	runs        []runInput
	controls    []controlInput
	definitions map[definitionKey]*writtenDefinition
	// inlinable has the same, with their .tekton directories in place of their namespaces, which Pipelines-as-Code ignores.
	inlinable map[definitionKey]*writtenDefinition
	// fetchable has those of the files without a namespace, by their names and by a slash and their files' names.
	fetchable  map[definitionKey][]*writtenDefinition
	namespaces map[string]*cluster.Namespace
	// environments are by namespace. defaults are those in the files, if any.
	environments map[string]peak.Environment
	defaults     peak.Defaults
	warnings     []string
	// blind is true for a tenant who may not list cluster controls.
	blind bool

	controlIndex map[types.NamespacedName]int
	// values counts towards maxValues, and createdBytes towards maxCreatedBytes.
	values, createdBytes int
}

type controlInput struct {
	*concurrency.Control

	source string
	// mistakes are what the API server refuses before usher is asked.
	mistakes []error
	// replacedAt is the source of a later control of the same name.
	replacedAt string
}

// otherKinds are the rest of the group tekton.dev. Anything else there is probably misspelt.
var otherKinds = []string{
	"StepAction", "CustomRun", "VerificationPolicy", "ClusterTask", "Run", "PipelineResource", "Condition", "TriggerBinding",
}

func readInput(objects []manifest.Object, options Options) (*input, error) {
	in := &input{
		definitions: map[definitionKey]*writtenDefinition{}, inlinable: map[definitionKey]*writtenDefinition{},
		fetchable:    map[definitionKey][]*writtenDefinition{},
		environments: map[string]peak.Environment{}, namespaces: map[string]*cluster.Namespace{}, controlIndex: map[types.NamespacedName]int{},
	}
	for _, o := range objects {
		if err := in.add(o, options); err != nil {
			return nil, err
		}
	}
	// A run may come before the Pipeline that is inlined into it.
	for _, written := range in.writtenRuns {
		if err := in.addRuns(written, options); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *input) add(o manifest.Object, options Options) error {
	if o.APIVersion == "v1" && (o.Kind == "LimitRange" || o.Kind == "ConfigMap") {
		return in.addEnvironment(o, options.Namespace)
	}
	isNamespace := o.APIVersion == "v1" && o.Kind == "Namespace"
	if !isNamespace && !makesRuns(o) && o.Group() != v1alpha1.GroupVersion.Group {
		if isMisspeltTemplate(o) {
			in.warnOfKind(o)
		}
		return nil
	}
	switch err := in.checkSize(o); {
	case err != nil:
		return err
	case isNamespace:
		return in.addNamespace(o)
	case makesRuns(o):
		return in.addTriggers(o, options.Namespace)
	case isRun(o):
		in.writtenRuns = append(in.writtenRuns, writtenRun{Object: o, namespace: options.Namespace})
	case o.Kind == "Pipeline" || o.Kind == "Task":
		return in.addDefinition(o, options.Namespace)
	case o.Kind == v1alpha1.KindConcurrencyControl || o.Kind == v1alpha1.KindClusterConcurrencyControl:
		return in.addControl(o, options.Namespace, options.Now)
	case !slices.Contains(otherKinds, o.Kind):
		in.warnOfKind(o)
	}
	return nil
}

func isRun(o manifest.Object) bool {
	return o.Group() == v1alpha1.GroupVersion.Group && (o.Kind == string(run.PipelineRun) || o.Kind == string(run.TaskRun))
}

func (in *input) warnOfKind(o manifest.Object) {
	in.warnings = append(in.warnings, o.Errorf("/kind", "Tekton has no kind %.60q, so this object was passed over", o.Kind).Error())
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

func (in *input) addControl(o manifest.Object, namespace string, now time.Time) error {
	resource, mistakes, err := DecodeControl(o)
	if err != nil {
		return err
	}
	if !resource.IsCluster() {
		resource.Namespace = cmp.Or(resource.Namespace, namespace)
	}
	in.putControl(controlInput{Control: concurrency.Compile(resource, now), source: o.Position(), mistakes: mistakes})
	return nil
}

// DecodeControl also returns the mistakes that the API server would refuse before it asks usher.
func DecodeControl(o manifest.Object) (_ *concurrency.Resource, mistakes []error, _ error) {
	var resource concurrency.Resource
	var head struct {
		Spec *struct{} `json:"spec"`
	}
	// kubectl has the API server refuse a misspelt field.
	mistakes, err := kjson.UnmarshalStrict(o.JSON, &resource, kjson.DisallowUnknownFields)
	if err = cmp.Or(err, o.Decode(&head)); err != nil {
		// Only this decoder can say which line it is.
		return nil, nil, cmp.Or(o.Decode(new(concurrency.Resource)), o.Errorf("/spec", "%v", err))
	}
	if resource.Kind = o.Kind; !resource.IsCluster() {
		mistakes, _ = kjson.UnmarshalStrict(o.JSON, new(v1alpha1.ConcurrencyControl), kjson.DisallowUnknownFields)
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
	return &resource, append(mistakes, schemaMistakes(o, &resource)...), nil
}

func (in *input) putControl(c controlInput) {
	if i, known := in.controlIndex[keyOf(c.Control)]; known {
		in.controls[i].replacedAt = c.source
	}
	in.controlIndex[keyOf(c.Control)] = len(in.controls)
	in.controls = append(in.controls, c)
}

func keyOf(c *concurrency.Control) types.NamespacedName {
	return types.NamespacedName{Namespace: c.Namespace, Name: c.Name}
}
