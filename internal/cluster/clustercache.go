package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/internal/tekton"
)

// ClusterCache caches what every concern needs: namespaces, and Tekton's settings.
type ClusterCache struct {
	Client     *Client
	Namespaces *Informer[Namespace]

	info, flags     *Informer[corev1.ConfigMap]
	tektonNamespace string
	settings        atomic.Pointer[parsedSettings]
}

type parsedSettings struct {
	info, flags *corev1.ConfigMap
	value       tekton.Settings
}

// NewClusterCache prepares the caches, which Sources lists.
func NewClusterCache(c *Client, tektonNamespace string) *ClusterCache {
	return &ClusterCache{
		Client:          c,
		Namespaces:      NewInformer(c, Namespaces, "", nil),
		info:            NewInformer(c, ConfigMaps.Named(tekton.InfoConfigMap), tektonNamespace, nil),
		flags:           NewInformer(c, ConfigMaps.Named(tekton.FlagsConfigMap), tektonNamespace, nil),
		tektonNamespace: tektonNamespace,
	}
}

// Caches are the stores to start.
func (e *ClusterCache) Caches() []Cache { return []Cache{e.Namespaces, e.info, e.flags} }

// Tekton returns Tekton's current settings.
func (e *ClusterCache) Tekton() tekton.Settings {
	info, flags := e.info.Get(e.tektonNamespace, tekton.InfoConfigMap), e.flags.Get(e.tektonNamespace, tekton.FlagsConfigMap)
	parsed := e.settings.Load()
	if parsed == nil || parsed.info != info || parsed.flags != flags {
		parsed = &parsedSettings{info, flags, tekton.ReadSettings(dataOf(info), dataOf(flags))}
		e.settings.Store(parsed)
	}
	return parsed.value
}

// OnTektonChange calls changed whenever Tekton's settings may have changed.
func (e *ClusterCache) OnTektonChange(changed func()) {
	e.info.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
	e.flags.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
}

// Namespace reads live on a miss: CI systems create a namespace and its first run in one breath.
func (e *ClusterCache) Namespace(ctx context.Context, name string) (*Namespace, error) {
	if ns := e.Namespaces.Get("", name); ns != nil {
		return ns, nil
	}
	return Namespaces.Get(ctx, e.Client, "", name)
}

// ReadTekton reads Tekton's settings live.
func ReadTekton(ctx context.Context, c *Client, namespace string) (tekton.Settings, error) {
	info, infoErr := Optional(ConfigMaps.Get(ctx, c, namespace, tekton.InfoConfigMap))
	flags, flagsErr := Optional(ConfigMaps.Get(ctx, c, namespace, tekton.FlagsConfigMap))
	return tekton.ReadSettings(dataOf(info), dataOf(flags)), errors.Join(infoErr, flagsErr)
}

func dataOf(configMap *corev1.ConfigMap) map[string]string {
	if configMap == nil {
		return nil
	}
	return configMap.Data
}

// Optional turns "not found" into an empty result.
func Optional[T any](result T, err error) (T, error) {
	if apierrors.IsNotFound(err) {
		var none T
		return none, nil
	}
	return result, err
}

// IgnoreNotFound is Optional for a call with no result.
func IgnoreNotFound(err error) error {
	_, err = Optional(struct{}{}, err)
	return err
}
