package cluster

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/concurrency"
)

// liveIndex follows the controls' changes. An edit makes it look again only at the controls of that namespace.
type liveIndex struct {
	clock clock.WithDelayedExecution
	// audit puts every control in Audit mode.
	audit bool

	// current is nil while edited is not empty.
	current atomic.Pointer[concurrency.Index]

	mu sync.Mutex
	// controls has the tombstones too, by namespace and name.
	controls  map[string]map[string]*concurrency.Control
	last      *concurrency.Index
	edited    sets.Set[string]
	listeners []func(namespace string)
}

func newLiveIndex(clk clock.WithDelayedExecution, audit bool) *liveIndex {
	return &liveIndex{
		clock: clk, audit: audit,
		controls: map[string]map[string]*concurrency.Control{}, last: concurrency.NewIndex(), edited: sets.New[string](),
	}
}

// Index returns the current controls. It is the same pointer until one is edited.
func (k *liveIndex) Index() *concurrency.Index {
	if index := k.current.Load(); index != nil {
		return index
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.edited) > 0 {
		byNamespace := map[string][]*concurrency.Control{}
		for namespace := range k.edited {
			byNamespace[namespace] = slices.Collect(maps.Values(k.controls[namespace]))
		}
		k.last = k.last.With(byNamespace)
		clear(k.edited)
	}
	k.current.Store(k.last)
	return k.last
}

// OnEdit calls edited after a control is created, edited or deleted, once Index shows that.
// The namespace is empty for a cluster control. edited must neither block nor call Index.
func (k *liveIndex) OnEdit(edited func(namespace string)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listeners = append(k.listeners, edited)
}

func (k *liveIndex) observe(old, current *Control) {
	// A generation that is already compiled keeps the time at which it was first seen.
	if old != nil && current != nil && isSameGeneration(old.Control, current.Control) {
		return
	}
	if current == nil {
		k.bury(old.Namespace, old.Name)
		return
	}
	control := current.Control
	if k.audit {
		control = control.Audited()
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.set(control.Namespace, control.Name, control)
}

// bury puts a deleted control's tombstone in its place, for a while.
func (k *liveIndex) bury(namespace, name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	tombstone := k.controls[namespace][name].Tombstone()
	k.set(namespace, name, tombstone)
	if tombstone == nil {
		return
	}
	k.clock.AfterFunc(concurrency.TombstoneLife, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.controls[namespace][name] == tombstone {
			k.set(namespace, name, nil)
		}
	})
}

// set stores a control, or removes it if that is nil. The caller holds the lock.
func (k *liveIndex) set(namespace, name string, control *concurrency.Control) {
	if k.controls[namespace] == nil {
		k.controls[namespace] = map[string]*concurrency.Control{}
	}
	k.controls[namespace][name] = control
	if control == nil {
		delete(k.controls[namespace], name)
	}
	if len(k.controls[namespace]) == 0 {
		delete(k.controls, namespace)
	}
	k.edited.Insert(namespace)
	k.current.Store(nil)
	for _, edited := range k.listeners {
		edited(namespace)
	}
}

func isSameGeneration(a, b *concurrency.Control) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}
