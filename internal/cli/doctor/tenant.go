package doctor

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

const askTheAdmin = "ask the cluster's admin to run usher doctor"

// asTenant learns from one dry run whether usher is there, and whether it acts in the namespace.
func (d *Doctor) asTenant(ctx context.Context) {
	hasCRDs, servesErr := d.Client.Serves(ctx, concurrencyapi.Controls.API)
	answer, err := cluster.Probe(ctx, d.Client, d.Namespace, nil)
	isNotCalled := errors.Is(err, cluster.ErrNotCalled)
	d.installed = err == nil || (hasCRDs && !isNotCalled)
	d.check(ctx, "webhook", func(ctx context.Context) (string, []Finding, error) {
		switch {
		case isNotCalled && !hasCRDs:
			return "usher is not installed", nil, servesErr
		case isNotCalled:
			return "", []Finding{{
				Problem: "usher is not installed, or its webhook rules are gone, so no control holds a run", Remedy: askTheAdmin,
			}}, nil
		case apierrors.IsForbidden(err):
			return "", nil, err
		case err != nil:
			problem := "a dry run was not admitted: " + err.Error()
			return "", []Finding{{Problem: problem, Remedy: askTheAdmin}}, nil //nolint:nilerr // It is the finding.
		case answer.HoldsRuns:
			return "version " + answer.Version + " admitted a dry run, and sees this namespace's runs", nil, nil
		}
		fact, findings, err := d.unstamped(ctx)
		return "version " + answer.Version + " admitted a dry run, and " + fact, findings, err
	})
}

// unstamped tells a dry run that the chart's rules mean to leave out from one that they have lost.
func (d *Doctor) unstamped(ctx context.Context) (string, []Finding, error) {
	controls, err := concurrencyapi.ReadControls(ctx, d.Client, d.Namespace)
	if !slices.ContainsFunc(controls.All, claimsToHoldPipelineRuns) {
		return "would not hold such a PipelineRun in this namespace", nil, err
	}
	runs, err := cluster.PipelineRuns.List(ctx, d.Client, d.Namespace)
	runs = slices.DeleteFunc(runs, (*run.Run).IsChild)
	if err != nil || (len(runs) > 0 && wasSeen(slices.MaxFunc(runs, run.CompareCreation))) {
		return "sees only some of this namespace's runs, as the chart's rules choose", nil, err
	}
	return "", []Finding{{
		Problem: "usher did not stamp a dry run, nor the latest real one, so this namespace's controls may hold no run",
		Remedy:  "the chart's rules may ask for a label on each run: " + askTheAdmin,
	}}, nil
}

func claimsToHoldPipelineRuns(c *concurrencyapi.Control) bool {
	ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady)
	return c.Namespace != "" && c.Kind == run.PipelineRun && ready != nil &&
		(ready.Reason == v1alpha1.ReasonEnforcing || ready.Reason == v1alpha1.ReasonPaused)
}

func wasSeen(r *run.Run) bool { return concurrency.WasAdmitted(r) }
