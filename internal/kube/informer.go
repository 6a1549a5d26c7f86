package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Informer caches the views of a resource. They are shared, and must not be changed.
//
// Unlike client-go's, it has no queue between its reflector, its store and its handlers.
// So once it has reached a resource version, its handlers have seen everything up to there.
type Informer[V any] struct {
	client    *Client
	resource  Resource[V]
	namespace string
	isActive  func(*V) bool

	started atomic.Bool
	link    link
	// version is the resource version that the views and the handlers have reached. It is nil until the first list.
	version atomic.Pointer[string]

	mu          sync.RWMutex
	all, active views[V]

	// delivering is held from a change of the views until the handlers have returned.
	delivering sync.Mutex
	onChange   []func(old, current *V)
	onWatch    []func(old, current *V)
}

// views are by namespace and name.
type views[V any] map[string]map[string]*V

// put removes the entry if view is nil.
func (vs views[V]) put(namespace, name string, view *V) {
	if view == nil {
		delete(vs[namespace], name)
		if len(vs[namespace]) == 0 {
			delete(vs, namespace)
		}
		return
	}
	if vs[namespace] == nil {
		vs[namespace] = map[string]*V{}
	}
	vs[namespace][name] = view
}

func (vs views[V]) in(namespace string) []*V {
	return slices.AppendSeq(make([]*V, 0, len(vs[namespace])), maps.Values(vs[namespace]))
}

func (vs views[V]) everywhere() (all []*V) {
	for _, byName := range vs {
		all = slices.AppendSeq(all, maps.Values(byName))
	}
	return all
}

// NewInformer watches a namespace, or all if it is empty. isActive, if not nil, chooses the views that ActiveIn lists.
func NewInformer[V any](c *Client, resource Resource[V], namespace string, isActive func(*V) bool) *Informer[V] {
	return &Informer[V]{client: c, resource: resource, namespace: namespace, isActive: isActive, all: views[V]{}, active: views[V]{}}
}

// Start keeps the views current in the background, until ctx ends. Concerns share informers, so a second call does nothing.
func (i *Informer[V]) Start(ctx context.Context) {
	if i.started.Swap(true) {
		return
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			i.link.broken()
			var (
				list internalversion.List
				err  error
			)
			collect := func(data []byte) { list.Items = append(list.Items, i.resource.item(data)) }
			list.ListMeta, err = i.resource.page(ctx, i.client, i.namespace, options, collect)
			return &list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return i.resource.watch(ctx, i.client, i.namespace, options, &i.link)
		},
	}
	options := cache.ReflectorOptions{Name: i.resource.Plural, TypeDescription: i.resource.Plural}
	go cache.NewReflectorWithOptions(source, &item[V]{}, store[V]{i}, options).RunWithContext(ctx)
}

// Synced reports whether the informer has been filled.
func (i *Informer[V]) Synced() bool { return i.version.Load() != nil }

// Resource is the plural of what the informer watches.
func (i *Informer[V]) Resource() string { return i.resource.Plural }

// Get returns one view, or nil.
func (i *Informer[V]) Get(namespace, name string) *V {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.all[namespace][name]
}

// All returns every view.
func (i *Informer[V]) All() []*V {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.all.everywhere()
}

// Active returns the views that isActive has chosen.
func (i *Informer[V]) Active() []*V {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.active.everywhere()
}

// In returns the views of one namespace.
func (i *Informer[V]) In(namespace string) []*V {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.all.in(namespace)
}

// ActiveIn returns the views of one namespace that isActive has chosen.
func (i *Informer[V]) ActiveIn(namespace string) []*V {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return i.active.in(namespace)
}

// OnChange calls changed for each view that is there now, and after each later change. old is nil
// for a new object, and current is nil for a deleted one. The watch waits for it, so it must not block.
func (i *Informer[V]) OnChange(changed func(old, current *V)) {
	i.delivering.Lock()
	defer i.delivering.Unlock()
	i.onChange = append(i.onChange, changed)
	for _, view := range i.All() {
		changed(nil, view)
	}
}

// OnWatch calls stored with each version that the watch reports, in the order in which they were stored, and before anyone else sees it.
// Old is nil for a creation. A list reports nothing, since it has no order.
func (i *Informer[V]) OnWatch(stored func(old, current *V)) {
	i.delivering.Lock()
	defer i.delivering.Unlock()
	i.onWatch = append(i.onWatch, stored)
}

// OnCreate is OnWatch for the first version of each object.
func (i *Informer[V]) OnCreate(created func(*V)) {
	i.OnWatch(func(old, current *V) {
		if old == nil {
			created(current)
		}
	})
}

// store is the informer as its reflector sees it.
type store[V any] struct{ *Informer[V] }

var errWrongType = errors.New("the reflector passed an object of another type")

func (s store[V]) Add(object any) error    { return s.apply(watch.Added, object) }
func (s store[V]) Update(object any) error { return s.apply(watch.Modified, object) }
func (s store[V]) Delete(object any) error { return s.apply(watch.Deleted, object) }
func (store[V]) Resync() error             { return nil }

func (s store[V]) Bookmark(resourceVersion string) error {
	s.version.Store(&resourceVersion)
	return nil
}

func (s store[V]) apply(event watch.EventType, object any) error {
	changed, ok := object.(*item[V])
	if !ok {
		return errWrongType
	}
	s.delivering.Lock()
	defer s.delivering.Unlock()
	old, current := s.Get(changed.Namespace, changed.Name), changed.view
	if event == watch.Deleted {
		current = nil
	}
	for _, stored := range s.onWatch {
		switch {
		case current == nil:
		case event == watch.Added:
			stored(nil, current)
		case old != nil:
			stored(old, current)
		}
	}
	s.mu.Lock()
	s.all.put(changed.Namespace, changed.Name, current)
	s.active.put(changed.Namespace, changed.Name, s.ifActive(current))
	s.mu.Unlock()
	if event == watch.Deleted && changed.view != nil && old != nil {
		old = changed.view // Its last state, as it was deleted.
	}
	s.notify(old, current)
	s.version.Store(new(changed.ResourceVersion))
	return nil
}

func (s store[V]) Replace(objects []any, resourceVersion string) error {
	all, active := views[V]{}, views[V]{}
	for _, object := range objects {
		listed, ok := object.(*item[V])
		if !ok {
			return errWrongType
		}
		all.put(listed.Namespace, listed.Name, listed.view)
		active.put(listed.Namespace, listed.Name, s.ifActive(listed.view))
	}
	s.delivering.Lock()
	defer s.delivering.Unlock()
	s.mu.Lock()
	before := s.all
	s.all, s.active = all, active
	s.mu.Unlock()
	for namespace, byName := range before {
		for name, old := range byName {
			if all[namespace][name] == nil {
				s.notify(old, nil)
			}
		}
	}
	for namespace, byName := range all {
		for name, current := range byName {
			s.notify(before[namespace][name], current)
		}
	}
	s.version.Store(&resourceVersion)
	return nil
}

func (s store[V]) ifActive(view *V) *V {
	if view == nil || s.isActive == nil || !s.isActive(view) {
		return nil
	}
	return view
}

func (s store[V]) notify(old, current *V) {
	if old == nil && current == nil {
		return // An object that cannot be read.
	}
	for _, changed := range s.onChange {
		changed(old, current)
	}
}

// Cache is an informer of any type.
type Cache interface {
	Start(ctx context.Context)
	Synced() bool
	CatchUp(ctx context.Context) error
	Resource() string
	isCurrent() bool
}

// Start keeps the caches current until ctx ends, and returns when they are filled.
func Start(ctx context.Context, caches ...Cache) error {
	var synced []cache.InformerSynced
	for _, c := range caches {
		c.Start(ctx)
		synced = append(synced, c.Synced)
	}
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return ctx.Err()
}
