package concurrency

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Assignment says which groups a run belongs to.
type Assignment struct {
	// Memberships has one entry for each control that selects the run.
	Memberships []Membership
	// Kept are groups that the run was started in and no longer matches. It keeps its slot there.
	Kept []Membership
	// Undecided are the controls that cannot assign the run until its remote Pipeline is fetched.
	Undecided []*Control

	// FetchGroups are set while the run's remote Pipeline decides its groups.
	FetchGroups []FetchGroup
}

// FetchGroup is the runs under one control that nothing but their remote Pipelines
// can tell apart. They start in order, whichever fetch ends first.
type FetchGroup struct {
	control                   *Control
	namespace, resolver, hash string
}

func (c *Control) fetchGroup(r *run.Run) FetchGroup {
	own := maps.Clone(r.Labels)
	delete(own, v1alpha1.LabelPipeline) // Until the run starts, Tekton sets it to the run's name.
	return FetchGroup{c, r.Namespace, r.Ref.Resolver, c.membership(r, own, nil).Hash}
}

// Membership is a run's membership of one group.
type Membership struct {
	Control *Control
	// Hash identifies the group among the control's, and is the value of its label.
	Hash   string
	Values []Value
}

// Value is what a run has for one grouping key.
type Value struct {
	Key     Key
	Text    string
	Missing bool
}

// LacksAKey reports whether the group is that of the runs without some key.
func (s Membership) LacksAKey() bool {
	return slices.ContainsFunc(s.Values, func(v Value) bool { return v.Missing })
}

// Governed reports whether any control may hold the run.
func (p Assignment) Governed() bool {
	return len(p.Undecided) > 0 || slices.ContainsFunc(p.Memberships, func(s Membership) bool { return s.Control.Acts() })
}

// controls counts those that select the run, and still exist.
func (p Assignment) controls() int {
	n := len(p.Undecided)
	for _, membership := range p.Memberships {
		if !membership.Control.Deleted {
			n++
		}
	}
	return n
}

// TakesSlot reports whether the run, once started, occupies a slot that others wait for.
func (p Assignment) TakesSlot() bool {
	return p.Governed() || slices.ContainsFunc(p.Kept, func(s Membership) bool { return s.Control.Acts() })
}

// Governable reports whether controls apply to the run at all. A child
// PipelineRun runs in its root's slot: queueing it behind that root would deadlock.
func Governable(r *run.Run, facts Facts) bool {
	if r.Kind == run.TaskRun {
		return !r.ManagedElsewhere && facts.Tekton.HoldsTaskRuns()
	}
	return !r.ManagedElsewhere && !r.IsChild()
}

// Assign finds the run's groups.
func Assign(r *run.Run, facts Facts, index *Index) Assignment {
	var p Assignment
	if !index.Covers(r.Namespace, r.Kind) || !Governable(r, facts) {
		return p
	}
	future := FutureLabels(r, facts)
	remote := HasUnnamedPipeline(r) && !r.HasStarted()
	unnamed := remote && facts.Definition == nil && !facts.Unresolvable
	for _, c := range index.candidates(r, future, unnamed) {
		if !c.SelectsNamespace(facts.NamespaceLabels) {
			continue
		}
		switch undecided := unnamed && c.UsesPipelineName(); {
		case undecided && c.Acts() && c.unmet(future, v1alpha1.LabelPipeline) == nil:
			p.Undecided = append(p.Undecided, c)
		case !undecided && c.unmet(future, "") == nil:
			p.Memberships = append(p.Memberships, c.membership(r, future, facts.Definition))
		default:
			continue
		}
		if remote && c.UsesPipelineName() && c.Acts() && c.Order == v1alpha1.OrderOldestFirst {
			p.FetchGroups = append(p.FetchGroups, c.fetchGroup(r))
		}
	}
	if !r.SpecStatus.Pending() {
		p.Kept = keptMemberships(r, p.Memberships, facts, index)
	}
	if hasLostPipelineName(r) {
		p.restoreMemberships(r, facts)
	}
	return p
}

// restoreMemberships puts a run back in the groups that it was stamped with while its Pipeline's name was known.
// A control that was edited since may no longer mean that Pipeline, so there the run only keeps its slot.
func (p *Assignment) restoreMemberships(r *run.Run, facts Facts) {
	var kept []Membership
	for _, membership := range p.Kept {
		c := membership.Control
		selects := c.SelectsNamespace(facts.NamespaceLabels) && c.unmet(r.Labels, v1alpha1.LabelPipeline) == nil
		if !selects || !c.UsesPipelineName() || r.Arrived().Before(c.Since) {
			kept = append(kept, membership)
			continue
		}
		p.Memberships = append(slices.DeleteFunc(p.Memberships, func(s Membership) bool { return s.Control == c }), membership)
	}
	p.Kept = kept
	slices.SortFunc(p.Memberships, func(a, b Membership) int { return CompareControls(a.Control, b.Control) })
}

// AssignTombstone places what is left of a deleted run, which is known only by its pods' labels.
func AssignTombstone(r *run.Run, facts Facts, index *Index) Assignment {
	p := Assign(r, facts, index)
	p.Memberships = slices.DeleteFunc(p.Memberships, func(s Membership) bool {
		return slices.ContainsFunc(s.Values, func(v Value) bool { return v.Key.Source != FromLabel })
	})
	p.Kept = keptMemberships(r, p.Memberships, facts, index)
	return p
}

func keptMemberships(r *run.Run, current []Membership, facts Facts, index *Index) []Membership {
	var kept []Membership
	for label, hash := range r.Labels {
		if !run.IsGroupLabel(label) {
			continue
		}
		c := index.ForLabel(r.Namespace, label)
		if c == nil || c.Problem != nil || c.Kind != r.Kind {
			continue
		}
		// Anyone can put the label on a pod, in any namespace. Where the namespace could not be read, the slot stays taken.
		isOutsider := facts.NamespaceLabels != nil && !c.SelectsNamespace(facts.NamespaceLabels)
		if !isOutsider && !slices.ContainsFunc(current, func(s Membership) bool { return s.Control == c && s.Hash == hash }) {
			kept = append(kept, Membership{Control: c, Hash: hash})
		}
	}
	return kept
}

// unmet returns the first requirement that the labels fail, leaving out those on the key skip.
func (c *Control) unmet(runLabels map[string]string, skip string) *labels.Requirement {
	for i := range c.requirements {
		if requirement := &c.requirements[i]; requirement.Key() != skip && !requirement.Matches(labels.Set(runLabels)) {
			return requirement
		}
	}
	return nil
}

// WhyNot says why the control does not select the run, whose FutureLabels are given.
func (c *Control) WhyNot(r *run.Run, facts Facts, future map[string]string) string {
	switch {
	case c.Problem != nil:
		return "the control is invalid"
	case c.Kind != r.Kind:
		return "it governs " + string(c.Kind) + "s"
	case r.ManagedElsewhere:
		return "spec.managedBy names another controller"
	case !Governable(r, facts) && r.Kind == run.TaskRun:
		return "this Tekton cannot hold TaskRuns"
	case !Governable(r, facts):
		return "a child PipelineRun runs in its root's slot"
	case !c.SelectsNamespace(facts.NamespaceLabels):
		return fmt.Sprintf("it needs a namespace with %s", c.namespaces)
	}
	requirement := c.unmet(future, "")
	if requirement == nil {
		return "the Pipeline's name is not known until it is fetched"
	}
	if value, ok := future[requirement.Key()]; ok {
		return fmt.Sprintf("it needs %s, and the run has %s=%s", requirement, requirement.Key(), value)
	}
	return fmt.Sprintf("it needs %s, and the run has no label %s", requirement, requirement.Key())
}

func (c *Control) membership(r *run.Run, future map[string]string, definition *run.Definition) Membership {
	membership := Membership{Control: c, Values: make([]Value, len(c.keys))}
	// Lengths make the encoding unambiguous, whatever the values hold.
	encoded := make([]byte, 0, 256)
	for i, key := range c.keys {
		value, present := lookUp(key, r, future, definition)
		value = run.Digest(value)
		membership.Values[i] = Value{Key: key, Text: value, Missing: !present}
		encoded = append(append(append(encoded, key.Source...), ' '), key.Name...)
		if present {
			encoded = append(append(strconv.AppendInt(append(encoded, '='), int64(len(value)), 10), ':'), value...)
		}
		encoded = append(encoded, '\n')
	}
	sum := sha256.Sum256(encoded)
	membership.Hash = hex.EncodeToString(sum[:10])
	return membership
}

func lookUp(key Key, r *run.Run, future map[string]string, definition *run.Definition) (value string, present bool) {
	switch key.Source {
	case FromLabel:
		value, present = future[key.Name]
	case FromAnnotation:
		if value, present = r.Annotations[key.Name]; !present && definition != nil {
			value, present = definition.Annotations[key.Name]
		}
	case FromParam:
		if value, present = r.Params.Get(key.Name); !present {
			value, present = r.Defaults.Get(key.Name)
		}
		if !present && definition != nil {
			value, present = definition.Defaults.Get(key.Name)
		}
	}
	return value, present
}

// Describe shows the values that the group's runs share.
func (s Membership) Describe() string {
	const maxValue = 80
	if s.Values == nil {
		return "group " + run.Printable(s.Hash)
	}
	if len(s.Values) == 0 {
		return "all runs"
	}
	parts := make([]string, len(s.Values))
	for i, v := range s.Values {
		parts[i] = v.Key.Name + "=" + run.Printable(run.Truncate(v.Text, maxValue))
		if v.Missing {
			parts[i] = "no " + v.Key.Name
		}
	}
	return strings.Join(parts, ", ")
}
