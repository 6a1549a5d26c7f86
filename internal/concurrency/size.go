package concurrency

import (
	"fmt"
	"maps"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency/rule"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/units"
)

// Measured is what a Demand has from its run's pods.
type Measured struct {
	// LargestPod is that of the tasks that are not done.
	LargestPod peak.Resources
	// Rest is what those tasks ask for, and GivenBack is what the whole run asks for beyond that. Both are nil until one is done.
	Rest, GivenBack map[string]units.Amount
	// IsPartial is true if a remote Task is not at hand, and AwaitsTasks if one may still come.
	IsPartial, AwaitsTasks bool
	// Doubts are those of the outline.
	Doubts []string
}

// ReadsPeak reports whether what a run asks for may depend on its pods.
func (c *Control) ReadsPeak() bool { return c.reads.peak }

// Measures reports whether Evaluate needs the size of a run's pods.
func (c *Control) Measures(facts Facts) bool {
	return c.reads.peak || c.WaitsForQuota && facts.HasComputeQuota
}

// NeedsOutline reports whether Evaluate must be given Facts.Outline.
func (c *Control) NeedsOutline(facts Facts) bool { return c.reads.tasks || c.Measures(facts) }

// outlineUse says which parts of an outline a control's rules read.
type outlineUse struct{ tasks, peak bool }

func outlineUseOf(rules ...string) (use outlineUse) {
	for _, source := range rules {
		use = outlineUse{use.tasks || rule.Names(source, "tasks"), use.peak || rule.Names(source, "peak")}
	}
	return use
}

func tasksOf(outline *peak.Outline) []rule.Task {
	tasks := make([]rule.Task, len(outline.Tasks))
	for i, task := range outline.Tasks {
		tasks[i] = rule.Task{Name: task.Name, Labels: task.Labels, Params: task.Params}
	}
	return tasks
}

// sized is the rule of requests for one run, as a function of its peak.
type sized struct {
	*Demand

	input rule.Input
	// overrides are the run's request annotations.
	overrides map[string]units.Amount
}

func (s sized) withPeak(amounts peak.Amounts) rule.Input {
	in := s.input
	if s.Control.reads.peak {
		in.Peak = maps.Clone(amounts)
		maps.Copy(in.Peak, s.overrides)
	}
	return in
}

func (s sized) requestsAt(amounts peak.Amounts) (map[string]units.Amount, error) {
	result, err := s.apply(rule.Requests, s.Control.requestsRule, s.withPeak(amounts))
	return result.Requests, err
}

// requests gives the whole capacity to a run that asks for more, if its tasks could take turns within it.
func (s sized) requests(size peak.Size) (map[string]units.Amount, error) {
	c := s.Control
	requests, err := s.requestsAt(size.Peak)
	if _, isTooLarge := c.Exceeded(c.NeedsFor(requests)); !isTooLarge || !c.reads.peak {
		return requests, err
	}
	floor, err := s.requestsAt(size.Floor)
	for _, capacity := range c.Resources() {
		if name := capacity.Name; err == nil && requests[name] > capacity.Amount && floor[name] <= capacity.Amount {
			requests[name] = capacity.Amount
		}
	}
	return requests, nil
}

// givenBack compares two answers for the same run, so no edit of a started run changes what it holds.
func (s sized) givenBack(rest peak.Size) (requests, back map[string]units.Amount) {
	requests, err := s.requests(rest)
	if err != nil {
		return nil, nil
	}
	back = map[string]units.Amount{}
	for name, amount := range s.Requests {
		if amount > requests[name] {
			back[name] = amount - requests[name]
		}
	}
	return requests, back
}

// measure sets the Demand's part from the outline, and returns the whole run's size and that of what is not done.
func (d *Demand) measure(outline *peak.Outline, facts Facts) (whole, rest peak.Size) {
	whole = outline.Size(nil)
	if rest = whole; len(facts.Done) > 0 {
		rest = outline.Size(facts.Done)
	}
	d.Measured = &Measured{LargestPod: rest.LargestPod, IsPartial: outline.Unfetched > 0, AwaitsTasks: outline.Loading > 0}
	if d.Control.reads.peak && !d.Measured.AwaitsTasks {
		d.Measured.Doubts = outline.Doubts
	}
	return whole, rest
}

// AwaitsTasks reports whether the Demand is a lower bound, until the run's remote Tasks have been fetched.
func (d Demand) AwaitsTasks() bool { return d.Measured != nil && d.Measured.AwaitsTasks }

// AfterGivingBack is the Demand of a started run, without what its remaining tasks cannot need.
func (d Demand) AfterGivingBack() Demand {
	if d.Measured == nil || len(d.Measured.GivenBack) == 0 {
		return d
	}
	d.Requests = maps.Clone(d.Requests)
	for name, amount := range d.Requests {
		// The run may have started with less than it asks for today, as under a capacity that has been raised since.
		d.Requests[name] = max(amount-d.Measured.GivenBack[name], min(amount, d.Measured.Rest[name]))
	}
	d.Needs = d.Control.NeedsFor(d.Requests)
	return d
}

// Undercounts words an outline's doubts.
func Undercounts(doubts []string) string {
	const few = 3
	text := "its peak may be too low, since " + strings.Join(doubts[:min(len(doubts), few)], ", and ")
	if len(doubts) > few {
		text += fmt.Sprintf(", and for %d more such causes", len(doubts)-few)
	}
	return text + ". An annotation such as " + v1alpha1.AnnotationRequestPrefix + "cpu overrides it"
}

// UncountedPodResource names cpu or memory, if the control has a capacity for it that only an annotation could make a run ask for.
func (c *Control) UncountedPodResource() string {
	for _, capacity := range c.Resources() {
		if c.requestsRule == "" && (capacity.Name == peak.CPU || capacity.Name == peak.Memory) {
			return capacity.Name
		}
	}
	return ""
}

// NobodyAsksFor is the warning for an UncountedPodResource that no run asks for.
func NobodyAsksFor(resource string) string {
	return "no run asks for its capacity of " + resource + `, so that limits nothing: set "requests: peak" to count the runs' pods`
}

var noOutline = &peak.Outline{}

func (f Facts) outline() *peak.Outline {
	if f.Outline == nil {
		return noOutline
	}
	return f.Outline
}
