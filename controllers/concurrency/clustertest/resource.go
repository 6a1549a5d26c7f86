package clustertest

import (
	"maps"
	"slices"
	"sync"
)

// Resource is one kind of object, as the API server has it and as the controller's informer has it.
type Resource[V any] struct {
	// Lags keeps each change from the informer until Deliver is called.
	Lags bool

	keyOf func(*V) (namespace, name string)

	mu             sync.Mutex
	stored, cached objects[V]
	undelivered    []change[V]

	// delivering is held until the handlers have returned, as in a real informer.
	delivering        sync.Mutex
	onChange, onWatch []func(old, current *V)
}

// objects are by namespace and name.
type objects[V any] map[string]map[string]*V

type change[V any] struct {
	namespace, name string
	// object is nil for a deletion.
	object *V
	// isListed is true of a change that the informer learns of from a list, which has no order.
	isListed bool
}

func (o objects[V]) apply(c change[V]) {
	if o[c.namespace] == nil {
		o[c.namespace] = map[string]*V{}
	}
	if o[c.namespace][c.name] = c.object; c.object == nil {
		delete(o[c.namespace], c.name)
	}
}

func (o objects[V]) all() (all []*V) {
	for _, namespace := range slices.Sorted(maps.Keys(o)) {
		all = append(all, o.in(namespace)...)
	}
	return all
}

func (o objects[V]) in(namespace string) []*V {
	found := make([]*V, 0, len(o[namespace]))
	for _, name := range slices.Sorted(maps.Keys(o[namespace])) {
		found = append(found, o[namespace][name])
	}
	return found
}

func newResource[V any](keyOf func(*V) (namespace, name string)) *Resource[V] {
	return &Resource[V]{keyOf: keyOf, stored: objects[V]{}, cached: objects[V]{}}
}

// Put creates or replaces an object, which must not be changed afterwards.
func (r *Resource[V]) Put(object *V) {
	namespace, name := r.keyOf(object)
	r.change(change[V]{namespace: namespace, name: name, object: object})
}

// Remove deletes an object.
func (r *Resource[V]) Remove(namespace, name string) {
	r.change(change[V]{namespace: namespace, name: name})
}

// Clear deletes every object.
func (r *Resource[V]) Clear() {
	for _, object := range r.All() {
		r.Remove(r.keyOf(object))
	}
}

func (r *Resource[V]) change(c change[V]) {
	r.mu.Lock()
	r.stored.apply(c)
	r.undelivered = append(r.undelivered, c)
	r.mu.Unlock()
	if !r.Lags {
		r.Deliver(All)
	}
}

// All is more changes than any watch has.
const All = 1 << 30

// Deliver gives the informer its next n changes.
func (r *Resource[V]) Deliver(n int) {
	r.delivering.Lock()
	defer r.delivering.Unlock()
	r.mu.Lock()
	due := r.undelivered[:min(n, len(r.undelivered))]
	r.undelivered = r.undelivered[len(due):]
	r.mu.Unlock()
	for _, c := range due {
		old := r.Cached(c.namespace, c.name)
		if c.object != nil && !c.isListed {
			notify(r.onWatch, old, c.object)
		}
		r.mu.Lock()
		r.cached.apply(c)
		r.mu.Unlock()
		if old != nil || c.object != nil {
			notify(r.onChange, old, c.object)
		}
	}
}

func notify[V any](handlers []func(old, current *V), old, current *V) {
	for _, handler := range handlers {
		handler(old, current)
	}
}

// restart is a new informer, once it has listed.
func (r *Resource[V]) restart() {
	r.onChange, r.onWatch = nil, nil
	r.Deliver(All)
}

func (r *Resource[V]) watchChanges(changed func(old, current *V)) {
	r.onChange = append(r.onChange, changed)
	for _, object := range r.AllCached() {
		changed(nil, object)
	}
}

// Get returns what the API server has, or nil.
func (r *Resource[V]) Get(namespace, name string) *V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stored[namespace][name]
}

// All returns what the API server has, by namespace and name.
func (r *Resource[V]) All() []*V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stored.all()
}

// Cached returns what the informer has, or nil.
func (r *Resource[V]) Cached(namespace, name string) *V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cached[namespace][name]
}

// AllCached returns what the informer has, by namespace and name.
func (r *Resource[V]) AllCached() []*V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cached.all()
}

// cachedIn is by name, so that a test takes the same course every time.
func (r *Resource[V]) cachedIn(namespace string) []*V {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cached.in(namespace)
}
