package waiting

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
)

// Notice is a line that a run should get. An empty line removes it.
type Notice struct {
	Run  *run.Run
	Line Line

	position int
}

// Board keeps the held runs' waiting lines true, with few writes. It also learns how fast their queues move.
//
// A new leader starts with an empty one. It leaves alone the lines that are still true,
// and gives no estimates until it has seen some runs start.
// A round looks only at new decisions, at the runs that have changed and at the lines that are still to be written.
type Board struct {
	changed inbox

	mu   sync.Mutex
	runs map[types.UID]*runState
	// open has the runs whose line may not be true.
	open map[types.UID]*runState
	// current are the decisions of the last round.
	current sets.Set[*Queues]
	paces   paces
}

type runState struct {
	namespace string
	owner     run.Owner

	// want is what the latest decision about the run says, and from is that decision. Without one, the run is to have no line.
	want     Line
	position int
	from     *Queues

	writes   writes
	progress progress
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{runs: map[types.UID]*runState{}, open: map[types.UID]*runState{}, paces: paces{}}
}

// Observe must be told of each change to a run. Old is nil for a run that is new to the informer, and current for a deleted one.
func (b *Board) Observe(old, current *run.Run) {
	if old != nil && old.Held() {
		b.changed.add(old)
	}
	if current != nil && isLeftover(current) && (old == nil || !isLeftover(old)) {
		b.changed.add(current)
	}
}

// isLeftover is true of a line that has outlived the hold, as when a user cancels a TaskRun,
// starts a run while the webhook is down, or Tekton writes back a stale copy.
func isLeftover(r *run.Run) bool {
	_, hasLine := r.Annotations[v1alpha1.AnnotationWaiting]
	wasHeld := r.Released() || r.Labels[v1alpha1.LabelHeld] == run.True || r.GateIsClosed()
	return hasLine && wasHeld && !r.SpecStatus.Pending() && !r.Held()
}

// inbox has the runs that have changed since the last round. It has a lock of its own, since a watch waits for it and a round takes long.
type inbox struct {
	mu   sync.Mutex
	runs map[types.UID]*runState
}

func (i *inbox) add(r *run.Run) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.runs == nil {
		i.runs = map[types.UID]*runState{}
	}
	i.runs[r.UID] = &runState{namespace: r.Namespace, owner: r.AsOwner()}
}

func (i *inbox) takeAll() map[types.UID]*runState {
	i.mu.Lock()
	defer i.mu.Unlock()
	runs := i.runs
	i.runs = nil
	return runs
}

// Due takes the latest decision for each partition, and returns the notices to write now, those at the front of their queues first.
// Whoever tries one must call Begin first. One that is not tried is due again the next time.
func (b *Board) Due(latest []*Queues, find occupancy.Finder, now time.Time) (notices []Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.takeChanges(find, now)
	for _, queues := range latest {
		if !b.current.Has(queues) {
			b.review(queues, find, now)
		}
	}
	b.current = sets.New(latest...)
	for uid, state := range b.open {
		r := find(state.namespace, state.owner)
		switch line, isTrue := b.lineFor(r, state); {
		case isTrue:
			delete(b.open, uid)
			if r == nil || !r.Held() {
				delete(b.runs, uid)
			}
		case state.writes.allow(line, now):
			notices = append(notices, Notice{Run: r, Line: line, position: state.position})
		}
	}
	slices.SortFunc(notices, func(a, b Notice) int {
		return cmp.Or(cmp.Compare(a.position, b.position), cmp.Compare(a.Run.UID, b.Run.UID))
	})
	return notices
}

// takeChanges opens the lines of the runs that have changed. Those that have had their turn add to their group's pace.
func (b *Board) takeChanges(find occupancy.Finder, now time.Time) {
	changed := b.changed.takeAll()
	for _, uid := range slices.Sorted(maps.Keys(changed)) {
		state := cmp.Or(b.runs[uid], changed[uid])
		if r := find(state.namespace, state.owner); r == nil || !r.Held() {
			if r != nil && r.Released() && !r.ReleasedByHand() {
				b.paces.learn(state.progress, now)
			}
			state = changed[uid]
		}
		b.runs[uid], b.open[uid] = state, state
	}
}

// review notes what a new decision says of each run that waits.
func (b *Board) review(queues *Queues, find occupancy.Finder, now time.Time) {
	places, lines := map[*Group]map[types.UID]place{}, sharedLines{}
	for _, wait := range queues.Waits() {
		r := find(wait.Run.Namespace, wait.Run.AsOwner())
		if r == nil || !r.Held() || isInDoubt(wait.verdict) {
			continue
		}
		if _, hasLine := r.Annotations[v1alpha1.AnnotationWaiting]; !wait.HasCause() && !hasLine {
			continue // It is about to start.
		}
		if wait.Blocker != nil && places[wait.Blocker] == nil {
			places[wait.Blocker] = placesIn(wait.Blocker)
		}
		state, at := b.runs[r.UID], places[wait.Blocker][r.UID]
		if state == nil {
			state = &runState{namespace: r.Namespace, owner: r.AsOwner()}
			b.runs[r.UID] = state
		}
		state.progress.follow(wait, at, now)
		want := lines.of(wait)
		want.Position = StepOf(at.position)
		if want != state.want || !b.current.Has(state.from) {
			b.open[r.UID] = state
		}
		state.want, state.position, state.from = want, at.position, queues
	}
}

// lineFor returns the line that a run should have, unless nothing is to be written to it.
func (b *Board) lineFor(r *run.Run, state *runState) (_ Line, isTrue bool) {
	switch {
	case r == nil || !r.Held():
		return Line{}, r == nil || !isLeftover(r) || state.writes.areRefused()
	// A patch that has to create the annotations would make a release fail that had found none.
	// And Tekton would lose the Pipeline's labels over a write of usher's to a run that it is resolving.
	case !b.current.Has(state.from), r.Annotations == nil, !r.SpecStatus.Pending() && !r.Resolved:
		return Line{}, true
	}
	shown, want := LineOn(r).gist(), state.want
	if r.Size > largeRun && state.position > 0 {
		want.Position = coarseStep(state.position, shown.Position)
	}
	return want, shown == want
}

// Begin adds the estimate to a notice that is about to be written, and counts the write, whatever becomes of it.
func (b *Board) Begin(notice Notice, now time.Time) Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	if state := b.runs[notice.Run.UID]; state != nil {
		state.writes.count(notice.Line, now)
		notice.Line.Start = b.paces.estimate(state.progress, now)
	}
	return notice
}
