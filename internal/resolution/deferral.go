package resolution

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
)

// deferAfter spares the runs whose first retry succeeds.
const deferAfter = 5 * time.Second

// planDeferrals keeps runs in retry from slowing all others. From v1.15, Tekton goes through a resolving run's tasks every second,
// and validates each that is fetched by a dry run. It validates none that is deferred.
func (p *planner) planDeferrals(retries []Retry) {
	waitsUntil := map[types.UID]time.Time{}
	for _, r := range retries {
		if p.TektonPolls && r.Owner.Kind == run.PipelineRun && p.isDue(r.Record.First.Add(deferAfter)) {
			waitsUntil[r.Owner.UID] = p.Deadline(r).Add(lastChance)
		}
	}
	fetched := map[types.UID][]*Request{}
	for _, r := range p.Requests {
		switch _, waits := waitsUntil[r.Owner.UID]; {
		case waits && r.Fetched:
			fetched[r.Owner.UID] = append(fetched[r.Owner.UID], r)
		case r.isDeferred() && !p.busy.Has(r):
			p.add(Step{Verb: Deliver, Request: r})
		}
	}
	for uid, requests := range fetched {
		for _, r := range p.tasksToDefer(requests) {
			if isSettled := r.Outcome() == run.Succeeded && !p.busy.Has(r); isSettled && waitsUntil[uid].After(p.Now) {
				p.add(Step{Verb: Defer, Request: r, Until: waitsUntil[uid]})
			}
		}
	}
}

// tasksToDefer chooses among the fetched requests of one run. An older Tekton stops at the first Task that it lacks, so one is enough.
func (p *planner) tasksToDefer(fetched []*Request) []*Request {
	// Where no webhook answers, Tekton undoes a deferral at once. It is not made again before it would have ended.
	hasBeenDeferred := func(r *Request) bool { return r.isDeferred() || r.DeferredUntil().After(p.Now) }
	switch tasks := p.tasksInOrder(fetched); {
	case p.TektonSkipsUnfetched:
		return slices.DeleteFunc(tasks, hasBeenDeferred)
	case len(tasks) == 0 || slices.ContainsFunc(fetched, hasBeenDeferred):
		return nil
	default:
		return tasks[:1]
	}
}

func (r *Request) isDeferred() bool {
	return r.Fetched && r.Outcome() == run.Unfinished && !r.DeferredUntil().IsZero()
}

// tasksInOrder relies on Tekton asking for a run's Pipeline and then for its tasks in turn. A wrong guess only saves less.
func (p *planner) tasksInOrder(fetched []*Request) []*Request {
	version := func(r *Request) uint64 {
		number, _ := strconv.ParseUint(r.ResourceVersion, 10, 64)
		return number
	}
	slices.SortFunc(fetched, func(a, b *Request) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(version(a), version(b)))
	})
	if owner := p.Find(fetched[0].Owner); owner != nil && owner.Ref != nil && owner.Ref.Resolver != "" {
		return fetched[1:]
	}
	return fetched
}
