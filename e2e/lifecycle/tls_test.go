package lifecycle_test

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/certs"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
)

// handshake makes a new connection to each replica, trusting what the API server trusts. Its own
// connections last, so traffic through it would not notice a bad certificate for a long while.
func handshake(t *testing.T) (leaves []*x509.Certificate) {
	t.Helper()
	for _, pod := range env.Pods(t, "webhook") {
		rules, err := cluster.MutatingWebhooks.Get(t.Context(), env.Client, "", config.WebhookConfiguration)
		Must(t, err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(rules.Webhooks[0].ClientConfig.CABundle)
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "usher-webhook.usher.svc"}}
		conn, err := dialer.DialContext(t.Context(), "tcp", pod.Status.PodIP+":10250")
		Must(t, err)
		if secured, ok := conn.(*tls.Conn); ok {
			leaves = append(leaves, secured.ConnectionState().PeerCertificates[0])
		}
		Must(t, conn.Close())
	}
	return leaves
}

// awaitRenewal returns once no replica serves what it does now.
func awaitRenewal(t *testing.T, renew func()) {
	t.Helper()
	old := handshake(t)[0]
	renew()
	Eventually(t, func() error {
		leaves := handshake(t)
		return Unless(!leaves[0].Equal(old) && !leaves[1].Equal(old), "a replica still serves the old certificate")
	})
}

func TestSelfManagedRotationCostsNoAdmission(t *testing.T) {
	// Making a deleted Secret again takes 15 seconds, which the pair that is served meanwhile must outlast.
	env.Install(t)
	env.Install(t, "--set", "certificates.lifetime=20s,certificates.caLifetime=45s")
	defer env.Traffic(t)()
	t.Log("a deleted Secret is made again, with short lives this time")
	awaitRenewal(t, func() { env.Exec(t, "kubectl", "-n", ns, "delete", "secret", "usher-tls", "--wait=false") })
	issuers, serials := sets.New[string](), sets.New[string]()
	Eventually(t, func() error {
		for _, leaf := range handshake(t) {
			issuers.Insert(leaf.Issuer.CommonName)
			serials.Insert(leaf.SerialNumber.String())
		}
		return Unless(len(issuers) >= 2 && len(serials) >= 3, "seen %d CAs and %d certificates", len(issuers), len(serials))
	})
}

func TestCertManagerRenewalCostsNoAdmission(t *testing.T) {
	Must(t, env.InstallCertManager(t.Context()))
	env.Install(t, "--set", "certificates.source=CertManager")
	renew := func(name string) func() {
		// What "cmctl renew" does.
		return func() {
			env.Exec(t, "kubectl", "-n", ns, "patch", "certificate", name, "--subresource=status", "--type=json", "-p",
				`[{"op":"add","path":"/status/conditions/-","value":{"type":"Issuing","status":"True","reason":"ManuallyTriggered","message":"test"}}]`)
		}
	}
	stop := env.Traffic(t)
	awaitRenewal(t, renew("usher-webhook"))
	renew("usher-ca")()
	env.Exec(t, "kubectl", "-n", ns, "wait", "certificate/usher-ca", "--for=jsonpath={.status.revision}=2")
	awaitRenewal(t, renew("usher-webhook"))
	stop()
	examined, _ := env.Run(t.Context(), "", "usher", "doctor", "-n", ns)
	Contains(t, examined.Stdout, "ok    certificate  valid until")

	t.Log("an upgrade can drop rules that the injector has written to")
	env.Install(t, "--set", "certificates.source=CertManager,resolution.mode=Disabled,volumes.mode=Disabled")
	if rules := get(t, "mutatingwebhookconfiguration/"+config.WebhookConfiguration,
		"{.webhooks[*].rules}"); strings.Contains(rules, "resolutionrequests") {
		t.Errorf("the rules are %s", rules)
	}

	t.Log("the admin's own issuer")
	_, err := env.Run(t.Context(), "---\n{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: own}, spec: {ca: {secretName: "+
		"usher-ca}}}", "kubectl", "-n", ns, "create", "-f", "-")
	Must(t, err)
	awaitRenewal(t, func() {
		env.Install(t, "--set", "certificates.source=CertManager,certificates.certManager.issuerRef.name=own")
	})
}

func TestAdminsSecretIsReloadedAndACorruptOneIsNot(t *testing.T) {
	authority := certs.Authority{DNSName: "usher-webhook.usher.svc", Lifetime: time.Hour, CALifetime: time.Hour}
	data, err := authority.Advance(nil, certs.Trust{}, time.Now())
	Must(t, err)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "own"}, Data: data}
	_, err = env.Client.Core.Secrets(secret.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	Must(t, err)
	env.Install(t, "--set", "certificates.source=Secret,certificates.secret.name=own")
	store := func() {
		_, err := env.Client.Core.Secrets(secret.Namespace).Update(t.Context(), secret, metav1.UpdateOptions{})
		Must(t, err)
	}
	defer env.Traffic(t)()

	secret.Data[corev1.TLSPrivateKeyKey] = []byte("garbage")
	store()
	Eventually(t, func() error {
		return Unless(env.Metric(t, "webhook", "usher_certificate_secret_invalid") == 2, "not every replica reports the corrupt Secret")
	})
	Contains(t, env.Logs(t, "webhook"), "keeping the last good pair")
	examined, _ := env.Run(t.Context(), "", "usher", "doctor", "-n", ns)
	Contains(t, examined.Stdout, "FOUND certificate", "no usable pair")

	secret.Data, err = authority.Advance(secret.Data, certs.Trust{}, time.Now())
	Must(t, err)
	awaitRenewal(t, store)
}
