package intake

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// A started run keeps its slots while its tasks, its children or the runs that it has created wait. Its ticket says for which,
// so that the scheduler can tell a deadlock from a long wait.

// addHolds adds to the started runs' tickets what depends on their descendants.
func (b *builder) addHolds() {
	for _, child := range b.heldChildren {
		root := child.root()
		if b.waitingBelow[root] = append(b.waitingBelow[root], child); root == child || !child.isAwaited() {
			continue
		}
		b.awaited[root] = append(b.awaited[root], child)
		for above := range child.ancestors() {
			if above.ticket != nil {
				for _, held := range heldBy(b.amend(above)) {
					held.Awaits = append(held.Awaits, child.info.Run.UID)
				}
			}
		}
	}
	for _, lender := range b.lenders {
		b.addPods(lender)
	}
	for _, root := range b.started {
		b.addSections(root)
		b.addTurns(root)
	}
}

// heldBy returns the Held of each of a ticket's requests, and makes those that are missing.
func heldBy(ticket *scheduler.Ticket) (all []*scheduler.Held) {
	for i := range ticket.Requests {
		request := &ticket.Requests[i]
		request.Held = cmp.Or(request.Held, &scheduler.Held{})
		all = append(all, request.Held)
	}
	return all
}

// isAwaited is false of a waiting child that is about to be cancelled with a run above it, and while its root cannot be written to.
func (s *runState) isAwaited() bool {
	for child := s; child.parent != nil; child = child.parent {
		r := child.parent.info.Run
		// Tekton's cancel reaches only a run's own tasks, and usher's all that are below.
		isReached := child == s || r.Annotations[v1alpha1.AnnotationCancelledBy] != ""
		isCancelled := r.SpecStatus.Abrupt() || r.Cancelling() || r.SpecStatus == run.CancelledRunFinally && !child.info.Run.IsFinally()
		if isReached && (isCancelled || r.Finished()) || r.Deleting || child.parent.conditions.backsOff {
			return false
		}
	}
	return true
}

// upstreamOf returns those of the waiting runs that a task at one of the paths cannot end before.
func upstreamOf(summary *plan.Summary, paths []string, waiting []*runState) (awaits []types.UID) {
	for _, child := range waiting {
		if outlasts(summary, paths, child.path()) {
			awaits = append(awaits, child.info.Run.UID)
		}
	}
	return awaits
}

func outlasts(summary *plan.Summary, paths []string, other string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		return path == untilRunEnds || summary != nil && summary.Order.Outlasts(path, other)
	})
}

// isLender is true of a run that has a slot of its own under queue.lend.
func (s *runState) isLender() bool {
	return s.conditions.state.HasSlot() && slices.ContainsFunc(s.info.groups, s.lendsIn)
}

func (s *runState) lendsIn(group concurrency.Membership) bool {
	return group.Control.Lends && (!group.Control.SlotPerHolder || s.parent == nil)
}

func (b *builder) addPods(lender *runState) {
	tasks := map[*run.Run]string{lender.info.Run: ""}
	if lender.info.Run.Kind == run.PipelineRun {
		tasks = b.tasksBelow(lender.info.Run)
	}
	// A run that has ended keeps its slot for the tasks of a child pipeline, which Tekton's cancel does not reach.
	pods := podsOf(tasks, func(task *run.Run, _ string) bool {
		return !lender.info.hasEnded || !task.HasEnded() && !task.SpecStatus.Cancels()
	})
	for i, held := range heldBy(b.amend(lender)) {
		if lender.lendsIn(lender.info.groups[i]) {
			held.Pods = pods
		}
	}
}

// podsOf names the pods of some tasks as the runs that they create name them. Those that have ended count too,
// since one task may create a run and the next wait for it.
func podsOf(tasks map[*run.Run]string, counts func(task *run.Run, path string) bool) (pods []string) {
	for task, path := range tasks {
		if task.PodName != "" && counts(task, path) {
			pods = append(pods, string(run.ByPod(task.Namespace, task.PodName)))
		}
	}
	slices.Sort(pods)
	return pods
}
