package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

// complete fetches from the cluster what the runs need and the files lack.
func (in *input) complete(ctx context.Context, c *kube.Client, tektonNamespace string) error {
	seen, asked := map[string]bool{}, map[definitionKey]bool{}
	fetch := func(key definitionKey) error {
		if in.definitions[key] != nil || asked[key] || len(validation.IsDNS1123Subdomain(key.name)) > 0 {
			return nil
		}
		asked[key] = true
		return in.completeDefinition(ctx, c, key)
	}
	for _, r := range in.runs {
		namespace := r.run.Namespace
		if !seen[namespace] {
			seen[namespace] = true
			if err := in.completeNamespace(ctx, c, namespace, tektonNamespace); err != nil {
				return err
			}
		}
		// The cluster resolver may read from a namespace that this user may not.
		if key := definitionKeyOf(r.run); key.namespace != namespace {
			_ = fetch(key)
		} else if err := fetch(key); err != nil {
			return err
		}
		for _, task := range in.tasksOf(r) {
			if err := fetch(definitionKey{run.TaskRun, namespace, task.LocalName()}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *input) completeDefinition(ctx context.Context, c *kube.Client, key definitionKey) error {
	data, err := kube.Optional(concurrencyapi.Definitions(key.kind).GetJSON(ctx, c, key.namespace, key.name))
	if data != nil {
		in.definitions[key], err = readDefinition(data, "")
	}
	return err
}

func (in *input) completeNamespace(ctx context.Context, c *kube.Client, name, tektonNamespace string) error {
	if _, isKnown := in.environments[name]; !isKnown {
		in.environments[name], _ = concurrencyapi.ReadEnvironment(ctx, c, name, tektonNamespace) // The next read tells of an outage.
	}
	live, err := concurrencyapi.ReadControls(ctx, c, name)
	if err != nil {
		return err
	}
	in.blind = apierrors.IsForbidden(live.ClusterErr)
	if live.ClusterErr != nil && !in.blind {
		return live.ClusterErr
	}
	for _, control := range live.All {
		if _, known := in.controlIndex[keyOf(control.Control)]; !known {
			in.putControl(controlInput{Control: control.Control})
		}
	}
	if in.namespaces[name] != nil {
		return nil
	}
	in.namespaces[name], err = kube.Optional(cluster.Namespaces.Get(ctx, c, "", name))
	return err
}

// reach is how far usher acts on one run.
type reach struct {
	concurrency, affinity, volumes config.Mode
	// why is set where that is less than all the way, or is not known.
	why string
}

var outOfReach = reach{concurrency: config.Disabled, affinity: config.Disabled, volumes: config.Disabled}

func (r reach) because(format string, args ...any) reach {
	r.why = fmt.Sprintf(format, args...)
	return r
}

// reachOf goes by the chart's settings. For a user who may not read those, it sees what the cluster does to a dry run.
func (e *explainer) reachOf(ctx context.Context, r *run.Run, namespaceLabels map[string]string) reach {
	chart := e.Chart
	full, rule := reach{concurrency: chart.Concurrency, affinity: chart.Affinity, volumes: chart.Volumes}, chart.Scope.For(r.Kind)
	switch {
	case r.ManagedElsewhere:
		return outOfReach.because("usher leaves this run alone: another controller manages it")
	case errors.Is(e.ChartErr, cluster.ErrNotInstalled):
		return outOfReach.because("usher leaves this run alone: it is not installed in this cluster")
	case !rule.Covers(namespaceLabels, r.Labels):
		return outOfReach.because("usher leaves this run alone: its webhook rules leave out the run, or namespace %s", r.Namespace)
	case rule.Disabled:
		full.concurrency = config.Disabled
		return full.because("usher does not hold this run: the chart's webhook rule for %ss is off", r.Kind)
	case e.ChartErr != nil:
		return e.probe(ctx, r, full)
	case full.concurrency != config.Enforce:
		return full.because("usher does not hold this run: the chart has concurrency.mode %s", full.concurrency)
	default:
		return full
	}
}

// probe sends one dry run for each namespace and set of labels, since those are what the webhook rules select by.
func (e *explainer) probe(ctx context.Context, r *run.Run, assumed reach) reach {
	known := labels.Set(maps.Clone(r.Labels))
	maps.DeleteFunc(known, func(key, value string) bool {
		return run.IsStampLabel(key) || len(validation.IsValidLabelValue(value))+len(validation.IsQualifiedName(key)) > 0
	})
	key := r.Namespace + " " + known.String()
	if found, isKnown := e.probed[key]; isKnown {
		return found
	}
	found := assumed
	switch answer, err := cluster.Probe(ctx, e.Cluster, r.Namespace, known); {
	case errors.Is(err, cluster.ErrNotCalled):
		found = outOfReach.because("usher leaves this run alone: the cluster did not call it for a dry run")
	case err != nil:
		found = assumed.because("the chart's settings cannot be read, and a dry run has failed, so this assumes that usher acts here: %v", err)
	case !answer.HoldsRuns && !answer.PlansAffinity:
		found = outOfReach.because("usher does not hold this run: a dry run shows that the chart leaves out namespace %s, or does not enforce",
			r.Namespace)
	case !answer.HoldsRuns:
		found.concurrency = config.Audit
		found = found.because("usher does not hold this run: a dry run shows that the chart does not enforce concurrency")
	case !answer.PlansAffinity:
		found.affinity = config.Audit
	}
	e.probed[key] = found
	return found
}
