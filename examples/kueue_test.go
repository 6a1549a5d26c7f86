package examples_test

import (
	"cmp"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
)

func TestFromKueue(t *testing.T) {
	const (
		token   = "konflux-ci-dev-token=1"
		release = "appstudio.openshift.io/service: release, "
		test    = "pac.test.appstudio.openshift.io/event-type: "
	)
	platforms := func(value string) string { return "params: [{name: build-platforms, value: " + value + "}]" }
	for name, tc := range map[string]struct{ namespace, labels, spec, want string }{
		"a plain run": {want: token + ", priority 400"},
		"a platform that is listed twice": {
			spec: platforms("[linux/s390x, linux/s390x, linux/arm64]"), want: "aws-ip=1 " + token + " linux-arm64=1 linux-s390x=2, priority 400",
		},
		"a platform that is no list": {spec: platforms("linux/s390x"), want: token + " linux-s390x=1, priority 400"},
		"platforms outside AWS":      {spec: platforms("[linux/x86_64, local]"), want: token + " linux-x86-64=1 local=1, priority 400"},
		"the platforms of inline tasks": {
			spec: "params: [{name: p, value: linux/arm64}], pipelineSpec: {tasks: [{name: a, params: [{name: PLATFORM, value: linux/s390x}]}, " +
				"{name: b, params: [{name: PLATFORM, value: $(params.p)}]}, {name: c, params: [{name: PLATFORM, value: $(tasks.a.results.p)}]}]}",
			want: "aws-ip=1 " + token + " linux-arm64=1 linux-s390x=1, priority 400",
		},
		"a matrix over the parameter counts once": {
			spec: platforms("[linux/s390x]") + `, pipelineSpec: {tasks: [{name: a, matrix: {params: [{name: PLATFORM, ` +
				`value: ["$(params.build-platforms[*])"]}]}}]}`,
			want: token + " linux-s390x=1, priority 400",
		},
		"a nudge":                     {labels: "build.appstudio.redhat.com/type: nudge, " + test + "push", want: token + ", priority 1100"},
		"a push":                      {labels: pac + "event-type: push, " + test + "push", want: token + ", priority 700"},
		"a merge request":             {labels: pac + "event-type: Merge_Request", want: token + ", priority 500"},
		"the test of a push":          {labels: test + "push", want: token + ", priority 800"},
		"the test of a /retest":       {labels: test + "retest-comment", want: token + ", priority 600"},
		"a dependency update":         {namespace: "mintmaker", want: token + " mintmaker=1, priority 300"},
		"a release's internal run":    {labels: "internal-services.appstudio.openshift.io/pipelinerun-uid: x", want: "nothing, priority 1000"},
		"another namespace's release": {labels: release + "release.appstudio.openshift.io/namespace: other", want: token + ", priority 400"},
		"a managed release": {
			labels: release + "pipelines.appstudio.openshift.io/type: managed", want: token + " konflux-release=1, priority 1000",
		},
		"a tenant's release": {
			labels: release + "release.appstudio.openshift.io/namespace: shop", want: token + " konflux-release=1, priority 900",
		},
	} {
		t.Run(name, func(t *testing.T) {
			manifest, _ := yaml.YAMLToJSON([]byte("{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {namespace: " +
				cmp.Or(tc.namespace, "shop") + ", labels: {" + tc.labels + "}}, spec: {" + tc.spec + "}}"))
			r, err := run.Read(manifest)
			if err != nil {
				t.Fatal(err)
			}
			outline := peak.Read(manifest, peak.Environment{}, func(*run.Run) ([]byte, definition.State) { return nil, definition.Failed })
			got := recipe(t, "from-kueue.yaml").Evaluate(r, concurrency.Facts{Outline: outline})
			if got.Describe() != "requests "+tc.want || len(got.RuleFailures) > 0 {
				t.Errorf("it %s %q", got.Describe(), got.RuleFailures)
			}
		})
	}
}
