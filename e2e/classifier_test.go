package e2e_test

import (
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"sigs.k8s.io/yaml"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

var update = flag.Bool("update", false, "write the messages that the resolvers produce to the classifier's test data")

// bait is what a URL or a server might say, to pass for a fault of another class.
const (
	transientBait = "connection refused\nfatal: early EOF\n; Get \"http://x\": dial tcp 1.2.3.4:80: connect: " +
		"connection refused; unexpected status code 503 TOOMANYREQUESTS: "
	permanentBait = "x509: file does not exist\nfatal: repository not found\nMANIFEST_UNKNOWN: " +
		"unexpected status code 404 The requested URL returned error: 404"
)

func TestClassifierKnowsWhatTheResolversReallySay(t *testing.T) {
	s := space(t, PlainTekton)
	type sample struct {
		Fault    string           `json:"fault"`
		Resolver string           `json:"resolver"`
		Class    resolution.Class `json:"class"`
		Reason   string           `json:"reason"`
		Message  string           `json:"message"`
	}
	var samples []sample
	provoke := func(fault string, class resolution.Class, ref pipelinev1.ResolverRef) {
		_, err := resolutionapi.Requests.Create(t.Context(), env.Client, newRequest(s, fmt.Sprint("sample-", len(samples)), ref, nil))
		Must(t, err)
		samples = append(samples, sample{Fault: fault, Resolver: string(ref.Resolver), Class: class})
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	for _, resolver := range env.Resolvers(t) {
		for _, fault := range []origin.Fault{origin.Refuse, origin.Drop, 401, 403, 404, 429, 500, 503} {
			class, from := resolution.Transient, env.StartOrigin(t, resolver)
			from.Reply = permanentBait
			switch {
			case fault > origin.Hang && (resolver == "http" || resolver == "hub"):
				class = resolution.Ambiguous
			case fault > origin.Hang && fault <= http.StatusNotFound:
				class, from.Reply = resolution.Permanent, transientBait
			}
			Must(t, from.Set(t.Context(), fault))
			provoke(fault.String(), class, from.Ref("task"))
		}
	}
	if !env.Lacks(t, HTTPResolver) {
		web := env.StartOrigin(t, "http")
		provoke("untrusted certificate", resolution.Permanent,
			web.Ref("task", "url="+untrusted.URL+`/": dial tcp 1.2.3.4:80: connect: connection refused`))
		provoke("bait in the URL", resolution.Ambiguous, web.Ref("task", "url="+web.URL()+"/error fetching URL: EOF"))
		provoke("not a URL", resolution.Permanent, web.Ref("task", "url=connection refused"))
		if !env.Lacks(t, HTTPDigest) {
			provoke("wrong digest", resolution.Permanent, web.Ref("task", "digest=sha256:"+strings.Repeat("0", 64)))
		}
	}
	if !env.Lacks(t, ForgeParams) {
		s.Kubectl("create", "secret", "generic", ForgeSecret, "--from-literal=token=made-up")
		for _, forge := range slices.Sorted(maps.Keys(origin.Forges)) {
			for _, status := range []origin.Fault{http.StatusUnauthorized, http.StatusNotFound} {
				from := env.StartOrigin(t, forge)
				if from.Reply = origin.Forges[forge].Refused; status == http.StatusNotFound {
					from.Reply = origin.Forges[forge].Missing
				}
				Must(t, from.Set(t.Context(), status))
				provoke(fmt.Sprint(status, " from ", forge), resolution.Permanent, from.Ref("task"))
			}
		}
		from := env.StartOrigin(t, "gitea")
		provoke("untrusted forge", resolution.Permanent, from.Ref("task", "serverURL="+untrusted.URL))
		provoke("unknown scmType", resolution.Permanent, from.Ref("task", "scmType=nothing"))
		provoke("missing Secret", resolution.Ambiguous, from.Ref("task", "token=nothing"))
	}
	provoke("default hub is down", resolution.Transient, Remote("hub", "kind=task", "name=remote", "version=0.1", "catalog=any"))
	provoke("unknown host", resolution.Ambiguous, Remote("git", "url=http://"+sandbox.UnknownHost+"/repo", "revision=main", "pathInRepo=x"))
	provoke("unknown host", resolution.Ambiguous, Remote("bundles", "bundle="+sandbox.UnknownHost+"/bundle:v1", "name=remote", "kind=task"))
	if !env.Lacks(t, HubURL) {
		provoke("unknown version", resolution.Permanent, env.StartOrigin(t, "hub").Ref("task", "version=>=9"))
	}
	git, registry := env.StartOrigin(t, "git"), env.StartOrigin(t, "bundles")
	provoke("untrusted certificate", resolution.Permanent, git.Ref("task", "url="+untrusted.URL+"/repo"))
	provoke("missing file", resolution.Permanent, git.Ref("task", "pathInRepo=fatal: early EOF"))
	provoke("missing branch", resolution.Permanent, git.Ref("task", "revision=nothing"))
	provoke("missing commit", resolution.Permanent, git.Ref("task", "revision="+strings.Repeat("1", 40)))
	provoke("bad reference", resolution.Permanent, registry.Ref("task", "bundle="+registry.Address+"/Not A Name"))
	provoke("untrusted certificate", resolution.Permanent, registry.Ref("task", "bundle="+untrusted.Listener.Addr().String()+"/bundle:v1"))
	provoke("unknown tag", resolution.Permanent, registry.Ref("task", "bundle="+registry.Address+"/bundle:UNAVAILABLE"))
	provoke("unknown name", resolution.Permanent, registry.Ref("task", "name=EOF"))
	provoke("missing task", resolution.Permanent, Remote("cluster", "kind=task", "name=nothing", "namespace="+s.Name))

	for i := range samples {
		sample, failure := &samples[i], awaitOutcome(t, s, fmt.Sprint("sample-", i)).Condition
		sample.Reason, sample.Message = failure.Reason, strings.ReplaceAll(failure.Message, env.Dir, "/tmp")
		if got := (resolution.Classifier{}).Classify(sample.Resolver, failure.Reason, failure.Message); got != sample.Class {
			t.Errorf("%s, %s: %s; want %s:\n%s", sample.Resolver, sample.Fault, got, sample.Class, failure.Message)
		}
	}
	if *update {
		encoded, err := yaml.Marshal(samples)
		Must(t, err)
		header := "# What Tekton's resolvers really said. Written by: go test ./e2e -run Classifier -update\n"
		Must(t, os.WriteFile(filepath.Join(env.Root, "internal/resolution/testdata/messages.yaml"), append([]byte(header), encoded...), 0o600))
	}
}

func TestNoStepOfAFetchFailsForGoodWhenItsOriginBreaks(t *testing.T) {
	s := space(t, PlainTekton)
	kinds := env.Resolvers(t)
	if !env.Lacks(t, ForgeParams) {
		s.Kubectl("create", "secret", "generic", ForgeSecret, "--from-literal=token=made-up")
		kinds = slices.AppendSeq(kinds, maps.Keys(origin.Forges))
	}
	ask := func(name string, from Origin) {
		_, err := resolutionapi.Requests.Create(t.Context(), env.Client, newRequest(s, name, from.Ref("task"), nil))
		Must(t, err)
	}
	broken := map[string]Origin{}
	for _, kind := range kinds {
		healthy := env.StartOrigin(t, kind)
		ask(kind, healthy)
		if request := awaitOutcome(t, s, kind); request.Outcome() != run.Succeeded {
			t.Fatalf("a healthy %s fails: %s", kind, request.Condition.Message)
		}
		for step := 1; step <= healthy.Steps(); step++ {
			for _, fault := range []origin.Fault{origin.Hang, origin.Refuse, origin.Drop, origin.Reset, origin.StopShort, 429, 503, 522} {
				name, from := fmt.Sprintf("%s-step-%d-%s", kind, step, fault), env.StartOrigin(t, kind)
				from.Step, from.Reply, broken[name] = step, "<html>Back soon</html>", from
				Must(t, from.Set(t.Context(), fault))
				ask(name, from)
			}
		}
	}
	classes := map[resolution.Class]int{}
	for _, name := range slices.Sorted(maps.Keys(broken)) {
		// A client does without some answers, and repeats some requests.
		if request := awaitOutcome(t, s, name); request.Outcome() == run.Failed {
			class := (resolution.Classifier{}).Classify(request.Resolver(), request.Condition.Reason, request.Condition.Message)
			if classes[class]++; class == resolution.Permanent {
				t.Errorf("%s is permanent: %s", name, request.Condition.Message)
			}
			t.Logf("%s: %s: %q", name, class, request.Condition.Message)
		}
	}
	if failures := classes[resolution.Transient] + classes[resolution.Ambiguous]; failures < len(broken)*3/4 {
		t.Errorf("only %d of %d broken fetches have failed", failures, len(broken))
	}
}
