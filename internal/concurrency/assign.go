package concurrency

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// Assignment says which groups a run belongs to.
type Assignment struct {
	// Memberships has one entry for each control that selects the run.
	Memberships []Membership
	// Kept are groups that the run was started in and no longer matches. It keeps its slot there.
	Kept []Membership
	// Above are those of the Facts. The run uses those slots, and has none of its own there.
	Above []Membership
	// Undecided are the controls under which the run's group depends on a definition that is not known yet.
	// The definition may have any of their Values that are Missing, and their Hash means nothing.
	Undecided []Membership

	// LacksDefinition is true while the run's Pipeline or Task is not known. Such a run cancels no other.
	LacksDefinition bool
	// AwaitsDefinition is true of a governed run that must not start before that is known. It may change the run's groups, its
	// requests and its rank. And a run that started without it would keep its slot for as long as the origin is down.
	AwaitsDefinition bool
	// Missed is true of a run that the webhook did not hold, and that the chart's policies keep at its gate.
	Missed bool
}

// Governed reports whether any control may hold the run.
func (p Assignment) Governed() bool {
	return len(p.Undecided) > 0 || slices.ContainsFunc(p.Memberships, func(s Membership) bool { return !s.Control.IsAudit() })
}

// IsGated reports whether a control selects the run, or may select it, that keeps started runs at their gates.
func (p Assignment) IsGated() bool {
	gates := func(s Membership) bool { return s.Control.Gates() }
	return slices.ContainsFunc(p.Memberships, gates) || slices.ContainsFunc(p.Undecided, gates)
}

// controls counts those that are known to select the run, and still exist.
func (p Assignment) controls() (n int) {
	for _, membership := range p.Memberships {
		if !membership.Control.Deleted {
			n++
		}
	}
	return n
}

// TakesSlot reports whether the run, once started, occupies a slot that others wait for.
func (p Assignment) TakesSlot() bool {
	return p.Governed() || slices.ContainsFunc(p.Kept, func(s Membership) bool { return !s.Control.IsAudit() })
}

// Governable reports whether controls apply to the run at all.
func Governable(r *run.Run, facts Facts) bool {
	return !r.ManagedElsewhere && (r.Kind == run.PipelineRun || facts.Tekton.HoldsTaskRuns())
}

// Assign finds the run's groups.
func Assign(r *run.Run, facts Facts, index *Index) Assignment {
	var p Assignment
	if !index.Covers(r.Namespace, r.Kind) || !Governable(r, facts) {
		return p
	}
	future, awaits := knownLabels(r, facts), awaitsDefinition(r, facts)
	for _, c := range index.candidates(r, future, awaits) {
		if c.SelectsNamespace(facts.NamespaceLabels) {
			p.add(c, r, future, facts, awaits)
		}
	}
	if !r.SpecStatus.Pending() {
		p.Kept = keptMemberships(r, p.Memberships, facts, index)
	}
	if hasLostPipelineName(r) {
		p.restoreMemberships(r, facts)
	}
	p.useSlotsAbove(facts.Above)
	p.LacksDefinition = definition.IsNeeded(r) && facts.Definition.State != definition.Known
	// A run that was released with no gate in its stamps has its slots all the same.
	p.Missed = facts.GatesMissedRuns && r.IsBeforeGate() && !r.GateIsClosed() && p.IsGated() && (!r.Released() || !WasAdmitted(r))
	// Tekton loses the Pipeline's labels if another write comes between its fetch and its own, so usher leaves the run alone until then.
	isWithTekton := (p.Missed || r.GateIsClosed()) && !r.Resolved
	p.AwaitsDefinition = (awaits || isWithTekton) && p.Governed()
	if p.Missed || r.Held() {
		p.Kept = nil
	}
	return p
}

// knownLabels are the FutureLabels, without a name that Tekton will replace with that of a definition which is not known yet.
func knownLabels(r *run.Run, facts Facts) map[string]string {
	future := FutureLabels(r, facts)
	if awaitsDefinition(r, facts) && definitionName(r, facts) == "" {
		delete(future, nameLabel(r.Kind))
	}
	return future
}

// useSlotsAbove leaves out the groups in which a child would wait for its own root. A child inherits the labels by which a control
// selects its root, and none of the parameters. So one that lacks a grouping key counts as being in its root's group.
func (p *Assignment) useSlotsAbove(above []Membership) {
	isCovered := func(own Membership) bool {
		return slices.ContainsFunc(above, func(m Membership) bool { return m.Control == own.Control && (m.Hash == own.Hash || own.LacksAKey()) })
	}
	p.Above, p.Memberships, p.Kept = above, slices.DeleteFunc(p.Memberships, isCovered), slices.DeleteFunc(p.Kept, isCovered)
}

// add notes the run's group under one control, if that selects the run or may come to. While it awaits, a missing key may still come.
func (p *Assignment) add(c *Control, r *run.Run, future map[string]string, facts Facts, awaits bool) {
	isOpen := func(requirement labels.Requirement) bool {
		_, hasLabel := future[requirement.Key()]
		return awaits && !hasLabel
	}
	rulesOut := func(requirement labels.Requirement) bool {
		return !isOpen(requirement) && !requirement.Matches(labels.Set(future))
	}
	if slices.ContainsFunc(c.requirements, rulesOut) {
		return
	}
	membership := c.membership(r, future, facts.inherited())
	switch isUndecided := slices.ContainsFunc(c.requirements, isOpen) || awaits && membership.LacksAKey(); {
	case !isUndecided:
		p.Memberships = append(p.Memberships, membership)
	case !c.IsAudit():
		p.Undecided = append(p.Undecided, membership)
	}
}

// ByStamps is for a reader who cannot get the run's definition. It takes the groups that the controller has stamped on the run.
func (p Assignment) ByStamps(r *run.Run) Assignment {
	stamped := Assignment{Memberships: slices.Clone(p.Memberships), Kept: p.Kept, Above: p.Above, Missed: p.Missed}
	for _, undecided := range p.Undecided {
		if hash, found := r.Labels[undecided.Control.label]; found {
			stamped.Memberships = append(stamped.Memberships, Membership{Control: undecided.Control, Hash: hash})
		}
	}
	if !stamped.Governed() {
		return p
	}
	return stamped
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
		c := index.ForStamp(r.Namespace, label)
		if c == nil || c.Problem != nil || c.Kind != r.Kind {
			continue
		}
		// Anyone can put the label on a pod, in any namespace. Where the namespace could not be read, the slot stays taken.
		isOutsider := facts.NamespaceLabels != nil && !c.SelectsNamespace(facts.NamespaceLabels)
		if !isOutsider && !slices.ContainsFunc(current, func(s Membership) bool { return s.Control == c && s.Hash == hash }) {
			kept = append(kept, Membership{Control: c, Hash: hash})
		}
	}
	slices.SortFunc(kept, func(a, b Membership) int { return CompareControls(a.Control, b.Control) })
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
	case !Governable(r, facts):
		return "this Tekton cannot hold TaskRuns"
	case !c.SelectsNamespace(facts.NamespaceLabels):
		return fmt.Sprintf("it needs a namespace with %s", c.namespaces)
	}
	requirement := c.unmet(future, "")
	if requirement == nil {
		return "that depends on a definition which is not known until it is fetched"
	}
	if value, ok := future[requirement.Key()]; ok {
		return fmt.Sprintf("it needs %s, and the run has %s=%s", requirement, requirement.Key(), value)
	}
	return fmt.Sprintf("it needs %s, and the run has no label %s", requirement, requirement.Key())
}
