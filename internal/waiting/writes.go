package waiting

import (
	"hash/maphash"
	"slices"
	"time"
)

// Each write of a line stores the whole run again, and etcd is what limits a large installation. So lines are written sparingly.

const (
	// largeRun is the size, in bytes of JSON, above which a run is told its position in two steps.
	largeRun = 16 << 10
	// nearTheFront is where the second of those begins.
	nearTheFront = 10

	// A line that a run has had before waits firstGap after the last write, and twice as long each time, up to lastGap.
	// So a run that swings between two steps, or two causes, costs few writes.
	firstGap, lastGap = 5 * time.Second, 10 * time.Minute
	// maxLines is how many lines of a run are remembered. After that, each counts as one that it has had.
	maxLines = 64
	// maxRemovals ends the tries to remove the line of a run whose updates are refused.
	maxRemovals = 5
)

// coarseStep is a range that stays true for as long as it can while the run moves up: 11-200, and then 1-10.
func coarseStep(position int, shown Step) Step {
	step := Step{From: 1, To: StepOf(position).To}
	if position > nearTheFront {
		step.From = nearTheFront + 1
	}
	if shown.From <= position && position <= shown.To {
		return shown
	}
	return step
}

var lineSeed = maphash.MakeSeed()

// writes are those of one run's line that have been tried.
type writes struct {
	// lines has a hash of each.
	lines   []uint64
	repeats int
	lastAt  time.Time
}

func (w *writes) hasHad(line Line) bool {
	return len(w.lines) >= maxLines || slices.Contains(w.lines, maphash.Comparable(lineSeed, line))
}

// allow also spaces out the tries at a run whose updates are refused, and waits for the informer to show a write.
func (w *writes) allow(line Line, now time.Time) bool {
	const maxDoublings = 10
	return !w.hasHad(line) || !now.Before(w.lastAt.Add(min(firstGap<<min(w.repeats, maxDoublings), lastGap)))
}

func (w *writes) count(line Line, now time.Time) {
	w.lastAt = now
	if w.hasHad(line) {
		w.repeats++
	} else {
		w.lines = append(w.lines, maphash.Comparable(lineSeed, line))
	}
}

func (w *writes) areRefused() bool { return w.repeats >= maxRemovals }
