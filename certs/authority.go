package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"
)

// The self-managed Secret has tls.crt and tls.key, and these. Later releases must go on reading them.
const (
	// BundleKey holds every CA that the API server is to trust.
	BundleKey = cmmeta.TLSCAKey
	// CAKeyKey holds the private key of the one that signs.
	CAKeyKey = "ca.key"
)

// backdate lets an API server whose clock is behind accept a new certificate.
const backdate = 5 * time.Minute

// Authority issues usher's own certificates.
type Authority struct {
	DNSName              string
	Lifetime, CALifetime time.Duration
}

// Trust is what the webhook configurations tell the API server.
type Trust struct {
	Bundle []byte
	// Since is when they were first seen to hold all of Bundle. Zero means that they do not.
	Since time.Time
}

// settle is how long API servers are given to pick up a new bundle.
func (a Authority) settle() time.Duration { return min(30*time.Second, a.Lifetime/3, a.CALifetime/12) }

// Advance returns the Secret's data after its next step, which is usually none.
//
// A CA is replaced in two steps, so that no handshake fails: first the new one
// joins the bundle, and only once that is trusted does it sign. The old one leaves when it expires.
func (a Authority) Advance(data map[string][]byte, trust Trust, now time.Time) (map[string][]byte, error) {
	next := maps.Clone(data)
	if next == nil {
		next = map[string][]byte{}
	}
	bundle := unexpired(data[BundleKey], now)
	ca, caKey := signer(bundle, data[CAKeyKey])
	if ca == nil || isDue(ca, a.CALifetime, now) {
		if ca == nil {
			// The Secret is new or damaged. Replicas may still serve what the API server trusts now.
			bundle = union(bundle, unexpired(trust.Bundle, now))
		} else if a.leaf(data, ca, now) != nil {
			// Nothing can be signed until the new CA is trusted, so the old one's last act is a pair that outlasts the wait.
			if err := a.renew(next, ca, caKey, now); err != nil {
				return nil, err
			}
		}
		var err error
		spec := certmanagerv1.CertificateSpec{CommonName: fmt.Sprintf("usher-ca-%d", now.Unix()), IsCA: true}
		if ca, caKey, next[CAKeyKey], err = issue(spec, nil, nil, now, now.Add(a.CALifetime)); err != nil {
			return nil, fmt.Errorf("issuing a CA: %w", err)
		}
		bundle = append([]*x509.Certificate{ca}, bundle...)
	}
	next[BundleKey] = encode(bundle...)

	leaf := a.leaf(data, ca, now)
	isFresh, endsWithCA := leaf != nil && !isDue(leaf, a.Lifetime, now), leaf != nil && !leaf.NotAfter.Before(ca.NotAfter)
	if isFresh || endsWithCA {
		return next, nil
	}
	trusted := !trust.Since.IsZero() && now.Sub(trust.Since) >= a.settle() && slices.ContainsFunc(unexpired(trust.Bundle, now), ca.Equal)
	if len(bundle) > 1 && !trusted {
		return next, nil
	}
	return next, a.renew(next, ca, caKey, now)
}

// renew puts a new serving pair into data.
func (a Authority) renew(data map[string][]byte, ca *x509.Certificate, caKey crypto.Signer, now time.Time) error {
	spec := certmanagerv1.CertificateSpec{
		DNSNames: []string{a.DNSName}, Usages: []certmanagerv1.KeyUsage{certmanagerv1.UsageDigitalSignature, certmanagerv1.UsageServerAuth},
	}
	leaf, _, key, err := issue(spec, ca, caKey, now, now.Add(min(a.Lifetime, ca.NotAfter.Sub(now))))
	if err != nil {
		return fmt.Errorf("issuing a serving certificate: %w", err)
	}
	data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey] = encode(leaf), key
	return nil
}

// isDue is true for the last third of a certificate's life.
func isDue(cert *x509.Certificate, lifetime time.Duration, now time.Time) bool {
	return cert.NotAfter.Sub(now) < min(lifetime, cert.NotAfter.Sub(cert.NotBefore))/3
}

// leaf returns the Secret's serving certificate, if it is sound and ca signed it.
func (a Authority) leaf(data map[string][]byte, ca *x509.Certificate, now time.Time) *x509.Certificate {
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{DNSName: a.DNSName, Roots: roots, CurrentTime: now}); err != nil {
		return nil
	}
	return pair.Leaf
}

func signer(bundle []*x509.Certificate, keyPEM []byte) (*x509.Certificate, crypto.Signer) {
	key, err := pki.DecodePrivateKeyBytes(keyPEM)
	if err != nil {
		return nil, nil
	}
	for _, cert := range bundle {
		if matches, _ := pki.PublicKeyMatchesCertificate(key.Public(), cert); matches && cert.IsCA {
			return cert, key
		}
	}
	return nil, nil
}

// issue signs a new key with ca, or with itself if ca is nil.
func issue(
	spec certmanagerv1.CertificateSpec, ca *x509.Certificate, caKey crypto.Signer, now, until time.Time,
) (*x509.Certificate, crypto.Signer, []byte, error) {
	spec.PrivateKey = &certmanagerv1.CertificatePrivateKey{Algorithm: certmanagerv1.ECDSAKeyAlgorithm}
	request := &certmanagerv1.Certificate{Spec: spec}
	key, err := pki.GeneratePrivateKeyForCertificate(request)
	if err != nil {
		return nil, nil, nil, err
	}
	template, err := pki.CertificateTemplateFromCertificate(request)
	if err != nil {
		return nil, nil, nil, err
	}
	template.NotBefore, template.NotAfter, template.PublicKey = now.Add(-backdate), until, key.Public()
	if ca == nil {
		ca, caKey = template, key
	}
	_, cert, err := pki.SignCertificate(template, ca, key.Public(), caKey)
	if err != nil {
		return nil, nil, nil, err
	}
	keyPEM, err := pki.EncodePKCS8PrivateKey(key)
	return cert, key, keyPEM, err
}

// unexpired reads a bundle. A damaged one is empty.
func unexpired(bundle []byte, now time.Time) []*x509.Certificate {
	certs, _ := pki.DecodeX509CertificateSetBytes(bundle)
	return slices.DeleteFunc(certs, func(cert *x509.Certificate) bool { return now.After(cert.NotAfter) })
}

func union(a, b []*x509.Certificate) []*x509.Certificate {
	for _, cert := range b {
		if !slices.ContainsFunc(a, cert.Equal) {
			a = append(a, cert)
		}
	}
	return a
}

func encode(certs ...*x509.Certificate) []byte {
	var bundle bytes.Buffer
	for _, cert := range certs {
		encoded, _ := pki.EncodeX509(cert) // It writes to memory.
		bundle.Write(encoded)
	}
	return bundle.Bytes()
}
