package queue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/waiting"
)

// waitingEntry describes a held run at a position in a group, or in none if g is nil.
// What the user cannot see is taken from the line that the controller keeps on the run.
func (s *Queues) waitingEntry(wait waiting.Wait, g *waiting.Group, position int) Entry {
	entry := s.entry(wait.RunInfo)
	noted := waiting.LineOn(wait.Run)
	entry.WaitingFor = wait.Why()
	isCounted := g != nil && !s.isPartial(g)
	if isCounted {
		entry.Position = position
	}
	if noted.Start.To.After(s.Now) {
		entry.LikelyStart = noted.Start
	}
	isForAClusterControl := noted.ControlKind == v1alpha1.KindClusterConcurrencyControl
	isAboutThisGroup := g == nil || noted.ControlKind == g.Control.ResourceKind() && noted.Control == g.Control.Name
	switch {
	case s.SeesAllOf(wait):
	case isForAClusterControl && isAboutThisGroup && !isCounted:
		entry.WaitingFor = noted.Why
		if entry.PositionRange = noted.Position; noted.Position.From == noted.Position.To {
			entry.Position, entry.PositionRange = noted.Position.From, waiting.Step{}
		}
	case isForAClusterControl:
		entry.WaitingFor = waiting.Line{Position: noted.Position, Why: noted.Why}.String()
	case !wait.HasCause() && noted.Why != "":
		entry.WaitingFor = "as usher last noted: " + noted.Why
	case !wait.HasCause():
		entry.WaitingFor = "may be waiting for " + clusterControlsOf(wait) + ", but usher has not noted that on the run yet"
	}
	return entry
}

// WhyUnplaced heads the held runs that are in no group of the listing.
func (s *Queues) WhyUnplaced(runs int) string {
	if s.lacksClusterControls {
		return fmt.Sprintf("Waiting in the cluster's queues (%s)", display.Count(runs, "run"))
	}
	return fmt.Sprintf("Waiting, and in no group yet (%s)", display.Count(runs, "run"))
}

// SeesAllOf reports whether the user could read everything that may hold the run back.
func (s *Queues) SeesAllOf(wait waiting.Wait) bool {
	spans := func(m concurrency.Membership) bool { return m.Control.SpansNamespaces }
	isInAPartialGroup := s.read != "" && slices.ContainsFunc(wait.Memberships, spans)
	return !s.lacksClusterControls && !isInAPartialGroup
}

// clusterControlsOf names those that selected the run when it arrived.
func clusterControlsOf(wait waiting.Wait) string {
	var names []string
	for _, label := range slices.Sorted(maps.Keys(wait.Run.Labels)) {
		if name, found := strings.CutPrefix(label, v1alpha1.LabelClusterGroupPrefix); found {
			names = append(names, v1alpha1.KindClusterConcurrencyControl+" "+name)
		}
	}
	if len(names) == 0 {
		return "a cluster control"
	}
	return strings.Join(names, " or ")
}
