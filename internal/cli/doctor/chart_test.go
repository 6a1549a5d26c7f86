package doctor

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/charts/charttest"
)

// A doctor that wants more than the chart gives would find fault with a sound installation.
func TestChartHasWhatTheDoctorLooksFor(t *testing.T) {
	for _, values := range []string{
		"logLevel=info", "concurrency.mode=Audit,webhook.rules.taskRuns.enabled=false", "concurrency.mode=Disabled,volumes.mode=Audit",
		"affinity.mode=Disabled,concurrency.mode=Disabled,volumes.mode=Disabled,resolution.mode=Audit",
		"webhook.rules.resolutionRequests.enabled=false", "concurrency.gateMissedRuns=false", "webhook.rules.pipelineRuns.enabled=false",
		"webhook.rules.pipelineRuns.matchConditions[0].name=a,webhook.rules.pipelineRuns.matchConditions[0].expression=1 == 1",
	} {
		settings := settingsIn(charttest.Render[appsv1.Deployment](t, values, "Deployment")[0].Spec.Template.Spec.Containers[0].Args)
		hooks := charttest.Hooks(t, values)
		for name := range wantedHooks(settings) {
			if len(hooks[name].Rules) == 0 {
				t.Errorf("with %s, the chart has no webhook %s", values, name)
			}
		}
		var gates []string
		for _, object := range charttest.Render[metav1.PartialObjectMetadata](t, values, "ValidatingAdmissionPolicyBinding", "Service") {
			if object.Labels["app.kubernetes.io/component"] == "gate" {
				gates = append(gates, object.Name)
			}
		}
		if want := wantedPolicies(settings); !slices.Equal(gates, want) {
			t.Errorf("with %s, the chart has the gate's policies %q; want %q", values, gates, want)
		}
		for _, role := range charttest.Render[rbacv1.ClusterRole](t, values, "ClusterRole") {
			part := strings.TrimPrefix(role.Name, "usher-")
			if part != webhookPart && part != controllerPart {
				continue
			}
			for _, p := range neededBy(part, settings) {
				if !slices.ContainsFunc(role.Rules, p.isIn) {
					t.Errorf("with %s, the chart does not let the %s %s", values, part, p)
				}
			}
		}
	}
}

func (p permission) isIn(rule rbacv1.PolicyRule) bool {
	resource := strings.TrimSuffix(p.resource+"/"+p.subresource, "/")
	return slices.Contains(rule.Verbs, p.verb) && slices.Contains(rule.APIGroups, p.group) && slices.Contains(rule.Resources, resource)
}
