package concurrency

import (
	"maps"
	"slices"
	"sync"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/waiting"
)

// reports holds what the last pass over each namespace found, for the announcer and the reporter. The zero value is empty.
type reports struct {
	mu          sync.Mutex
	byNamespace map[string]report
	// summary is nil once a pass has been published since it was made.
	summary *summary
}

type report struct {
	// controls and clusterControls are those that the pass counted the runs under.
	controls, clusterControls concurrency.Revision
	// queues is set only under the key of a partition, so that no run is counted twice.
	queues *waiting.Queues
}

// summary is all reports at one time. It is the same pointer for as long as no pass is made.
type summary struct {
	byNamespace map[string]report
	// queues has those of each partition, by its key.
	queues []*waiting.Queues
}

func (r *reports) publish(partition intake.Partition, queues *waiting.Queues) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byNamespace == nil {
		r.byNamespace = map[string]report{}
	}
	r.summary = nil
	for _, ns := range partition.Namespaces {
		found := report{controls: partition.Index.RevisionFor(ns.Name), clusterControls: partition.Index.RevisionFor("")}
		if ns.Name == partition.Key() {
			found.queues = queues
		}
		r.byNamespace[ns.Name] = found
		if isGone := ns.Labels == nil; isGone {
			delete(r.byNamespace, ns.Name)
		}
	}
}

func (r *reports) latest() *summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.summary == nil {
		r.summary = &summary{byNamespace: maps.Clone(r.byNamespace)}
		for _, name := range slices.Sorted(maps.Keys(r.byNamespace)) {
			if queues := r.byNamespace[name].queues; queues != nil {
				r.summary.queues = append(r.summary.queues, queues)
			}
		}
	}
	return r.summary
}
