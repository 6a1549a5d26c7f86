package resolutionapi_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/tekton"
)

func TestEarlyRequestHasTheRunsParametersInPlace(t *testing.T) {
	manifest := func(refParams string) []byte {
		return []byte(`{"apiVersion":"tekton.dev/v1","kind":"PipelineRun","metadata":{"name":"a"},"spec":{` +
			`"params":[{"name":"s","value":"main"},{"name":"l","value":["x","y"]},{"name":"o","value":{"k":"v"}},{"name":"long","value":"` +
			strings.Repeat("x", 100<<10) + `"}],` +
			`"pipelineRef":{"resolver":"git","params":[` + refParams + `]}}}`)
	}
	for name, tc := range map[string]struct{ params, want string }{
		"strings": {`{"name":"p","value":"$(params['s'])-$(params.l[1])-$(params.o.k)-$(context.pipelineRun.name)"}`, `"value":"main-y-v-a"`},
		"arrays": {
			`{"name":"p","value":["$(params[\"l\"][*])","z"]},{"name":"q","value":"$(params.l[*])"}`,
			`"value":["x","y","z"]},{"name":"q","value":["x","y"]}`,
		},
		"objects": {
			`{"name":"p","value":"$(params.o[*])"},{"name":"q","value":{"a":"$(params.s)"}}`, `"value":{"k":"v"}},{"name":"q","value":{"a":"main"}}`,
		},

		"a long value, used many times": {
			`{"name":"p","value":"` + strings.Repeat("$(params.long)", 1000) + `"}`, "more than the limit of 256 KiB",
		},
		"a long reference": {`{"name":"p","value":"` + strings.Repeat("x", 20<<10) + `"}`, "larger than the limit of 16 KiB"},
	} {
		request, err := resolutionapi.RequestFor(manifest(tc.params), tekton.Settings{Version: tekton.Development})
		got, _ := json.Marshal(request)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), tc.want) {
			t.Errorf("%s: got %.600s; want %s", name, got, tc.want)
		}
	}
}

func TestEarlyRequestForATaskHasTheTaskRunsContext(t *testing.T) {
	request, err := resolutionapi.RequestFor([]byte(`{"apiVersion":"tekton.dev/v1","kind":"TaskRun","metadata":{"name":"a"},`+
		`"spec":{"taskRef":`+
		`{"resolver":"git","params":[{"name":"p","value":"$(context.taskRun.name)-$(context.task.retry-count)"}]}}}`), tekton.Settings{})
	if err != nil || request.Spec.Params[0].Value.StringVal != "a-0" || request.OwnerReferences[0].Kind != "TaskRun" {
		t.Errorf("got %+v, %v", request, err)
	}
}
