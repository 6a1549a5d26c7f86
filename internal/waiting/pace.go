package waiting

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A start is estimated from how long earlier runs took to get from a like position to their start.
// That takes in whatever holds a queue up, such as large runs and runs that pass, without a model of any of it.

const (
	// minRuns must have waited in a group and started, before it gives an estimate.
	minRuns = 5
	// maxSamples are kept for a group, and the nearestSamples of those make an estimate.
	maxSamples, nearestSamples = 512, 64
	// outliers is the part of those that is left out at each end.
	outliers = 0.1
	// margin widens the range, since runs that wait together see the same pace, and so agree more than they should.
	margin = 1.15
	// maxPaces is how many groups are remembered.
	maxPaces = 1024
)

// paceKey changes with the limit and the capacity, since the old pace says nothing about the new.
type paceKey struct {
	control                   types.UID
	namespace, hash, capacity string
}

func paceKeyOf(g *Group) paceKey {
	return paceKey{control: g.Control.UID, namespace: g.Namespace, hash: g.Hash, capacity: fmt.Sprint(g.Control.Capacity)}
}

// place is where a run is in its queue.
type place struct {
	group    *paceKey
	position int
	// rank is what the run's wait mostly depends on.
	rank rank
}

// rank has the run's position among those of its own share.
type rank struct {
	position int
	priority int64
}

func placesIn(g *Group) map[types.UID]place {
	key, places, inShare := paceKeyOf(g), make(map[types.UID]place, len(g.Waiting)), map[string]int{}
	for i, info := range g.Ranked() {
		demand := info.DemandUnder(g.Control)
		inShare[demand.Share]++
		places[info.Run.UID] = place{group: &key, position: i + 1, rank: rank{position: inShare[demand.Share], priority: demand.Priority}}
	}
	return places
}

// progress is a run's way up one queue.
type progress struct {
	group *paceKey
	now   rank
	// steps has when the run first came to each step. They become samples when it starts.
	steps []reached
}

type reached struct {
	rank

	at time.Time
}

// follow takes each new place. A wait that takes in a pause, or a wait for quota, says nothing about the queue's pace.
func (p *progress) follow(wait Wait, at place, now time.Time) {
	switch {
	case !wait.HasCause():
		return
	case !wait.isForItsTurn():
		*p = progress{}
		return
	case p.group == nil || *p.group != *at.group:
		*p = progress{group: at.group}
	}
	p.now = at.rank
	if !slices.ContainsFunc(p.steps, func(step reached) bool { return StepOf(step.position) == StepOf(at.rank.position) }) {
		p.steps = append(p.steps, reached{rank: at.rank, at: now})
	}
}

// sample is how long a run still had to wait, from one of its places.
type sample struct {
	rank

	waited time.Duration
}

// pace is what is known of how fast one group's queue moves.
type pace struct {
	runs    int
	samples []sample
	added   time.Time
}

type paces map[paceKey]*pace

// learn takes the progress of a run that has just started. With too many groups, it forgets the one that has been still the longest.
func (ps paces) learn(started progress, now time.Time) {
	if started.group == nil {
		return
	}
	key := *started.group
	p := cmp.Or(ps[key], &pace{})
	p.runs, p.added = p.runs+1, now
	for _, step := range started.steps {
		p.samples = append(p.samples, sample{rank: step.rank, waited: now.Sub(step.at)})
	}
	p.samples = p.samples[max(len(p.samples)-maxSamples, 0):]
	if ps[key] = p; len(ps) > maxPaces {
		delete(ps, slices.MinFunc(slices.Collect(maps.Keys(ps)), func(a, b paceKey) int { return ps[a].added.Compare(ps[b].added) }))
	}
}

// estimate is zero while too little is known.
func (ps paces) estimate(waiting progress, now time.Time) Window {
	if waiting.group == nil || ps[*waiting.group] == nil {
		return Window{}
	}
	p, from := ps[*waiting.group], waiting.now
	alike := slices.DeleteFunc(slices.Clone(p.samples), func(s sample) bool { return s.priority != from.priority })
	if min(p.runs, len(alike)) < minRuns {
		return Window{}
	}
	scale := func(s sample) float64 { return float64(from.position) / float64(s.position) }
	distance := func(s sample) float64 { return math.Abs(math.Log(scale(s))) }
	slices.Reverse(alike) // Of equals, the newest count.
	slices.SortStableFunc(alike, func(a, b sample) int { return cmp.Compare(distance(a), distance(b)) })

	var waits []float64
	for _, s := range alike[:min(len(alike), nearestSamples)] {
		waits = append(waits, float64(s.waited)*scale(s))
	}
	slices.Sort(waits)
	skipped := int(outliers * float64(len(waits)))
	shortest, longest := time.Duration(waits[skipped]/margin), time.Duration(waits[len(waits)-1-skipped]*margin)
	return Window{From: now.Add(shortest).UTC().Truncate(time.Minute), To: now.Add(longest + time.Minute).UTC().Truncate(time.Minute)}
}
