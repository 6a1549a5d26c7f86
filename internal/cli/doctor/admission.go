package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// maxProbes bounds the dry runs of one examination.
const maxProbes = 50

func (i *installation) webhook(ctx context.Context) (string, []Finding, error) {
	// The API server's open connections outlive the Service, so a dry run alone would pass.
	const service = config.Name + "-" + webhookPart
	if _, err := i.Client.Core.Services(i.home).Get(ctx, service, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return "", []Finding{i.restorable("Service "+i.home+"/"+service, "it does not exist, so no new connection reaches the webhook")}, nil
	}
	answer, err := cluster.Probe(ctx, i.Client, cmp.Or(i.Namespace, i.home), nil)
	if err == nil || apierrors.IsForbidden(err) {
		return "version " + answer.Version + " admitted a dry run", nil, err
	}
	problem := "a dry run was not admitted: " + err.Error()
	finding := Finding{Problem: problem, Remedy: i.logs(webhookPart) + "; check that the API server can reach the pods' port"}
	switch message := err.Error(); {
	case strings.Contains(message, "x509"):
		finding.Remedy = "the API server does not trust the certificate: " +
			"with certificates.source Secret, correct certificates.secret.caBundle, " +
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
	controls, err := concurrencyapi.ReadControls(ctx, i.Client, i.Namespace)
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
	switch {
	case len(governed) > 0:
		return i.probeGoverned(ctx, governed)
	case len(others) == 0:
		return "the chart's rules leave out namespace " + i.Namespace + ", so no run is held there", nil, nil
	}
	// No control says which namespaces matter, and the conditions may be meant to leave some out. One that is seen will do.
	var missed []string
	for _, namespace := range others[:min(len(others), maxProbes)] {
		var answer cluster.Answer
		if answer, err = cluster.Probe(ctx, i.Client, namespace, rule.SampleLabels()); answer.HoldsRuns {
			return "a dry run was stamped on arrival in namespace " + namespace, nil, nil
		} else if err == nil {
			missed = append(missed, namespace)
		}
	}
	if len(missed) == 0 {
		return "", nil, err
	}
	return "", []Finding{i.passedBy(missed)}, nil
}

func (i *installation) probeGoverned(ctx context.Context, namespaces []string) (string, []Finding, error) {
	var (
		missed  []string
		seen    int
		refusal error
	)
	rule := i.settings.Scope.PipelineRuns
	for _, namespace := range namespaces[:min(len(namespaces), maxProbes)] {
		switch answer, err := cluster.Probe(ctx, i.Client, namespace, rule.SampleLabels()); {
		case err != nil:
			refusal = err // A namespace may be terminating, or have a policy of its own.
		case answer.HoldsRuns:
			seen++
		default:
			missed = append(missed, namespace)
		}
	}
	switch fact := "a dry run was stamped on arrival in " + display.Count(seen, "namespace"); {
	case len(missed) > 0:
		return "", []Finding{i.passedBy(missed)}, nil
	case seen == 0:
		return "", nil, refusal
	case rule.ObjectSelector() == "":
		return fact, nil, nil
	default:
		findings, err := i.objectSelector(ctx, namespaces)
		return fact + ", with labels that pass " + rule.ObjectSelector(), findings, err
	}
}

func (i *installation) passedBy(namespaces []string) Finding {
	return Finding{
		Problem: "a dry run passed usher's rule for arrivals by, so no run would be held in " +
			display.Truncate(strings.Join(namespaces, ", "), maxCause),
		Remedy: "correct webhook.rules.pipelineRuns.matchConditions, or remove them: one that fails to evaluate skips the hook. " +
			"If they are meant to leave out such a run, let them pass those with the label " + v1alpha1.LabelProbe,
		Command: i.upgrade("--set webhook.rules.pipelineRuns.matchConditions=null"),
	}
}

// objectSelector goes by real runs, since the dry run's labels are made to pass.
func (i *installation) objectSelector(ctx context.Context, governed []string) ([]Finding, error) {
	rule, namespaces := i.settings.Scope.PipelineRuns, sets.New(governed...)
	runs, err := cluster.PipelineRuns.List(ctx, i.Client, i.Namespace)
	runs = slices.DeleteFunc(runs, func(r *run.Run) bool { return !namespaces.Has(r.Namespace) })
	if len(runs) == 0 || slices.ContainsFunc(runs, func(r *run.Run) bool { return rule.CoversObject(r.Labels) }) {
		return nil, err
	}
	return []Finding{{
		Problem: fmt.Sprintf("webhook.rules.pipelineRuns.objectSelector is %s, which selects none of the %s in the namespaces that have controls",
			rule.ObjectSelector(), display.Count(len(runs), "PipelineRun")),
		Remedy:  "label the runs that usher is for, correct the selector, or remove it",
		Command: i.upgrade("--set webhook.rules.pipelineRuns.objectSelector=null"),
	}}, nil
}
