package doctor

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// hook is one webhook of either configuration, under its short name.
type hook struct {
	name     string
	caBundle []byte
	// hasOwnConditions is true if the admin has added to usher's one match condition.
	hasOwnConditions bool
}

// hooks leaves out those that have no rules.
func (i *installation) hooks() (hooks []hook) {
	add := func(name string, rules, conditions int, caBundle []byte) {
		if rules > 0 {
			hooks = append(hooks, hook{strings.TrimSuffix(name, ".usher.tekton.dev"), caBundle, conditions > 1})
		}
	}
	if i.mutating != nil {
		for _, h := range i.mutating.Webhooks {
			add(h.Name, len(h.Rules), len(h.MatchConditions), h.ClientConfig.CABundle)
		}
	}
	if i.validating != nil {
		for _, h := range i.validating.Webhooks {
			add(h.Name, len(h.Rules), len(h.MatchConditions), h.ClientConfig.CABundle)
		}
	}
	return hooks
}

func (i *installation) hasOwnConditions(resource string) bool {
	return slices.ContainsFunc(i.hooks(), func(h hook) bool { return h.hasOwnConditions && strings.HasSuffix(h.name, "."+resource) })
}

func (i *installation) skipOwnConditions(resources ...string) {
	for _, resource := range resources {
		if i.hasOwnConditions(resource) {
			i.skip("holding", "no dry run tries the matchConditions for "+resource+": if one fails to evaluate, usher sees none of those")
		}
	}
}

// rules looks for the webhooks that the chart's modes call for. An uninstall that is cut short has removed those that hold runs.
func (i *installation) rules(ctx context.Context) (string, []Finding, error) {
	var findings []Finding
	if i.mutating == nil {
		findings = append(findings,
			i.restorable("MutatingWebhookConfiguration "+config.WebhookConfiguration, "it does not exist, so no run is held"))
	}
	if i.validating == nil {
		findings = append(findings,
			i.restorable("ValidatingWebhookConfiguration "+config.WebhookConfiguration, "it does not exist, so anyone can start a held run"))
	}
	if len(findings) > 0 || !i.knowsChart() {
		return "both configurations exist", findings, nil
	}
	// A dry run tries only the first hook, which is the probe's. Most others fail open, so nothing else would show a stale CA.
	hooks, missing, untrusting := i.hooks(), wantedHooks(i.settings), sets.New[string]()
	for _, h := range hooks {
		if missing.Delete(h.name); !bytes.Equal(h.caBundle, hooks[0].caBundle) {
			untrusting.Insert(h.name)
		}
	}
	if missing.Len() > 0 {
		findings = append(findings, i.restorable("",
			"the configurations lack the webhooks "+strings.Join(sets.List(missing), ", ")+", as after an uninstall that was cut short"))
	}
	if untrusting.Len() > 0 {
		findings = append(findings, Finding{
			Problem: "these webhooks have another caBundle than " + hooks[0].name + ": " + strings.Join(sets.List(untrusting), ", "),
			Remedy:  "look at what injects the CA: cert-manager's injector, or " + i.logs(controllerPart),
		})
	}
	served, err := i.Client.Serves(ctx, concurrencyapi.Controls.API, concurrencyapi.ClusterControls.API)
	if err == nil && !served && i.settings.Concurrency != config.Disabled {
		findings = append(findings, i.restorable("", "the cluster lacks a CRD of the controls, so no run is held"))
	}
	s := i.settings
	return fmt.Sprintf("complete for affinity %s, concurrency %s, volumes %s and resolution %s",
		s.Affinity, s.Concurrency, s.Volumes, s.Resolution), findings, err
}

// wantedHooks names the webhooks without which a fix is off. The chart's tests check it against the chart.
func wantedHooks(settings *config.Config) sets.Set[string] {
	wanted := sets.New("probe")
	for resource, rule := range map[string]config.Rule{"pipelineruns": settings.Scope.PipelineRuns, "taskruns": settings.Scope.TaskRuns} {
		switch {
		case rule.Disabled:
		case settings.Concurrency == config.Enforce:
			wanted.Insert("arrival."+resource, "strict-arrival."+resource, "update."+resource, "stamps."+resource, "strict-stamps."+resource)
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
		covered := slices.DeleteFunc(slices.Clone(namespaces), func(ns *cluster.Namespace) bool {
			return rule.Disabled || !rule.CoversNamespace(ns.Labels)
		})
		counts = append(counts, fmt.Sprintf("%ss in %s", kind, display.Count(len(covered), "namespace")))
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
