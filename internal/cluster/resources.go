// Package cluster reads and writes what all of usher needs, in terms of small views: runs, pods, namespaces and Tekton's settings.
//
// It imports no decision. The packages below it add what one concern needs.
package cluster

import (
	"maps"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// CorePath is that of the core API group.
	CorePath      = "/api/v1"
	isAssistant   = tekton.LabelComponent + "=" + tekton.ComponentAssistant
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
	PipelineRuns   = kube.Resource[run.Run]{API: kube.API{Group: Tekton, Plural: "pipelineruns"}, Read: readRun}
	TaskRuns       = kube.Resource[run.Run]{API: kube.API{Group: Tekton, Plural: "taskruns"}, Read: readRun}
	Namespaces     = kube.Resource[Namespace]{API: kube.API{Path: CorePath, Plural: "namespaces"}, Read: kube.Viewed(NamespaceOf)}
	UnfinishedPods = kube.Resource[workload.Pod]{
		API: kube.API{Path: CorePath, Plural: "pods"}, Fields: "status.phase!=Succeeded,status.phase!=Failed", Read: kube.Viewed(workload.PodOf),
	}
	TaskPods   = UnfinishedPods.WithLabels(v1alpha1.LabelTaskRun)
	OtherPods  = UnfinishedPods.WithLabels("!" + v1alpha1.LabelTaskRun)
	Assistants = kube.Resource[workload.Assistant]{
		API: kube.API{Path: "/apis/apps/v1", Plural: "statefulsets"}, Labels: isAssistant,
		Read: kube.Viewed[appsv1.StatefulSet](workload.AssistantOf),
	}

	AssistantPods = UnfinishedPods.WithLabels(isAssistant)

	OwnFlags = kube.Resource[tekton.OwnFlags]{
		API: ConfigMaps.API, Labels: tekton.OwnFlagsSelector,
		Read: kube.Viewed(func(m *corev1.ConfigMap) *tekton.OwnFlags { return tekton.ReadOwnFlags(m.Namespace, m.Data) }),
	}.Named(tekton.OwnFlagsConfigMap)

	ConfigMaps         = kube.Whole[corev1.ConfigMap](CorePath, "configmaps")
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

func readRun(data []byte) (*run.Run, error) {
	r, err := run.Read(data)
	if err == nil {
		r.Size = len(data)
		r.Compact()
	}
	if err == nil && !r.Finished() {
		r.Mentions = run.MentionsIn(data)
	}
	return r, err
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

// IsObjectName reports whether an object could have that name, so that it is safe in a path.
func IsObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
