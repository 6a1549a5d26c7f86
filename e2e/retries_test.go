package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/resolution"
)

func failing(t *testing.T, from Origin, fault origin.Fault) Origin {
	t.Helper()
	Must(t, from.Set(t.Context(), fault))
	return from
}

// awaitRequests waits until n of the namespace's requests are as wanted, and returns those.
func awaitRequests(t *testing.T, s *Space, n int, what string, is func(*resolution.Request) bool) (found []*resolution.Request) {
	t.Helper()
	Eventually(t, func() error {
		found = slices.DeleteFunc(List(s, resolutionapi.Requests), func(r *resolution.Request) bool { return !is(r) })
		return Unless(len(found) == n, "%d requests are %s; want %d", len(found), what, n)
	})
	return found
}

// messageOf is the whole of a run's message, which its view cuts short.
func messageOf(s *Space, name string) string {
	return s.Kubectl("get", "pipelinerun", name, "-o", "jsonpath={.status.conditions[0].message}").Stdout
}

func isRetried(r *resolution.Request) bool {
	_, retrying := r.Retrying()
	return retrying
}

func TestCancelEndsARunsRetries(t *testing.T) {
	s := space(t)
	dead := failing(t, env.AnyOrigin(t), origin.Refuse)
	s.Control("newest", "selector: {matchLabels: {app: shop}}, strategy: GracefullyCancel")
	s.Submit(PipelineRun("superseded").Label("app=shop").RemoteTask(dead.Ref("task")),
		PipelineRun("stopped").Label("app=other").RemotePipeline(dead.Ref("pipeline")),
		PipelineRun("cancelled").RemoteTask(dead.Ref("task")))
	awaitRequests(t, s, 3, "retried", isRetried)

	s.Submit(PipelineRun("fixed").Label("app=shop"))
	s.Kubectl("patch", "pipelinerun", "stopped", "--type=merge", "-p", `{"spec":{"status":"StoppedRunFinally"}}`)
	s.Kubectl("patch", "pipelinerun", "cancelled", "--type=merge", "-p", `{"spec":{"status":"Cancelled"}}`)
	s.Await("fixed", Succeeded)
	s.Await("stopped", Finished)
	Contains(t, messageOf(s, "stopped"), "connection refused", "the run is ending")
	awaitRequests(t, s, 3, "ended with their runs", endedWithItsRun)
	Contains(t, s.Usher("doctor").Stdout, "no stored run was lost")
}

func TestRunPassesAnOlderOneWhosePipelineCannotBeFetched(t *testing.T) {
	s := space(t, Strict)
	s.Control("remote", "selector: {matchLabels: {tekton.dev/pipeline: remote}}, strategy: Queue")
	down := failing(t, env.AnyOrigin(t), origin.Refuse)
	s.Submit(PipelineRun("broken").RemotePipeline(down.Ref("pipeline")))
	s.Submit(PipelineRun("sound").RemotePipeline(env.AnyOrigin(t).Ref("pipeline")))
	s.Await("sound", Succeeded)
	Same(t, "whether the older run is still held", s.Get("broken").Held(), true)
	Contains(t, s.Usher("queue", "broken").Stdout, "Retrying a fetch from "+down.Address, "refused")
	Must(t, down.Set(t.Context(), origin.Healthy))
	s.Await("broken", Succeeded)
}

func TestOneProbeCarriesManyRunsThroughARateLimit(t *testing.T) {
	const runs = 20
	s := space(t)
	from := env.StartOrigin(t, "http")
	s.Await(s.Submit(PipelineRun("before").RemoteTask(from.Ref("task"))).Name, Succeeded)
	before, began := failing(t, from, http.StatusTooManyRequests).Requests(), time.Now()
	s.Submit(PipelineRun("mistyped").RemoteTask(from.Ref("task", "url=http://"+sandbox.UnknownHost+"/task.yaml")))
	for n := range runs {
		s.Submit(PipelineRun(fmt.Sprint("run-", n)).RemoteTask(from.Ref("task")))
	}
	s.Await("mistyped", Failed)
	Contains(t, messageOf(s, "mistyped"), "no such host", "usher gave up")
	retried := awaitRequests(t, s, runs, "past Tekton's timeout", func(r *resolution.Request) bool {
		return isRetried(r) && time.Since(r.Created) > 62*time.Second
	})
	Contains(t, s.Usher("doctor").Stdout, "FOUND resolution", "Origin "+from.Address, fmt.Sprint(runs, " requests in retry"))
	probes, fetches := 0, from.Requests()-before
	for _, r := range retried {
		probes += r.Attempt() - 1
	}
	t.Logf("%d probes, and %d requests to the origin", probes, fetches)
	// The first probes come sooner, and the later ones after twice the initial backoff.
	if most := 2 + int(time.Since(began)/(6*time.Second)); probes > most {
		t.Errorf("want at most %d probes", most)
	}
	// Tekton's resolver repeats a few fetches, when its cache lags behind a write.
	if fetches > 3*runs+2*probes+runs/2 {
		t.Error("want about 3 requests a run, and 2 a probe")
	}

	Must(t, from.Set(t.Context(), origin.Healthy))
	for n := range runs {
		s.Await(fmt.Sprint("run-", n), Succeeded)
	}
	awaitRequests(t, s, 0, "paused", func(r *resolution.Request) bool { return r.Paused })
}

func TestRequestsOnAHangingOriginLetGoOfTheResolversWorkers(t *testing.T) {
	const runs = 6
	s := space(t)
	from := failing(t, env.AnyOrigin(t), origin.Hang)
	for n := range runs {
		s.Submit(PipelineRun(fmt.Sprint("run-", n)).RemoteTask(from.Ref("task")))
	}
	awaitRequests(t, s, runs-1, "paused", func(r *resolution.Request) bool { return r.Paused })

	t.Log("the fetches that hang end, and only the probe starts again")
	from.Close()
	Must(t, from.Set(t.Context(), origin.Hang))
	Eventually(t, func() error { return Unless(from.Hanging() == 1, "%d fetches hang", from.Hanging()) })
	from.Close()
	Must(t, from.Set(t.Context(), origin.Healthy))
	for n := range runs {
		s.Await(fmt.Sprint("run-", n), Succeeded)
	}
}

func TestFailureOfARequestThatWasPausedIsKept(t *testing.T) {
	s := space(t)
	from := env.StartOrigin(t, "http")
	s.Await(s.Submit(PipelineRun("before").RemoteTask(from.Ref("task"))).Name, Succeeded)
	failing(t, from, http.StatusServiceUnavailable)
	s.Submit(PipelineRun("stopped").RemoteTask(from.Ref("task")))
	awaitRequests(t, s, 1, "known and tried again", func(r *resolution.Request) bool { return r.Generation > 1 && r.Attempt() > 1 })
	s.Kubectl("patch", "pipelinerun", "stopped", "--type=merge", "-p", `{"spec":{"status":"StoppedRunFinally"}}`)
	s.Await("stopped", Finished)
	Contains(t, messageOf(s, "stopped"), "is not found", "the run is ending")

	// Tekton has dealt with the failure by the time that it has dealt with a later request.
	Must(t, from.Set(t.Context(), origin.Healthy))
	s.Await(s.Submit(PipelineRun("after").RemoteTask(from.Ref("task"))).Name, Succeeded)
	ended := awaitRequests(t, s, 1, "ended with its run", endedWithItsRun)[0]
	Same(t, "the generation that counts as observed",
		s.Kubectl("get", "resolutionrequest", ended.Name, "-o", "jsonpath={.status.observedGeneration}").Stdout, fmt.Sprint(ended.Generation))
}

// countingPolicy lets every Task of a namespace through, and has the API server count it.
const countingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [tekton.dev], apiVersions: ["*"], resources: [tasks], operations: [CREATE]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Audit]}
`

func TestRunInRetryHasTektonValidateNoneOfItsOtherTasks(t *testing.T) {
	s := space(t)
	env.Needs(t, PollingOfResolvingRuns)
	s.Create(fmt.Sprintf(countingPolicy, s.Name))
	validations := func() float64 {
		return env.APIServerMetric(t, "apiserver_validating_admission_policy_check_total", `policy="`+s.Name+`"`)
	}
	up, alsoUp, down := env.AnyOrigin(t), env.AnyOrigin(t), failing(t, env.AnyOrigin(t), origin.Refuse)
	b := PipelineRun("run").RemoteTask(up.Ref("task"))
	for i, from := range []Origin{alsoUp, down} {
		b.Spec.PipelineSpec.Tasks = append(b.Spec.PipelineSpec.Tasks,
			pipelinev1.PipelineTask{Name: fmt.Sprint("task-", i), TaskRef: &pipelinev1.TaskRef{ResolverRef: from.Ref("task")}})
	}
	s.Submit(b)
	awaitAttempt := func(n int) {
		awaitRequests(t, s, 1, "at a later attempt", func(r *resolution.Request) bool { return r.Attempt() >= n })
	}
	awaitAttempt(4) // Some twenty seconds into the retry, so long after the deferral.
	before, fetches := validations(), up.Requests()
	awaitAttempt(5)
	Same(t, "the number of dry runs between two attempts", validations()-before, 0)

	Must(t, down.Set(t.Context(), origin.Healthy))
	s.Await("run", Succeeded)
	Same(t, "the number of fetches from the healthy origin", up.Requests(), fetches)
	if validations() == before {
		t.Error("the policy has not counted the dry runs with which the run started")
	}
}

func TestRunOutlivesItsForgeAndALateSecret(t *testing.T) {
	s := space(t)
	forges := map[string]Origin{}
	for forge, fault := range map[string]origin.Fault{"gitea": 503, "bitbucketserver": 503, "gitlab": 522} {
		forges[forge] = failing(t, env.StartOrigin(t, forge), fault)
		s.Submit(PipelineRun(forge).RemoteTask(forges[forge].Ref("task")))
	}
	Contains(t, s.AwaitEvent("gitea", "ResolutionWaiting"), "cannot get API token")
	s.Kubectl("create", "secret", "generic", ForgeSecret, "--from-literal=token=made-up")
	awaitRequests(t, s, len(forges), "turned away by their forge", func(r *resolution.Request) bool {
		retry, retrying := r.Retrying()
		return retrying && retry.Record.Symptom != resolution.MissingSecret
	})
	for _, from := range forges {
		Must(t, from.Set(t.Context(), origin.Healthy))
	}
	for forge := range forges {
		s.Await(forge, Succeeded)
	}
}

func TestRetryIsExplainedWithoutItsCredentials(t *testing.T) {
	s := space(t)
	env.Needs(t, StepActions)
	from := env.StartOrigin(t, "http")
	step := from.Ref("stepaction", "url=http://user:s3cr3t@"+from.Address+"/stepaction.yaml?token=s3cr3t")
	// A reference that has worked is retried for longer than the questions below take.
	s.Await(s.Submit(PipelineRun("earlier").RemoteStep(step)).Name, Succeeded)
	Must(t, from.Set(t.Context(), http.StatusNotFound))
	s.Submit(PipelineRun("run").RemoteStep(step))
	s.AwaitEvent("run", "ResolutionRetried")
	_, described, _ := strings.Cut(s.Kubectl("describe", "pipelinerun", "run").Stdout, "Events:")
	queue, doctor := s.Usher("queue", "run").Stdout, s.Usher("doctor").Stdout
	Contains(t, described, "attempt 2, and usher gives up by 20", "stepaction.yaml")
	Contains(t, queue, "attempt ", "usher gives up by 20", "stepaction.yaml")
	Contains(t, doctor, "Origin "+from.Address, "stepaction.yaml")
	var records string
	for _, request := range List(s, resolutionapi.Requests) {
		records += fmt.Sprint(request.StatusAnnotations)
	}
	Contains(t, records, "stepaction.yaml")
	for where, text := range map[string]string{
		"the Events": described, "usher queue": queue + s.Usher("queue", "run", "-o", "json").Stdout, "usher doctor": doctor,
		"the record": records, "the logs": env.Logs(t, "webhook") + env.Logs(t, "controller"),
	} {
		Same(t, "whether a credential is in "+where, strings.Contains(text, "s3cr3t"), false)
	}
}

func endedWithItsRun(r *resolution.Request) bool { return r.Ending() == resolution.RunEnding }
