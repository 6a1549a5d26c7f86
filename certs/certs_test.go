package certs_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tekton-usher/usher/certs"
)

const day = 24 * time.Hour

var authority = certs.Authority{DNSName: "usher-webhook.usher.svc", Lifetime: 3 * day, CALifetime: 10 * day}

// cluster is the Secret, what the API server trusts, and what a replica serves.
type cluster struct {
	authority certs.Authority

	now    time.Time
	secret map[string][]byte
	trust  certs.Trust
	served tls.Certificate
}

func (c *cluster) handshake() error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.trust.Bundle)
	_, err := c.served.Leaf.Verify(x509.VerifyOptions{DNSName: authority.DNSName, Roots: roots, CurrentTime: c.now})
	return err
}

// step lets the replica and the API server learn of the new Secret one after the other, with a handshake in between.
func (c *cluster) step(t *testing.T, after time.Duration) {
	t.Helper()
	var err error
	c.now = c.now.Add(after)
	if c.secret, err = c.authority.Advance(c.secret, c.trust, c.now); err != nil {
		t.Fatal(err)
	}
	if pair, err := tls.X509KeyPair(c.secret[corev1.TLSCertKey], c.secret[corev1.TLSPrivateKeyKey]); err == nil {
		c.served = pair
	}
	if c.trust.Bundle != nil {
		if err := c.handshake(); err != nil {
			t.Fatalf("at %s, before the API server has the new bundle: %v", c.now, err)
		}
	}
	if !bytes.Equal(c.trust.Bundle, c.secret[certs.BundleKey]) {
		c.trust = certs.Trust{Bundle: c.secret[certs.BundleKey], Since: c.now}
	}
	if err := c.handshake(); err != nil {
		t.Fatalf("at %s: %v", c.now, err)
	}
}

func installed(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{authority: authority, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	c.step(t, 0)
	return c
}

func TestNoHandshakeFailsThroughRenewalsAndRotations(t *testing.T) {
	c, cas, pairs := installed(t), map[string]bool{}, map[string]bool{}
	for range 24 * 25 {
		c.step(t, time.Hour)
		cas[string(c.secret[certs.CAKeyKey])], pairs[string(c.secret[corev1.TLSCertKey])] = true, true
		if n := bytes.Count(c.secret[certs.BundleKey], []byte("BEGIN")); n > 2 {
			t.Fatalf("the bundle has grown to %d", n)
		}
	}
	if len(cas) != 4 || len(pairs) < 12 || len(pairs) > 18 {
		t.Errorf("25 days took %d CAs and %d pairs", len(cas), len(pairs))
	}
}

// A renewal has a third of the certificate's life to get done, whether or not a new CA is waiting to be trusted just then.
func TestSlowControllerLetsNoCertificateExpire(t *testing.T) {
	for _, lives := range [][2]time.Duration{
		{20 * time.Second, 45 * time.Second}, {time.Minute, 10 * time.Minute}, {5 * time.Minute, 8 * time.Minute},
	} {
		t.Run(fmt.Sprint(lives), func(t *testing.T) {
			c := &cluster{authority: certs.Authority{DNSName: authority.DNSName, Lifetime: lives[0], CALifetime: lives[1]}, now: time.Unix(1e9, 0)}
			rng := rand.New(rand.NewPCG(1, 1))
			c.step(t, 0)
			for range 600 {
				pause := time.Duration(rng.Int64N(int64(lives[0] / 5)))
				c.now = c.now.Add(pause)
				if err := c.handshake(); err != nil {
					t.Fatalf("after a pause of %s: %v", pause, err)
				}
				c.step(t, 0)
			}
		})
	}
}

func TestDamagedSecretHealsWithoutAFailedHandshake(t *testing.T) {
	for _, key := range []string{certs.BundleKey, certs.CAKeyKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey, "everything"} {
		t.Run(key, func(t *testing.T) {
			c := installed(t)
			before := maps.Clone(c.secret)
			if c.secret[key] = []byte("garbage"); key == "everything" {
				c.secret = nil
			}
			for range 3 {
				c.step(t, time.Minute)
			}
			if _, err := tls.X509KeyPair(c.secret[corev1.TLSCertKey], c.secret[corev1.TLSPrivateKeyKey]); err != nil {
				t.Error(err)
			}
			if kept := bytes.Equal(before[certs.CAKeyKey], c.secret[certs.CAKeyKey]); kept != strings.HasPrefix(key, "tls.") {
				t.Errorf("kept the CA: %t", kept)
			}
		})
	}
}

func TestReloaderKeepsTheLastGoodPairAndSaysSo(t *testing.T) {
	var logs bytes.Buffer
	c, gauge := installed(t), func() prometheus.Gauge { return prometheus.NewGauge(prometheus.GaugeOpts{Name: "g"}) }
	r := &certs.Reloader{
		Log: slog.New(slog.NewTextHandler(&logs, nil)), Clock: clocktesting.NewFakePassiveClock(c.now), Expiry: gauge(), Invalid: gauge(),
	}
	if _, err := r.Certificate(nil); err == nil {
		t.Error("there is a certificate before any was loaded")
	}
	r.Load(&corev1.Secret{Data: c.secret})
	for _, bad := range []*corev1.Secret{
		nil, {}, {Data: map[string][]byte{corev1.TLSCertKey: c.secret[corev1.TLSCertKey], corev1.TLSPrivateKeyKey: c.secret[certs.CAKeyKey]}},
	} {
		logs.Reset()
		r.Load(bad)
		if pair, _ := r.Certificate(nil); !pair.Leaf.Equal(c.served.Leaf) || testutil.ToFloat64(r.Invalid) != 1 ||
			!strings.Contains(logs.String(), "keeping the last good pair") {
			t.Errorf("after %v: %s", bad, logs.String())
		}
	}
	next := installed(t)
	r.Load(&corev1.Secret{Data: next.secret})
	if pair, _ := r.Certificate(nil); !pair.Leaf.Equal(next.served.Leaf) || testutil.ToFloat64(r.Invalid) != 0 ||
		testutil.ToFloat64(r.Expiry) != float64(pair.Leaf.NotAfter.Unix()) {
		t.Error("a good pair was not taken")
	}
}
