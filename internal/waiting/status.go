package waiting

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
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
	// SelectsNoNamespace is true of a cluster control whose namespaceSelector matches none.
	SelectsNoNamespace bool
}

// Status describes a control, given its groups and the status that it has now.
func Status(
	c *concurrency.Control, groups []*Group, around Surroundings, current v1alpha1.ControlStatus, now time.Time,
) v1alpha1.ControlStatus {
	status := v1alpha1.ControlStatus{
		Limit:              int32(c.Limit), //nolint:gosec // It has come from an int32.
		ObservedGeneration: c.Generation,
		EffectiveSince:     &metav1.Time{Time: c.Since},
		Conditions:         slices.Clone(current.Conditions),
	}
	ready := readiness(c, around)
	ready.Type, ready.ObservedGeneration, ready.LastTransitionTime = v1alpha1.ConditionReady, c.Generation, metav1.NewTime(now)
	meta.SetStatusCondition(&status.Conditions, ready)

	if unmatched, found := unmatchedPart(c, groups, around); found {
		unmatched.ObservedGeneration, unmatched.LastTransitionTime = c.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, unmatched)
	} else {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionMatched)
	}

	status.Running, status.Waiting = countRuns(groups)
	missing, slots := sets.New[string](), sets.New[string]()
	for _, g := range groups {
		slots.Insert(slices.Collect(maps.Values(g.scheduled.Names))...)
		for _, v := range g.Values {
			if v.Missing {
				missing.Insert(v.Key.String())
			}
		}
	}
	status.MissingKeys, status.SlotsInUse = sets.List(missing), sets.List(slots)
	if !c.Pause.Until.IsZero() {
		status.Pause = &v1alpha1.PauseStatus{From: metav1.NewTime(c.Pause.From).Rfc3339Copy(), Until: metav1.NewTime(c.Pause.Until).Rfc3339Copy()}
	}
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

// RunningIn lists a run once, although after an edit it can have a slot both in its old group and in its new one.
func RunningIn(groups []*Group) (running []*intake.RunInfo) {
	listed := sets.New[*intake.RunInfo]()
	for _, g := range groups {
		for _, info := range g.Running {
			if !listed.Has(info) {
				listed.Insert(info)
				running = append(running, info)
			}
		}
	}
	return running
}

func countRuns(groups []*Group) (running, waiting int32) {
	for _, g := range groups {
		waiting += count(g.Waiting)
	}
	return count(RunningIn(groups)), waiting
}

// unmatchedPart returns the Matched condition, if that is false.
func unmatchedPart(c *concurrency.Control, groups []*Group, around Surroundings) (_ metav1.Condition, found bool) {
	condition := metav1.Condition{Type: v1alpha1.ConditionMatched, Status: metav1.ConditionFalse}
	switch keys := keysNotFound(c, groups); {
	case around.SelectsNoNamespace:
		condition.Reason, condition.Message = v1alpha1.ReasonNoNamespace, "its namespaceSelector selects no namespace"
	case len(keys) > 0:
		message := "it groups by " + strings.Join(keys, " and ") + ", which none of its current runs has"
		condition.Reason, condition.Message = v1alpha1.ReasonKeyNotFound, display.Truncate(message, maxStatusMessage)
	case nobodyAsksFor(c, groups):
		condition.Reason, condition.Message = v1alpha1.ReasonNotRequested, concurrency.NobodyAsksFor(c.UncountedPodResource())
	}
	return condition, condition.Reason != ""
}

// nobodyAsksFor is about the control's UncountedPodResource, if it has that and any running runs.
func nobodyAsksFor(c *concurrency.Control, groups []*Group) bool {
	resource := c.UncountedPodResource()
	if resource == "" {
		return false
	}
	running := RunningIn(groups)
	asks := func(info *intake.RunInfo) bool { return info.DemandUnder(c).Requests[resource] > 0 }
	return len(running) > 0 && !slices.ContainsFunc(running, asks) &&
		!slices.ContainsFunc(groups, func(g *Group) bool { return len(g.Waiting) > 0 })
}

// currentGroups leaves out those that runs have only kept their slots in, which have no values.
func currentGroups(groups []*Group) []*Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return g.Values == nil })
}

// keysNotFound lists the grouping keys that all of a control's runs lack, if it has any runs.
func keysNotFound(c *concurrency.Control, groups []*Group) (keys []string) {
	current := currentGroups(groups)
	for i, key := range c.Keys() {
		if len(current) > 0 && !slices.ContainsFunc(current, func(g *Group) bool { return !g.Values[i].Missing }) {
			keys = append(keys, key.String())
		}
	}
	return keys
}

// IdleStatus is the status of a control that usher has stopped looking after.
func IdleStatus(c *concurrency.Control, current v1alpha1.ControlStatus, why string, now time.Time) v1alpha1.ControlStatus {
	status := v1alpha1.ControlStatus{
		ObservedGeneration: current.ObservedGeneration, EffectiveSince: current.EffectiveSince, Conditions: slices.Clone(current.Conditions),
	}
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionMatched)
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: "NotInstalled",
		Message:            "this control governs nothing since " + why,
		ObservedGeneration: c.Generation, LastTransitionTime: metav1.NewTime(now),
	})
	return status
}

// MostUsed has each of the control's resources, with its use in the group that uses the most.
func MostUsed(c *concurrency.Control, groups []*Group) []Use {
	used := map[string]units.Amount{}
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
		for _, info := range slices.Concat(g.Running, g.Sharing, g.Waiting) {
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

func count(runs []*intake.RunInfo) int32 { return int32(min(len(runs), math.MaxInt32)) } //nolint:gosec // Bounded on this line.

func readiness(c *concurrency.Control, around Surroundings) metav1.Condition {
	condition := func(status metav1.ConditionStatus, reason, message string) metav1.Condition {
		return metav1.Condition{Status: status, Reason: reason, Message: message}
	}
	switch {
	case c.Problem != nil:
		return condition(metav1.ConditionFalse, "Invalid", display.Truncate("this control governs nothing: "+c.Problem.Error(), maxStatusMessage))
	case around.RuleDisabled:
		return condition(metav1.ConditionFalse, "WebhookRuleDisabled", "the chart's webhook.rules send no "+string(c.Kind)+" to usher")
	case around.Excluded:
		return condition(metav1.ConditionFalse, "NamespaceExcluded", "usher's webhook rules leave out this namespace")
	case c.Kind == run.TaskRun && !around.HoldsTaskRuns:
		return condition(metav1.ConditionFalse, "TaskRunsUnsupported", concurrency.NoTaskRunPending)
	case c.PausedByCalendar:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonPaused, "new runs are held "+Until(c.Pause))
	case c.Mode == v1alpha1.ControlModePaused:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonPaused, "new runs are held, and none is started or cancelled")
	case c.Mode == v1alpha1.ControlModeAudit:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonAuditing, "Events on the runs say what this control would do")
	default:
		return condition(metav1.ConditionTrue, v1alpha1.ReasonEnforcing, "runs are held to the limit")
	}
}
