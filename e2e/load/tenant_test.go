package load_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// careless is a tenant's namespace. Once the test ends, no process of usher's may have passed its memory limit, and another
// tenant's run is still held.
func careless(t *testing.T) *Space {
	t.Helper()
	s, neighbour := env.Space(t), env.Space(t)
	neighbour.Control("one", "strategy: Queue, mode: Paused")
	t.Cleanup(func() {
		admitted, err := PipelineRun("any").Create(context.Background(), env.Client.DryRun(), neighbour.Name)
		Must(t, err)
		Same(t, "whether the neighbour's run is held", admitted.Held(), true)
		env.AwaitRollout(t)
		Must(t, env.Harm())
		Same(t, "the pods that have restarted", fmt.Sprint(env.Restarts(t)), "[]")
	})
	return s
}

func TestRunWhoseParametersMultiplyIsRefused(t *testing.T) {
	s := careless(t)
	repeated := PipelineRun("repeated").Param("p="+strings.Repeat("x", 100<<10)).Claim("data", strings.Repeat("$(params.p)", 3000))
	_, err := repeated.Create(t.Context(), env.Client.DryRun(), s.Name)
	Contains(t, fmt.Sprint(err), "more than the limit of 256 KiB")

	many := PipelineRun("many").Param("list=")
	many.Spec.Params[0].Value.Type, many.Spec.Params[0].Value.ArrayVal = "array", strings.Fields(strings.Repeat("claim ", 3000))
	for i := range 300 {
		many.Claim(fmt.Sprint("w", i), fmt.Sprintf("$(params.list[%d])", i))
	}
	admitted, err := many.Create(t.Context(), env.Client.DryRun(), s.Name)
	Must(t, err)
	Contains(t, admitted.Annotations[v1alpha1.AnnotationAffinityPlan], `"w0":"w299"`)
}

func TestControlWithAHugeSelectorIsRefusedOrSaysSo(t *testing.T) {
	s := careless(t)
	values := make([]string, 100_000)
	for i := range values {
		values[i] = fmt.Sprint("v", i)
	}
	huge := func(name string) string {
		return fmt.Sprintf(`{"apiVersion":"tekton.dev/v1alpha1","kind":"ConcurrencyControl","metadata":{"name":%q},`+
			`"spec":{"selector":{"matchExpressions":[{"key":"k","operator":"In","values":["%s"]}]}}}`, name, strings.Join(values, `","`))
	}
	s.Refused(huge("refused"), []string{"create", "-f", "-"}, "it has 100000 values, and the limit is 1000")

	t.Log("some were stored before the limit, or while the webhook was down")
	up := env.Down(t, "webhook")
	for i := range 12 {
		s.Create(huge(fmt.Sprint("stored-", i)))
	}
	up()
	status := s.AwaitControl("stored-11", "observed", func(v1alpha1.ControlStatus) bool { return true })
	Contains(t, status.Conditions[0].Message, "governs nothing", "the limit is 1000")
	s.Submit(PipelineRun("own"))
	s.Kubectl("delete", "cc", "--all")
}

func TestRemotePipelineWhoseAliasesMultiplyHoldsUpNothing(t *testing.T) {
	env.Needs(t, HTTPResolver)
	s := careless(t)
	aliased := "apiVersion: tekton.dev/v1\nkind: Pipeline\nmetadata: {name: aliased}\ns: &s " +
		strings.Repeat("x", 95<<10) + "\nl: [" + strings.Repeat("*s, ", 2000) + "]\n"
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, aliased) }))
	defer origin.Close()
	s.Control("one", "strategy: Queue, groupBy: [tekton.dev/pipeline]")
	s.Submit(PipelineRun("remote").RemotePipeline(Remote("http", "url="+origin.URL)))
	Same(t, "the reason that Tekton gives", s.Await("remote", Failed).Reason, "CouldntGetPipeline")
}

func manyDefaults(n int) string {
	params := make([]string, n)
	for i := range params {
		params[i] = fmt.Sprintf(`{"name":"p%d","default":%q}`, i, strings.Repeat("x", 400))
	}
	return strings.Join(params, ",")
}

func trustWebhook(t *testing.T) *tls.Config {
	t.Helper()
	secret, err := env.Client.Core.Secrets(sandbox.UsherNamespace).Get(t.Context(), "usher-tls", metav1.GetOptions{})
	Must(t, err)
	trusted := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "usher-webhook.usher.svc"}
	trusted.RootCAs.AppendCertsFromPEM(secret.Data["ca.crt"])
	return trusted
}

// postUntilInTime sends a review again if it waited its turn until the timeout, since that depends on the machine's speed.
func postUntilInTime(ctx context.Context, client *http.Client, url string, review []byte) error {
	isLate := func(err error) bool {
		return strings.Contains(err.Error(), "turn did not come in time") || strings.Contains(err.Error(), context.DeadlineExceeded.Error())
	}
	return retry.OnError(wait.Backoff{Steps: 3}, isLate, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(review))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		return Unless(response.StatusCode == http.StatusOK, "%s: %s", response.Status, answer)
	})
}

// The requests go straight to one replica. Through the API server, two cores could not bring them at once.
func TestManyLargeRequestsAtOnceFitInMemory(t *testing.T) {
	s := careless(t)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trustWebhook(t)}}
	defer client.CloseIdleConnections()
	url := "https://" + env.Pods(t, "webhook")[0].Status.PodIP + ":10250/mutate/runs?timeout=30s"

	var labels strings.Builder
	for i := 0; labels.Len() < 1<<20; i++ {
		fmt.Fprintf(&labels, `"%x":"",`, i)
	}
	s.Control("one", "strategy: Queue")
	s.Create(`{"apiVersion":"tekton.dev/v1","kind":"Pipeline","metadata":{"name":"large"},"spec":{"params":[` + manyDefaults(2500) +
		`],"tasks":[{"name":"t","taskRef":{"name":"t"}}]}}`)
	for shape, load := range map[string]struct {
		object   string
		requests int
	}{
		"one long parameter": {`"metadata":{"name":"a"},"spec":{"params":[{"name":"p","value":"` + strings.Repeat("x", 1<<20) + `"}]}`, 300},
		"many empty ones":    {`"metadata":{"name":"a"},"spec":{"params":[` + strings.Repeat("{},", 40_000) + `{}]}`, 300},
		"a large Pipeline":   {`"metadata":{"name":"a"},"spec":{"pipelineRef":{"name":"large"}}`, 300},
		"many short labels":  {`"metadata":{"name":"a","labels":{` + labels.String() + `"z":""}},"spec":{}`, 50},
	} {
		body := []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview",` +
			`"request":{"uid":"u","kind":{"group":"tekton.dev","kind":"PipelineRun"},` +
			`"operation":"CREATE","namespace":"` + s.Name + `","object":{"kind":"PipelineRun",` + load.object + `}}}`)
		var senders errgroup.Group
		for range load.requests {
			senders.Go(func() error { return postUntilInTime(t.Context(), client, url, body) })
		}
		if err := senders.Wait(); err != nil {
			t.Errorf("%s: %v", shape, err)
		}
	}
}

// stall opens connections to each replica, which announce a body and send all but its last bytes.
func stall(t *testing.T, connections, announced, sent int) {
	t.Helper()
	request := fmt.Appendf(nil, "POST /mutate/runs HTTP/1.1\r\nHost: usher\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		announced, strings.Repeat(" ", sent))
	dialer := &tls.Dialer{Config: trustWebhook(t)}
	for _, pod := range env.Pods(t, "webhook") {
		for range connections {
			conn, err := dialer.DialContext(t.Context(), "tcp", pod.Status.PodIP+":10250")
			Must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			_, err = conn.Write(request)
			Must(t, err)
		}
	}
}

func TestCallersThatStallNeitherKillAReplicaNorLetARunPastItsLock(t *testing.T) {
	s := careless(t)
	s.Control("newest", "strategy: Cancel, mode: Paused")
	stall(t, 1000, 128<<10, 128<<10-1)
	Same(t, "whether an ordinary run is held", s.Submit(PipelineRun("small")).Held(), true)
	stall(t, 8, 7<<20, 1)
	Same(t, "whether a large run is held", s.Submit(PipelineRun("large").Param("p="+strings.Repeat("x", 200<<10))).Held(), true)
	s.Kubectl("delete", "pipelineruns", "--all")
}

func withPriority(name, rule string) string {
	return ControlManifest(name, fmt.Sprintf("strategy: Queue, limit: 9, queue: {order: Priority, priority: %q}", rule))
}

func TestStoredRulesThatNeverEndOrFillTheMemoryStopNoQueue(t *testing.T) {
	s, neighbour := careless(t), env.Space(t, Strict)
	neighbour.Create(withPriority("harmless", "labels.exists(key, key == 'urgent') ? 1 : 0"))
	up := env.Down(t, "webhook")
	s.Create(withPriority("memory", "''.matches('(?:"+strings.Repeat("a", 3000)+"){1000}') ? 1 : 0"))
	up()
	s.Create(withPriority("time", "[[1]]"+strings.Repeat(".map(a,[a,a,a,a,a,a,a,a,a,a])", 9)+".all(a, a == a) ? 1 : 0"))
	s.Submit(PipelineRun("own"))
	neighbour.Await(neighbour.Submit(PipelineRun("any")).Name, Succeeded)
	s.Await("own", Succeeded)
	Eventually(t, func() error {
		return Unless(len(s.Events("own", "RuleFailed")) == 2, "the Events are %q", s.Events("own", "RuleFailed"))
	})
	Contains(t, s.AwaitEvent("own", "RuleFailed"), "longer than the limit of 1s", "more than the limit of 48 MiB")

	many := PipelineRun("many-labels")
	for i := range 30_000 {
		many.Label(fmt.Sprintf("%x=", i))
	}
	neighbour.Submit(many)
	Contains(t, neighbour.AwaitEvent("many-labels", "RuleFailed"), "labels has more than the 1000 entries")
	neighbour.Kubectl("delete", "pipelineruns", "--all")
	s.Kubectl("delete", "cc", "--all")
}
