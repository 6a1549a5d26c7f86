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

// sample is how long a run still had to wait, from one of its places.
type sample struct {
	place

	waited time.Duration
}

// pace is what is known of how fast one group's queue moves.
type pace struct {
	runs    int
	samples []sample
	added   time.Time
}

type paces map[paceKey]*pace

// add takes the samples of one run. With too many groups, it forgets the one that has been still the longest.
func (ps paces) add(key paceKey, samples []sample, now time.Time) {
	p := cmp.Or(ps[key], &pace{})
	p.runs, p.samples, p.added = p.runs+1, append(p.samples, samples...), now
	p.samples = p.samples[max(len(p.samples)-maxSamples, 0):]
	if ps[key] = p; len(ps) > maxPaces {
		delete(ps, slices.MinFunc(slices.Collect(maps.Keys(ps)), func(a, b paceKey) int { return ps[a].added.Compare(ps[b].added) }))
	}
}

// estimate is zero while too little is known.
func (p *pace) estimate(from place, now time.Time) Window {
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
