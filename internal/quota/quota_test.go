package quota_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

// The run has one claim of the default class, one of the class fast, and two workspaces on a claim that exists.
const manifest = `{"kind":"PipelineRun","spec":{"workspaces":[
	{"name":"a","volumeClaimTemplate":{"spec":{"resources":{"requests":{"storage":"1Gi"}}}}},
	{"name":"b","volumeClaimTemplate":{"spec":{"storageClassName":"fast","resources":{"requests":{"storage":2147483648}}}}},
	{"name":"c","persistentVolumeClaim":{"claimName":"mine"}},{"name":"d","persistentVolumeClaim":{"claimName":"mine"}}]}}`

func TestWhatARunLacks(t *testing.T) {
	r, err := run.Read([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	status := func(resource, hard, used string) string {
		return "status: {hard: {" + resource + ": " + hard + "}, used: {" + resource + ": " + used + "}}"
	}
	const standard, fast = "standard.storageclass.storage.k8s.io/requests.storage", "fast.storageclass.storage.k8s.io/persistentvolumeclaims"
	for name, tc := range map[string]struct {
		quotas []string
		mode   tekton.Coschedule
		want   corev1.ResourceName
	}{
		"there is just enough storage": {quotas: []string{status("requests.storage", "4Gi", "1Gi")}},
		"there is not":                 {quotas: []string{status("requests.storage", "4Gi", "1025Mi")}, want: "requests.storage"},
		"the claims are counted": {
			quotas: []string{status("count/persistentvolumeclaims", "5", "4")}, want: "count/persistentvolumeclaims",
		},
		"the default class is full":                  {quotas: []string{status(standard, "1Gi", "1Mi")}, want: standard},
		"a named class is full":                      {quotas: []string{status(fast, "1", "1")}, want: fast},
		"three assistants and a pod fit":             {quotas: []string{status("pods", "10", "6")}},
		"they do not fit":                            {quotas: []string{status("pods", "10", "7")}, want: "pods"},
		"one assistant a run does":                   {quotas: []string{status("pods", "10", "8")}, mode: tekton.CoschedulePipelineRuns},
		"the assistants need CPU":                    {quotas: []string{status("limits.cpu", "1", "900m")}, want: "limits.cpu"},
		"without assistants it needs none":           {quotas: []string{status("limits.cpu", "1", "1")}, mode: tekton.CoscheduleDisabled},
		"the tighter of two quotas counts":           {quotas: []string{status("pods", "100", "99"), status("pods", "10", "0")}, want: "pods"},
		"a run that can never fit waits for nothing": {quotas: []string{status("count/pods", "9", "9"), status("requests.storage", "2Gi", "0")}},
		"every task's pod is Terminating": {
			quotas: []string{"spec: {scopes: [Terminating]}, " + status("pods", "10", "10")}, want: "pods (Terminating)",
		},
		"and no assistant's": {quotas: []string{"spec: {scopes: [Terminating]}, " + status("pods", "10", "9")}},
		"the assistants' are NotTerminating": {
			quotas: []string{
				"spec: {scopeSelector: {matchExpressions: [{scopeName: NotTerminating, operator: Exists}]}}, " + status("pods", "10", "8"),
			},
			want: "pods (NotTerminating)",
		},
		"a quota with other scopes is left out": {quotas: []string{"spec: {scopes: [BestEffort]}, " + status("pods", "10", "10")}},
	} {
		var quotas []*quota.Quota
		for _, text := range tc.quotas {
			var stored corev1.ResourceQuota
			if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &stored); err != nil {
				t.Fatal(err)
			}
			quotas = append(quotas, quota.Of(&stored))
		}
		if got, _ := quota.Join(quotas).Lacks(intake.QuotaNeedsOf(r, peak.Resources{}, tekton.Settings{Coschedule: tc.mode},
			"standard")); got.Resource != tc.want {
			t.Errorf("%s: it lacks %q; want %q", name, got.Resource, tc.want)
		}
	}
}

func TestClassInTheBetaAnnotationComesFirst(t *testing.T) {
	r, err := run.Read([]byte(`{"kind":"TaskRun","spec":{"workspaces":[{"name":"a","volumeClaimTemplate":{
		"metadata":{"annotations":{"volume.beta.kubernetes.io/storage-class":"old"}},"spec":{"storageClassName":"new"}}}]}}`))
	want := quota.Need{Resource: "old.storageclass.storage.k8s.io/persistentvolumeclaims", Amount: units.One}
	if needs := intake.QuotaNeedsOf(r, peak.Resources{}, tekton.Settings{}, "standard"); err != nil || !slices.Contains(needs, want) {
		t.Errorf("it needs %v, %v", needs, err)
	}
}
