package concurrency

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// Assignment says which groups a run belongs to.
type Assignment struct {
	// Memberships has one entry for each control that selects the run.
	Memberships []Membership
	// Kept are groups that the run was started in and no longer matches. It keeps its slot there.
	Kept []Membership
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
	future, awaits := FutureLabels(r, facts), awaitsDefinition(r, facts)
	if awaits && definitionName(r, facts) == "" {
		delete(future, nameLabel(r.Kind)) // Tekton will replace it with the definition's name.
	}
	for _, c := range index.candidates(r, future, awaits) {
		if c.SelectsNamespace(facts.NamespaceLabels) {
			p.add(c, r, future, facts)
		}
	}
	if !r.SpecStatus.Pending() {
		p.Kept = keptMemberships(r, p.Memberships, facts, index)
	}
	if hasLostPipelineName(r) {
		p.restoreMemberships(r, facts)
	}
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

// add notes the run's group under one control, if that selects the run or may come to.
func (p *Assignment) add(c *Control, r *run.Run, future map[string]string, facts Facts) {
	awaits := awaitsDefinition(r, facts)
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
	stamped := Assignment{Memberships: slices.Clone(p.Memberships), Kept: p.Kept, Missed: p.Missed}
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
	case !Governable(r, facts) && r.Kind == run.TaskRun:
		return "this Tekton cannot hold TaskRuns"
	case !Governable(r, facts):
		return "a child PipelineRun runs in its root's slot"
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

func (c *Control) membership(r *run.Run, future map[string]string, inherited *definition.Definition) Membership {
	membership := Membership{Control: c, Values: make([]Value, len(c.keys))}
	// Lengths make the encoding unambiguous, whatever the values hold.
	encoded := make([]byte, 0, 256)
	for i, key := range c.keys {
		value, present := lookUp(key, r, future, inherited)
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

func lookUp(key Key, r *run.Run, future map[string]string, inherited *definition.Definition) (value string, present bool) {
	switch key.Source {
	case FromLabel:
		value, present = future[key.Name]
	case FromAnnotation:
		if value, present = r.Annotations[key.Name]; !present {
			value, present = inherited.Annotations[key.Name]
		}
	case FromParam:
		if value, present = r.Params.Get(key.Name); !present {
			value, present = r.Defaults.Get(key.Name)
		}
		if !present {
			value, present = inherited.Defaults.Get(key.Name)
		}
	}
	return value, present
}

// Describe shows the values that the group's runs share.
func (s Membership) Describe() string {
	const maxValue = 80
	if s.Values == nil {
		return "group " + display.Printable(s.Hash)
	}
	if len(s.Values) == 0 {
		return "all runs"
	}
	parts := make([]string, len(s.Values))
	for i, v := range s.Values {
		parts[i] = v.Key.Name + "=" + display.Printable(display.Truncate(v.Text, maxValue))
		if v.Missing {
			parts[i] = "no " + v.Key.Name
		}
	}
	return strings.Join(parts, ", ")
}
