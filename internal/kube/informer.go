package kube

import (
	"context"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const activeIndex = "active"

// Informer is an informer's cache of views. They are shared, and must not be changed.
type Informer[V any] struct {
	informer cache.SharedIndexInformer
	link     *link
	started  atomic.Bool
	// earlyHandlers were added before the start.
	earlyHandlers []cache.ResourceEventHandlerRegistration
}

// NewInformer watches a namespace, or all if it is empty. active, if not nil, chooses the views that Active lists.
func NewInformer[V any](c *Client, resource Resource[V], namespace string, active func(*V) bool) *Informer[V] {
	link := new(link)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			var (
				list internalversion.List
				err  error
			)
			list.ListMeta, err = resource.page(ctx, c, namespace, options, func(data []byte) { list.Items = append(list.Items, resource.item(data)) })
			return &list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return resource.watch(ctx, c, namespace, options, link)
		},
	}
	indexers := cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		activeIndex: func(object any) ([]string, error) {
			if view := viewOf[V](object); view != nil && active != nil && active(view) {
				return []string{activeIndex}, nil
			}
			return nil, nil
		},
	}
	options := cache.SharedIndexInformerOptions{Indexers: indexers, ObjectDescription: resource.Plural}
	return &Informer[V]{informer: cache.NewSharedIndexInformerWithOptions(source, &item[V]{}, options), link: link}
}

func viewOf[V any](object any) *V {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	if i, ok := object.(*item[V]); ok {
		return i.view
	}
	return nil
}

// Start keeps the store current in the background, until ctx ends. Concerns share stores, so a second call does nothing.
func (s *Informer[V]) Start(ctx context.Context) {
	if !s.started.Swap(true) {
		go s.informer.RunWithContext(ctx)
	}
}

// Synced reports whether the store has been filled, and whoever asked for its changes before the start has been told of all that it holds.
func (s *Informer[V]) Synced() bool {
	isBehind := func(handler cache.ResourceEventHandlerRegistration) bool { return !handler.HasSynced() }
	return s.informer.HasSynced() && !slices.ContainsFunc(s.earlyHandlers, isBehind)
}

// Current reports whether the store follows the cluster just now. After an
// outage each store reconnects in its own time, up to a minute later.
func (s *Informer[V]) Current() bool { return s.link.settled() }

// Get returns one view, or nil.
func (s *Informer[V]) Get(namespace, name string) *V {
	object, _, _ := s.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String()) // An informer's store never fails.
	return viewOf[V](object)
}

// All returns every view.
func (s *Informer[V]) All() []*V { return viewsOf[V](s.informer.GetStore().List()) }

// In returns the views of one namespace.
func (s *Informer[V]) In(namespace string) []*V { return s.indexed(cache.NamespaceIndex, namespace) }

// Active returns the views that the store's test chose.
func (s *Informer[V]) Active() []*V { return s.indexed(activeIndex, activeIndex) }

func (s *Informer[V]) indexed(index, value string) []*V {
	objects, _ := s.informer.GetIndexer().ByIndex(index, value) // Fails only for an index that NewStore did not add.
	return viewsOf[V](objects)
}

func viewsOf[V any](objects []any) []*V {
	views := make([]*V, 0, len(objects))
	for _, object := range objects {
		if view := viewOf[V](object); view != nil {
			views = append(views, view)
		}
	}
	return views
}

// OnChange calls changed for each view that is there now, and after each later
// change. old is nil for a new object, and current is nil for a deleted one.
func (s *Informer[V]) OnChange(changed func(old, current *V)) {
	notify := func(old, current any) {
		if o, c := viewOf[V](old), viewOf[V](current); o != nil || c != nil {
			changed(o, c)
		}
	}
	// This fails only on an informer that has stopped, when there are no more changes.
	handler, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { notify(nil, object) },
		UpdateFunc: notify,
		DeleteFunc: func(object any) { notify(object, nil) },
	})
	if err == nil && !s.started.Load() {
		s.earlyHandlers = append(s.earlyHandlers, handler)
	}
}

// Cache is a store of any type.
type Cache interface {
	Start(ctx context.Context)
	Synced() bool
}

// Start keeps the sources current until ctx ends, and returns when they are filled.
func Start(ctx context.Context, sources ...Cache) error {
	var synced []cache.InformerSynced
	for _, source := range sources {
		source.Start(ctx)
		synced = append(synced, source.Synced)
	}
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return ctx.Err()
}
