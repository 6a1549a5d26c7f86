package concurrency

import (
	"maps"
	"sync"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// reports holds what the last pass over each namespace found, for the reporter. The zero value is empty.
type reports struct {
	mu          sync.Mutex
	byNamespace map[string]report
}

// report has Groups and Waits only under the key of a partition, so that none is counted twice.
type report struct {
	// controls and clusterControls are those that the pass counted the runs under.
	controls, clusterControls concurrency.Revision

	groups []*scheduler.Group
	waits  []scheduler.Wait
	audits []scheduler.Audit
}

func (r *reports) publish(partition scheduler.Partition, decision scheduler.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byNamespace == nil {
		r.byNamespace = map[string]report{}
	}
	for _, ns := range partition.Namespaces {
		found := report{controls: partition.Index.RevisionFor(ns.Name), clusterControls: partition.Index.RevisionFor("")}
		if ns.Name == partition.Key() {
			found.groups, found.waits, found.audits = decision.Groups, decision.Waits, decision.Audits
		}
		r.byNamespace[ns.Name] = found
		if isGone := ns.Labels == nil; isGone {
			delete(r.byNamespace, ns.Name)
		}
	}
}

func (r *reports) latest() map[string]report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.byNamespace)
}
