package certs

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"sync/atomic"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
)

// Rotator copies the Secret's CA bundle into usher's webhook configurations.
// Given an Authority, it also fills the Secret and keeps it current.
type Rotator struct {
	Client            *kube.Client
	Namespace, Secret string
	Authority         *Authority
	Log               *slog.Logger
	Clock             clock.PassiveClock

	secret     atomic.Pointer[corev1.Secret]
	mutating   *kube.Informer[admissionregistrationv1.MutatingWebhookConfiguration]
	validating *kube.Informer[admissionregistrationv1.ValidatingWebhookConfiguration]
	trust      Trust
	// lastSeen is when the Secret was last there.
	lastSeen time.Time
}

// uninstallGrace keeps a controller that is being removed from making its deleted Secret again, which would block the next install.
const uninstallGrace = 10 * time.Second

// Start keeps the certificates until ctx ends. Looking at three cached objects costs nothing, so it simply polls them.
func (k *Rotator) Start(ctx context.Context) error {
	k.mutating = kube.NewInformer(k.Client, cluster.MutatingWebhooks.Named(config.WebhookConfiguration), "", nil)
	k.validating = kube.NewInformer(k.Client, cluster.ValidatingWebhooks.Named(config.WebhookConfiguration), "", nil)
	err := WatchSecret(ctx, k.Client.Core.Secrets(k.Namespace), k.Secret, k.secret.Store)
	// Both fail only when ctx ends.
	if err == nil && kube.Start(ctx, k.mutating, k.validating) == nil {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := k.keep(ctx); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
				k.Log.Error("cannot keep the certificates current, and will try again", "error", err)
			}
		}, 500*time.Millisecond)
	}
	return nil
}

func (k *Rotator) keep(ctx context.Context) error {
	mutating, validating := k.bundles()
	k.observeTrust(append(validating.bundles, mutating.bundles...))
	secret := k.secret.Load()
	if secret != nil {
		k.lastSeen = k.Clock.Now()
	}
	mayWrite := secret != nil || k.Clock.Since(k.lastSeen) > uninstallGrace
	if k.Authority != nil && mayWrite {
		var err error
		secret, err = k.advance(ctx, secret)
		if err != nil {
			return err
		}
	}
	// A damaged Secret must not take away the trust in the pair that is still served.
	if secret == nil || len(unexpired(secret.Data[BundleKey], k.Clock.Now())) == 0 {
		return nil
	}
	bundle := secret.Data[BundleKey]
	return errors.Join(inject(ctx, k.Client, cluster.MutatingWebhooks, mutating, bundle),
		inject(ctx, k.Client, cluster.ValidatingWebhooks, validating, bundle))
}

// hooks are the CA bundles of one configuration's webhooks.
type hooks struct {
	resourceVersion string
	bundles         [][]byte
}

func (k *Rotator) bundles() (mutating, validating hooks) {
	if c := k.mutating.Get("", config.WebhookConfiguration); c != nil {
		mutating.resourceVersion = c.ResourceVersion
		for _, hook := range c.Webhooks {
			mutating.bundles = append(mutating.bundles, hook.ClientConfig.CABundle)
		}
	}
	if c := k.validating.Get("", config.WebhookConfiguration); c != nil {
		validating.resourceVersion = c.ResourceVersion
		for _, hook := range c.Webhooks {
			validating.bundles = append(validating.bundles, hook.ClientConfig.CABundle)
		}
	}
	return mutating, validating
}

func (k *Rotator) observeTrust(bundles [][]byte) {
	seen := Trust{Since: k.Clock.Now()}
	for _, bundle := range bundles {
		if len(seen.Bundle) == 0 {
			seen.Bundle = bundle
		}
		if !bytes.Equal(bundle, bundles[0]) {
			seen.Since = time.Time{}
		}
	}
	if k.trust.Since.IsZero() || seen.Since.IsZero() || !bytes.Equal(seen.Bundle, k.trust.Bundle) {
		k.trust = seen
	}
}

// advance writes conditionally, so that a stale cache never replaces a CA.
func (k *Rotator) advance(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
	isNew := secret == nil
	if isNew {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: k.Namespace, Name: k.Secret}}
	}
	data, err := k.Authority.Advance(secret.Data, k.trust, k.Clock.Now())
	if err != nil || maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return secret, err
	}
	updated := secret.DeepCopy()
	updated.Data = data
	if isNew {
		updated, err = k.Client.Core.Secrets(k.Namespace).Create(ctx, updated, metav1.CreateOptions{})
	} else {
		updated, err = k.Client.Core.Secrets(k.Namespace).Update(ctx, updated, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("writing Secret %s: %w", k.Secret, err)
	}
	k.Log.Info("updated the certificates",
		"newCA", !bytes.Equal(data[CAKeyKey], secret.Data[CAKeyKey]),
		"newPair", !bytes.Equal(data[corev1.TLSCertKey], secret.Data[corev1.TLSCertKey]))
	return updated, nil
}

func inject[T any](ctx context.Context, c *kube.Client, resource kube.Resource[T], current hooks, bundle []byte) error {
	ops := []patch.Op{patch.IfUnchanged(current.resourceVersion)}
	for i, has := range current.bundles {
		if !bytes.Equal(has, bundle) {
			ops = append(ops, patch.Add("/webhooks/"+strconv.Itoa(i)+"/clientConfig/caBundle", base64.StdEncoding.EncodeToString(bundle)))
		}
	}
	if len(ops) == 1 {
		return nil
	}
	_, err := resource.Patch(ctx, c, "", config.WebhookConfiguration, ops)
	if err != nil {
		return fmt.Errorf("injecting the CA into %s: %w", resource.Plural, err)
	}
	return nil
}
