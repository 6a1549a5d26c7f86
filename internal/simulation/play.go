package simulation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/times"
)

// longestIdle ends a play in which some jobs can never start, while a calendar's pauses come and go.
const longestIdle = 2 * 366 * 24 * time.Hour

// Play returns an outcome for each job, in the order of arrival. A cancelled job ends at once. progress is told how many have ended.
func Play(ctx context.Context, jobs []*Job, controls *concurrency.Index, progress func(ended int)) ([]*Outcome, error) {
	return newPlayer(jobs, controls, firstShown).play(ctx, progress)
}

// firstShown is how many waiting jobs of one kind the scheduler is shown at first. It takes equal jobs oldest first, so the others
// matter only once all of those have left. That keeps the time of a pass from growing with a backlog.
const firstShown = 2

type player struct {
	controls *concurrency.Index
	shown    int
	now      time.Time

	// all are in the order of arrival, and a ticket's ID is its index there.
	all            []*playing
	arrived, ended int
	running        []*playing
	// kinds has the waiting jobs. byKey finds a job's.
	kinds []*kind
	byKey map[string]*kind

	// policies are those of current, which is the controls as their pauses have them. They change next at pauseAt.
	current  *concurrency.Index
	policies map[string]*scheduler.Policy
	pauseAt  time.Time
	tickets  []*scheduler.Ticket
}

type playing struct {
	Outcome

	ticket scheduler.Ticket
	kind   *kind
	// stage is the next one.
	stage int
}

// kind is the waiting jobs that ask for just the same, oldest first.
type kind struct {
	key     string
	waiting []*playing
	// isShownWhole is true where any of them may be the next to start or to be cancelled.
	isShownWhole bool
	shown, left  int
}

func newPlayer(jobs []*Job, controls *concurrency.Index, shown int) *player {
	p := &player{controls: controls, shown: shown, byKey: map[string]*kind{}, all: make([]*playing, len(jobs))}
	for i, job := range slices.SortedStableFunc(slices.Values(jobs), func(a, b *Job) int { return a.Arrived.Compare(b.Arrived) }) {
		p.all[i] = &playing{Outcome: Outcome{Job: job}, stage: 1, ticket: scheduler.Ticket{
			ID: types.UID(fmt.Sprintf("%09d", i)), Namespace: job.Run.Namespace, State: scheduler.Waiting, Requests: job.Stages[0].Requests,
			Arrival: scheduler.Arrival{At: job.Arrived, Created: job.Arrived, IsStamped: true},
		}}
	}
	return p
}

func (p *player) play(ctx context.Context, progress func(int)) ([]*Outcome, error) {
	var wake, busyAt time.Time
	for p.ended < len(p.all) && ctx.Err() == nil {
		if next := p.nextEvent(); !next.IsZero() {
			busyAt, wake = next, times.Earliest(wake, next)
		}
		if wake.IsZero() || wake.Sub(busyAt) > longestIdle {
			break
		}
		p.now = wake
		p.followPauses()
		p.advance()
		wake = times.Earliest(p.settle(), p.pauseAt)
		progress(p.ended)
	}
	outcomes := make([]*Outcome, len(p.all))
	for i, j := range p.all {
		outcomes[i] = &j.Outcome
	}
	return outcomes, ctx.Err()
}

// nextEvent is the next arrival, end or stage. Zero is none.
func (p *player) nextEvent() (next time.Time) {
	if p.arrived < len(p.all) {
		next = p.all[p.arrived].Arrived
	}
	for _, j := range p.running {
		next = times.Earliest(next, j.changesAt())
	}
	return next
}

func (j *playing) changesAt() time.Time {
	if j.stage < len(j.Stages) {
		return j.Started.Add(j.Stages[j.stage].After)
	}
	return j.Started.Add(j.Takes)
}

func (p *player) followPauses() {
	if current := p.controls.At(p.now); current != p.current {
		p.current, p.policies, p.pauseAt = current, map[string]*scheduler.Policy{}, time.Time{}
		for _, c := range current.All() {
			p.policies[c.ID], p.pauseAt = &c.Policy, times.Earliest(p.pauseAt, current.ChangesAt(c.Namespace))
		}
	}
}

// advance carries out what is due.
func (p *player) advance() {
	for _, j := range p.running {
		for ; j.Ended.IsZero() && !j.changesAt().After(p.now); j.stage++ {
			if j.stage < len(j.Stages) {
				j.ticket.Requests = j.Stages[j.stage].Requests
			} else {
				p.end(j, "")
			}
		}
	}
	for ; p.arrived < len(p.all) && !p.all[p.arrived].Arrived.After(p.now); p.arrived++ {
		p.enqueue(p.all[p.arrived])
	}
}

func (p *player) end(j *playing, reason scheduler.Reason) {
	j.Ended, j.Cancelled = p.now, reason
	p.ended++
}

func (p *player) enqueue(j *playing) {
	var key strings.Builder
	isShownWhole := false
	for _, request := range j.ticket.Requests {
		policy := p.policies[request.Policy]
		fmt.Fprintf(&key, "%q %v %d %q,", request.Group, request.Needs, request.Priority, request.Share)
		j.ticket.NeverFitted = j.ticket.NeverFitted || policy.NeverFits(request.Needs)
		isShownWhole = isShownWhole || policy.Cancels() || policy.MaxLength != scheduler.Unbounded || policy.Timeout > 0 ||
			policy.Order == v1alpha1.OrderNewestFirst
	}
	if j.kind = p.byKey[key.String()]; j.kind == nil {
		j.kind = &kind{key: key.String(), isShownWhole: isShownWhole || j.ticket.NeverFitted}
		p.byKey[j.kind.key], p.kinds = j.kind, append(p.kinds, j.kind)
	}
	j.kind.waiting = append(j.kind.waiting, j)
}

// settle schedules until nothing more is cancelled, and returns when the decision changes by time alone.
func (p *player) settle() time.Time {
	for {
		p.tidy()
		decision := p.decide()
		for _, verdict := range slices.Concat(decision.Starts, decision.Waits) {
			if verdict.Record != nil {
				verdict.Ticket.Record = *verdict.Record
			}
		}
		for _, start := range decision.Starts {
			j := p.jobOf(start)
			j.Started, j.ticket.State, p.running = p.now, scheduler.Running, append(p.running, j)
		}
		for _, cancel := range decision.Cancels {
			p.end(p.jobOf(cancel), cancel.Reason)
		}
		if len(decision.Cancels) == 0 {
			return decision.Next
		}
	}
}

func (p *player) jobOf(verdict scheduler.Verdict) *playing {
	i, _ := strconv.Atoi(string(verdict.Ticket.ID)) // newPlayer has written it.
	return p.all[i]
}

// tidy takes the jobs that have left out of the lists. Only one that was shown can have.
func (p *player) tidy() {
	p.running = slices.DeleteFunc(p.running, func(j *playing) bool { return !j.Ended.IsZero() })
	p.kinds = slices.DeleteFunc(p.kinds, func(k *kind) bool {
		shown := k.waiting[:min(k.shown, len(k.waiting))]
		staying := slices.DeleteFunc(shown, func(j *playing) bool { return !j.Started.IsZero() || !j.Ended.IsZero() })
		k.waiting = k.waiting[len(shown)-len(staying):]
		copy(k.waiting, staying)
		if k.shown = p.shown; len(k.waiting) == 0 {
			delete(p.byKey, k.key)
		}
		return len(k.waiting) == 0
	})
}

// decide asks again, with more of a kind shown, if all that were shown of it would start.
func (p *player) decide() scheduler.Decision {
	for {
		decision, isShort := scheduler.Schedule(p.snapshot()), false
		for _, start := range decision.Starts {
			p.jobOf(start).kind.left--
		}
		for _, k := range p.kinds {
			if k.left == 0 && k.shown < len(k.waiting) {
				k.shown, isShort = 2*k.shown, true
			}
		}
		if !isShort {
			return decision
		}
	}
}

func (p *player) snapshot() *scheduler.Snapshot {
	p.tickets = p.tickets[:0]
	for _, j := range p.running {
		p.tickets = append(p.tickets, &j.ticket)
	}
	for _, k := range p.kinds {
		if k.shown = min(k.shown, len(k.waiting)); k.isShownWhole {
			k.shown = len(k.waiting)
		}
		k.left = k.shown
		for _, j := range k.waiting[:k.shown] {
			j.ticket.Gates, p.tickets = nil, append(p.tickets, &j.ticket)
			for _, request := range j.ticket.Requests {
				if p.policies[request.Policy].IsPaused() {
					j.ticket.Gates = append(j.ticket.Gates, scheduler.Gate{Reason: scheduler.Paused, Group: request.Group})
				}
			}
		}
	}
	return &scheduler.Snapshot{Now: p.now, Policies: p.policies, Tickets: p.tickets}
}
