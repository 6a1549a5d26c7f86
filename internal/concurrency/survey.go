package concurrency

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/wake"
)

const (
	// graceSlack covers the rounding of timestamps to seconds, and the kubelet's kill.
	graceSlack = 2 * time.Second
	// maxDepth stops a walk along owner references that someone has made into a loop.
	maxDepth = 32
)

// Finder returns the run that owner names, finished or not, or nil if it is gone.
type Finder func(namespace string, owner run.Owner) *run.Run

// Survey is the work that goes on beneath runs. Tekton calls a cancelled run
// finished while its pods still run, and a slot is not free until they stop.
type Survey struct {
	// Lingering are the runs with work going, at any depth.
	Lingering sets.Set[types.UID]
	// Finished are the lingering runs that have finished.
	Finished []*run.Run
	// Remains stand for lingering runs that are gone.
	Remains []*run.Run
	// Cancels end children that Tekton overlooked when usher cancelled their root.
	Cancels []Action
	// StrayPods are pods that Tekton overlooked in the same way.
	StrayPods []StrayPod
	// Next is when a pod's grace period ends. Zero is never.
	Next time.Time

	find Finder
}

// StrayPod is a pod that goes on under a cancelled TaskRun which never recorded it.
type StrayPod struct {
	Pod  *run.Pod
	Task *run.Run
}

// TakeSurvey follows the unfinished runs and pods up to their roots.
func TakeSurvey(unfinished []*run.Run, pods []*run.Pod, find Finder, now time.Time) *Survey {
	s := &Survey{Lingering: sets.New[types.UID](), find: find}
	for _, r := range unfinished {
		if !r.IsChild() || hasEnded(r) || r.Parked() {
			continue
		}
		if cancelled := s.markAncestors(r.Namespace, r.Parent, nil); cancelled != nil && !r.Status.Cancels() && overlooked(r, cancelled) {
			message := fmt.Sprintf("left going when usher cancelled %s %s", cancelled.Kind, cancelled.Name)
			s.Cancels = append(s.Cancels, Action{Run: r, Change: cancel(run.CancelStatus(r.Kind), message), Reason: ReasonLeftGoing, Message: message})
		}
	}
	for _, pod := range pods {
		if !pod.Finished && pod.Owner.Kind == run.TaskRun {
			s.addPod(pod, now)
		}
	}
	return s
}

// overlooked leaves alone what Tekton is still seeing to, such as finally tasks.
func overlooked(child, cancelled *run.Run) bool {
	stuck := cancelled.Reason == couldNotCancel
	return cancelled.Finished() || stuck && (cancelled.Status.Abrupt() || child.Kind == run.PipelineRun)
}

func (s *Survey) addPod(pod *run.Pod, now time.Time) {
	task := s.find(pod.Namespace, pod.Owner)
	ends := pod.GraceEnds
	if ends.IsZero() && task != nil && task.Finished() {
		// Nothing may ever stop such a pod, and it must not keep the slot for good.
		ends = task.Completed.Add(pod.Grace)
	}
	if !ends.IsZero() {
		if ends = ends.Add(graceSlack); !ends.After(now) {
			return
		}
		s.Next = wake.Earliest(s.Next, ends)
	}
	cancelled := s.markAncestors(pod.Namespace, pod.Owner, pod)
	if cancelled != nil && task != nil && task.Finished() && task.Status.Abrupt() && task.PodName != pod.Name && pod.GraceEnds.IsZero() {
		s.StrayPods = append(s.StrayPods, StrayPod{Pod: pod, Task: task})
	}
}

// markAncestors marks owner and its ancestors as lingering, and returns the
// nearest that usher has cancelled. Those that are gone are rebuilt from pod, if given.
func (s *Survey) markAncestors(namespace string, owner run.Owner, pod *run.Pod) (cancelled *run.Run) {
	for range maxDepth {
		if owner.Kind != run.PipelineRun && owner.Kind != run.TaskRun {
			break
		}
		r, known := s.find(namespace, owner), s.Lingering.Has(owner.UID)
		switch {
		case r == nil && pod == nil:
			return cancelled
		case r == nil:
			r = remainsOf(owner, pod)
			if !known {
				s.Remains = append(s.Remains, r)
			}
		case r.Finished() && !known:
			s.Finished = append(s.Finished, r)
		}
		s.Lingering.Insert(owner.UID)
		if cancelled == nil && r.Status.Cancels() && r.Annotations[v1alpha1.AnnotationCancelledBy] != "" {
			cancelled = r
		}
		owner = r.Parent
	}
	return cancelled
}

func remainsOf(owner run.Owner, pod *run.Pod) *run.Run {
	r := &run.Run{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name, UID: owner.UID, Labels: pod.Labels, Resolved: true, Deleting: true}
	name, uid := pod.Labels[v1alpha1.LabelPipelineRun], pod.Labels[v1alpha1.LabelPipelineRunUID]
	if uid == "" && name != "" {
		// Before Tekton v0.63 a pod has only the name, which a new run may have taken. So the root gets an identity of its own.
		uid = pod.Namespace + "/" + name
	}
	if owner.Kind == run.TaskRun && uid != "" {
		r.Parent = run.Owner{Kind: run.PipelineRun, Name: name, UID: types.UID(uid)}
	}
	return r
}
