package certs

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

// WatchSecret calls changed with each version of one Secret, and with nil when it is deleted, until ctx ends.
// It returns once changed has seen the Secret as it is now.
func WatchSecret(ctx context.Context, secrets corev1client.SecretInterface, name string, changed func(*corev1.Secret)) error {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String() // RBAC grants this one alone.
	stored := func(object any) {
		secret, _ := object.(*corev1.Secret)
		changed(secret)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Secret{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = byName
				return secrets.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = byName
				return secrets.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    stored,
			UpdateFunc: func(_, current any) { stored(current) },
			DeleteFunc: func(any) { changed(nil) },
		},
	})
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return ctx.Err()
}
