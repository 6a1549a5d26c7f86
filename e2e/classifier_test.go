package e2e_test

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	"sigs.k8s.io/yaml"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/resolution"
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
		_, err := cluster.Requests.Create(t.Context(), env.Client, newRequest(s, fmt.Sprint("sample-", len(samples)), ref, nil))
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
	if !env.Lacks(t, HubURL) {
		provoke("unknown version", resolution.Permanent, env.StartOrigin(t, "hub").Ref("task", "version=>=9"))
	}
	git, registry := env.StartOrigin(t, "git"), env.StartOrigin(t, "bundles")
	provoke("untrusted certificate", resolution.Permanent, git.Ref("task", "url="+untrusted.URL+"/repo"))
	provoke("missing file", resolution.Permanent, git.Ref("task", "pathInRepo=fatal: early EOF"))
	provoke("missing branch", resolution.Permanent, git.Ref("task", "revision=nothing"))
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
