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
// up to the first that is not fetched, and validates each by a dry run. With the first one deferred, it validates none.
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
		first := p.firstTaskOf(requests)
		isSettled := first != nil && first.Outcome() == run.Succeeded && !p.busy.Has(first)
		// Where no webhook answers, Tekton undoes a deferral at once. It is not made again before it would have ended.
		isDeferred := func(r *Request) bool { return r.isDeferred() || r.DeferredUntil().After(p.Now) }
		if isSettled && waitsUntil[uid].After(p.Now) && !slices.ContainsFunc(requests, isDeferred) {
			p.add(Step{Verb: Defer, Request: first, Until: waitsUntil[uid]})
		}
	}
}

func (r *Request) isDeferred() bool {
	return r.Fetched && r.Outcome() == run.Unfinished && !r.DeferredUntil().IsZero()
}

// firstTaskOf relies on Tekton fetching a run's Pipeline and then its tasks one by one. A wrong guess only saves less.
func (p *planner) firstTaskOf(fetched []*Request) *Request {
	version := func(r *Request) uint64 {
		number, _ := strconv.ParseUint(r.ResourceVersion, 10, 64)
		return number
	}
	slices.SortFunc(fetched, func(a, b *Request) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(version(a), version(b)))
	})
	if owner := p.Find(fetched[0].Owner); owner != nil && owner.Ref != nil && owner.Ref.Resolver != "" {
		fetched = fetched[1:]
	}
	if len(fetched) == 0 {
		return nil
	}
	return fetched[0]
}
