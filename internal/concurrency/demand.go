package concurrency

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency/rule"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
)

// Demand is what a run asks of its group under one control, and how it is ranked there.
type Demand struct {
	Control *Control
	// Requests also has the names that the capacity lacks. Needs has only what counts, with the slot.
	Requests map[string]units.Amount
	Needs    []scheduler.Need
	// Priority is 0 unless the order is Priority, and Share is empty unless there is a fairShare.
	Priority int64
	Share    string
	// Measured is nil unless the control Measures.
	Measured *Measured

	// RuleFailures and BadRequests say why the run asks for less, or has a lower priority, than its author meant.
	RuleFailures, BadRequests []string
	// MayRecover is true if a rule has failed for a cause that lies with neither it nor the run.
	MayRecover bool
	// Cost is what the rules took in CEL's units, and Took in time.
	Cost uint64
	Took time.Duration
}

func (c *Control) compileDemands(spec *v1alpha1.ConcurrencyControlSpec) error {
	switch {
	case len(spec.Slots) > 0:
		c.Limit = len(spec.Slots)
	case spec.Limit == nil && len(spec.Capacity)+len(spec.Pauses) > 0:
		c.Limit = scheduler.NoLimit
	}
	if c.Limit != scheduler.NoLimit {
		c.Capacity = []scheduler.Capacity{{Amount: units.Amount(c.Limit) * units.One}}
	}
	var amountErr error
	for _, name := range slices.Sorted(maps.Keys(spec.Capacity)) {
		amount, err := units.ParseAmount(string(spec.Capacity[name]))
		c.Capacity, amountErr = append(c.Capacity, scheduler.Capacity{Name: name, Amount: amount}), cmp.Or(amountErr, err)
	}
	c.requestsRule = spec.Requests
	if spec.Queue != nil {
		c.priorityRule = spec.Queue.Priority
	}
	c.reads = outlineUseOf(c.requestsRule, c.priorityRule)
	return amountErr
}

// Resources is the Capacity without the slots.
func (c *Control) Resources() []scheduler.Capacity {
	if c.Limit == scheduler.NoLimit || len(c.Capacity) == 0 {
		return c.Capacity
	}
	return c.Capacity[1:]
}

// HasRules reports whether Evaluate runs CEL.
func (c *Control) HasRules() bool { return c.requestsRule != "" || c.priorityRule != "" }

// ReadsParams reports whether a rule may read a run's parameters.
func (c *Control) ReadsParams() bool {
	return rule.Reads(c.requestsRule, "params") || rule.Reads(c.priorityRule, "params")
}

// PriorityRule is the source of the rule that gives priorities, or empty.
func (c *Control) PriorityRule() string { return c.priorityRule }

// RequestsRule is PriorityRule for the rule that gives requests.
func (c *Control) RequestsRule() string { return c.requestsRule }

// TreatsRunsAlike reports whether every run's Demand is just a slot.
func (c *Control) TreatsRunsAlike() bool {
	return len(c.Resources()) == 0 && c.Order != v1alpha1.OrderPriority && c.FairShare == nil
}

var oneSlot = []scheduler.Need{{Amount: units.One}}

// NeedsFor sets requests against the control's capacity. The result must not be changed.
func (c *Control) NeedsFor(requests map[string]units.Amount) []scheduler.Need {
	var needs []scheduler.Need
	if c.Limit != scheduler.NoLimit {
		needs = slices.Clip(oneSlot)
	}
	if len(requests) == 0 {
		return needs
	}
	for i, capacity := range c.Capacity {
		if amount := requests[capacity.Name]; amount > 0 && capacity.Name != "" {
			needs = append(needs, scheduler.Need{Resource: i, Amount: amount})
		}
	}
	return needs
}

// Evaluate works out a run's Demand. A rule that fails leaves the run asking for nothing, or with priority 0.
func (c *Control) Evaluate(r *run.Run, facts Facts) Demand {
	d, annotations := Demand{Control: c}, futureAnnotations(r, facts)
	input := ruleInput(r, annotations, facts)
	s := sized{Demand: &d, input: input}
	var whole, rest peak.Size
	if c.reads.tasks {
		s.input.Tasks = tasksOf(facts.outline())
	}
	if c.Measures(facts) {
		whole, rest = d.measure(facts.outline(), facts)
	}
	if c.reads.peak {
		s.overrides, d.BadRequests = annotatedRequests(annotations)
	}
	switch {
	case c.requestsRule != "":
		var err error
		d.Requests, err = s.requests(whole)
		if d.fail("requests", "asks for nothing", err); c.reads.peak && len(facts.Done) > 0 {
			d.Measured.Rest, d.Measured.GivenBack = s.givenBack(rest)
		}
	case len(c.Resources()) > 0:
		d.Requests, d.BadRequests = annotatedRequests(annotations)
	}
	switch {
	case c.priorityRule != "":
		result, err := d.apply(rule.Priority, c.priorityRule, s.withPeak(whole.Peak))
		d.Priority = result.Priority
		d.fail("queue.priority", "has priority 0", err)
	case c.Order == v1alpha1.OrderPriority:
		d.Priority, _ = PriorityOf(r) // Admission has warned of a bad one.
	}
	d.Needs, d.Share = c.NeedsFor(d.Requests), c.ShareOf(input.Labels, r.Namespace, facts)
	return d
}

// ShareOf names the share of a run with these labels.
func (c *Control) ShareOf(runLabels map[string]string, namespace string, facts Facts) string {
	if c.FairShare == nil {
		return ""
	}
	return cmp.Or(runLabels[c.FairShare.Label], facts.NamespaceLabels[c.FairShare.NamespaceLabel], namespace)
}

// apply evaluates a rule, and adds what that has cost.
func (d *Demand) apply(kind rule.Kind, source string, in rule.Input) (rule.Result, error) {
	result, err := rule.Evaluate(kind, source, in)
	d.Cost += result.Cost
	d.Took += result.Took
	d.MayRecover = d.MayRecover || result.IsTransient
	return result, err
}

// fail notes a rule's failure, if it has one.
func (d *Demand) fail(field, effect string, err error) {
	const maxCause = 300
	if err != nil {
		cause := display.Truncate(err.Error(), maxCause)
		d.RuleFailures = append(d.RuleFailures, fmt.Sprintf("the rule %s of %s failed, so this run %s: %s", field, d.Control, effect, cause))
	}
}

// futureAnnotations are the run's and its definition's. Long ones are digests, as in the caches.
func futureAnnotations(r *run.Run, facts Facts) map[string]string {
	annotations := map[string]string{}
	maps.Copy(annotations, facts.inherited().Annotations)
	for key, value := range r.Annotations {
		annotations[key] = run.Digest(value)
	}
	return annotations
}

func ruleInput(r *run.Run, annotations map[string]string, facts Facts) rule.Input {
	return rule.Input{
		Labels: FutureLabels(r, facts), Annotations: annotations, Params: slices.Concat(facts.inherited().Defaults, r.Defaults, r.Params),
		NamespaceName: r.Namespace, NamespaceLabels: facts.NamespaceLabels,
	}
}

// annotatedRequests leaves out each request that cannot be read, and says why.
func annotatedRequests(annotations map[string]string) (requests map[string]units.Amount, mistakes []string) {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(annotations)), func(key string) bool {
		return !strings.HasPrefix(key, v1alpha1.AnnotationRequestPrefix)
	})
	if len(keys) > rule.MaxRequests {
		return nil, []string{
			fmt.Sprintf("the run has %d request annotations, and the limit is %d: it asks for nothing", len(keys), rule.MaxRequests),
		}
	}
	slices.Sort(keys)
	requests = make(map[string]units.Amount, len(keys))
	for _, key := range keys {
		amount, err := units.ParseAmount(strings.TrimSpace(annotations[key]))
		if err != nil {
			mistakes = append(mistakes, fmt.Sprintf("annotation %.100s is %.40q, and %v: the run asks for none of it", key, annotations[key], err))
			continue
		}
		requests[strings.TrimPrefix(key, v1alpha1.AnnotationRequestPrefix)] = amount
	}
	return requests, mistakes
}

// Excess says why the run could not start even in an empty group. It is empty for a run that could.
func (d Demand) Excess() string {
	need, found := d.Control.Exceeded(d.Needs)
	if !found {
		return ""
	}
	capacity := d.Control.Capacity[need.Resource]
	return fmt.Sprintf("the run asks for %s of %s, and the whole capacity is %s", need.Amount, capacity.Name, capacity.Amount)
}

// Describe shows the requests, the priority and the share, as far as the control has any use for them.
func (d Demand) Describe() string {
	var parts []string
	if len(d.Control.Resources()) > 0 {
		parts = append(parts, "requests "+cmp.Or(DescribeRequests(d.Requests), "nothing"))
	}
	if d.Control.Order == v1alpha1.OrderPriority {
		parts = append(parts, fmt.Sprint("priority ", d.Priority))
	}
	if d.Control.FairShare != nil {
		parts = append(parts, "share "+d.Share)
	}
	return strings.Join(parts, ", ")
}

// DescribeRequests is such as "cpu=4 s390x=1".
func DescribeRequests(requests map[string]units.Amount) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		parts = append(parts, name+"="+requests[name].String())
	}
	return strings.Join(parts, " ")
}
