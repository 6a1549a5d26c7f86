package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
)

func (d *Doctor) controls(ctx context.Context) (string, []Finding, error) {
	controls, err := concurrencyapi.ReadControls(ctx, d.Client, d.Namespace)
	if err != nil {
		return "", nil, err
	}
	var findings []Finding
	byReason := map[string]int{}
	for _, c := range controls.All {
		finding := Finding{Object: describe(c.Control)}
		ready := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady)
		unmatched := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionMatched)
		// A cluster control is the admin's to correct.
		isExamined := d.Namespace == "" || c.Namespace != ""
		isNew := c.Generation == 1 && d.Now.Sub(c.Since) <= clockSkew
		switch {
		case ready != nil && ready.Status == metav1.ConditionFalse:
			finding.Problem, finding.Remedy = "not Ready: "+ready.Message, "correct that, or delete the control"
		case unmatched != nil && isExamined && unmatched.Reason == v1alpha1.ReasonNotRequested:
			finding.Problem, finding.Remedy = unmatched.Message, "set that rule, or give the runs request annotations"
		case unmatched != nil && isExamined:
			finding.Problem, finding.Remedy = unmatched.Message, "look for a typo in the control"
		case ready != nil:
			byReason[ready.Reason]++
			continue
		case isNew:
			continue
		default:
			finding.Problem, finding.Remedy = "no controller has looked at it", "check the leader, and that concurrency.mode is not Disabled"
		}
		findings = append(findings, finding)
	}
	fact := display.Count(len(controls.All), "control")
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		fact += fmt.Sprintf(", %d %s", byReason[reason], reason)
	}
	if apierrors.IsForbidden(controls.ClusterErr) && d.Namespace != "" {
		d.skip("controls", "you may not list cluster controls")
		return fact, findings, nil
	}
	return fact, findings, controls.ClusterErr
}

func describe(c *concurrency.Control) string {
	return c.ResourceKind() + " " + strings.TrimPrefix(c.Namespace+"/"+c.Name, "/")
}
