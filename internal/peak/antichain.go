package peak

import (
	"math"

	"github.com/tekton-usher/usher/internal/units"
)

// heaviestSideBySide returns the heaviest set of tasks of which none has to wait for another. after has each task's by index.
//
// A moment of a run is a set of events, in which a task's end needs its start, and its start needs the ends of those before it.
// With a start counting the task's weight and an end taking it away, the heaviest moment is a maximum closure, which is a minimum cut.
func heaviestSideBySide(weights []units.Amount, after [][]int) (tasks []int) {
	n := len(weights)
	start, end := func(task int) int { return 2 * task }, func(task int) int { return 2*task + 1 }
	g := &network{edges: make([][]edge, 2*n+2), source: 2 * n, sink: 2*n + 1}
	// Weights near the largest Amount are scaled, so that no flow overflows.
	var heaviest units.Amount
	for _, weight := range weights {
		heaviest = max(heaviest, weight)
	}
	scale := heaviest/units.Amount(unlimited/(n+1)) + 1
	for task, weight := range weights {
		g.connect(g.source, start(task), int64(weight/scale))
		g.connect(end(task), g.sink, int64(weight/scale))
		g.connect(end(task), start(task), unlimited)
		for _, earlier := range after[task] {
			g.connect(start(task), end(earlier), unlimited)
		}
	}
	for g.findLevels() {
		for next := make([]int, len(g.edges)); g.push(g.source, unlimited, next) > 0; {
			continue
		}
	}
	for task := range weights {
		if g.levels[start(task)] > 0 && g.levels[end(task)] == 0 && weights[task] > 0 {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

const unlimited = math.MaxInt64 / 2

// network is for Dinic's algorithm. The graph libraries give a flow's value in floating point, and not its cut.
type network struct {
	edges        [][]edge
	source, sink int
	// levels count the steps from the source along edges that have room, from 1. A node that cannot be reached has 0.
	levels []int
}

type edge struct {
	to, reverse int
	room        int64
}

func (g *network) connect(from, to int, room int64) {
	g.edges[from] = append(g.edges[from], edge{to: to, reverse: len(g.edges[to]), room: room})
	g.edges[to] = append(g.edges[to], edge{to: from, reverse: len(g.edges[from]) - 1})
}

// findLevels reports whether the sink can still be reached.
func (g *network) findLevels() bool {
	g.levels = make([]int, len(g.edges))
	g.levels[g.source] = 1
	for queue := []int{g.source}; len(queue) > 0; queue = queue[1:] {
		for _, e := range g.edges[queue[0]] {
			if e.room > 0 && g.levels[e.to] == 0 {
				g.levels[e.to], queue = g.levels[queue[0]]+1, append(queue, e.to)
			}
		}
	}
	return g.levels[g.sink] > 0
}

// push sends what it can along one shortest path. next has, for each node, the first of its edges that may still lead to the sink.
func (g *network) push(from int, most int64, next []int) int64 {
	if from == g.sink {
		return most
	}
	for ; next[from] < len(g.edges[from]); next[from]++ {
		e := &g.edges[from][next[from]]
		if e.room == 0 || g.levels[e.to] != g.levels[from]+1 {
			continue
		}
		if sent := g.push(e.to, min(most, e.room), next); sent > 0 {
			e.room -= sent
			g.edges[e.to][e.reverse].room += sent
			return sent
		}
	}
	return 0
}
