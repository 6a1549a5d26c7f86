package resolution_test

import (
	"fmt"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func manifest(resolver string, params ...string) []byte {
	var list []string
	for _, p := range params {
		name, value, _ := strings.Cut(p, "=")
		list = append(list, fmt.Sprintf(`{"name":%q,"value":%q}`, name, value))
	}
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":"","annotations":{},"labels":{"resolution.tekton.dev/type":%q}},`+
		`"spec":{"params":[%s]}}`, resolver, strings.Join(list, ","))
}

func read(t *testing.T, manifest []byte) (r *resolution.Request) {
	t.Helper()
	if err := json.Unmarshal(manifest, &r, apijson.Options); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOriginIsTheHostWithoutCredentials(t *testing.T) {
	for _, tc := range []struct{ resolver, param, want string }{
		{"http", "url=https://user:secret@Files.example.com:8443/t.yaml?token=secret", "files.example.com:8443"},
		{"git", "url=git@example.com:org/repo.git", "example.com"},
		{"git", "url=ssh://git@example.com:2222/repo", "example.com:2222"},
		{"git", "url=https://user:sec/ret@example.com/repo", ""},
		{"git", "serverURL=https://forge.example.com", "forge.example.com"},
		{"bundles", "bundle=registry.example.com:5000/tasks@sha256:abc", "registry.example.com:5000"},
		{"hub", "name=git-clone", ""},
	} {
		if got := read(t, manifest(tc.resolver, tc.param)).Origin.Host; got != tc.want {
			t.Errorf("%s: got %q; want %q", tc.param, got, tc.want)
		}
	}
}

func TestReferenceIsWhatIsFetched(t *testing.T) {
	own := read(t, manifest("git", "url=a", "pathInRepo=b")).Reference
	for other, isSame := range map[string]bool{
		"pathInRepo=b url=a": true, "url=a pathInRepo=b cache=never": true, "url=a pathInRepo=c": false, "url=a pathInRepo=b token=t": false,
	} {
		if got := read(t, manifest("git", strings.Fields(other)...)).Reference == own; got != isSame {
			t.Errorf("whether %s is the same: got %t", other, got)
		}
	}
}

func TestPauseIsUndoneWhole(t *testing.T) {
	edit := func(manifest []byte, e resolution.Edit) []byte {
		decoded, err := jsonpatch.DecodePatch(patch.Encode(e.Patch(read(t, manifest))))
		if err == nil {
			manifest, err = decoded.Apply(manifest)
		}
		if err != nil {
			t.Fatal(err)
		}
		return manifest
	}
	original := manifest("http", "url=http://x/t.yaml", "cache=always", "paused-by-usher.own=1")
	paused := edit(original, resolution.Edit{Paused: true})
	before, after := read(t, original), read(t, paused)
	if !after.Paused || after.Reference != before.Reference || after.Origin != before.Origin {
		t.Errorf("paused, it reads as %+v", after)
	}
	if resumed := edit(paused, resolution.Edit{}); strings.Contains(string(paused), `"url"`) || !jsonpatch.Equal(resumed, original) {
		t.Errorf("paused it is %s, and then %s", paused, resumed)
	}
}

func TestNoCredentialIsRecorded(t *testing.T) {
	for message, kept := range map[string]string{
		"requested URL 'https://user:s3cr3t@example.com/t.yaml' is not found":                                 "example.com/t.yaml' is not found",
		"requested URL 'https://s3cr3t@example.com/t.yaml' is not found":                                      "example.com/t.yaml",
		"requested URL 'https://user:s3cr3t/x'y@z@example.com/t.yaml' is not found":                           "example.com/t.yaml",
		`error fetching URL: Get "https://example.com/t.yaml?private_token=s3cr3t&ref=main": EOF`:             `t.yaml?***": EOF`,
		"error fetching URL: 503\nRequest: '/x' with 'GET' method 'map[Authorization:[token s3cr3t]]' header": "503",
		"error fetching URL: the proxy says {\"Private-Token\":\"s3cr3t\"}\nand more":                         "and more",
		"error fetching URL: Bearer s3cr3ts3cr3t has expired":                                                 "has expired",
	} {
		failure := &resolution.Request{Condition: run.Condition{Status: "False", Reason: failed, Message: prefix + message}}
		cause := policy.Judge(read(t, manifest("http")), failure, At(0)).Record.Cause
		if strings.Contains(cause, "s3cr3t") || !strings.Contains(cause, kept) {
			t.Errorf("the record has %q", cause)
		}
	}
}
