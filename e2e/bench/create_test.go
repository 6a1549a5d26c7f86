package bench_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/certs"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
)

// The pod only gives the peer an address behind the stand-in proxy, where usher is too.
const fixedService = `
{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 8443}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: hook, labels: {app: hook}}, spec: {containers: [{name: hook, image: none}]}}
`

// fixedSpace is a namespace in which a copy of usher's mutating rules leads to a hook that answers with the patch.
func fixedSpace(b *testing.B, env *Cluster, patch []byte) *Space {
	b.Helper()
	s, dir := env.Space(b, PlainTekton, "fixed=true"), b.TempDir()
	s.Create("---" + fixedService)
	s.Kubectl("wait", "pod/hook", "--for=condition=Ready")
	pair, err := certs.Authority{DNSName: "hook." + s.Name + ".svc", Lifetime: time.Hour, CALifetime: time.Hour}.Advance(nil, certs.Trust{}, time.Now())
	Must(b, err)
	for name, content := range pair {
		Must(b, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	address := s.Kubectl("get", "pod", "hook", "-o", "jsonpath={.status.podIP}").Stdout + ":8443"
	startPeer(b, "hook", address, filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey), string(patch))

	rules, err := cluster.MutatingWebhooks.Get(b.Context(), env.Client, "", config.WebhookConfiguration)
	Must(b, err)
	rules.ObjectMeta = metav1.ObjectMeta{Name: config.WebhookConfiguration + ".fixed"}
	for i := range rules.Webhooks {
		hook := &rules.Webhooks[i]
		hook.ClientConfig.Service.Namespace, hook.ClientConfig.Service.Name, hook.ClientConfig.CABundle = s.Name, "hook", pair["ca.crt"]
		hook.NamespaceSelector.MatchLabels = map[string]string{"fixed": "true"}
		hook.NamespaceSelector.MatchExpressions = slices.DeleteFunc(hook.NamespaceSelector.MatchExpressions,
			func(r metav1.LabelSelectorRequirement) bool { return r.Key == v1alpha1.LabelIgnore })
	}
	_, err = cluster.MutatingWebhooks.Create(b.Context(), env.Client, rules)
	Must(b, err)
	Eventually(b, func() error {
		r, err := governed(b, "probe", small).Create(b.Context(), env.Client.DryRun(), s.Name)
		return Unless(err == nil && r.Held(), "the fixed hook does not answer yet (%v)", err)
	})
	return s
}

func BenchmarkCreate(b *testing.B) {
	const creates = 1000
	env := start(b)
	ordinary, strict, plain := governedSpace(b, env), governedSpace(b, env, Strict), env.Space(b, PlainTekton)
	_, patch := newReview(b, ordinary.Name, small).held(b, usherHandler(b, env))
	spaces := []*Space{ordinary, fixedSpace(b, env, patch), strict, plain}
	// On so few cores, what controllers do about one run would be billed to the next create.
	env.Process("tekton-controller").Kill()
	env.Scale(b, "controller", 0)

	taken, order := make([]samples, len(spaces)), rand.New(rand.NewPCG(1, 1))
	for n := range creates {
		builder := governed(b, fmt.Sprint("run-", n), small)
		for _, i := range order.Perm(len(spaces)) {
			start := time.Now()
			r := spaces[i].Submit(builder)
			taken[i] = append(taken[i], time.Since(start))
			Must(b, Unless(r.Held() == (spaces[i] != plain), "run %s is held: %t", r.Key(), r.Held()))
		}
	}
	within("create: usher / fixed patch, median", taken[0].median(), taken[1].median(), 1.1)
	for i, name := range strings.Split("usher, fixed patch, usher in a strict namespace, plain Tekton", ", ") {
		note("create: "+name, "median %s, p99 %s", short(taken[i].median()), short(taken[i].quantile(0.99)))
	}
}
