package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	certmanagerv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/kube"
)

// AnnotationSecret names the serving Secret, as namespace/name, on the webhook configurations.
const AnnotationSecret = "usher.tekton.dev/tls-secret" //nolint:gosec // A key's name.

var certificates = kube.Whole[certmanagerv1.Certificate]("/apis/cert-manager.io/v1", "certificates")

// Inspect finds the certificate behind a webhook configuration. It returns when
// that expires, and what is wrong with it, if anything.
func Inspect(
	ctx context.Context, c *kube.Client, configuration metav1.Object, now time.Time,
) (expires time.Time, problem string, err error) {
	if namespace, name, ok := strings.Cut(configuration.GetAnnotations()[certmanagerv1.WantInjectAnnotation], "/"); ok {
		certificate, err := kube.Optional(certificates.Get(ctx, c, namespace, name))
		if certificate == nil {
			return time.Time{}, fmt.Sprintf("cert-manager's Certificate %s/%s does not exist", namespace, name), err
		}
		expires, problem = inspectCertificate(certificate, now)
		return expires, problem, nil
	}
	namespace, name, ok := strings.Cut(configuration.GetAnnotations()[AnnotationSecret], "/")
	if !ok {
		return time.Time{}, "the webhook configuration has lost its annotation " + AnnotationSecret, nil
	}
	secret, err := kube.Optional(c.Core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{}))
	if secret == nil || err != nil {
		return time.Time{}, fmt.Sprintf("Secret %s/%s does not exist", namespace, name), err
	}
	expires, problem = inspectSecret(secret, now)
	return expires, problem, nil
}

func inspectSecret(secret *corev1.Secret, now time.Time) (time.Time, string) {
	pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return time.Time{}, fmt.Sprintf("Secret %s/%s holds no usable pair: %v", secret.Namespace, secret.Name, err)
	}
	return pair.Leaf.NotAfter, overdue(pair.Leaf.NotBefore.Add(backdate), pair.Leaf.NotAfter, now)
}

func inspectCertificate(certificate *certmanagerv1.Certificate, now time.Time) (time.Time, string) {
	status, why := certificate.Status, "cert-manager has not looked at it"
	for _, condition := range status.Conditions {
		if condition.Type != certmanagerv1.CertificateConditionReady {
			continue
		}
		if why = condition.Message; condition.Status == cmmeta.ConditionTrue && status.NotBefore != nil && status.NotAfter != nil {
			return status.NotAfter.Time, overdue(status.NotBefore.Time, status.NotAfter.Time, now)
		}
	}
	return time.Time{}, fmt.Sprintf("Certificate %s/%s is not ready: %s", certificate.Namespace, certificate.Name, why)
}

// overdue speaks up in the last sixth of a certificate's life. Renewal is due with a third left.
func overdue(from, until, now time.Time) string {
	if until.Sub(now) > until.Sub(from)/6 {
		return ""
	}
	return "the serving certificate has not been renewed, and is valid only until " + until.UTC().Format(time.RFC3339)
}
