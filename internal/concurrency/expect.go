package concurrency

import (
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// Expect returns the group under this control of a TaskRun that Tekton has yet to create, if it may have one.
// A value that still has a reference in it, such as one to a result, is not known. The group isCertain if it depends on none.
func (c *Control) Expect(task *run.Run, facts Facts) (_ Membership, isCertain, mayJoin bool) {
	future, isOpen := knownLabels(task, facts), awaitsDefinition(task, facts)
	for _, requirement := range c.requirements {
		if definition.HasReference(future[requirement.Key()]) {
			isOpen = true
			delete(future, requirement.Key())
		}
	}
	var p Assignment
	enforcing := *c
	enforcing.Mode = v1alpha1.ControlModeEnforce // A control in Audit mode leaves nothing undecided.
	p.add(&enforcing, task, future, facts, isOpen)
	found := slices.Concat(p.Memberships, p.Undecided)
	if len(found) == 0 {
		return Membership{}, false, false
	}
	membership, isCertain := found[0], len(p.Memberships) > 0
	for i, value := range membership.Values {
		if definition.HasReference(value.Text) {
			membership.Values[i].Missing, isCertain = true, false
		}
	}
	membership.Control = c
	return membership, isCertain, true
}
