package bench_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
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
	pair, err := certs.Authority{
		DNSName: "hook." + s.Name + ".svc", Lifetime: time.Hour, CALifetime: time.Hour,
	}.Advance(nil, certs.Trust{}, time.Now())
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
		hook.ClientConfig.Service.Port = new(int32(8443))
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
	env := start(b)
	ordinary, strict, plain := governedSpace(b, env), governedSpace(b, env, Strict), env.Space(b, PlainTekton)
	// Where no control holds the run, a strict namespace reads the controls live.
	strictUnheld := env.Space(b, Strict)
	_, patch := newReview(b, ordinary.Name, small).held(b, usherHandler(b, env))
	fixed := fixedSpace(b, env, patch)
	// On so few cores, what controllers do about one run would be billed to the next create.
	env.Process("tekton-controller").Freeze()
	env.Scale(b, "controller", 0)

	order := rand.New(rand.NewPCG(1, 1))
	rounds := 0
	measure := func(size, creates int, apart time.Duration, spaces ...*Space) map[*Space]samples {
		taken := map[*Space]samples{}
		for range creates {
			rounds++
			builder := governed(b, fmt.Sprint("run-", rounds), size)
			for _, i := range order.Perm(len(spaces)) {
				time.Sleep(apart)
				s, start := spaces[i], time.Now()
				r := s.Submit(builder)
				taken[s] = append(taken[s], time.Since(start))
				Must(b, Unless(r.Held() == (s != plain && s != strictUnheld), "run %s is held: %t", r.Key(), r.Held()))
			}
		}
		return taken
	}
	taken := measure(small, 600, 0, ordinary, fixed, strict, plain)
	compare("create, 1.5 KB: usher / plain Tekton", taken[ordinary], taken[plain], 1.35)
	compare("create, 1.5 KB: usher / fixed patch", taken[ordinary], taken[fixed], 1.1)
	compare("create, 1.5 KB: strict / ordinary", taken[strict], taken[ordinary], 1.2)
	// The API server asks etcd how current its cache is at most once in 100 ms. A live list that comes sooner waits for that.
	taken = measure(small, 150, pause, ordinary, strictUnheld)
	compare("create, 1.5 KB: strict and not held / ordinary", taken[strictUnheld], taken[ordinary], 1.2)
	note("create, 1.5 KB: strict and not held, back to back", "%s", short(measure(small, 50, 0, strictUnheld)[strictUnheld].median()))
	taken = measure(medium, 200, 0, ordinary, fixed, plain)
	compare("create, 20 KB: usher / plain Tekton", taken[ordinary], taken[plain], 1.22)
	compare("create, 20 KB: usher / fixed patch", taken[ordinary], taken[fixed], 1.1)
	added := float64(taken[ordinary].median() - taken[plain].median())
	note("create, 20 KB: the API server's share of what usher adds", "%.0f%%", 100*float64(taken[fixed].median()-taken[plain].median())/added)
	note("memory: webhook after those creates", "%s", largest(b, env, "webhook"))
}
