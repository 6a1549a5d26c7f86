// Package certs looks after the webhook's serving certificate: it reloads it,
// issues and rotates it where nothing else does, and inspects cert-manager's.
package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
)

// Reloader serves the last good pair that its Secret has held.
//
// The Secret is watched through the API and not mounted: a kubelet takes a
// minute or more to update a volume, which would slow each install and rotation.
type Reloader struct {
	Log   *slog.Logger
	Clock clock.PassiveClock
	// Expiry is set to the served certificate's, and Invalid to 1 while the Secret is unusable.
	Expiry, Invalid prometheus.Gauge

	current atomic.Pointer[tls.Certificate]
}

var errNoCertificate = errors.New("no serving certificate has been issued yet")

// Load takes a new version of the Secret, which is nil if it was deleted.
func (r *Reloader) Load(secret *corev1.Secret) {
	pair, err := r.parse(secret)
	if err != nil {
		r.Invalid.Set(1)
		if r.current.Load() != nil {
			r.Log.Error("the TLS Secret is unusable; keeping the last good pair", "error", err)
		}
		return
	}
	r.Invalid.Set(0)
	r.Expiry.Set(float64(pair.Leaf.NotAfter.Unix()))
	if old := r.current.Swap(pair); old == nil || !old.Leaf.Equal(pair.Leaf) {
		r.Log.Info("loaded a serving certificate", "expires", pair.Leaf.NotAfter)
	}
}

func (r *Reloader) parse(secret *corev1.Secret) (*tls.Certificate, error) {
	if secret == nil {
		return nil, errors.New("it has been deleted")
	}
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	if r.Clock.Now().After(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("its certificate expired at %s", pair.Leaf.NotAfter)
	}
	return &pair, nil
}

// Certificate is a tls.Config's GetCertificate.
func (r *Reloader) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := r.current.Load(); pair != nil {
		return pair, nil
	}
	return nil, errNoCertificate
}
