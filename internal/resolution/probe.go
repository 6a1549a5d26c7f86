package resolution

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/times"
)

// outage is the requests that one probe speaks for, oldest first.
// Namespaces share none: one's rate limit or token says nothing of another's.
type outage []Retry

type outageKey struct {
	namespace string
	origin    Origin
	reference Reference
}

func outagesOf(retries []Retry) (outages []outage) {
	places := map[outageKey]int{}
	for _, r := range retries {
		key := outageKey{namespace: r.Namespace, origin: r.Origin}
		// What may be a typo must not keep the references beside it from being tried within their short budget.
		mayBeATypo := r.Record.Class == Ambiguous && r.Record.Symptom != UnknownHost && !isExcused(r.Record.Symptom, r.Precedent())
		if mayBeATypo || !IsBuiltIn(r.Resolver()) {
			key.reference = r.Reference
		}
		if _, found := places[key]; !found {
			places[key], outages = len(outages), append(outages, nil)
		}
		outages[places[key]] = append(outages[places[key]], r)
	}
	return outages
}

// lastProbe is the request that was tried last, or the oldest if none has been tried again.
func (o outage) lastProbe() Retry {
	last := o[0]
	for _, r := range o {
		if r.Attempt() > 1 && (last.Attempt() == 1 || r.asked().After(last.asked())) {
			last = r
		}
	}
	return last
}

// nextProbe takes the references in turn, so that a broken one hides no other's recovery, and the same request for each.
func (o outage) nextProbe() Retry {
	tried := map[Reference]time.Time{}
	for _, r := range o {
		if r.Attempt() > 1 {
			tried[r.Reference] = times.Latest(tried[r.Reference], r.asked())
		}
	}
	return slices.MinFunc(o, func(a, b Retry) int { return tried[a.Reference].Compare(tried[b.Reference]) })
}

// planProbes tries one request of each outage, with backoff.
func (p *planner) planProbes(outages []outage) {
	slow := p.newSlowLane(append(outagesOf(retriesIn(p.Elsewhere)), outages...))
	for _, o := range outages {
		last := o.lastProbe()
		isOut := slices.ContainsFunc(o, p.isOut)
		isBusy := slices.ContainsFunc(o, func(r Retry) bool { return p.busy.Has(r.Request) && p.hasRecovered(r) })
		idle := slices.DeleteFunc(slices.Clone(o), func(r Retry) bool { return p.busy.Has(r.Request) })
		if isOut || isBusy || len(idle) == 0 || !p.isDue(last.Record.Last.Add(p.backoff(last, o))) {
			continue
		}
		if !p.isSlow(last) || slow.isTurnOf(o) {
			p.attempt(idle.nextProbe())
		} else {
			p.isDue(p.Now.Add(time.Second)) // The lane is freed by other namespaces, whose changes do not wake this one.
		}
	}
}

// backoff waits as long again as the outage has lasted, which doubles the waits, and adds up to a quarter.
// The more requests share a probe, the less it costs each, and the longer Tekton needs to start them all afterwards.
func (p Policy) backoff(last Retry, o outage) time.Duration {
	wait := p.InitialBackoff
	if last.Attempt() > 1 {
		longest := min(p.MaxBackoff, max(p.MaxBackoff/time.Duration(len(o)), 2*p.InitialBackoff))
		wait += min(max(last.Record.Last.Sub(o[0].Record.First), 0), longest-wait)
	}
	return wait + last.jitter(wait/4)
}

// jitter is a hash, so that each pass and each replica computes the same.
func (r Retry) jitter(limit time.Duration) time.Duration {
	const steps = 256
	return limit / steps * time.Duration(crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s", r.Attempt(), r.UID))%steps)
}

// slowLane has, by resolver, the outage that may be probed next of those whose origins hang. By default a resolver has two workers
// for the whole cluster, so such probes go one at a time. It is nil for a resolver while one is out.
type slowLane map[string]outage

// newSlowLane lets namespaces take turns, and within each its origins.
func (m moment) newSlowLane(outages []outage) slowLane {
	type tenant struct{ resolver, namespace string }
	tenantOf := func(o outage) tenant { return tenant{o[0].Resolver(), o[0].Namespace} }
	lastTurn := func(o outage) (at time.Time) {
		if last := o.lastProbe(); last.Attempt() > 1 {
			at = last.asked()
		}
		return at
	}
	outages = slices.DeleteFunc(outages, func(o outage) bool { return !m.isSlow(o.lastProbe()) })
	lastTurns := map[tenant]time.Time{}
	for _, o := range outages {
		lastTurns[tenantOf(o)] = times.Latest(lastTurns[tenantOf(o)], lastTurn(o))
	}
	slices.SortFunc(outages, func(a, b outage) int {
		return cmp.Or(lastTurns[tenantOf(a)].Compare(lastTurns[tenantOf(b)]), lastTurn(a).Compare(lastTurn(b)),
			a[0].Record.First.Compare(b[0].Record.First), cmp.Compare(a[0].UID, b[0].UID))
	})
	lane := slowLane{}
	for _, o := range outages {
		if _, found := lane[o[0].Resolver()]; !found {
			lane[o[0].Resolver()] = o
		}
		if m.holdsAWorker(o.lastProbe()) {
			lane[o[0].Resolver()] = nil
		}
	}
	return lane
}

func (l slowLane) isTurnOf(o outage) bool {
	next := l[o[0].Resolver()]
	return next != nil && next[0].Request == o[0].Request
}
