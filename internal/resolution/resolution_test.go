package resolution_test

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const (
	failed   = "ResolutionFailed"
	prefix   = `error getting "Http" "ci/request": `
	refused  = prefix + `error fetching URL: Get "http://x": dial tcp 127.0.0.1:9: connect: connection refused`
	notFound = prefix + `requested URL 'http://x' is not found`
)

// from is how a resolver's failure to fetch begins.
func from(resolver string) string {
	names := map[string]string{"http": "Http", "git": "Git", "hub": "Hub", "bundles": "bundleresolver", "cluster": "Cluster"}
	return `error getting "` + cmp.Or(names[resolver], resolver) + `" "ci/request": `
}

func TestClassifyWhatTheResolversSaid(t *testing.T) {
	data, err := os.ReadFile("testdata/messages.yaml")
	var samples []struct {
		Fault, Resolver, Reason, Message string
		Class                            resolution.Class
	}
	if err != nil || yaml.Unmarshal(data, &samples) != nil || len(samples) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, s := range samples {
		if got := (resolution.Classifier{}).Classify(s.Resolver, s.Reason, s.Message); got != s.Class {
			t.Errorf("%s, %s: got %s; want %s", s.Resolver, s.Fault, got, s.Class)
		}
	}
}

// These faults cannot be provoked on loopback. The messages are put together from the formats in Tekton, Go and git.
func TestClassify(t *testing.T) {
	classifier := resolution.Classifier{{Resolver: "vault", Match: regexp.MustCompile(`^sealed`), Class: resolution.Ambiguous}}
	for _, tc := range []struct {
		resolver, reason, message string
		want                      resolution.Class
	}{
		{
			"http", failed, prefix + `error fetching URL: Get "https://x": dial tcp: lookup x on 10.0.0.1:53: server misbehaving`,
			resolution.Ambiguous,
		},
		{"http", failed, prefix + `error fetching URL: Get "https://x": net/http: TLS handshake timeout`, resolution.Transient},
		{"http", failed, prefix + `error fetching URL: Get "https://x:99999": dial tcp: address 99999: invalid port`, resolution.Permanent},
		{
			"git", failed, from("git") + "error resolving repository: git clone error: fatal: unable to access 'https://x/': " +
				"Could not resolve host: x: exit status 128", resolution.Ambiguous,
		},
		{"git", failed, from("git") + `clone error: Get "http://x/info/refs": EOF`, resolution.Transient},
		{
			"git", failed, from("git") + `clone error: unexpected client error: unexpected requesting "http://x" status code: 503`,
			resolution.Transient,
		},
		{
			"git", failed, from("git") +
				`clone error: unexpected client error: unexpected requesting "http://x/\" status code: 503" status code: 400`, resolution.Permanent,
		},
		{"git", failed, from("git") + "clone error: repository not found", resolution.Permanent},
		{"git", failed, "context deadline exceeded", resolution.Transient},
		{
			"hub", failed, from("hub") + `fail to fetch Artifact Hub resource: error requesting resource from Hub: Get "https://x": EOF`,
			resolution.Transient,
		},
		{"git", failed, from("git") + "couldn't fetch resource content: Bad Gateway", resolution.Transient},
		{"git", failed, from("git") + "couldn't fetch resource content: Forbidden", resolution.Ambiguous},
		{"git", failed, from("git") + "couldn't fetch resource content: Not Found", resolution.Permanent},
		{
			"bundles", failed, from("bundles") + "cannot retrieve the oci image: GET https://x/v2/: TOOMANYREQUESTS: slow down",
			resolution.Transient,
		},
		{"bundles", failed, from("bundles") + "cannot retrieve the oci image: GET https://x/v2/: DENIED: UNAVAILABLE: ", resolution.Permanent},
		{"bundles", failed, from("bundles") + "cannot retrieve the oci image: GET https://x/v2/: INTERNAL_ERROR: DENIED: ", resolution.Ambiguous},
		{"cluster", failed, from("cluster") + "etcdserver: request timed out", resolution.Transient},
		{"cluster", failed, from("cluster") + "unexpected error when reading response body. Please retry.", resolution.Transient},
		{"cluster", failed, from("cluster") + "stream error when reading response body, may be caused", resolution.Transient},
		{"git", failed, `error updating resource request "ci/r" with data: Internal error occurred`, resolution.Transient},
		{"git", failed, `error updating resource request "ci/r" with data: etcdserver: request is too large`, resolution.Permanent},
		{"git", resolution.ReasonTimedOut, "", resolution.Transient},
		{"vault", resolution.ReasonTimedOut, "", resolution.Ambiguous},
		{"vault", failed, from("vault") + "sealed for now", resolution.Ambiguous},
		{"other", failed, from("other") + "sealed for now", resolution.Permanent},
		{"vault", failed, from("vault") + `reading secret: Get "https://x": EOF`, resolution.Transient},
	} {
		if got := classifier.Classify(tc.resolver, tc.reason, tc.message); got != tc.want {
			t.Errorf("%s: got %s; want %s", tc.message, got, tc.want)
		}
	}
}

// The first are the words of the curl in Tekton's own image, which the sandbox's resolver does not use.
func TestClassifyWhatGitSaysElsewhere(t *testing.T) {
	const access = "fatal: unable to access 'https://x/': "
	for want, complaints := range map[resolution.Class][]string{
		resolution.Transient: {
			access + "TLS connect error: error:0A000126:SSL routines::unexpected eof while reading",
			access + "TLS connect error: error:00000000:lib(0)::reason(0)",
			access + "Error in the HTTP2 framing layer",
			access + "Could not connect to server",
			access + "The requested URL returned error: 522",
			"error: RPC failed; curl 16 Error in the HTTP2 framing layer",
			"error: RPC failed; curl 35 TLS connect error",
			"ssh: connect to host x port 22: Connection refused",
		},
		resolution.Ambiguous: {access + "A wording that is yet to come", "fatal: something new", "ssh: Could not resolve hostname x"},
		resolution.Permanent: {
			access + "SSL certificate problem: self-signed certificate",
			access + "SSL: no alternative certificate subject name matches target hostname 'x'",
			"git@x: Permission denied (publickey).\nfatal: Could not read from remote repository.",
			"Host key verification failed.\nfatal: Could not read from remote repository.",
		},
	} {
		for _, complaint := range complaints {
			message := from("git") + "error resolving repository: git clone error: Cloning into 'x'...\n" + complaint + ": exit status 128"
			if got := (resolution.Classifier{}).Classify("git", failed, message); got != want {
				t.Errorf("%s: got %s; want %s", complaint, got, want)
			}
		}
	}
}

func TestFailureIsFinalOnlyFromTheRequestsOwnResolver(t *testing.T) {
	const invalid = `invalid resource request "ci/request": `
	for author, messages := range map[string][]string{
		"git": {invalid + "missing required git resolver params: pathInRepo", invalid + "must specify one of 'url' or 'repo'"},
		"http": {
			invalid + "missing required http resolver params: url", invalid + "cannot parse url missing required git resolver params",
			from("http") + "resolved resource validation error",
		},
		"hub": {
			invalid + "failed to validate params: missing required hub resolver params: name, version",
			invalid + "cannot handle resolution request, enable-hub-resolver feature flag not true",
		},
		"bundles": {invalid + `parameter "bundle" required`},
		"cluster": {
			invalid + "missing required cluster resolver params: name, namespace", from("cluster") + `tasks.tekton.dev "build" not found`,
		},
	} {
		for _, resolver := range []string{"git", "http", "hub", "bundles", "cluster", "vault"} {
			want := cmp.Or(map[string]resolution.Class{author: resolution.Permanent, "vault": resolution.Ambiguous}[resolver], resolution.Transient)
			for _, message := range messages {
				if got := (resolution.Classifier{}).Classify(resolver, failed, message); got != want {
					t.Errorf("on a request for %s, %q is %s; want %s", resolver, message, got, want)
				}
			}
		}
	}
}

func FuzzClassify(f *testing.F) {
	f.Add("\": dial tcp 1.2.3.4:80: connect: connection refused\nfatal: early EOF")
	f.Add("x509: 404 file does not exist")
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), 1000)]
		url, remote := strconv.Quote("http://x/"+text), "remote: "+strings.ReplaceAll(text, "\n", "\nremote: ")
		git := "error resolving repository: git clone error: Cloning into 'x'...\n" + remote +
			"\nfatal: unable to access 'http://x/': The requested URL returned error: "
		for _, tc := range []struct {
			resolver, message string
			want              resolution.Class
		}{
			{"http", "error fetching URL: Get " + url + ": EOF", resolution.Transient},
			{"http", "error fetching URL: Get " + url + ": tls: failed to verify certificate: x509: " + text, resolution.Permanent},
			{"http", "error validating digest: " + text, resolution.Permanent},
			{"http", "requested URL '" + text + "' is not found", resolution.Ambiguous},
			{"hub", "fail to fetch Artifact Hub resource: requested resource '" + text + "' not found on hub", resolution.Ambiguous},
			{"git", git + "503", resolution.Transient},
			{"git", git + "403", resolution.Permanent},
			{"git", "error opening file " + url + ": file does not exist", resolution.Permanent},
			{
				"bundles", "cannot retrieve the oci image: GET http://x/v2/: unexpected status code 503 Service Unavailable: " + text,
				resolution.Transient,
			},
			{"bundles", "cannot retrieve the oci image: GET http://x/v2/: MANIFEST_UNKNOWN: " + text, resolution.Permanent},
		} {
			if got := (resolution.Classifier{}).Classify(tc.resolver, failed, from(tc.resolver)+tc.message); got != tc.want {
				t.Errorf("%q: got %s; want %s", tc.message, got, tc.want)
			}
		}
	})
}

var policy = resolution.Policy{
	Budget: 10 * time.Minute, AmbiguousBudget: 30 * time.Second, InitialBackoff: 3 * time.Second, MaxBackoff: 20 * time.Second,
	FetchTimeout: time.Minute,
}

type write struct {
	at      float64
	attempt int
	message string
	want    resolution.Ruling
}

func TestJudge(t *testing.T) {
	const timeout, invalid = "", `invalid resource request "ci/request": missing required http resolver params: url`
	for name, tc := range map[string]struct {
		writes []write
		final  string
	}{
		"a permanent fault passes":      {writes: []write{{0, 1, prefix + "error validating digest", resolution.Pass}}},
		"also in the middle of retries": {writes: []write{{0, 1, refused, resolution.Postpone}, {4, 2, prefix + "x509", resolution.Pass}}},
		"an attempt is recorded only once": {
			writes: []write{{0, 1, refused, resolution.Postpone}, {0.1, 1, refused, resolution.Refuse}, {4, 2, refused, resolution.Postpone}},
		},
		"the budget ends it": {
			writes: []write{{0, 1, refused, resolution.Postpone}, {599, 2, refused, resolution.Postpone}, {600, 3, refused, resolution.GiveUp}},
			final:  refused + " (usher gave up after 3 attempts)",
		},
		"with no controller, Tekton's timeout ends it with the real cause": {
			writes: []write{{0, 1, notFound, resolution.Postpone}, {60, 1, timeout, resolution.GiveUp}},
			final:  notFound + " (usher gave up after 1 attempt)",
		},
		"the timeout waits for the last attempt": {writes: []write{{0, 1, refused, resolution.Postpone}, {605, 9, timeout, resolution.Refuse}}},
		"a complaint of the parameters may be about a pause, unless it lasts": {
			writes: []write{{0, 1, timeout, resolution.Postpone}, {4, 2, invalid, resolution.Postpone}, {34, 3, invalid, resolution.GiveUp}},
			final:  invalid + " (usher gave up after 3 attempts)",
		},
		"an ambiguous fault after an outage gets its own budget": {
			writes: []write{
				{0, 1, refused, resolution.Postpone},
				{100, 2, notFound, resolution.Postpone},
				{129, 3, notFound, resolution.Postpone},
				{130, 4, notFound, resolution.GiveUp},
			},
			final: notFound + " (usher gave up after 4 attempts)",
		},
		"but not beyond the overall one": {
			writes: []write{{0, 1, refused, resolution.Postpone}, {590, 2, notFound, resolution.Postpone}, {600, 3, notFound, resolution.GiveUp}},
			final:  notFound + " (usher gave up after 3 attempts)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := &resolution.Request{Labels: Pairs(v1alpha1.LabelResolverType + "=http")}
			var verdict resolution.Verdict
			for _, w := range tc.writes {
				stored.Annotations = Pairs(v1alpha1.AnnotationAttempt + "=" + strconv.Itoa(w.attempt))
				stored.Generation = int64(w.attempt)
				failure := run.Condition{Status: "False", Reason: failed, Message: w.message}
				if w.message == timeout {
					failure.Reason = resolution.ReasonTimedOut
				}
				if verdict = policy.Judge(stored, &resolution.Request{Condition: failure}, At(w.at)); verdict.Ruling != w.want {
					t.Fatalf("at %v s: got ruling %d; want %d", w.at, verdict.Ruling, w.want)
				}
				if verdict.Ruling == resolution.Postpone {
					stored.StatusAnnotations = Pairs(v1alpha1.StatusAnnotationRetry + "=" + verdict.Record.String())
				}
			}
			if verdict.Message != tc.final {
				t.Errorf("got message %q; want %q", verdict.Message, tc.final)
			}
		})
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"attempt":1,"first":"2026-01-01T00:00:00Z","class":"Transient"}`, "2")
	f.Add(`{"attempt":9223372036854775807,"first":"9999-01-01T00:00:00Z","class":"Ambiguous"}`, "-1")
	f.Fuzz(func(t *testing.T, record, attempt string) {
		stored := &resolution.Request{
			Labels:      Pairs(v1alpha1.LabelResolverType + "=http"),
			Annotations: Pairs(v1alpha1.AnnotationAttempt + "=" + attempt), StatusAnnotations: Pairs(v1alpha1.StatusAnnotationRetry + "=" + record),
		}
		policy.Plan(resolution.Namespace{Now: At(0), Requests: []*resolution.Request{stored}, Find: func(run.Owner) *run.Run { return nil }})
		// Whatever is stored, a failure passes within one budget.
		failure := &resolution.Request{Condition: run.Condition{Status: "False", Reason: failed, Message: refused}}
		if verdict := policy.Judge(stored, failure, At(0)); verdict.Ruling == resolution.Postpone {
			stored.StatusAnnotations[v1alpha1.StatusAnnotationRetry] = verdict.Record.String()
		}
		if verdict := policy.Judge(stored, failure, At(3600)); verdict.Ruling != resolution.GiveUp {
			t.Errorf("an hour later the ruling is %d", verdict.Ruling)
		}
	})
}

// An older Tekton answers a conflict by writing its own copy of the whole status over the newer one.
func TestStaleWriteUndoesNothing(t *testing.T) {
	recordAt := func(at float64) map[string]string {
		record := resolution.Record{Attempt: 1, First: At(0), Since: At(0), Last: At(at), Class: resolution.Transient}
		return Pairs(v1alpha1.StatusAnnotationRetry + "=" + record.String())
	}
	timeout := run.Condition{Status: "False", Reason: resolution.ReasonTimedOut}
	type request = resolution.Request
	for name, tc := range map[string]struct {
		old, updated request
		want         resolution.Ruling
	}{
		"without the record":         {request{StatusAnnotations: recordAt(2)}, request{}, resolution.Refuse},
		"with an older one":          {request{StatusAnnotations: recordAt(2)}, request{StatusAnnotations: recordAt(1)}, resolution.Refuse},
		"the hook's own, seen again": {request{StatusAnnotations: recordAt(1)}, request{StatusAnnotations: recordAt(2)}, resolution.Pass},
		"data replaces the record":   {request{StatusAnnotations: recordAt(2)}, request{Fetched: true}, resolution.Pass},
		"a timeout over the data":    {request{Fetched: true}, request{Condition: timeout}, resolution.Refuse},
	} {
		if got := policy.Judge(&tc.old, &tc.updated, At(3)).Ruling; got != tc.want {
			t.Errorf("%s: got ruling %d; want %d", name, got, tc.want)
		}
	}
}
