package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
)

// rules looks for the webhooks that the chart's modes call for. An uninstall that is cut short has removed those that hold runs.
func (i *installation) rules(ctx context.Context) (string, []Finding, error) {
	var findings []Finding
	present := sets.New[string]()
	if i.mutating == nil {
		findings = append(findings, i.restorable("MutatingWebhookConfiguration "+config.WebhookConfiguration, "it does not exist, so no run is held"))
	} else {
		for _, hook := range i.mutating.Webhooks {
			if len(hook.Rules) > 0 {
				present.Insert(strings.TrimSuffix(hook.Name, ".usher.tekton.dev"))
			}
		}
	}
	if i.validating == nil {
		findings = append(findings,
			i.restorable("ValidatingWebhookConfiguration "+config.WebhookConfiguration, "it does not exist, so anyone can start a held run"))
	}
	if i.settings == nil || i.mutating == nil {
		return "both configurations exist", findings, nil
	}
	if missing := wantedHooks(i.settings).Difference(present); missing.Len() > 0 {
		findings = append(findings, i.restorable("MutatingWebhookConfiguration "+config.WebhookConfiguration,
			"it lacks the webhooks "+strings.Join(sets.List(missing), ", ")+", as after an uninstall that was cut short"))
	}
	served, err := i.Client.Serves(ctx, cluster.Controls.API, cluster.ClusterControls.API)
	if err == nil && !served && i.settings.Concurrency != config.Disabled {
		findings = append(findings, i.restorable("", "the cluster lacks a CRD of the controls, so no run is held"))
	}
	s := i.settings
	return fmt.Sprintf("complete for affinity %s, concurrency %s, volumes %s and resolution %s", s.Affinity, s.Concurrency, s.Volumes, s.Resolution),
		findings, err
}

// wantedHooks names the mutating webhooks without which a fix is off. The chart's tests check it against the chart.
func wantedHooks(settings *config.Config) sets.Set[string] {
	wanted := sets.New("probe")
	for resource, rule := range map[string]config.Rule{"pipelineruns": settings.Scope.PipelineRuns, "taskruns": settings.Scope.TaskRuns} {
		switch {
		case rule.Disabled:
		case settings.Concurrency == config.Enforce:
			wanted.Insert("arrival."+resource, "strict-arrival."+resource, "update."+resource)
		case settings.Affinity == config.Enforce:
			wanted.Insert("affinity." + resource)
		}
	}
	if settings.Resolution == config.Enforce && !settings.Scope.Requests.Disabled {
		wanted.Insert("retry.resolutionrequests")
	}
	return wanted
}

// scope finds the selectors that leave usher nothing to do.
func (i *installation) scope(ctx context.Context) (string, []Finding, error) {
	namespaces, err := cluster.Namespaces.List(ctx, i.Client, "")
	if err != nil {
		return "", nil, err
	}
	var (
		findings []Finding
		counts   []string
	)
	for _, kind := range []run.Kind{run.PipelineRun, run.TaskRun} {
		rule := i.settings.Scope.For(kind)
		covered := slices.DeleteFunc(slices.Clone(namespaces), func(ns *cluster.Namespace) bool { return rule.Disabled || !rule.CoversNamespace(ns.Labels) })
		counts = append(counts, fmt.Sprintf("%ss in %s", kind, run.Count(len(covered), "namespace")))
		if values := "webhook.rules." + strings.ToLower(string(kind[:1])) + string(kind[1:]) + "s"; len(covered) == 0 && !rule.Disabled {
			findings = append(findings, Finding{
				Problem: fmt.Sprintf("%s.namespaceSelector selects no namespace, so usher sees no %s", values, kind),
				Remedy:  "label the namespaces that usher is for, correct the selector, or remove it",
				Command: i.upgrade("--set " + values + ".namespaceSelector=null"),
			})
		}
	}
	if scope := i.settings.Scope; i.settings.Concurrency == config.Enforce && scope.PipelineRuns.Disabled && scope.TaskRuns.Disabled {
		findings = append(findings, Finding{
			Problem: "concurrency.mode is Enforce, but the rules for PipelineRuns and for TaskRuns are both off, so no run is held",
			Remedy:  "turn a rule on, or set concurrency.mode to Disabled", Command: i.upgrade("--set webhook.rules.pipelineRuns.enabled=true"),
		})
	}
	return "usher sees " + strings.Join(counts, ", and "), findings, nil
}
