package intake

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/assume"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/plan"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

// namespaceState is what is remembered of one namespace.
type namespaceState struct {
	runs map[types.UID]*runState
	// views counts those in which the namespace's part was made anew, and last is the latest such part.
	views int
	last  *part

	// labels and settings are what the runs' assignments were made under.
	labels   map[string]string
	settings settings

	outlook quota.Outlook
	// awaitsAnswers is true if the last view left an Evaluation unanswered.
	awaitsAnswers bool
	confirmation  assume.Attempt
	// reading is the answer to the last Confirmation, until a view has looked at it.
	reading *reading
}

type settings struct {
	controls     concurrency.Revision
	tekton       tekton.Settings
	defaultClass string
	// hasComputeQuota is false where no control waits for quota.
	hasComputeQuota bool
}

// pass is what the namespaces of one view have in common.
type pass struct {
	*Intake

	source       Source
	partition    Partition
	now          time.Time
	defaultClass string
	// awaitedAnswers is true if the last view left any of the partition's Evaluations unanswered.
	awaitedAnswers bool
}

// partOf makes a namespace's part anew, unless nothing can have changed it.
func (p pass) partOf(ns Namespace) *part {
	state := p.namespaces[ns.Name]
	if state == nil {
		state = &namespaceState{runs: map[types.UID]*runState{}, outlook: quota.Outlook{}}
	}
	current := settings{p.partition.Index.RevisionFor(ns.Name), p.partition.Tekton.In(ns.Name), p.defaultClass, state.settings.hasComputeQuota}
	isRelabelled := !maps.Equal(state.labels, ns.Labels) || (state.labels == nil) != (ns.Labels == nil)
	reassigns := isRelabelled || state.settings != current
	if last := state.last; !p.touched.take(ns.Name) && !reassigns && last != nil && last.lastsBeyond(p.now) {
		return last
	}
	current.hasComputeQuota = p.hasComputeQuota(ns.Name)
	hasNewFacts := isRelabelled || current.hasComputeQuota != state.settings.hasComputeQuota
	state.labels, state.settings, state.awaitsAnswers = ns.Labels, current, false
	state.views++
	b := &builder{
		pass: p, namespace: ns, state: state, reassigns: reassigns || hasNewFacts, hasNewFacts: hasNewFacts,
		out: &part{
			runs: make(map[types.UID]*RunInfo, len(state.runs)), policies: map[string]*scheduler.Policy{},
			plans: map[types.UID]*plan.Summary{}, named: sets.New[string](),
		},
		family: newFamily(), sharing: p.partition.Index.Sharing(ns.Name, ns.Labels),
	}
	b.perRun = slices.DeleteFunc(slices.Clone(b.sharing), func(c *concurrency.Control) bool { return !c.SlotPerHolder })
	b.build()
	p.namespaces[ns.Name], state.last = state, b.out
	if len(state.runs) == 0 && !state.confirmation.InFlight {
		delete(p.namespaces, ns.Name)
	}
	return b.out
}

func (p *part) lastsBeyond(now time.Time) bool {
	return p.isEmpty() && (p.next.IsZero() || p.next.After(now))
}

// builder makes one namespace's part of a view.
type builder struct {
	pass

	namespace Namespace
	state     *namespaceState
	out       *part
	// reassigns is true when the controls, the namespace's labels or the cluster's settings have changed.
	// hasNewFacts is true when the namespace has changed in a way that an evaluation depends on.
	reassigns, hasNewFacts bool

	// sharing are the controls under which a run may use another's slot, and perRun those of them with slotPer PipelineRun.
	sharing, perRun []*concurrency.Control

	family
	tree    *occupancy.Tree
	reading *reading
	// doubtful are the runs that wait for a Confirmation.
	doubtful []*RunInfo
	// measured are the runs under a control that counts their pods.
	measured []*runState
	// quotaInUse has the needs of the started runs that the quotas show.
	quotaInUse []quota.Need
	// stalls and assistantPods are the source's, once a run has needed them.
	stalls        map[types.UID]time.Time
	assistantPods []*workload.Pod
}

func (b *builder) build() {
	name := b.namespace.Name
	runs := b.source.UnfinishedIn(name)
	writes := make([]assume.Status, len(runs))
	for i, r := range runs {
		runs[i], writes[i] = b.Writes.Observe(r)
	}
	b.tree = occupancy.Find(runs, b.Strays.Counted(name, b.source.PodsIn(name), b.now), b.source.Find, b.now)
	b.wakeAt(b.tree.Next)
	for _, r := range b.tree.Finished {
		_, status := b.Writes.Observe(r)
		runs, writes = append(runs, r), append(writes, status)
	}

	b.reading = b.takeReading()
	b.addRuns(runs, writes)
	b.addConfirmation(b.doubtful, b.reading)
	b.addHolds()
	b.addSizings()
	for _, child := range b.heldChildren {
		b.addIfLate(child)
	}
	b.wakeAt(b.partition.Index.ChangesAt(name))
	b.addTombstones()
	b.addStrayPods()
	b.forgetTheRest()
	b.addQuota()
	b.replaceAmended()
	slices.SortFunc(b.out.Chores, func(a, b Chore) int { return compareArrival(a.RunInfo, b.RunInfo) })
}

// addRuns adds those that usher has to do with, each after the runs above it.
func (b *builder) addRuns(runs []*run.Run, writes []assume.Status) {
	governs := func(kind run.Kind) bool { return b.partition.Index.Governs(b.namespace.Name, b.namespace.Labels, kind) }
	isGoverned := map[run.Kind]bool{
		run.PipelineRun: governs(run.PipelineRun) || b.mayGate() || len(b.sharing) > 0, run.TaskRun: governs(run.TaskRun),
	}
	var children []types.UID
	unmet := map[types.UID]int{}
	for i, r := range runs {
		for name := range r.Progress.CustomRuns {
			b.customRuns[name] = r.UID
		}
		switch matters := isGoverned[r.Kind] || r.Held() || r.Cancelling() || r.GateIsClosed() || writes[i].IsBusy || b.isLeftover(r); {
		case !matters:
		case r.IsChild():
			children, unmet[r.UID] = append(children, r.UID), i
		default:
			b.addRun(r, writes[i])
		}
	}
	var addChild func(types.UID)
	addChild = func(uid types.UID) {
		if i, isUnmet := unmet[uid]; isUnmet {
			delete(unmet, uid)
			addChild(b.claimedParent(runs[i]))
			b.addRun(runs[i], writes[i])
		}
	}
	for _, uid := range children {
		addChild(uid)
	}
}

// addRun adds the run's ticket, and the errands that it calls for.
func (b *builder) addRun(r *run.Run, writes assume.Status) {
	state := b.state.runs[r.UID]
	switch {
	case state == nil:
		state = &runState{record: assume.StoredOn(r)}
		b.state.runs[r.UID] = state
	case state.lastView == b.state.views:
		return // A run that finishes between two looks at the source is in the list twice.
	}
	if state.parent = nil; r.IsChild() {
		state.parent = b.parentOf(r)
	}
	state.lastView = b.state.views
	state.observeWrites(writes)
	isNew := state.info == nil || len(state.info.unranked) > 0
	b.assign(r, state, state.groupsAbove(r))
	info := state.info
	b.addLookahead(state)
	b.addIfUnheld(state)
	b.addNote(state)
	b.addEvaluations(state)
	// Tekton fetches for a run that has started, and an old one would fail that run if it met a request of usher's.
	if info.IsHeld() && info.AwaitsDefinition && state.definition.State == definition.Loading && !info.isAtGate() {
		b.out.loads = append(b.out.loads, info)
	}
	b.followGrace(state)
	state.setTicket(b.conditionsOf(state, isNew))
	b.addTicket(info, state.ticket)
	b.addChore(state)
	if state.conditions.confirmation != notAwaited {
		b.doubtful = append(b.doubtful, info)
	}
	b.addToFamily(state)
}

func (b *builder) addTicket(info *RunInfo, ticket *scheduler.Ticket) {
	b.out.runs[info.Run.UID] = info
	if ticket == nil {
		return
	}
	b.out.tickets = append(b.out.tickets, ticket)
	for _, memberships := range [][]concurrency.Membership{info.groups, info.Undecided} {
		for _, membership := range memberships {
			b.out.policies[membership.Control.ID] = &membership.Control.Policy
			if membership.Control.Slots != nil && info.IsHeld() {
				b.out.named.Insert(info.GroupID(membership))
			}
		}
	}
}

// facts are those that all of the namespace's runs have in common.
func (b *builder) facts() concurrency.Facts {
	return concurrency.Facts{
		NamespaceLabels: b.namespace.Labels, Tekton: b.state.settings.tekton, HasComputeQuota: b.state.settings.hasComputeQuota,
	}
}

func (b *builder) wakeAt(t time.Time) {
	if t.After(b.now) {
		b.out.next = times.Earliest(b.out.next, t)
	}
}

// holds is true of a namespace that is not known yet, so that a started run keeps its slots there.
func (b *builder) holds(r *run.Run) bool {
	return b.namespace.Labels == nil || b.options.Holds(r.Kind, b.namespace.Labels, r.Labels)
}

// mayClearUp reports whether usher may cancel a task, or delete a pod, that Tekton has left behind.
func (b *builder) mayClearUp(r *run.Run) bool {
	return !b.options.Audit && b.namespace.Labels != nil && b.holds(r)
}
