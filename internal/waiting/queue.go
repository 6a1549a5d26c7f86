package waiting

import "github.com/tekton-usher/usher/internal/intake"

// queue is a group's waiting runs in their order.
type queue struct {
	key       paceKey
	positions map[*intake.RunInfo]int
	places    map[*intake.RunInfo]place
}

// place is what a run's wait mostly depends on. Under a fairShare, that is its position among the runs of its own share.
type place struct {
	position int
	priority int64
}

// queueOf ranks each group once. A run without a blocker is in an empty queue.
func queueOf(g *Group, known map[*Group]*queue) *queue {
	if g == nil {
		return &queue{}
	}
	if known[g] != nil {
		return known[g]
	}
	q := &queue{key: paceKeyOf(g), positions: map[*intake.RunInfo]int{}, places: map[*intake.RunInfo]place{}}
	inShare := map[string]int{}
	for i, info := range g.Ranked() {
		demand := info.DemandUnder(g.Control)
		inShare[demand.Share]++
		q.positions[info], q.places[info] = i+1, place{position: inShare[demand.Share], priority: demand.Priority}
	}
	known[g] = q
	return q
}
