package waiting

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

const (
	// A line that a run has had before waits firstGap after the last write, and twice as long each time, up to lastGap.
	// So a run that swings between two steps, or two causes, costs few writes.
	firstGap, lastGap = 5 * time.Second, 10 * time.Minute
	// maxLines is how many lines of a run are remembered. After that, each counts as one that it has had.
	maxLines = 64
)

// Notice is a line that a run should get. An empty line removes the annotation.
type Notice struct {
	Run  *run.Run
	Line Line

	position int
	from     place
}

// Change is the notice's write.
func (n Notice) Change() run.Change {
	var change run.Change
	if n.Line == (Line{}) {
		change.DropAnnotation(v1alpha1.AnnotationWaiting)
	} else {
		change.SetAnnotation(v1alpha1.AnnotationWaiting, n.Line.String())
	}
	return change
}

// Board remembers what the held runs have been told, and how fast their queues move. A new leader starts with an empty one.
// It leaves alone the lines that are still true, and gives no estimates until it has seen some runs start.
type Board struct {
	observed inbox

	mu        sync.Mutex
	runs      map[types.UID]*runState
	paces     paces
	leftovers map[types.UID]*runState
	seed      maphash.Seed
}

type runState struct {
	namespace string
	owner     run.Owner

	// checked spares the rounds a queue that stands still. Each decision has groups of its own, so its waits equal no earlier ones.
	checked trueLine

	// told has a hash of each line that a write was tried for.
	told    []uint64
	repeats int
	toldAt  time.Time

	// sightings become samples when the run starts. There is one for each step that it has been at in that group.
	group     paceKey
	sightings []sighting
}

// trueLine is a line that was found to say what a run waits for.
type trueLine struct {
	wait Wait
	line string
}

func newRunState(r *run.Run) *runState { return &runState{namespace: r.Namespace, owner: r.AsOwner()} }

type sighting struct {
	place

	at time.Time
}

// NewBoard returns an empty board.
func NewBoard() *Board {
	return &Board{runs: map[types.UID]*runState{}, leftovers: map[types.UID]*runState{}, paces: paces{}, seed: maphash.MakeSeed()}
}

// Due takes all waits, and returns the notices to write now, those at the front of their queues first.
// Whoever tries one must call Begin first. One that is not tried is due again the next time.
func (b *Board) Due(waits []Wait, find occupancy.Finder, now time.Time) []Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.learnFromStarts(find, now)
	notices := b.removeLeftovers(find, now)
	queues := map[*Group]*queue{}
	for _, wait := range waits {
		r := find(wait.Run.Namespace, wait.Run.AsOwner())
		// A patch that has to create the annotations would make a release fail that had found none.
		if r == nil || !r.Held() || r.Annotations == nil {
			continue
		}
		// Tekton would lose the Pipeline's labels over a write of usher's.
		if isBeingResolved := !r.SpecStatus.Pending() && !r.Resolved; isBeingResolved {
			continue
		}
		shown, hasLine := r.Annotations[v1alpha1.AnnotationWaiting]
		if isAboutToStart := !wait.HasCause() && !hasLine; isAboutToStart || wait.Reason() == scheduler.InDoubt {
			continue
		}
		state := b.stateOf(r)
		if state.checked == (trueLine{wait, shown}) {
			continue
		}
		q := queueOf(wait.Blocker, queues)
		at := q.places[wait.RunInfo]
		state.follow(wait, q, at, now)
		position := q.positions[wait.RunInfo]
		notice := Notice{Run: r, Line: newLine(position, wait.Explanation()), position: position, from: at}
		if Parse(shown).gist() == notice.Line {
			state.checked = trueLine{wait, shown}
		} else if state.mayWrite(b.hash(notice.Line), now) {
			notices = append(notices, notice)
		}
	}
	slices.SortStableFunc(notices, func(a, b Notice) int { return cmp.Compare(a.position, b.position) })
	return notices
}

// Begin adds the estimate to a notice that is about to be written, and counts the write, whatever becomes of it.
func (b *Board) Begin(notice Notice, now time.Time) Notice {
	b.mu.Lock()
	defer b.mu.Unlock()
	state := cmp.Or(b.runs[notice.Run.UID], b.leftovers[notice.Run.UID])
	if state == nil {
		return notice
	}
	state.count(b.hash(notice.Line), now)
	if known := b.paces[state.group]; known != nil && len(state.sightings) > 0 {
		notice.Line.Start = known.estimate(notice.from, now)
	}
	return notice
}

func (b *Board) hash(line Line) uint64 { return maphash.Comparable(b.seed, line.gist()) }

func (b *Board) stateOf(r *run.Run) *runState {
	if b.runs[r.UID] == nil {
		b.runs[r.UID] = newRunState(r)
	}
	return b.runs[r.UID]
}

// learnFromStarts forgets the runs that are no longer held. Those that had their turn add to their group's pace.
func (b *Board) learnFromStarts(find occupancy.Finder, now time.Time) {
	var started []*runState
	for uid, state := range b.runs {
		r := find(state.namespace, state.owner)
		if r != nil && r.Held() {
			continue
		}
		delete(b.runs, uid)
		if r != nil && r.Released() && r.Annotations[v1alpha1.AnnotationReleasedBy] == "" && len(state.sightings) > 0 {
			started = append(started, state)
		}
	}
	slices.SortFunc(started, func(a, b *runState) int { return cmp.Compare(a.owner.UID, b.owner.UID) })
	for _, state := range started {
		var samples []sample
		for _, s := range state.sightings {
			samples = append(samples, sample{place: s.place, waited: now.Sub(s.at)})
		}
		b.paces.add(state.group, samples, now)
	}
}

func (s *runState) hasHad(line uint64) bool {
	return len(s.told) >= maxLines || slices.Contains(s.told, line)
}

// mayWrite also spaces out the tries at a run whose updates are refused, and waits for the informer to show a write.
func (s *runState) mayWrite(line uint64, now time.Time) bool {
	const maxDoublings = 10
	return !s.hasHad(line) || !now.Before(s.toldAt.Add(min(firstGap<<min(s.repeats, maxDoublings), lastGap)))
}

func (s *runState) count(line uint64, now time.Time) {
	s.toldAt = now
	if s.hasHad(line) {
		s.repeats++
	} else {
		s.told = append(s.told, line)
	}
}

// follow notes the run's way up its queue. A wait that takes in a pause, or a wait for quota, says nothing about the queue's pace.
func (s *runState) follow(wait Wait, q *queue, at place, now time.Time) {
	switch {
	case !wait.HasCause():
		return
	case !wait.isForItsTurn():
		s.sightings = nil
		return
	case s.group != q.key:
		s.group, s.sightings = q.key, nil
	}
	if !slices.ContainsFunc(s.sightings, func(seen sighting) bool { return StepOf(seen.position) == StepOf(at.position) }) {
		s.sightings = append(s.sightings, sighting{place: at, at: now})
	}
}
