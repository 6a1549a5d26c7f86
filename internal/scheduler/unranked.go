package scheduler

import (
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// A run whose rules have yet to be evaluated does not start. For a while, nor does any run that it might have to go before.

// Ranking says how a group's other runs wait for the rules of an unranked one.
type Ranking struct {
	// Until is when they stop waiting.
	Until time.Time
	// HoldsUpAll is true if every run waits, as for one that has started and whose use is not known.
	// Otherwise only those wait that arrived after it, or whose own rules were asked for after its.
	HoldsUpAll bool
}

// ruleWait sums up the Rankings of a group.
type ruleWait struct {
	holdsUpAll bool
	// oldest is the oldest unranked run, or nil. askedAt is when the first of them was asked for.
	oldest  *member
	askedAt time.Time
}

func (c *cycle) addUnranked(m *member) {
	for _, e := range m.entries {
		if e.Unranked == nil || c.isDue(e.Unranked.Until) {
			continue
		}
		wait := &e.group.ruleWait
		wait.holdsUpAll, wait.askedAt = wait.holdsUpAll || e.Unranked.HoldsUpAll, times.Earliest(wait.askedAt, m.RulesAskedAt)
		if wait.oldest == nil {
			wait.oldest = m
		}
	}
}

func (m *member) waitsForOthersRules() bool {
	return slices.ContainsFunc(m.queues, (*entry).waitsForRulesHere)
}

func (e *entry) waitsForRulesHere() bool {
	wait := &e.group.ruleWait
	return wait.oldest != nil && (wait.holdsUpAll || e.age > wait.oldest.age || !e.RulesAskedAt.Before(wait.askedAt))
}
