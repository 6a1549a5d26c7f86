package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

const (
	busiestGroups    = 10
	maxStatusMessage = 1024
)

// Surroundings are what a control's readiness depends on, besides itself.
type Surroundings struct {
	HoldsTaskRuns bool
	// Excluded is true when usher is kept out of the control's namespace.
	Excluded bool
	// RuleDisabled is true when the chart sends no run of the control's kind to the webhook.
	RuleDisabled bool
}

// Status describes a control, given its groups and the status that it has now.
func Status(
	c *concurrency.Control, groups []*Group, around Surroundings, current v1alpha1.ControlStatus, now time.Time,
) v1alpha1.ControlStatus {
	status := v1alpha1.ControlStatus{
		ObservedGeneration: c.Generation,
		EffectiveSince:     &metav1.Time{Time: c.Since},
		Conditions:         slices.Clone(current.Conditions),
	}
	ready := readiness(c, around)
	ready.Type, ready.ObservedGeneration, ready.LastTransitionTime = v1alpha1.ConditionReady, c.Generation, metav1.NewTime(now)
	meta.SetStatusCondition(&status.Conditions, ready)

	missing := sets.New[string]()
	for _, g := range groups {
		status.Running += count(g.Running)
		status.Waiting += count(g.Waiting)
		for _, v := range g.Values {
			if v.Missing {
				missing.Insert(v.Key.String())
			}
		}
	}
	status.MissingKeys = sets.List(missing)
	for _, use := range MostUsed(c, groups) {
		status.Resources = append(status.Resources, v1alpha1.ResourceStatus{
			Name: use.Name, Used: v1alpha1.Quantity(use.Used.String()), Capacity: v1alpha1.Quantity(use.Amount.String()),
		})
	}
	if c.HasRules() {
		status.RuleFailures = countRuleFailures(c, groups)
	}
	if c.Namespace != "" {
		status.Groups = busiest(groups)
	}
	return status
}

// IdleStatus is the status of a control that usher has stopped looking after.
func IdleStatus(c *concurrency.Control, current v1alpha1.ControlStatus, why string, now time.Time) v1alpha1.ControlStatus {
	status := v1alpha1.ControlStatus{
		ObservedGeneration: current.ObservedGeneration, EffectiveSince: current.EffectiveSince, Conditions: slices.Clone(current.Conditions),
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "NotInstalled",
		Message:            "this control governs nothing since " + why,
		ObservedGeneration: c.Generation, LastTransitionTime: metav1.NewTime(now),
	})
	return status
}

// MostUsed has each of the control's resources, with its use in the group that uses the most.
func MostUsed(c *concurrency.Control, groups []*Group) []Use {
	used := map[string]run.Amount{}
	for _, g := range groups {
		for _, use := range g.Uses() {
			used[use.Name] = max(used[use.Name], use.Used)
		}
	}
	var uses []Use
	for _, capacity := range c.Resources() {
		uses = append(uses, Use{Capacity: capacity, Used: used[capacity.Name]})
	}
	return uses
}

func countRuleFailures(c *concurrency.Control, groups []*Group) (n int32) {
	for _, g := range groups {
		for _, info := range slices.Concat(g.Running, g.Waiting) {
			if len(info.DemandUnder(c).RuleFailures) > 0 {
				n++
			}
		}
	}
	return n
}

func busiest(groups []*Group) []v1alpha1.GroupStatus {
	groups = slices.Clone(groups)
	slices.SortFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(len(b.Waiting), len(a.Waiting)), cmp.Compare(len(b.Running), len(a.Running)), cmp.Compare(a.Hash, b.Hash))
	})
	var listed []v1alpha1.GroupStatus
	for _, g := range groups[:min(len(groups), busiestGroups)] {
		listed = append(listed, v1alpha1.GroupStatus{Key: g.Describe(), Hash: g.Hash, Running: count(g.Running), Waiting: count(g.Waiting)})
	}
	return listed
}

func count(runs []*RunInfo) int32 { return int32(min(len(runs), math.MaxInt32)) } //nolint:gosec // Bounded on this line.

func readiness(c *concurrency.Control, around Surroundings) metav1.Condition {
	condition := func(status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{Status: status, Reason: reason, Message: message}
	}
	switch {
	case c.Problem != nil:
		return condition(metav1.ConditionFalse, "Invalid", run.Truncate("this control governs nothing: "+c.Problem.Error(), maxStatusMessage))
	case around.RuleDisabled:
		return condition(metav1.ConditionFalse, "WebhookRuleDisabled", "the chart's webhook.rules send no "+string(c.Kind)+" to usher")
	case around.Excluded:
		return condition(metav1.ConditionFalse, "NamespaceExcluded", "usher's webhook rules leave out this namespace")
	case c.Kind == run.TaskRun && !around.HoldsTaskRuns:
		return condition(metav1.ConditionFalse, "TaskRunsUnsupported", concurrency.NoTaskRunPending)
	case c.Mode == v1alpha1.ControlModePaused:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonPaused, "new runs are held, and none is started or cancelled")
	case c.Mode == v1alpha1.ControlModeAudit:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonAuditing, "Events on the runs say what this control would do")
	default:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonEnforcing, "runs are held to the limit")
	}
}
