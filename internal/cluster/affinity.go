package cluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/pkg/kmeta"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

const isAssistant = tekton.LabelComponent + "=" + tekton.ComponentAssistant

// The resources that moving an affinity assistant depends on.
var (
	Nodes   = kube.Resource[affinity.Node]{API: kube.API{Path: corePath, Plural: "nodes"}, Read: kube.Viewed(affinity.NodeOf)}
	Volumes = kube.Resource[affinity.Volume]{
		API: kube.API{Path: corePath, Plural: "persistentvolumes"}, Read: kube.Viewed(affinity.VolumeOf),
	}
	AssistantPods = UnfinishedPods.WithLabels(isAssistant)
)

// GetVolume reads a PersistentVolume.
func (c Client) GetVolume(ctx context.Context, name string) (*affinity.Volume, error) {
	return Volumes.Get(ctx, c.Kube, "", name)
}

// ListPodsOn reads a node's unfinished pods.
func (c Client) ListPodsOn(ctx context.Context, node string) ([]*workload.Pod, error) {
	return onNode(UnfinishedPods, node).List(ctx, c.Kube, "")
}

// ListOtherPodsOn leaves out the tasks' pods, which the controller has in its cache.
func (c Client) ListOtherPodsOn(ctx context.Context, node string) ([]*workload.Pod, error) {
	return onNode(OtherPods, node).List(ctx, c.Kube, "")
}

func onNode(pods kube.Resource[workload.Pod], node string) kube.Resource[workload.Pod] {
	pods.Fields += "," + fields.OneTermEqualSelector("spec.nodeName", node).String()
	return pods
}

// GetMountFailure returns the pod's last Event, if that says that a volume cannot be attached or mounted. The pod's status does not tell.
func (c Client) GetMountFailure(ctx context.Context, pod *workload.Pod) (string, error) {
	about := fields.Set{"involvedObject.uid": string(pod.UID)}.String()
	list, err := c.Kube.Core.Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: about})
	if err != nil {
		return "", err
	}
	var (
		failure  corev1.Event
		progress time.Time
	)
	for _, event := range list.Items {
		switch event.Reason {
		case "FailedMount", "FailedAttachVolume":
			if !event.LastTimestamp.Before(&failure.LastTimestamp) {
				failure = event
			}
		case "SuccessfulAttachVolume", "Pulling", "Pulled":
			progress = times.Latest(progress, event.LastTimestamp.Time)
		}
	}
	if !failure.LastTimestamp.After(progress) {
		return "", nil
	}
	return failure.Message, nil
}

// PinAssistant changes where the next pod of an unchanged assistant goes.
func (c Client) PinAssistant(ctx context.Context, a *workload.Assistant, pinning affinity.Pinning) error {
	_, err := Assistants.Patch(ctx, c.Kube, a.Namespace, a.Name, pinning.Patch(a))
	return err
}

// SituationIn returns what the caches know of a namespace's waiting tasks.
func (c *ControllerCache) SituationIn(namespace string) affinity.Situation {
	tasks := c.Pods.In(namespace)
	s := affinity.Situation{
		Nodes: c.Nodes.All(), Pods: slices.Concat(tasks, c.AssistantPods.In(namespace)),
		Assistants: c.Assistants.In(namespace), Claims: c.Claims.In(namespace),
		Abandoned: sets.New[types.UID](), HasSlot: sets.New[types.UID](), AtGate: sets.New[string](), HasHeldTask: sets.New[string](),
	}
	for _, pod := range tasks {
		switch task := c.Find(namespace, pod.Owner); {
		case pod.AbandonedBy(task):
			s.Abandoned.Insert(pod.UID)
		case task != nil && task.Released():
			s.HasSlot.Insert(pod.UID)
		}
	}
	for _, a := range s.Assistants {
		if owner := c.Find(namespace, a.Owner); owner != nil && owner.Held() {
			s.AtGate.Insert(a.Name)
		}
	}
	for _, task := range c.TaskRuns.ActiveIn(namespace) {
		if name := task.Annotations[v1alpha1.AnnotationAssistant]; name != "" && task.Held() {
			s.HasHeldTask.Insert(name)
		}
	}
	return s
}

// AssistantPod returns the unfinished pod of an affinity assistant, or nil.
func (c *ControllerCache) AssistantPod(namespace, name string) *workload.Pod {
	return c.AssistantPods.Get(namespace, name)
}

// AssistantPodsIn returns the unfinished pods of a namespace's affinity assistants.
func (c *ControllerCache) AssistantPodsIn(namespace string) []*workload.Pod {
	return c.AssistantPods.In(namespace)
}

// CatchUpWithPods returns once SituationIn has every pod, assistant and claim that was stored before the call.
func (c *ControllerCache) CatchUpWithPods(ctx context.Context) error {
	return kube.CatchUp(ctx, c.Pods, c.AssistantPods, c.Assistants, c.Claims)
}

// TaskPodsOn returns the unfinished task pods of a node.
func (c *ControllerCache) TaskPodsOn(node string) []*workload.Pod {
	return slices.DeleteFunc(c.Pods.All(), func(pod *workload.Pod) bool { return pod.Node != node })
}

// ReadNamesakes reads, live, what has the names that an arriving TaskRun needs. For most that is one or two requests which find nothing.
func (c *ControlCache) ReadNamesakes(ctx context.Context, task *run.Run) (stored affinity.Namesakes, err error) {
	if !isObjectName(task.Name) {
		return stored, nil
	}
	err = c.liveReads.do(ctx, task.Namespace, func() (err error) {
		stored.Pod, err = kube.Optional(TaskPods.Get(ctx, c.Client, task.Namespace, kmeta.ChildName(task.Name, "-pod")))
		if name := task.Annotations[v1alpha1.AnnotationAssistant]; err == nil && task.IsChild() && isObjectName(name) {
			stored.Assistant, err = kube.Optional(Assistants.Get(ctx, c.Client, task.Namespace, name))
		}
		if err == nil && task.IsFirstShard() {
			stored.ShardPods, stored.Shards, err = c.readShards(ctx, task)
		}
		if err == nil && affinity.PredecessorOf(task, stored) != nil {
			stored.TaskRun, err = kube.Optional(TaskRuns.Get(ctx, c.Client, task.Namespace, task.Name))
		}
		return err
	})
	return stored, err
}

// readShards lists what is left of an earlier matrix with the task's name, also the pods that have finished.
func (c *ControlCache) readShards(ctx context.Context, task *run.Run) ([]*workload.Pod, []*run.Run, error) {
	ofTask, err := labels.ValidatedSelectorFromSet(labels.Set{
		v1alpha1.LabelPipelineRun: task.Parent.Name, v1alpha1.LabelPipelineTask: task.Labels[v1alpha1.LabelPipelineTask],
	})
	if err != nil {
		return nil, nil, err
	}
	anyPods := TaskPods.WithLabels(ofTask.String())
	anyPods.Fields = ""
	pods, err := anyPods.List(ctx, c.Client, task.Namespace)
	if len(pods) == 0 {
		return nil, nil, err
	}
	shards, err := TaskRuns.WithLabels(ofTask.String()).List(ctx, c.Client, task.Namespace)
	return pods, shards, err
}

// GetPipeline reads a run's Pipeline whole. It is nil if the run has none in its namespace.
func (c *ControlCache) GetPipeline(ctx context.Context, r *run.Run) (pipeline []byte, err error) {
	if name := definition.LocalName(r); isObjectName(name) {
		err = c.liveReads.do(ctx, r.Namespace, func() (err error) {
			pipeline, err = kube.Optional(Pipelines.GetJSON(ctx, c.Client, r.Namespace, name))
			return err
		})
	}
	return pipeline, err
}

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
