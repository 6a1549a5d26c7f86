package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
)

// maxProbes bounds the dry runs of one examination.
const maxProbes = 50

func (i *installation) webhook(ctx context.Context) (string, []Finding, error) {
	answer, err := cluster.Probe(ctx, i.Client, cmp.Or(i.Namespace, i.home), nil)
	if err == nil || apierrors.IsForbidden(err) {
		return "version " + answer.Version + " admitted a dry run", nil, err
	}
	problem := "a dry run was not admitted: " + err.Error()
	finding := Finding{Problem: problem, Remedy: i.logs(webhookPart) + "; check that the API server can reach the pods' port"}
	switch message := err.Error(); {
	case strings.Contains(message, "x509"):
		finding.Remedy = "the API server does not trust the certificate: with certificates.source Secret, correct certificates.secret.caBundle, " +
			"or leave it empty for the controller to inject; otherwise look at what injects the CA"
	case !i.hasNoFinding("pods"):
		finding.Remedy = "repair the pods first"
	case errors.Is(err, cluster.ErrNotCalled), strings.Contains(message, "not found"), strings.Contains(message, "no endpoints"):
		finding = i.restorable("", problem)
	}
	return "", []Finding{finding}, nil
}

// holding sends a dry run where a real one would go. Only that meets the admin's matchConditions, and the failures that a hook ignores.
func (i *installation) holding(ctx context.Context) (string, []Finding, error) {
	rule := i.settings.Scope.PipelineRuns
	if i.settings.Concurrency != config.Enforce || rule.Disabled {
		return "no PipelineRun is held, as the chart's values say", nil, nil
	}
	namespaces, err := cluster.Namespaces.List(ctx, i.Client, "")
	if err != nil {
		return "", nil, err
	}
	controls, err := cluster.ReadControls(ctx, i.Client, i.Namespace)
	if err != nil {
		return "", nil, err
	}
	index := concurrency.NewIndex(controls.Compiled()...)
	var governed, others []string
	for _, ns := range namespaces {
		switch isAsked := i.Namespace == "" || ns.Name == i.Namespace; {
		case !isAsked || !rule.CoversNamespace(ns.Labels):
		case index.Governs(ns.Name, ns.Labels, run.PipelineRun):
			governed = append(governed, ns.Name)
		default:
			others = append(others, ns.Name)
		}
	}
	if len(governed)+len(others) == 0 {
		return "the chart's rules leave out namespace " + i.Namespace + ", so no run is held there", nil, nil
	}
	return i.probeEach(ctx, append(governed[:min(len(governed), maxProbes)], others[:min(len(others), 1)]...), rule.SampleLabels())
}

func (i *installation) probeEach(ctx context.Context, namespaces []string, runLabels map[string]string) (string, []Finding, error) {
	var (
		missed  []string
		seen    int
		refusal error
	)
	for _, namespace := range namespaces {
		switch answer, err := cluster.Probe(ctx, i.Client, namespace, runLabels); {
		case err != nil:
			refusal = err // A namespace may be terminating, or have a policy of its own.
		case answer.HoldsRuns:
			seen++
		default:
			missed = append(missed, namespace)
		}
	}
	if len(missed) > 0 {
		return "", []Finding{{
			Problem: "a dry run passed usher's rule for arrivals by, so no run would be held in " + run.Truncate(strings.Join(missed, ", "), maxCause),
			Remedy: "correct webhook.rules.pipelineRuns.matchConditions, or remove them: one that fails to evaluate skips the hook. " +
				"If they are meant to leave out such a run, let them pass those with the label " + v1alpha1.LabelProbe,
			Command: i.upgrade("--set webhook.rules.pipelineRuns.matchConditions=null"),
		}}, nil
	}
	if seen > 0 {
		refusal = nil
	}
	return "a dry run was stamped on arrival in " + run.Count(seen, "namespace"), nil, refusal
}

// asTenant learns from one dry run whether usher is there, and whether it acts in the namespace.
func (d *Doctor) asTenant(ctx context.Context) {
	answer, err := cluster.Probe(ctx, d.Client, d.Namespace, nil)
	if errors.Is(err, cluster.ErrNotCalled) {
		d.check(ctx, "usher", d.leftovers)
		return
	}
	d.installed = true
	d.check(ctx, "webhook", func(ctx context.Context) (string, []Finding, error) {
		const askTheAdmin = "ask the cluster's admin to run usher doctor"
		switch {
		case apierrors.IsForbidden(err):
			return "", nil, err
		case err != nil:
			return "", []Finding{{Problem: "a dry run was not admitted: " + err.Error(), Remedy: askTheAdmin}}, nil
		case answer.HoldsRuns:
			return "version " + answer.Version + " admitted a dry run, and sees this namespace's runs", nil, nil
		}
		controls, err := cluster.ReadControls(ctx, d.Client, d.Namespace)
		if slices.ContainsFunc(controls.All, func(c *cluster.Control) bool { return c.Namespace != "" && c.Acts() }) {
			return "", []Finding{{Problem: "usher did not stamp a dry run, so this namespace's controls may hold no run", Remedy: askTheAdmin}}, nil
		}
		return "version " + answer.Version + " admitted a dry run, and holds no run in this namespace", nil, err
	})
}
