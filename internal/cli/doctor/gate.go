package doctor

import (
	"cmp"
	"context"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
)

// wantedPolicies names the gate's policies that the settings call for. The chart's tests check it against the chart.
func wantedPolicies(settings *config.Config) []string {
	switch {
	case settings.GatesMissedRuns() && !settings.Scope.TaskRuns.Disabled:
		return append([]string{config.ClosedGatePolicy}, config.PoliciesOfControls()...)
	case settings.GatesMissedRuns():
		return []string{config.ClosedGatePolicy, config.ControlsGatePolicy, config.ClusterControlsGatePolicy}
	case settings.Concurrency == config.Enforce && !settings.Scope.PipelineRuns.Disabled:
		return []string{config.ClosedGatePolicy}
	default:
		return nil
	}
}

// gate looks for the policies that hold a run which cannot be made Pending.
func (i *installation) gate(ctx context.Context) (string, []Finding, error) {
	var findings []Finding
	for _, name := range wantedPolicies(i.settings) {
		policy, policyErr := kube.Optional(cluster.Policies.Get(ctx, i.Client, "", name))
		binding, bindingErr := kube.Optional(cluster.PolicyBindings.Get(ctx, i.Client, "", name))
		if err := cmp.Or(policyErr, bindingErr); err != nil {
			return "", findings, err
		}
		if policy == nil || binding == nil {
			findings = append(findings,
				i.restorable("ValidatingAdmissionPolicy "+name, "it or its binding does not exist, so a run can get past its limits"))
		}
	}
	if i.settings.GatesMissedRuns() {
		return "Queue controls on PipelineRuns hold while the webhook is down", findings, nil
	}
	return "a run that the webhook misses starts at once, as the chart's values say", findings, nil
}

// leftoverGate finds the policies that go on holding runs with no controller to let them through.
func (d *Doctor) leftoverGate(ctx context.Context) ([]Finding, error) {
	for _, name := range config.PoliciesOfControls() {
		binding, err := kube.Optional(cluster.PolicyBindings.Get(ctx, d.Client, "", name))
		if err != nil {
			return nil, err
		}
		if binding != nil {
			return []Finding{{
				Object:  "ValidatingAdmissionPolicyBinding " + name,
				Problem: "usher is not installed, and its gate still holds every run that a Queue control selects",
				Remedy:  "remove the gate, and then release the runs that wait at it",
				Command: "kubectl delete validatingadmissionpolicybinding -l app.kubernetes.io/name=usher,app.kubernetes.io/component=gate",
			}}, nil
		}
	}
	return nil, nil
}
