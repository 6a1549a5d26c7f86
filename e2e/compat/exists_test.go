package compat_test

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/resolution"
)

// lateWriter passes each part of a response on after a delay.
type lateWriter struct {
	http.ResponseWriter

	parts chan part
}

type part struct {
	written time.Time
	data    []byte
}

func (w lateWriter) Write(data []byte) (int, error) {
	w.parts <- part{time.Now(), bytes.Clone(data)}
	return len(data), nil
}

// delayRequests makes a controller's cache of ResolutionRequests lag, as it does in a busy cluster.
func delayRequests(lag time.Duration) func(http.Handler) http.Handler {
	return func(apiServer http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/resolutionrequests") || r.URL.Query().Get("watch") != "true" {
				apiServer.ServeHTTP(w, r)
				return
			}
			late, delivered := lateWriter{w, make(chan part, 1<<16)}, make(chan struct{})
			go func() {
				defer close(delivered)
				for p := range late.parts {
					time.Sleep(time.Until(p.written.Add(lag)))
					// A failure means that the watcher has gone, which ends the request too.
					_, _ = w.Write(p.data)
					_ = http.NewResponseController(w).Flush()
				}
			}()
			defer func() {
				close(late.parts)
				<-delivered
			}()
			apiServer.ServeHTTP(late, r)
		})
	}
}

func TestAlreadyExists(t *testing.T) {
	const runs = 20
	env := start(t, "v0.41", sandbox.Options{InterceptTekton: delayRequests(3 * time.Second)})
	from := env.AnyOrigin(t)
	submit := func(s *Space, i int) string {
		return s.Submit(PipelineRun(fmt.Sprint("run-", i)).RemoteTask(from.Ref("task"))).Name
	}

	plain := env.Space(t)
	for i := range runs {
		Contains(t, plain.Await(submit(plain, i), Failed).Message, "already exists")
	}
	t.Logf("on plain Tekton, %d of %[1]d runs failed with \"already exists\"", runs)

	env.Install(t)
	s := env.Space(t)
	absorbed := func() float64 {
		return env.Metric(t, "webhook", `usher_admission_requests_total{outcome="patched",route="/mutate/resolutionrequests"}`)
	}
	// Each run makes its second create before the next comes, as above. In a burst Tekton is so slow that its cache catches up.
	for i := range runs {
		before, name := absorbed(), submit(s, i)
		Eventually(t, func() error { return Unless(absorbed() > before, "no second create of %s was absorbed", name) })
	}
	for i := range runs {
		s.Await(fmt.Sprint("run-", i), Succeeded)
	}
	Eventually(t, func() error {
		requests := List(s, resolutionapi.Requests)
		return Unless(len(requests) == runs &&
			!slices.ContainsFunc(requests, (*resolution.Request).IsDuplicate), "%d requests are left", len(requests))
	})
	t.Logf("with usher, %d of %[1]d succeeded, and %v duplicates were absorbed and removed", runs, absorbed())

	t.Run("what usher writes names the version that is served", func(t *testing.T) { checkAPIVersion(t, env, from) })
	t.Run("also where an admin has served v1 by hand, which has no status", func(t *testing.T) {
		up := env.Down(t, "controller", "webhook")
		for _, plural := range []string{"pipelineruns", "taskruns"} {
			env.Exec(t, "kubectl", "patch", "crd", plural+".tekton.dev", "--type=json", "-p",
				`[{"op":"add","path":"/spec/versions/1/served","value":true}]`)
		}
		up()
		Contains(t, env.Exec(t, "kubectl", "api-versions").Stdout, cluster.TektonV1+"\n")
		checkAPIVersion(t, env, from)
	})
}

func checkAPIVersion(t *testing.T, env *Cluster, from Origin) {
	t.Helper()
	s := env.Space(t, Strict)
	s.Control("remote", "selector: {matchLabels: {"+v1alpha1.LabelPipeline+": remote}}, strategy: Queue")
	s.Submit(PipelineRun("first").RemotePipeline(from.Ref("pipeline")), PipelineRun("second").RemotePipeline(from.Ref("pipeline")))
	s.Await("second", Succeeded)
	Contains(t, s.AwaitEvent("second", "Released"), "took a slot")
	Same(t, "the number of requests, which usher and Tekton share",
		len(slices.DeleteFunc(List(s, resolutionapi.Requests), (*resolution.Request).IsDuplicate)), 2)
	owners := s.Kubectl("get", "resolutionrequests", "-o", "jsonpath={..ownerReferences[*].apiVersion}").Stdout
	subjects := s.Kubectl("get", "events", "--field-selector=source=usher", "-o", "jsonpath={..involvedObject.apiVersion}").Stdout
	Same(t, "the owners' API versions", strings.Join(slices.Compact(strings.Fields(owners)), " "), cluster.TektonV1beta1)
	Same(t, "the API versions in Events", strings.Join(slices.Compact(strings.Fields(subjects)), " "), cluster.TektonV1beta1)
	Contains(t, s.Usher("doctor").Stdout, "Tekton v0.41.0 (tekton.dev/v1beta1)", "ok    webhook")
}
