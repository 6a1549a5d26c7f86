// Package cluster reads and writes the cluster in terms of usher's small views: its resources, its caches and its live reads.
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
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	corePath      = "/api/v1"
	controlsPath  = "/apis/tekton.dev/v1alpha1"
	admissionPath = "/apis/admissionregistration.k8s.io/v1"
)

// The API versions in which usher can read and write Tekton's runs, Pipelines and Tasks.
const (
	TektonV1      = "tekton.dev/v1"
	TektonV1beta1 = "tekton.dev/v1beta1"
)

// Tekton is the group of runs, Pipelines and Tasks. Any version but the stored one passes through
// Tekton's conversion webhook, which may be down, and which in old releases drops a run's status.
var Tekton = &kube.Group{APIVersions: []string{TektonV1, TektonV1beta1}, Witness: "pipelineruns"}

// The resources that more than one part of usher uses.
var (
	PipelineRuns = kube.Resource[run.Run]{API: kube.API{Group: Tekton, Plural: "pipelineruns"}, Read: readRun}
	TaskRuns     = kube.Resource[run.Run]{API: kube.API{Group: Tekton, Plural: "taskruns"}, Read: readRun}
	Pipelines    = kube.Resource[definition.Definition]{API: kube.API{Group: Tekton, Plural: "pipelines"}, Read: definition.Read}
	Tasks        = kube.Resource[definition.Definition]{API: kube.API{Group: Tekton, Plural: "tasks"}, Read: definition.Read}
	// Requests leave out what was fetched.
	Requests = kube.Resource[resolution.Request]{
		API: kube.API{Path: "/apis/resolution.tekton.dev/v1beta1", Plural: "resolutionrequests"}, Read: readRequest,
	}

	Controls        = kube.Resource[Control]{API: kube.API{Path: controlsPath, Plural: "concurrencycontrols"}, Read: readControl}
	ClusterControls = kube.Resource[Control]{API: kube.API{Path: controlsPath, Plural: "clusterconcurrencycontrols"}, Read: readControl}

	Namespaces = kube.Resource[Namespace]{API: kube.API{Path: corePath, Plural: "namespaces"}, Read: kube.Viewed(NamespaceOf)}
	Claims     = kube.Resource[volumes.Claim]{
		API: kube.API{Path: corePath, Plural: "persistentvolumeclaims"}, Read: kube.Viewed(volumes.ClaimOf),
	}
	UnfinishedPods = kube.Resource[workload.Pod]{
		API: kube.API{Path: corePath, Plural: "pods"}, Fields: "status.phase!=Succeeded,status.phase!=Failed", Read: kube.Viewed(workload.PodOf),
	}
	TaskPods   = UnfinishedPods.WithLabels(v1alpha1.LabelTaskRun)
	OtherPods  = UnfinishedPods.WithLabels("!" + v1alpha1.LabelTaskRun)
	Assistants = kube.Resource[workload.Assistant]{
		API: kube.API{Path: "/apis/apps/v1", Plural: "statefulsets"}, Labels: isAssistant,
		Read: kube.Viewed[appsv1.StatefulSet](workload.AssistantOf),
	}

	OwnFlags = kube.Resource[tekton.OwnFlags]{
		API: ConfigMaps.API, Labels: tekton.OwnFlagsSelector,
		Read: kube.Viewed(func(m *corev1.ConfigMap) *tekton.OwnFlags { return tekton.ReadOwnFlags(m.Namespace, m.Data) }),
	}.Named(tekton.OwnFlagsConfigMap)

	ConfigMaps         = kube.Whole[corev1.ConfigMap](corePath, "configmaps")
	Deployments        = kube.Whole[appsv1.Deployment]("/apis/apps/v1", "deployments")
	MutatingWebhooks   = kube.Whole[admissionregistrationv1.MutatingWebhookConfiguration](admissionPath, "mutatingwebhookconfigurations")
	ValidatingWebhooks = kube.Whole[admissionregistrationv1.ValidatingWebhookConfiguration](admissionPath, "validatingwebhookconfigurations")
	Policies           = kube.Whole[admissionregistrationv1.ValidatingAdmissionPolicy](admissionPath, "validatingadmissionpolicies")
	PolicyBindings     = kube.Whole[admissionregistrationv1.ValidatingAdmissionPolicyBinding](
		admissionPath, "validatingadmissionpolicybindings")
)

// Runs is the resource for a kind of run.
func Runs(kind run.Kind) kube.Resource[run.Run] {
	if kind == run.TaskRun {
		return TaskRuns
	}
	return PipelineRuns
}

// ControlsIn is the resource for the controls of a namespace, or for cluster controls if it is empty.
func ControlsIn(namespace string) kube.Resource[Control] {
	if namespace == "" {
		return ClusterControls
	}
	return Controls
}

func readRun(data []byte) (*run.Run, error) {
	r, err := run.Read(data)
	if err == nil {
		r.Compact()
	}
	if err == nil && !r.Finished() {
		r.Mentions = run.MentionsIn(data)
	}
	return r, err
}

func readRequest(data []byte) (*resolution.Request, error) {
	request := new(resolution.Request)
	err := json.Unmarshal(data, request, apijson.Options)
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
	control := concurrency.CompileStored(&resource, time.Now())
	control.Problem = errors.Join(malformed, control.Problem)
	return &Control{Control: control, Status: resource.Status}, nil
}
