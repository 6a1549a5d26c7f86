// Package occupancy knows which runs still hold their slots. It follows the tree of runs, tasks and pods.
//
// Tekton calls a cancelled run finished while its pods still run, and a deleted run leaves only its labels on them.
// A slot is not free until they have stopped.
package occupancy

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// graceSlack covers the rounding of timestamps to seconds, and the kubelet's kill.
	graceSlack = 2 * time.Second
	// ownerlessStartup is how long a pod with no TaskRun may stay Pending and still count. Nothing would ever time it out.
	ownerlessStartup = time.Minute
	// maxDepth stops a walk along owner references that someone has made into a loop.
	maxDepth = 32
)

// Finder returns the run that owner names, finished or not, or nil if it is gone.
type Finder func(namespace string, owner run.Owner) *run.Run

// Ancestors returns the runs above r, its parent first.
func Ancestors(r *run.Run, find Finder) []*run.Run {
	var ancestors []*run.Run
	for r.IsChild() && len(ancestors) < maxDepth {
		if r = find(r.Namespace, r.Parent); r == nil {
			break
		}
		ancestors = append(ancestors, r)
	}
	return ancestors
}

// Tree is the work that goes on beneath a namespace's runs.
type Tree struct {
	// Active are the runs with a task or a pod that has not stopped, at any depth.
	Active sets.Set[types.UID]
	// Scheduled are those among them with a pod that is on a node.
	Scheduled sets.Set[types.UID]
	// Finished are those among them that have finished.
	Finished []*run.Run
	// Tombstones stand for those that are gone.
	Tombstones []*run.Run
	// Leftovers are the children that usher's cancel of a run has not reached, by their UIDs.
	Leftovers map[types.UID]Leftover
	// StrayPods are pods that Tekton overlooked in the same way, or abandoned.
	StrayPods []StrayPod
	// Next is when a pod's grace period ends. Zero is never.
	Next time.Time

	find Finder
	// lastMarked are the runs that the last call of markAncestors has marked.
	lastMarked []types.UID
}

// Leftover says why a child is to be cancelled.
type Leftover struct {
	// Cancelled is the run above it that usher has cancelled, or the parent of a held child pipeline that has ended in any way.
	Cancelled *run.Run
	// IsOverlooked is true if Tekton is done with that run. Otherwise the child is a held task that a graceful stop would wait for.
	IsOverlooked bool
	// IsUnwanted is true of such a child pipeline. Tekton cancels none, so it would start after its parent's end.
	IsUnwanted bool
}

// Find follows the unfinished runs and pods up to their roots.
func Find(unfinished []*run.Run, pods []*workload.Pod, find Finder, now time.Time) *Tree {
	t := &Tree{Active: sets.New[types.UID](), Scheduled: sets.New[types.UID](), Leftovers: map[types.UID]Leftover{}, find: find}
	for _, r := range unfinished {
		isRoot := r.Kind == run.PipelineRun && !r.IsChild()
		if isRoot || r.HasEnded() || r.UserPending() {
			continue
		}
		if !r.IsChild() {
			t.markAncestors(r.Namespace, t.orphanedBy(r), r.Labels)
			continue
		}
		switch cancelled := t.markAncestors(r.Namespace, r.Parent, nil); {
		case r.SpecStatus.Cancels():
		case cancelled != nil && (overlooked(r, cancelled) || isHeldInStoppedRun(r, cancelled)):
			t.Leftovers[r.UID] = Leftover{Cancelled: cancelled, IsOverlooked: overlooked(r, cancelled)}
		case r.Kind == run.PipelineRun && r.Held():
			if parent := find(r.Namespace, r.Parent); parent != nil && hasGivenUp(parent, r) {
				t.Leftovers[r.UID] = Leftover{Cancelled: parent, IsUnwanted: true}
			}
		}
	}
	for _, pod := range pods {
		if !pod.Finished {
			t.addPod(pod, now)
		}
	}
	return t
}

// overlooked leaves alone what Tekton is still seeing to, such as finally tasks.
func overlooked(child, cancelled *run.Run) bool {
	isBeyondTekton := cancelled.SpecStatus.Abrupt() || child.Kind == run.PipelineRun
	isGivenUp := cancelled.CouldNotCancel() && isBeyondTekton
	return cancelled.Finished() || isGivenUp
}

// isHeldInStoppedRun is true of a task that a graceful stop would wait for, since Tekton takes it for running.
func isHeldInStoppedRun(task, cancelled *run.Run) bool {
	return cancelled.SpecStatus == run.StoppedRunFinally && task.Parent.UID == cancelled.UID && task.Held() && !task.IsFinally()
}

func hasGivenUp(parent, child *run.Run) bool {
	isCancelled := parent.SpecStatus.Abrupt() || parent.SpecStatus == run.CancelledRunFinally && !child.IsFinally()
	return parent.Kind == run.PipelineRun && (parent.HasEnded() || isCancelled)
}

// orphanedBy is the PipelineRun that was deleted without this TaskRun, if there is one. That takes
// the owner reference away and leaves the labels. Admission drops the group labels from a mere copy.
func (t *Tree) orphanedBy(task *run.Run) run.Owner {
	if task.Kind != run.TaskRun || !concurrency.HasGroupLabel(task.Labels) {
		return run.Owner{}
	}
	root := labelledOwner(run.PipelineRun, task.Namespace, task.Labels)
	if r := t.find(task.Namespace, root); r != nil && !r.Deleting {
		return run.Owner{}
	}
	return root
}

func (t *Tree) addPod(pod *workload.Pod, now time.Time) {
	owner := pod.Owner
	if owner.Kind == "" && concurrency.HasGroupLabel(pod.Labels) {
		owner = labelledOwner(run.TaskRun, pod.Namespace, pod.Labels) // Its TaskRun was deleted without it.
	}
	if owner.Kind != run.TaskRun {
		return
	}
	task := t.find(pod.Namespace, owner)
	if ends := countsUntil(pod, task); !ends.IsZero() {
		if ends = ends.Add(graceSlack); !ends.After(now) {
			return
		}
		t.Next = times.Earliest(t.Next, ends)
	}
	cancelled := t.markAncestors(pod.Namespace, owner, pod.Labels)
	if pod.Scheduled() {
		t.Scheduled.Insert(t.lastMarked...)
	}
	if task == nil || !task.Finished() || !pod.GraceEnds.IsZero() {
		return
	}
	overlooked := cancelled != nil && task.SpecStatus.Abrupt() && task.PodName != pod.Name
	if overlooked || pod.AbandonedBy(task) {
		t.StrayPods = append(t.StrayPods, StrayPod{Pod: pod, Task: task, Abandoned: !overlooked, Owners: slices.Clone(t.lastMarked)})
	}
}

// countsUntil is when a pod gives up its slot even if it is still there. Zero is never.
func countsUntil(pod *workload.Pod, task *run.Run) time.Time {
	switch {
	case !pod.GraceEnds.IsZero():
		return pod.GraceEnds
	case task == nil && pod.Pending:
		return pod.Created.Add(ownerlessStartup)
	case task != nil && task.Finished() && !pod.AbandonedBy(task):
		// Nothing may ever stop a sidecar, and it must not keep the slot for good.
		return task.Completed.Add(pod.Grace)
	default:
		return time.Time{}
	}
}

// markAncestors marks owner and its ancestors as having active dependents, and returns the nearest that
// usher has cancelled. Those that are gone are rebuilt from the labels that they passed down, if given.
func (t *Tree) markAncestors(namespace string, owner run.Owner, inherited map[string]string) (cancelled *run.Run) {
	t.lastMarked = t.lastMarked[:0]
	for range maxDepth {
		if owner.Kind != run.PipelineRun && owner.Kind != run.TaskRun {
			break
		}
		r, known := t.find(namespace, owner), t.Active.Has(owner.UID)
		switch {
		case r == nil && inherited == nil:
			return cancelled
		case r == nil:
			r = tombstoneOf(owner, namespace, inherited)
			if !known {
				t.Tombstones = append(t.Tombstones, r)
			}
		case r.Finished() && !known:
			t.Finished = append(t.Finished, r)
		}
		t.Active.Insert(owner.UID)
		t.lastMarked = append(t.lastMarked, owner.UID)
		if cancelled == nil && r.SpecStatus.Cancels() && r.Annotations[v1alpha1.AnnotationCancelledBy] != "" {
			cancelled = r
		}
		if owner = r.Parent; !r.IsChild() {
			owner = t.orphanedBy(r)
		}
	}
	return cancelled
}

func tombstoneOf(owner run.Owner, namespace string, labels map[string]string) *run.Run {
	r := &run.Run{Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID, Labels: labels, Resolved: true, Deleting: true}
	if owner.Kind == run.TaskRun {
		r.Parent = labelledOwner(run.PipelineRun, namespace, labels)
	}
	return r
}

// labelledOwner is the run of the given kind that Tekton's labels name, if they name one.
func labelledOwner(kind run.Kind, namespace string, labels map[string]string) run.Owner {
	name, uid := labels[v1alpha1.LabelPipelineRun], labels[v1alpha1.LabelPipelineRunUID]
	if kind == run.TaskRun {
		name, uid = labels[v1alpha1.LabelTaskRun], labels[v1alpha1.LabelTaskRunUID]
	}
	if name == "" && uid == "" {
		return run.Owner{}
	}
	// Before Tekton v0.63 there is only the name, which a new run may have taken. So the owner gets an identity of its own.
	return run.Owner{Kind: kind, Name: name, UID: types.UID(cmp.Or(uid, string(kind)+"/"+namespace+"/"+name))}
}
