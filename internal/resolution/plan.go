package resolution

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

// Namespace is what decides the retries of one namespace. All of it is stored, so a new leader carries on where the last one stopped.
type Namespace struct {
	Now time.Time
	// Requests are all that it has, also the finished ones.
	Requests []*Request
	// Elsewhere are the unfinished requests of the other namespaces.
	Elsewhere []*Request
	// Find returns one of its runs, or nil.
	Find func(run.Owner) *run.Run
	// TektonPolls is true if Tekton reconciles a resolving run every second.
	TektonPolls bool
	// TektonSkipsUnfetched is true if it then goes on past a Task that it does not have yet.
	TektonSkipsUnfetched bool
}

// Verb is what a Step does to a request.
type Verb string

// The verbs.
const (
	// Attempt wakes the resolver, and Amend stores any other Edit.
	Attempt Verb = "Attempt"
	Amend   Verb = "Amend"
	// Fail ends the retries with the step's ending, reason and message.
	Fail Verb = "Fail"
	// Defer has Tekton take a fetched request for unfinished, until the step's Until or a Deliver.
	Defer   Verb = "Defer"
	Deliver Verb = "Deliver"
	// Delete removes an absorbed duplicate.
	Delete Verb = "Delete"
)

// Step is one write.
type Step struct {
	Verb            Verb
	Request         *Request
	Edit            Edit
	Ending          Ending
	Reason, Message string
	Until           time.Time
}

// Plan is what to do now.
type Plan struct {
	Steps []Step
	// Waiting are the requests in retry that need nothing now.
	Waiting []Retry
	// Next is when to plan again, if nothing changes.
	Next time.Time
}

type planner struct {
	Policy
	Namespace
	moment

	plan Plan
	// references and origins have the time of their last success.
	references map[Reference]time.Time
	origins    map[Origin]time.Time
	// busy are the requests that have a step, or that need no probe.
	busy sets.Set[*Request]
}

// Plan decides which of a namespace's requests are tried again, paused or given up.
func (p Policy) Plan(ns Namespace) Plan {
	pl := &planner{
		Policy: p, Namespace: ns, moment: p.at(ns.Now),
		references: map[Reference]time.Time{}, origins: map[Origin]time.Time{}, busy: sets.New[*Request](),
	}
	for _, r := range ns.Requests {
		pl.noteSuccess(r)
		switch {
		case r.IsDuplicate():
			pl.add(Step{Verb: Delete, Request: r})
		case r.Paused && r.Fetched: // One that has failed stays paused, since Tekton would then replace its failure.
			pl.add(Step{Verb: Amend, Request: r})
		}
	}
	retries := retriesIn(ns.Requests)
	outages := outagesOf(retries)
	for _, o := range outages {
		isSlow := slices.ContainsFunc(o, pl.isSlow)
		for _, r := range o {
			pl.planRequest(r, o, isSlow)
		}
	}
	pl.planProbes(outages)
	pl.planDeferrals(retries)
	pl.plan.Waiting = slices.DeleteFunc(retries, func(r Retry) bool { return pl.busy.Has(r.Request) || pl.isOut(r) })
	return pl.plan
}

// retriesIn returns the requests in retry, in the order of their first failures.
func retriesIn(requests []*Request) (retries []Retry) {
	for _, request := range requests {
		if r, retrying := request.Retrying(); retrying {
			retries = append(retries, r)
		}
	}
	slices.SortFunc(retries, func(a, b Retry) int {
		return cmp.Or(a.Record.First.Compare(b.Record.First), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return retries
}

func (p *planner) noteSuccess(r *Request) {
	if !r.Fetched {
		return
	}
	var at time.Time
	// An answer from the resolver's cache shows that the reference is no typo, and nothing about the origin now.
	if r.Outcome() == run.Succeeded && !r.isFromCache() {
		at = r.Condition.LastTransitionTime
	}
	p.references[r.Reference] = times.Latest(p.references[r.Reference], at)
	p.origins[r.Origin] = times.Latest(p.origins[r.Origin], at)
}

func (p *planner) add(step Step) {
	p.plan.Steps = append(p.plan.Steps, step)
	p.busy.Insert(step.Request)
}

// isDue reports whether a time has come, and asks to be woken for it if not.
func (p *planner) isDue(t time.Time) bool {
	if t.After(p.Now) {
		p.plan.Next = times.Earliest(p.plan.Next, t)
	}
	return !t.After(p.Now)
}

func (p *planner) attempt(r Retry) {
	p.add(Step{Verb: Attempt, Request: r.Request, Edit: Edit{AttemptAt: p.Now}})
}

func (p *planner) fail(r Retry, ending Ending) {
	message := r.giveUp().Message
	if ending == RunEnding {
		message = Redact(r.Record.Cause) + runIsEnding
	}
	p.add(Step{Verb: Fail, Request: r.Request, Ending: ending, Reason: r.Record.Reason, Message: message})
}

// planRequest does what does not depend on a probe.
func (p *planner) planRequest(r Retry, o outage, outageIsSlow bool) {
	deadline, precedent := p.Deadline(r), p.precedentOf(r)
	isOut := p.isOut(r)
	switch {
	case p.isEnding(r.Owner):
		p.fail(r, RunEnding)
	case p.deadlineWith(r, precedent).After(deadline):
		p.add(Step{Verb: Amend, Request: r.Request, Edit: Edit{Precedent: precedent, Paused: r.Paused || r.canPause() && !isOut}})
	case isOut && p.isDue(deadline.Add(lastChance)):
		p.fail(r, BudgetSpent)
	case isOut:
		p.isDue(r.asked().Add(p.turn))
		if !r.Paused && r.canPause() && p.isDue(r.asked().Add(p.pauseAfter)) {
			p.add(Step{Verb: Amend, Request: r.Request, Edit: Edit{Paused: true}})
		}
	case p.hasRecovered(r) && p.Now.Before(deadline):
		p.busy.Insert(r.Request)
		if p.isDue(times.Earliest(deadline, p.wakeTime(r, len(o)))) {
			p.attempt(r)
		}
	case p.isDue(deadline):
		if p.deservesLastAttempt(r, o) {
			p.attempt(r)
		} else {
			p.fail(r, BudgetSpent)
		}
	case outageIsSlow && !r.Paused && r.canPause(): // Any of them may be hanging, in the fetch that its record caused.
		p.add(Step{Verb: Amend, Request: r.Request, Edit: Edit{Paused: true}})
	}
}

// isEnding reports whether the run, or one that it is part of, has been cancelled or has ended. A resolving run ignores a graceful cancel.
func (p *planner) isEnding(owner run.Owner) bool {
	const maxDepth = 16 // Owners could be made to form a loop.
	for range maxDepth {
		r := p.Find(owner)
		if r == nil {
			return false
		}
		if IsEnding(r) {
			return true
		}
		owner = r.Parent
	}
	return false
}

// IsEnding reports whether a run has no more use for a retry.
func IsEnding(r *run.Run) bool {
	return r.Finished() || r.Deleting || r.SpecStatus.Cancels() || r.CancelRequested()
}

func (p *planner) precedentOf(r Retry) Precedent {
	if _, found := p.references[r.Reference]; found {
		return SameReference
	}
	if _, found := p.origins[r.Origin]; found {
		return SameHost
	}
	return NoPrecedent
}

// hasRecovered reports whether a fetch has succeeded since the request's last attempt. Where that timed out it must be
// the same reference: a repository can be too large for the timeout while the others on its host are well.
func (p *planner) hasRecovered(r Retry) bool {
	// Tekton's times are whole seconds.
	if r.Record.Symptom == Timeout || r.isUnanswered() {
		return !p.references[r.Reference].Before(r.asked().Truncate(time.Second))
	}
	return !p.origins[r.Origin].Before(r.Record.Last.Truncate(time.Second))
}

// wakeTime spreads the requests of an origin that has recovered. One that goes on failing while others succeed backs off alone.
func (p *planner) wakeTime(r Retry, waiting int) time.Time {
	const perRequest, widest = 100 * time.Millisecond, 5 * time.Second
	spread := r.jitter(min(time.Duration(waiting)*perRequest, widest))
	if fetched := p.references[r.Reference]; fetched.After(r.Record.Last) {
		return times.Latest(fetched.Add(spread), r.Record.Last.Add(p.InitialBackoff))
	}
	return times.Latest(p.origins[r.Origin].Add(spread), r.Record.Last.Add(p.backoff(r, outage{r})))
}

// deservesLastAttempt is true for the request that the rest of its outage has not outlived, and for one whose origin is back.
func (p *planner) deservesLastAttempt(r Retry, o outage) bool {
	deadline := p.Deadline(r)
	hasJustFailed := r.Record.Last.Add(time.Second).After(deadline)
	isOutlived := p.Deadline(o[len(o)-1]).After(deadline)
	return !p.isSlow(r) && !hasJustFailed && p.Now.Before(deadline.Add(lastChance)) && (!isOutlived || p.hasRecovered(r))
}
