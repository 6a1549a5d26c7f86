// Package affinityapi reads and writes what placing an affinity assistant depends on.
package affinityapi

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"knative.dev/pkg/kmeta"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

// The resources that moving an affinity assistant depends on.
var (
	Nodes   = kube.Resource[affinity.Node]{API: kube.API{Path: cluster.CorePath, Plural: "nodes"}, Read: kube.Viewed(affinity.NodeOf)}
	Volumes = kube.Resource[affinity.Volume]{
		API: kube.API{Path: cluster.CorePath, Plural: "persistentvolumes"}, Read: kube.Viewed(affinity.VolumeOf),
	}
)

// Client adds the reads and writes of the affinity controller.
type Client struct{ cluster.Client }

// GetVolume reads a PersistentVolume.
func (c Client) GetVolume(ctx context.Context, name string) (*affinity.Volume, error) {
	return Volumes.Get(ctx, c.Kube, "", name)
}

// ListPodsOn reads a node's unfinished pods.
func (c Client) ListPodsOn(ctx context.Context, node string) ([]*workload.Pod, error) {
	return onNode(cluster.UnfinishedPods, node).List(ctx, c.Kube, "")
}

// ListOtherPodsOn leaves out the tasks' pods, which the controller has in its cache.
func (c Client) ListOtherPodsOn(ctx context.Context, node string) ([]*workload.Pod, error) {
	return onNode(cluster.OtherPods, node).List(ctx, c.Kube, "")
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
	_, err := cluster.Assistants.Patch(ctx, c.Kube, a.Namespace, a.Name, pinning.Patch(a))
	return err
}

// ReadNamesakes reads, live, what has the names that an arriving TaskRun needs. For most that is one or two requests which find nothing.
func ReadNamesakes(ctx context.Context, c *cluster.Cache, task *run.Run) (stored affinity.Namesakes, err error) {
	if !cluster.IsObjectName(task.Name) {
		return stored, nil
	}
	err = c.InTurn(ctx, task.Namespace, func() (err error) {
		stored.Pod, err = kube.Optional(cluster.TaskPods.Get(ctx, c.Client, task.Namespace, kmeta.ChildName(task.Name, "-pod")))
		if name := task.Annotations[v1alpha1.AnnotationAssistant]; err == nil && task.IsChild() && cluster.IsObjectName(name) {
			stored.Assistant, err = kube.Optional(cluster.Assistants.Get(ctx, c.Client, task.Namespace, name))
		}
		if err == nil && task.IsFirstShard() {
			stored.ShardPods, stored.Shards, err = readShards(ctx, c, task)
		}
		if err == nil && affinity.PredecessorOf(task, stored) != nil {
			stored.TaskRun, err = kube.Optional(cluster.TaskRuns.Get(ctx, c.Client, task.Namespace, task.Name))
		}
		return err
	})
	return stored, err
}

// readShards lists what is left of an earlier matrix with the task's name, also the pods that have finished.
func readShards(ctx context.Context, c *cluster.Cache, task *run.Run) ([]*workload.Pod, []*run.Run, error) {
	ofTask, err := labels.ValidatedSelectorFromSet(labels.Set{
		v1alpha1.LabelPipelineRun: task.Parent.Name, v1alpha1.LabelPipelineTask: task.Labels[v1alpha1.LabelPipelineTask],
	})
	if err != nil {
		return nil, nil, err
	}
	anyPods := cluster.TaskPods.WithLabels(ofTask.String())
	anyPods.Fields = ""
	pods, err := anyPods.List(ctx, c.Client, task.Namespace)
	if len(pods) == 0 {
		return nil, nil, err
	}
	shards, err := cluster.TaskRuns.WithLabels(ofTask.String()).List(ctx, c.Client, task.Namespace)
	return pods, shards, err
}
