package cluster

import (
	"errors"
	"maps"
	"time"

	"github.com/go-json-experiment/json"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

const (
	corePath = "/api/v1"
	// tektonPath lacks a version. The client adds its TektonAPIVersion.
	tektonPath    = "/apis/tekton.dev"
	controlsPath  = "/apis/tekton.dev/v1alpha1"
	admissionPath = "/apis/admissionregistration.k8s.io/v1"
)

// The resources that more than one part of usher uses.
var (
	PipelineRuns = Resource[run.Run]{API: API{tektonPath, "pipelineruns"}, Read: readRun, onCreate: func(r *run.Run) { r.JustCreated = true }}
	TaskRuns     = Resource[run.Run]{API: API{tektonPath, "taskruns"}, Read: readRun}
	Pipelines    = Resource[run.Definition]{API: API{tektonPath, "pipelines"}, Read: run.ReadDefinition}
	Tasks        = Resource[run.Definition]{API: API{tektonPath, "tasks"}, Read: run.ReadDefinition}
	// Requests leave out what was fetched.
	Requests = Resource[resolution.Request]{API: API{"/apis/resolution.tekton.dev/v1beta1", "resolutionrequests"}, Read: readRequest}

	Controls        = Resource[Control]{API: API{controlsPath, "concurrencycontrols"}, Read: readControl}
	ClusterControls = Resource[Control]{API: API{controlsPath, "clusterconcurrencycontrols"}, Read: readControl}

	Namespaces     = Resource[Namespace]{API: API{corePath, "namespaces"}, Read: viewed(NamespaceOf)}
	Claims         = Resource[volumes.Claim]{API: API{corePath, "persistentvolumeclaims"}, Read: viewed(volumes.ClaimOf)}
	UnfinishedPods = Resource[run.Pod]{API: API{corePath, "pods"}, Fields: "status.phase!=Succeeded,status.phase!=Failed", Read: viewed(run.PodOf)}
	TaskPods       = UnfinishedPods.WithLabels(v1alpha1.LabelTaskRun)
	Assistants     = Resource[run.Assistant]{API: API{"/apis/apps/v1", "statefulsets"}, Labels: tekton.LabelComponent + "=" + tekton.ComponentAssistant, Read: viewed[appsv1.StatefulSet](run.AssistantOf)}

	ConfigMaps         = Whole[corev1.ConfigMap](corePath, "configmaps")
	Events             = Whole[corev1.Event](corePath, "events")
	Secrets            = Whole[corev1.Secret](corePath, "secrets")
	MutatingWebhooks   = Whole[admissionregistrationv1.MutatingWebhookConfiguration](admissionPath, "mutatingwebhookconfigurations")
	ValidatingWebhooks = Whole[admissionregistrationv1.ValidatingWebhookConfiguration](admissionPath, "validatingwebhookconfigurations")
)

// Runs is the resource for a kind of run.
func Runs(kind run.Kind) Resource[run.Run] {
	if kind == run.TaskRun {
		return TaskRuns
	}
	return PipelineRuns
}

// ControlsIn is the resource for the controls of a namespace, or for cluster controls if it is empty.
func ControlsIn(namespace string) Resource[Control] {
	if namespace == "" {
		return ClusterControls
	}
	return Controls
}

// Whole is a resource whose view is its Kubernetes type.
func Whole[T any](path, plural string) Resource[T] {
	return Resource[T]{API: API{path, plural}, Read: viewed(func(object *T) *T { return object })}
}

func viewed[T, V any](view func(*T) *V) func([]byte) (*V, error) {
	return func(data []byte) (*V, error) {
		object := new(T)
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, object); err != nil {
			return nil, err
		}
		return view(object), nil
	}
}

func readRun(data []byte) (*run.Run, error) {
	r, err := run.Read(data)
	if err == nil {
		r.Compact()
	}
	return r, err
}

func readRequest(data []byte) (*resolution.Request, error) {
	request := new(resolution.Request)
	err := json.Unmarshal(data, request, run.JSONOptions)
	request.Data = ""
	return request, err
}

// Namespace is usher's view of a namespace.
type Namespace struct {
	Name   string
	Labels map[string]string
	// Settings holds the volume policy. A label counts as an annotation does: overlooking a "Never" would lose data.
	Settings map[string]string
}

// NamespaceOf returns the view of a namespace.
func NamespaceOf(ns *corev1.Namespace) *Namespace {
	settings := map[string]string{}
	maps.Copy(settings, ns.Labels)
	maps.Copy(settings, ns.Annotations)
	maps.DeleteFunc(settings, func(key, _ string) bool {
		return key != v1alpha1.AnnotationCleanup && key != v1alpha1.AnnotationRetention
	})
	return &Namespace{Name: ns.Name, Labels: ns.Labels, Settings: settings}
}

// Control is a compiled control and its stored status.
type Control struct {
	*concurrency.Control

	Status v1alpha1.ControlStatus
}

// readControl also takes a control whose spec has the wrong shape, as the
// experimental project's CRD allowed, so that its status can say so.
func readControl(data []byte) (*Control, error) {
	var resource concurrency.Resource
	malformed := kjson.UnmarshalCaseSensitivePreserveInts(data, &resource)
	if malformed != nil {
		var rest struct {
			metav1.PartialObjectMetadata

			Status v1alpha1.ControlStatus `json:"status"`
		}
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &rest); err != nil {
			return nil, err
		}
		resource = concurrency.Resource{TypeMeta: rest.TypeMeta, ObjectMeta: rest.ObjectMeta, Status: rest.Status}
	}
	control := concurrency.Compile(&resource, time.Now())
	control.Problem = errors.Join(malformed, control.Problem)
	return &Control{Control: control, Status: resource.Status}, nil
}
