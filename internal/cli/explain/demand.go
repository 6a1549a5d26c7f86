package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// demand evaluates the control's rules as the controller will. Admission has already warned of a bad request annotation.
func (e *explainer) demand(out *Run, group *Group, s subject, c *concurrency.Control) {
	switch {
	case c.Cancels():
	case c.KeepsTurns():
		group.Reservation = "its PipelineRun keeps its turn from its start, and no run that is ranked below it may pass it"
	case c.KeepsStrictOrder():
		group.Reservation = "no run that is ranked below it may pass it"
	case !c.TreatsRunsAlike():
		group.Reservation = fmt.Sprintf("if it is blocked and another run passes it, it reserves its request %s later", c.ReserveAfter)
	}
	waits, will := "also waits", "will"
	if c.IsAudit() {
		waits, will = "would also wait", "would"
		group.Reservation = "in Audit it only reports whether the run would wait"
	}
	if c.WaitsForQuota {
		e.note(out, fmt.Sprintf("%sunder %s the run %s for room in its namespace's ResourceQuotas", s.label, c, waits))
	}
	if c.TreatsRunsAlike() {
		return
	}
	r := s.Run
	if name := s.unknownInputOf(c); name != "" {
		group.Demand = "what it asks for, and its rank, depend on " + name + ", which is not known yet"
		e.size.addLine(group.Demand, group.Reservation)
		return
	}
	if s.awaitsFetch() {
		e.note(out, fmt.Sprintf("%swhat it asks of %s, and its rank there, may depend on the remote %s", s.label, c, definitionKind(r)))
	}
	demand := c.Evaluate(r, s.facts)
	group.Requests, group.Share, group.Demand = demand.Requests, demand.Share, demand.Describe()
	if c.ReadsPeak() && s.label == "" && s.facts.Outline != nil {
		e.addPeak(out, s.facts.Outline)
	}
	if resource := c.UncountedPodResource(); resource != "" {
		e.isAskedFor[c] = e.isAskedFor[c] || demand.Requests[resource] > 0 || s.lacksDefinition || s.awaitsFetch()
	}
	if c.Order == v1alpha1.OrderPriority {
		group.Priority = &demand.Priority
	}
	for _, failure := range demand.RuleFailures {
		// A definition can only add what the rule has found missing.
		if (s.lacksDefinition || s.awaitsFetch()) && strings.Contains(failure, "no such key") {
			e.note(out, s.label+"unless the definition that is not in the input helps, "+failure)
		} else {
			e.warn(out, s.label+failure)
		}
	}
	if excess := demand.Excess(); excess != "" {
		fate := "hold this run until its capacity is raised"
		if c.NeverFits(demand.Needs) {
			fate = fmt.Sprintf("cancel this run after %.0f minutes", scheduler.OversizedGrace.Minutes())
		}
		e.warn(out, fmt.Sprintf("%s%s %s %s: %s", s.label, c, will, fate, excess))
	}
	e.size.addLine(group.Demand, group.Reservation)
}

// unknownInputOf returns a parameter, label or annotation that the control reads, and whose value is unknown. A rule reads what it names.
func (s subject) unknownInputOf(c *concurrency.Control) string {
	if !s.hasPlaceholders {
		return ""
	}
	values := definition.Merged(s.Annotations, s.Labels)
	for _, p := range s.Params {
		values[p.Name] = p.Value.Text
	}
	rules := c.RequestsRule() + " " + c.PriorityRule()
	readsRequests := len(c.Resources()) > 0 && c.RequestsRule() == ""
	readsPriority := c.Order == v1alpha1.OrderPriority && c.PriorityRule() == ""
	for _, name := range slices.Sorted(maps.Keys(values)) {
		isRequest, isPriority := strings.HasPrefix(name, v1alpha1.AnnotationRequestPrefix), name == v1alpha1.AnnotationPriority
		isAnnotated := (readsRequests && isRequest) || (readsPriority && isPriority)
		if (isAnnotated || strings.Contains(rules, name)) && isUnknown(values[name]) {
			return name
		}
	}
	return ""
}
