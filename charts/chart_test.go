// Package charts_test checks the rendered chart. What it does in a cluster is for the lifecycle scenarios.
package charts_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/charts/charttest"
	. "github.com/tekton-usher/usher/e2e/harness"
)

func TestBadValueIsRefusedByName(t *testing.T) {
	for values, name := range map[string]string{
		"webhook.replicaz=3":                          "replicaz",
		"afinity.mode=Audit":                          "afinity",
		"volumes.mode=enforce":                        "/volumes/mode",
		"volumes.retention=7d":                        "/volumes/retention",
		"webhook.rules.taskRuns.timeoutSeconds=60":    "/webhook/rules/taskRuns/timeoutSeconds",
		"webhook.rules.taskRuns.objectSelector.app=x": "app",
		"resolution.backoff.initial=0s":               "/resolution/backoff/initial",
		"certificates.source=Secret":                  "certificates.secret.name",
		"webhook.hostNetwork=true":                    "webhook.port",
		"resolution.patterns[0].resolver=x":           "/resolution/patterns/0",
		"resolution.patterns[0].resolver=x,resolution.patterns[0].class=Transient,resolution.patterns[0].match=(": "missing closing )",
	} {
		if output, err := charttest.Template(t, values); err == nil || !strings.Contains(output, name) {
			t.Errorf("%s: want it refused with %q; got %.300s", values, name, output)
		}
	}
}

const everything = "metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true," +
	"metrics.dashboard.enabled=true,networkPolicy.enabled=true"

func TestGitOpsSeesNoDriftAndTheRightOrder(t *testing.T) {
	for _, source := range []string{"SelfManaged", "CertManager", "Secret"} {
		values := everything + ",certificates.secret.name=own,certificates.source=" + source
		first, err := charttest.Template(t, values)
		if second, _ := charttest.Template(t, values); err != nil || first != second {
			t.Errorf("%s renders differently each time, or not at all: %v", source, err)
		}
	}
	for _, o := range charttest.Render[metav1.PartialObjectMetadata](t, everything, "Deployment", "MutatingWebhookConfiguration",
		"ValidatingWebhookConfiguration", "CustomResourceDefinition") {
		later, kept := o.Annotations["argocd.argoproj.io/sync-wave"] == "1",
			strings.Contains(o.Annotations["argocd.argoproj.io/sync-options"], "Prune=false")
		if later != strings.HasSuffix(o.Kind, "WebhookConfiguration") || kept != (o.Kind == "CustomResourceDefinition") {
			t.Errorf("%s %s has %v", o.Kind, o.Name, o.Annotations)
		}
	}
	optional := []string{"ServiceMonitor", "PrometheusRule", "ConfigMap", "NetworkPolicy"}
	if n := len(charttest.Render[metav1.PartialObjectMetadata](t, everything,
		optional...)) - len(charttest.Render[metav1.PartialObjectMetadata](t, "logLevel=info", optional...)); n != 4 {
		t.Errorf("got %d of the four optional objects", n)
	}
}

func TestRulesFollowTheirValues(t *testing.T) {
	const rules = "webhook.rules."
	all := charttest.Hooks(t,
		rules+"pipelineRuns.failurePolicy=Fail,"+rules+"pipelineRuns.timeoutSeconds=9,"+
			rules+"pipelineRuns.namespaceSelector.matchLabels.ci=yes,"+
			rules+"taskRuns.enabled=false,"+rules+"resolutionRequests.failurePolicy=Fail")
	for name, want := range map[string]admissionregistrationv1.FailurePolicyType{
		"arrival.pipelineruns": "Fail", "update.pipelineruns": "Ignore", "retry.resolutionrequests": "Fail",
		"duplicate.resolutionrequests": "Ignore",
	} {
		if got := *all[name].FailurePolicy; got != want {
			t.Errorf("%s has policy %s; want %s", name, got, want)
		}
	}
	for name, hook := range all {
		if strings.HasSuffix(name, ".taskruns") {
			t.Errorf("%s is there, though its rule is off", name)
		}
		if strings.HasSuffix(name, ".pipelineruns") {
			Contains(t, metav1.FormatLabelSelector(hook.NamespaceSelector), "ci=yes",
				"notin (kube-system,tekton-pipelines,tekton-pipelines-resolvers,usher)")
			if *hook.TimeoutSeconds != 9 {
				t.Errorf("%s has timeout %d", name, *hook.TimeoutSeconds)
			}
		}
	}
}

func TestUnderCertManagerNoUpgradeRemovesAWebhooksEntry(t *testing.T) {
	names := func(values string) []string {
		return slices.Sorted(maps.Keys(charttest.Hooks(t, "certificates.source=CertManager,"+values)))
	}
	all := names("affinity.mode=Disabled,concurrency.mode=Disabled,volumes.mode=Disabled,resolution.mode=Disabled")
	for _, values := range []string{"concurrency.mode=Enforce", "concurrency.mode=Audit", "webhook.rules.taskRuns.enabled=false"} {
		if got := names(values); !slices.Equal(got, all) {
			t.Errorf("%s has %v; want %v", values, got, all)
		}
	}
}

// grants lists "verb resource" for the two servers.
func grants(t *testing.T, values string) (all []string) {
	t.Helper()
	for _, role := range charttest.Render[rbacv1.ClusterRole](t, values, "ClusterRole", "Role") {
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if role.Name == "usher-webhook" || role.Name == "usher-controller" {
						all = append(all, strings.Join(append([]string{verb, resource}, rule.ResourceNames...), " "))
					}
				}
			}
		}
	}
	return all
}

func TestDisabledConcernLosesItsPermissionsAndRules(t *testing.T) {
	for values, gone := range map[string]struct{ grant, hook string }{
		"volumes.mode=Disabled": {"patch persistentvolumeclaims", "cleanup.pipelineruns"},
		"volumes.mode=Disabled,affinity.mode=Disabled,concurrency.mode=Disabled": {"list persistentvolumeclaims", ""},
		"affinity.mode=Disabled":                                        {"list nodes", ""},
		"affinity.mode=Audit":                                           {"patch statefulsets", ""},
		"affinity.moveAssistants=false":                                 {"patch statefulsets", ""},
		"volumes.mode=Audit":                                            {"delete persistentvolumeclaims", ""},
		"resolution.mode=Disabled":                                      {"patch resolutionrequests", "retry.resolutionrequests"},
		"concurrency.mode=Disabled":                                     {"patch pipelineruns", "strict-arrival.pipelineruns"},
		"concurrency.mode=Disabled,affinity.mode=Disabled":              {"patch taskruns", "own-writes"},
		"concurrency.mode=Audit,affinity.mode=Audit,volumes.mode=Audit": {"delete pods", ""},
	} {
		_, before := charttest.Hooks(t, "logLevel=info")[gone.hook]
		_, after := charttest.Hooks(t, values)[gone.hook]
		if !slices.Contains(grants(t, "logLevel=info"), gone.grant) || slices.Contains(grants(t, values), gone.grant) ||
			after || before != (gone.hook != "") {
			t.Errorf("%s should drop %+v", values, gone)
		}
	}
}

func TestOnlyUshersOwnSecretCanBeRead(t *testing.T) {
	for _, grant := range grants(t, "logLevel=info") {
		if strings.Contains(grant, "*") ||
			strings.Contains(grant, "secrets") && !strings.HasSuffix(grant, " usher-tls") && grant != "create secrets" {
			t.Errorf("the servers may %s", grant)
		}
	}
}

func TestPodValuesArePassedOnAndNoUserIsFixed(t *testing.T) {
	values := "webhook.hostNetwork=true,webhook.port=10260,webhook.priorityClassName=high," +
		"webhook.tolerations[0].operator=Exists,webhook.resources.limits.cpu=2"
	for _, d := range charttest.Render[appsv1.Deployment](t, values, "Deployment") {
		pod := d.Spec.Template.Spec
		set := pod.HostNetwork && pod.PriorityClassName == "high" && len(pod.Tolerations) == 1 &&
			pod.Containers[0].Resources.Limits.Cpu().Value() == 2
		if set != (d.Name == "usher-webhook") || pod.SecurityContext.RunAsUser != nil || pod.Containers[0].SecurityContext.RunAsUser != nil {
			t.Errorf("%s has %+v", d.Name, pod)
		}
	}
}

func TestGoAimsBelowTheMemoryLimit(t *testing.T) {
	for limit, want := range map[string]string{
		"256Mi": "201326592", "1.5Gi": "1207959552", "400M": "300000000", "1000000000": "750000000", "1e9": "750000000",
	} {
		for _, d := range charttest.Render[appsv1.Deployment](t,
			"webhook.resources.limits.memory="+limit+",controller.resources.limits.memory="+limit, "Deployment") {
			if env := d.Spec.Template.Spec.Containers[0].Env; !slices.Contains(env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: want}) {
				t.Errorf("with a limit of %s, %s has %v; want GOMEMLIMIT %s", limit, d.Name, env, want)
			}
		}
	}
}

func TestEveryHookHasADeadline(t *testing.T) {
	for _, job := range charttest.Render[batchv1.Job](t, "concurrency.mode=Disabled,hooks=null", "Job") {
		if deadline := job.Spec.ActiveDeadlineSeconds; deadline == nil || *deadline != 300 {
			t.Errorf("%s does not end with Helm's default timeout", job.Name)
		}
	}
}

func TestAnnotationsOfTheWebhookConfigurationsComeFromValues(t *testing.T) {
	const enforcer = "admissions.enforcer/disabled"
	for values, want := range map[string]map[string]string{
		"logLevel=info": {enforcer: "true"},
		// "helm upgrade --reuse-values" leaves out the values that the earlier release did not have.
		"hooks=null,webhook.configurationAnnotations=null": {enforcer: "true"},
		`webhook.configurationAnnotations.team=ci,webhook.configurationAnnotations.admissions\.enforcer/disabled=no`: {
			enforcer: "no", "team": "ci",
		},
	} {
		for _, c := range charttest.Render[metav1.PartialObjectMetadata](t, values,
			"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration") {
			if c.Annotations[enforcer] != want[enforcer] || c.Annotations["team"] != want["team"] {
				t.Errorf("%s: the %s has %v", values, c.Kind, c.Annotations)
			}
		}
	}
}

func TestHookPodsTakeLabelsAndAnnotationsAndAreUnderTheNetworkPolicy(t *testing.T) {
	const values = "concurrency.mode=Disabled,networkPolicy.enabled=true,networkPolicy.egress[0].ports[0].port=443," +
		"hooks.podLabels.team=ci,hooks.podAnnotations.owner=ci,controller.podLabels.sidecar=on,controller.podAnnotations.sidecar=on"
	pods := []metav1.ObjectMeta{charttest.Render[metav1.PartialObjectMetadata](t, values, "Pod")[0].ObjectMeta}
	for _, job := range charttest.Render[batchv1.Job](t, values, "Job") {
		pods = append(pods, job.Spec.Template.ObjectMeta)
	}
	policy, err := metav1.LabelSelectorAsSelector(&charttest.Render[networkingv1.NetworkPolicy](t, values,
		"NetworkPolicy")[0].Spec.PodSelector)
	Must(t, err)
	for _, pod := range pods {
		got := []string{pod.Labels["team"], pod.Annotations["owner"], pod.Labels["sidecar"], pod.Annotations["sidecar"]}
		if !slices.Equal(got, []string{"ci", "ci", "", ""}) || !policy.Matches(labels.Set(pod.Labels)) {
			t.Errorf("a hook's pod has the labels %v and the annotations %v", pod.Labels, pod.Annotations)
		}
	}
}

// Argo CD v3.3.0 creates only the objects whose annotation is exactly "pre-delete".
func TestUninstallHookHasAllItNeedsUnderArgoCD(t *testing.T) {
	for _, mode := range []string{"Enforce", "Audit", "Disabled"} {
		var created []string
		for _, o := range charttest.Render[metav1.PartialObjectMetadata](t, "concurrency.mode="+mode, "ServiceAccount",
			"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Job") {
			if o.Annotations["helm.sh/hook"] == "pre-delete" {
				created = append(created, o.Kind+" "+o.Name)
			}
		}
		slices.Sort(created)
		if want := []string{
			"ClusterRole usher-hooks", "ClusterRoleBinding usher-hooks", "Job usher-free-pre-delete",
			"Role usher-hooks", "RoleBinding usher-hooks", "ServiceAccount usher-hooks",
		}; !slices.Equal(created, want) {
			t.Errorf("in mode %s it creates %v; want %v", mode, created, want)
		}
	}
}
