package concurrencyapi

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
func (x *liveIndex) Index() *concurrency.Index {
	if index := x.current.Load(); index != nil {
		return index
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.edited) > 0 {
		byNamespace := map[string][]*concurrency.Control{}
		for namespace := range x.edited {
			byNamespace[namespace] = slices.Collect(maps.Values(x.controls[namespace]))
		}
		x.last = x.last.With(byNamespace)
		clear(x.edited)
	}
	x.current.Store(x.last)
	return x.last
}

// OnEdit calls edited after a control is created, edited or deleted, once Index shows that.
// The namespace is empty for a cluster control. edited must neither block nor call Index.
func (x *liveIndex) OnEdit(edited func(namespace string)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.listeners = append(x.listeners, edited)
}

func (x *liveIndex) observe(old, current *Control) {
	// A generation that is already compiled keeps the time at which it was first seen.
	if old != nil && current != nil && isSameGeneration(old.Control, current.Control) {
		return
	}
	if current == nil {
		x.bury(old.Namespace, old.Name)
		return
	}
	control := current.Control
	if x.audit {
		control = control.Audited()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.set(control.Namespace, control.Name, control)
}

// bury puts a deleted control's tombstone in its place, for a while.
func (x *liveIndex) bury(namespace, name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	tombstone := x.controls[namespace][name].Tombstone()
	x.set(namespace, name, tombstone)
	if tombstone == nil {
		return
	}
	x.clock.AfterFunc(concurrency.TombstoneLife, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.controls[namespace][name] == tombstone {
			x.set(namespace, name, nil)
		}
	})
}

// set stores a control, or removes it if that is nil. The caller holds the lock.
func (x *liveIndex) set(namespace, name string, control *concurrency.Control) {
	if x.controls[namespace] == nil {
		x.controls[namespace] = map[string]*concurrency.Control{}
	}
	x.controls[namespace][name] = control
	if control == nil {
		delete(x.controls[namespace], name)
	}
	if len(x.controls[namespace]) == 0 {
		delete(x.controls, namespace)
	}
	x.edited.Insert(namespace)
	x.current.Store(nil)
	for _, edited := range x.listeners {
		edited(namespace)
	}
}

func isSameGeneration(a, b *concurrency.Control) bool {
	return a.UID == b.UID && a.Generation == b.Generation
}
