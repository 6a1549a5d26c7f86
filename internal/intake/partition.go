package intake

import (
	"maps"
	"slices"
	"sync"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Partition is the namespaces that are scheduled together, and the view of their controls that this is done under.
// It is one namespace, unless a control with scope Cluster joins it to others.
type Partition struct {
	Index  *concurrency.Index
	Tekton tekton.Settings
	// Namespaces are sorted by name.
	Namespaces []Namespace
}

// Key is the first namespace, which stands for the partition in the work queue.
func (p Partition) Key() string { return p.Namespaces[0].Name }

// Namespace has no Labels while it is not known. A real one has at least its name.
type Namespace struct {
	Name   string
	Labels map[string]string
}

// Partitioner divides the namespaces. It keeps their labels itself, so that a partition and the
// labels that its runs are assigned by are of the same moment. The zero value knows no namespace.
type Partitioner struct {
	mu     sync.Mutex
	labels map[string]map[string]string
	// shared has the members of each partition of several namespaces, under each member's name.
	shared map[string][]string
	// sharedUnder is the cluster controls that shared was made from. It is nil once a namespace has changed.
	sharedUnder *concurrency.Revision
}

// SetNamespace notes a namespace's labels, or with nil that it is gone.
func (p *Partitioner) SetNamespace(name string, labels map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.labels == nil {
		p.labels = map[string]map[string]string{}
	}
	p.labels[name], p.sharedUnder = labels, nil
	if labels == nil {
		delete(p.labels, name)
	}
}

// Labels are a namespace's, or nil.
func (p *Partitioner) Labels(namespace string) map[string]string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.labels[namespace]
}

// Names lists all namespaces.
func (p *Partitioner) Names() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.labels))
}

// Key is that of the namespace's partition at the last call of PartitionOf.
func (p *Partitioner) Key(namespace string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if members := p.shared[namespace]; members != nil {
		return members[0]
	}
	return namespace
}

// PartitionOf returns a namespace's partition, and the namespaces that have other partners than at the last call.
func (p *Partitioner) PartitionOf(namespace string, index *concurrency.Index, settings tekton.Settings) (_ Partition, regrouped []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if controls := index.RevisionFor(""); p.sharedUnder == nil || *p.sharedUnder != controls {
		shared := join(p.labels, index.For(""))
		regrouped = append(changedMembers(p.shared, shared), changedMembers(shared, p.shared)...)
		p.shared, p.sharedUnder = shared, &controls
	}
	members := p.shared[namespace]
	if members == nil {
		members = []string{namespace}
	}
	partition := Partition{Index: index, Tekton: settings}
	for _, name := range members {
		partition.Namespaces = append(partition.Namespaces, Namespace{Name: name, Labels: p.labels[name]})
	}
	return partition, regrouped
}

// join puts the namespaces that one spanning control selects into one partition, with all others that those are in.
func join(labels map[string]map[string]string, clusterControls []*concurrency.Control) map[string][]string {
	shared := map[string][]string{}
	for _, control := range clusterControls {
		if !control.SpansNamespaces || control.Problem != nil {
			continue
		}
		var members []string
		merged := map[string]bool{}
		for name, own := range labels {
			switch others := shared[name]; {
			case !control.SelectsNamespace(own):
			case others == nil:
				members = append(members, name)
			case !merged[others[0]]:
				members, merged[others[0]] = append(members, others...), true
			}
		}
		slices.Sort(members)
		for _, name := range members {
			shared[name] = members
		}
	}
	return shared
}

// changedMembers lists the members of each partition in one that is not in other as it is.
func changedMembers(one, other map[string][]string) []string {
	var changed []string
	for name, members := range one {
		if name == members[0] && !slices.Equal(members, other[name]) {
			changed = append(changed, members...)
		}
	}
	return changed
}
