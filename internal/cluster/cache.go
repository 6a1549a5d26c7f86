package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Cache caches what every concern needs: namespaces, and Tekton's settings.
type Cache struct {
	Client     *kube.Client
	Namespaces *kube.Informer[Namespace]

	info, flags *kube.Informer[corev1.ConfigMap]
	ownFlags    *kube.Informer[tekton.OwnFlags]
	// ownFlagsEdits counts the changes of those.
	ownFlagsEdits   atomic.Int64
	tektonNamespace string
	settings        atomic.Pointer[parsedSettings]
	liveReads       namespaceLimiter
}

type parsedSettings struct {
	info, flags   *corev1.ConfigMap
	ownFlagsEdits int64
	value         tekton.Settings
}

// NewCache prepares the caches, which ClusterInformers lists.
func NewCache(c *kube.Client, tektonNamespace string) *Cache {
	cache := &Cache{
		Client:          c,
		Namespaces:      kube.NewInformer(c, Namespaces, "", nil),
		info:            kube.NewInformer(c, ConfigMaps.Named(tekton.InfoConfigMap), tektonNamespace, nil),
		flags:           kube.NewInformer(c, ConfigMaps.Named(tekton.FlagsConfigMap), tektonNamespace, nil),
		ownFlags:        kube.NewInformer(c, OwnFlags, "", nil),
		tektonNamespace: tektonNamespace,
	}
	cache.ownFlags.OnChange(func(_, _ *tekton.OwnFlags) { cache.ownFlagsEdits.Add(1) })
	return cache
}

// ClusterInformers are those to start.
func (c *Cache) ClusterInformers() []kube.Cache {
	return []kube.Cache{c.Namespaces, c.info, c.flags, c.ownFlags}
}

// Tekton returns Tekton's current settings.
func (c *Cache) Tekton() tekton.Settings {
	info, flags := c.info.Get(c.tektonNamespace, tekton.InfoConfigMap), c.flags.Get(c.tektonNamespace, tekton.FlagsConfigMap)
	parsed, edits := c.settings.Load(), c.ownFlagsEdits.Load()
	if parsed == nil || parsed.info != info || parsed.flags != flags || parsed.ownFlagsEdits != edits {
		parsed = &parsedSettings{info, flags, edits, tekton.ReadSettings(dataOf(info), dataOf(flags), c.ownFlags.All()...)}
		c.settings.Store(parsed)
	}
	return parsed.value
}

// OnTektonChange calls changed whenever Tekton's settings may have changed.
func (c *Cache) OnTektonChange(changed func()) {
	c.info.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
	c.flags.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
	c.ownFlags.OnChange(func(_, _ *tekton.OwnFlags) { changed() })
}

// Namespace reads live on a miss: CI systems create a namespace and its first run in one breath.
func (c *Cache) Namespace(ctx context.Context, name string) (*Namespace, error) {
	if ns := c.Namespaces.Get("", name); ns != nil {
		return ns, nil
	}
	return Namespaces.Get(ctx, c.Client, "", name)
}

// InTurn makes a live read for a tenant's request, once few others of its namespace are under way.
func (c *Cache) InTurn(ctx context.Context, namespace string, read func() error) error {
	return c.liveReads.do(ctx, namespace, read)
}

// ReadTekton reads Tekton's settings live.
func ReadTekton(ctx context.Context, c *kube.Client, namespace string) (tekton.Settings, error) {
	info, infoErr := kube.Optional(ConfigMaps.Get(ctx, c, namespace, tekton.InfoConfigMap))
	flags, flagsErr := kube.Optional(ConfigMaps.Get(ctx, c, namespace, tekton.FlagsConfigMap))
	own, _ := OwnFlags.List(ctx, c, "") // Whoever may not list them sees the cluster's mode.
	return tekton.ReadSettings(dataOf(info), dataOf(flags), own...), errors.Join(infoErr, flagsErr)
}

func dataOf(configMap *corev1.ConfigMap) map[string]string {
	if configMap == nil {
		return nil
	}
	return configMap.Data
}
