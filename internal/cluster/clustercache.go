package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/tekton"
)

// ClusterCache caches what every concern needs: namespaces, and Tekton's settings.
type ClusterCache struct { //nolint:revive // It is named like ControlCache and RunCache beside it.
	Client     *kube.Client
	Namespaces *kube.Informer[Namespace]

	info, flags     *kube.Informer[corev1.ConfigMap]
	tektonNamespace string
	settings        atomic.Pointer[parsedSettings]
}

type parsedSettings struct {
	info, flags *corev1.ConfigMap
	value       tekton.Settings
}

// NewClusterCache prepares the caches, which ClusterInformers lists.
func NewClusterCache(c *kube.Client, tektonNamespace string) *ClusterCache {
	return &ClusterCache{
		Client:          c,
		Namespaces:      kube.NewInformer(c, Namespaces, "", nil),
		info:            kube.NewInformer(c, ConfigMaps.Named(tekton.InfoConfigMap), tektonNamespace, nil),
		flags:           kube.NewInformer(c, ConfigMaps.Named(tekton.FlagsConfigMap), tektonNamespace, nil),
		tektonNamespace: tektonNamespace,
	}
}

// ClusterInformers are those to start.
func (c *ClusterCache) ClusterInformers() []kube.Cache {
	return []kube.Cache{c.Namespaces, c.info, c.flags}
}

// Tekton returns Tekton's current settings.
func (c *ClusterCache) Tekton() tekton.Settings {
	info, flags := c.info.Get(c.tektonNamespace, tekton.InfoConfigMap), c.flags.Get(c.tektonNamespace, tekton.FlagsConfigMap)
	parsed := c.settings.Load()
	if parsed == nil || parsed.info != info || parsed.flags != flags {
		parsed = &parsedSettings{info, flags, tekton.ReadSettings(dataOf(info), dataOf(flags))}
		c.settings.Store(parsed)
	}
	return parsed.value
}

// OnTektonChange calls changed whenever Tekton's settings may have changed.
func (c *ClusterCache) OnTektonChange(changed func()) {
	c.info.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
	c.flags.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
}

// Namespace reads live on a miss: CI systems create a namespace and its first run in one breath.
func (c *ClusterCache) Namespace(ctx context.Context, name string) (*Namespace, error) {
	if ns := c.Namespaces.Get("", name); ns != nil {
		return ns, nil
	}
	return Namespaces.Get(ctx, c.Client, "", name)
}

// ReadTekton reads Tekton's settings live.
func ReadTekton(ctx context.Context, c *kube.Client, namespace string) (tekton.Settings, error) {
	info, infoErr := kube.Optional(ConfigMaps.Get(ctx, c, namespace, tekton.InfoConfigMap))
	flags, flagsErr := kube.Optional(ConfigMaps.Get(ctx, c, namespace, tekton.FlagsConfigMap))
	return tekton.ReadSettings(dataOf(info), dataOf(flags)), errors.Join(infoErr, flagsErr)
}

func dataOf(configMap *corev1.ConfigMap) map[string]string {
	if configMap == nil {
		return nil
	}
	return configMap.Data
}
