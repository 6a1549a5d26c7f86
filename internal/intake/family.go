package intake

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// A task or a child pipeline may use the slots of the runs above it.
// Anyone can write an owner reference, so that alone gives a run nothing.

// family is what one view has found out about the runs' parents and children.
type family struct {
	// customRuns has the PipelineRun of each run of a custom task, by that run's name.
	customRuns map[string]types.UID
	// children are by their parent, and then by its task.
	children map[types.UID]map[string][]*run.Run

	// started are the roots that have a lookahead.
	started, lenders []*runState
	// heldChildren are all that wait and claim a parent.
	heldChildren []*runState
	// waitingBelow has the waiting children by their roots, and awaited those of them that will not just be cancelled.
	waitingBelow, awaited map[*runState][]*runState
	amended               map[types.UID]*scheduler.Ticket
}

func newFamily() family {
	return family{
		customRuns: map[string]types.UID{}, children: map[types.UID]map[string][]*run.Run{},
		waitingBelow: map[*runState][]*runState{}, awaited: map[*runState][]*runState{}, amended: map[types.UID]*scheduler.Ticket{},
	}
}

// addToFamily notes a run for addHolds, once it has its ticket.
func (b *builder) addToFamily(state *runState) {
	if state.info.Run.IsChild() && state.conditions.state == scheduler.Waiting {
		b.heldChildren = append(b.heldChildren, state)
	}
	if state.isLender() {
		b.lenders = append(b.lenders, state)
	}
}

// claimedParent is the PipelineRun that the run says it belongs to, directly or by way of a custom task.
func (b *builder) claimedParent(r *run.Run) types.UID {
	if r.IsCustomTasksChild() {
		return b.customRuns[r.Parent.Name] // Only Tekton writes the status that this is from.
	}
	return r.Parent.UID
}

// met returns the state of a run that this view has already added, or nil.
func (b *builder) met(uid types.UID) *runState {
	if state := b.state.runs[uid]; state != nil && state.lastView == b.state.views && state.info != nil {
		return state
	}
	return nil
}

// parentOf is nil for a run that the webhook has seen someone other than Tekton create.
// One that the webhook has missed is taken at its word: it has started anyway, and would otherwise wait for its own root.
func (b *builder) parentOf(r *run.Run) *runState {
	parent := b.met(b.claimedParent(r))
	if parent == nil || parent.info.Run.Kind != run.PipelineRun {
		return nil
	}
	arrival := r.Annotations[v1alpha1.AnnotationArrived]
	wasSeen := arrival != "" && arrival != parent.info.Run.Annotations[v1alpha1.AnnotationArrived]
	if wasSeen && !r.IsTektonsChild() && !r.IsCustomTasksChild() {
		return nil
	}
	return parent
}

// ancestors begins with the run's parent.
func (s *runState) ancestors() iter.Seq[*runState] {
	return func(yield func(*runState) bool) {
		for above := s.parent; above != nil && yield(above); {
			above = above.parent
		}
	}
}

func (s *runState) root() *runState {
	if s.parent == nil {
		return s
	}
	return s.parent.root()
}

// path is the run's in its root's plan.
func (s *runState) path() string {
	task := s.info.Run.Labels[v1alpha1.LabelPipelineTask]
	if s.parent == nil || s.parent.parent == nil {
		return task
	}
	return s.parent.path() + "/" + task
}

// groupsAbove are those in which a child PipelineRun has no need of a slot.
func (s *runState) groupsAbove(r *run.Run) (groups []concurrency.Membership) {
	if r.Kind == run.PipelineRun {
		for above := range s.ancestors() {
			groups = append(groups, above.info.groups...)
		}
	}
	return groups
}

func sameGroup(a, b concurrency.Membership) bool { return a.Control == b.Control && a.Hash == b.Hash }

// descent is what a ticket takes from the runs above its own.
type descent struct {
	// holder is zero for a run that has no parent.
	holder     scheduler.Holder
	createdBy  run.Creator
	putFirstAt time.Time
}

func (b *builder) descentOf(state *runState) descent {
	d, root := descent{putFirstAt: state.info.Run.PutFirstAt()}, state.root().info
	for above := range state.ancestors() {
		d.holder = scheduler.Holder{ID: root.Run.UID, Arrival: root.Arrival}
		d.putFirstAt = times.Latest(d.putFirstAt, above.info.Run.PutFirstAt())
	}
	// A copy that the webhook has missed has its original's creator.
	if root.Run.CreatedBy.IsPod() && root.Arrival.IsStamped && slices.ContainsFunc(b.sharing, lends) {
		d.createdBy = root.Run.CreatedBy
	}
	return d
}

func lends(c *concurrency.Control) bool { return c.Lends }

// childrenOf has finished ones too, by their task.
func (b *builder) childrenOf(parent *run.Run) map[string][]*run.Run {
	if byTask, isKnown := b.children[parent.UID]; isKnown {
		return byTask
	}
	byTask := map[string][]*run.Run{}
	for _, child := range b.source.ChildrenOf(parent) {
		state := b.met(child.UID)
		if state != nil {
			child = state.info.Run // A write or a live read may have returned a newer version.
		}
		if state == nil || state.parent != nil {
			task := child.Labels[v1alpha1.LabelPipelineTask]
			byTask[task] = append(byTask[task], child)
		}
	}
	b.children[parent.UID] = byTask
	return byTask
}

// tasksBelow returns a PipelineRun's TaskRuns at any depth, each with its path.
func (b *builder) tasksBelow(root *run.Run) map[*run.Run]string {
	tasks := map[*run.Run]string{}
	var add func(parent *run.Run, prefix string)
	add = func(parent *run.Run, prefix string) {
		for task, children := range b.childrenOf(parent) {
			for _, child := range children {
				if child.Kind == run.TaskRun {
					tasks[child] = prefix + task
				} else if child.UID != root.UID { // Someone may have made a loop of the owner references.
					add(child, prefix+task+"/")
				}
			}
		}
	}
	add(root, "")
	return tasks
}

// amend returns a ticket for this view alone, to which the run's descendants add something.
func (b *builder) amend(state *runState) *scheduler.Ticket {
	uid := state.info.Run.UID
	if b.amended[uid] == nil {
		b.amended[uid] = state.info.ticket(state.conditions)
		if state.ticket == nil {
			b.out.tickets = append(b.out.tickets, b.amended[uid])
		}
	}
	return b.amended[uid]
}

func (b *builder) replaceAmended() {
	if len(b.amended) > 0 {
		for i, ticket := range b.out.tickets {
			b.out.tickets[i] = cmp.Or(b.amended[ticket.ID], ticket)
		}
	}
}
