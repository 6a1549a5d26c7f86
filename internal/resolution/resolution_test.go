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
			resolution.Transient,
		},
		{"http", failed, prefix + `error fetching URL: Get "https://x": net/http: TLS handshake timeout`, resolution.Transient},
		{"http", failed, prefix + `error fetching URL: Get "https://x:99999": dial tcp: address 99999: invalid port`, resolution.Permanent},
		{
			"git", failed, from("git") + "error resolving repository: git clone error: fatal: unable to access 'https://x/': " +
				"Could not resolve host: x: exit status 128", resolution.Transient,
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
	Budget: 10 * time.Minute, AmbiguousBudget: 30 * time.Second, InitialBackoff: 3 * time.Second, MaxBackoff: 30 * time.Second,
}

type write struct {
	at      float64
	attempt int
	message string
	want    resolution.Ruling
}

func TestJudge(t *testing.T) {
	const timeout = ""
	for name, tc := range map[string]struct {
		writes []write
		final  string
	}{
		"a permanent fault passes":      {writes: []write{{0, 1, prefix + "error validating digest", resolution.Pass}}},
		"also in the middle of retries": {writes: []write{{0, 1, refused, resolution.Retry}, {4, 2, prefix + "x509", resolution.Pass}}},
		"an attempt is recorded only once": {
			writes: []write{{0, 1, refused, resolution.Retry}, {0.1, 1, refused, resolution.Refuse}, {4, 2, refused, resolution.Retry}},
		},
		"the budget ends it": {
			writes: []write{{0, 1, refused, resolution.Retry}, {599, 2, refused, resolution.Retry}, {600, 3, refused, resolution.GiveUp}},
			final:  refused + " (usher gave up after 3 attempts)",
		},
		"with no controller, Tekton's timeout ends it with the real cause": {
			writes: []write{{0, 1, notFound, resolution.Retry}, {60, 1, timeout, resolution.GiveUp}},
			final:  notFound + " (usher gave up after 1 attempt)",
		},
		"the timeout waits for the last attempt": {writes: []write{{0, 1, timeout, resolution.Retry}, {605, 9, timeout, resolution.Refuse}}},
		"an ambiguous fault after an outage gets its own budget": {
			writes: []write{
				{0, 1, refused, resolution.Retry},
				{100, 2, notFound, resolution.Retry},
				{129, 3, notFound, resolution.Retry},
				{130, 4, notFound, resolution.GiveUp},
			},
			final: notFound + " (usher gave up after 4 attempts)",
		},
		"but not beyond the overall one": {
			writes: []write{{0, 1, refused, resolution.Retry}, {590, 2, notFound, resolution.Retry}, {600, 3, notFound, resolution.GiveUp}},
			final:  notFound + " (usher gave up after 3 attempts)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := &resolution.Request{Labels: Pairs(v1alpha1.LabelResolverType + "=http")}
			var verdict resolution.Verdict
			for _, w := range tc.writes {
				stored.Annotations = Pairs(v1alpha1.AnnotationAttempt + "=" + strconv.Itoa(w.attempt))
				failure := run.Condition{Status: "False", Reason: failed, Message: w.message}
				if w.message == timeout {
					failure.Reason = resolution.ReasonTimedOut
				}
				if verdict = policy.Judge(stored, &resolution.Request{Condition: failure}, At(w.at)); verdict.Ruling != w.want {
					t.Fatalf("at %v s: got ruling %d; want %d", w.at, verdict.Ruling, w.want)
				}
				if verdict.Ruling == resolution.Retry {
					stored.StatusAnnotations = Pairs(v1alpha1.StatusAnnotationRetry + "=" + verdict.Record.String())
				}
			}
			if verdict.Message != tc.final {
				t.Errorf("got message %q; want %q", verdict.Message, tc.final)
			}
		})
	}
}

// The records are in the stored format, which later releases must go on reading.
func TestNextAttempt(t *testing.T) {
	record := func(attempt int, class resolution.Class) string {
		return `{"attempt":` + strconv.Itoa(attempt) + `,"last":"2026-01-01T00:00:20Z","first":"2026-01-01T00:00:00Z",` +
			`"since":"2026-01-01T00:00:00Z","class":"` + string(class) + `","reason":"r","cause":"c"}`
	}
	for name, tc := range map[string]struct {
		record           string
		attempt          string
		earliest, latest float64
	}{
		"the first backoff":         {record(1, resolution.Transient), "", 23, 23.75},
		"it doubles":                {record(3, resolution.Transient), "3", 32, 35},
		"up to its bound":           {record(90, resolution.Transient), "90", 50, 57.5},
		"the last is at the budget": {record(4, resolution.Ambiguous), "4", 30, 30},
		"an unanswered attempt":     {record(1, resolution.Transient), "2", 83, 83.75},
	} {
		due, ok := policy.NextAttempt(&resolution.Request{
			Annotations:       Pairs(v1alpha1.AnnotationAttempt + "=" + tc.attempt),
			StatusAnnotations: Pairs(v1alpha1.StatusAnnotationRetry + "=" + tc.record),
		})
		if !ok || due.Before(At(tc.earliest)) || due.After(At(tc.latest)) {
			t.Errorf("%s: due at %s (%t)", name, due, ok)
		}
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
		policy.NextAttempt(stored)
		// Whatever is stored, a failure passes within one budget.
		failure := &resolution.Request{Condition: run.Condition{Status: "False", Reason: failed, Message: refused}}
		if verdict := policy.Judge(stored, failure, At(0)); verdict.Ruling == resolution.Retry {
			stored.StatusAnnotations[v1alpha1.StatusAnnotationRetry] = verdict.Record.String()
		}
		if verdict := policy.Judge(stored, failure, At(3600)); verdict.Ruling != resolution.GiveUp {
			t.Errorf("an hour later the ruling is %d", verdict.Ruling)
		}
	})
}
