package simulation

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/units"
)

// Summary describes some outcomes.
type Summary struct {
	Runs int `json:"runs"`
	// The waits are those of the runs that have started.
	MedianWait Seconds `json:"medianWaitSeconds"`
	P95Wait    Seconds `json:"p95WaitSeconds"`
	WorstWait  Seconds `json:"worstWaitSeconds"`
	// Stuck are the runs that would wait for ever.
	Stuck     int     `json:"stuck"`
	Cancelled int     `json:"cancelled"`
	Saved     Seconds `json:"savedSeconds"`
	Uses      []Use   `json:"resources"`
}

// Seconds is a duration as JSON has it.
type Seconds float64

// Duration is rounded to a second.
func (s Seconds) Duration() time.Duration { return time.Duration(math.Round(float64(s))) * time.Second }

// Slots is the name of the resource that a limit counts.
const Slots = "runs"

// Use is how much of one resource the runs hold, in all of a control's groups together.
type Use struct {
	Control string       `json:"control"`
	Name    string       `json:"name"`
	Peak    units.Amount `json:"peak"`
	Mean    units.Amount `json:"mean"`
}

// Span is the time from the first arrival to the last end.
func Span(outcomes []*Outcome) (from, until time.Time) {
	for i, o := range outcomes {
		if i == 0 || o.Arrived.Before(from) {
			from = o.Arrived
		}
		until = slices.MaxFunc([]time.Time{until, o.Arrived, o.Ended}, time.Time.Compare)
	}
	return from, until
}

// Summarize takes the length of the whole play, which the means are over.
func Summarize(outcomes []*Outcome, controls *concurrency.Index, length time.Duration) Summary {
	s := Summary{Runs: len(outcomes), Uses: uses(outcomes, controls, length)}
	var waits []time.Duration
	for _, o := range outcomes {
		if !o.Started.IsZero() {
			waits = append(waits, o.Wait())
		}
		if o.Ended.IsZero() {
			s.Stuck++
		}
		if o.Cancelled != "" {
			s.Cancelled, s.Saved = s.Cancelled+1, s.Saved+Seconds(o.Saved().Seconds())
		}
	}
	if slices.Sort(waits); len(waits) > 0 {
		quantile := func(q float64) Seconds { return Seconds(waits[int(math.Ceil(q*float64(len(waits))))-1].Seconds()) }
		s.MedianWait, s.P95Wait, s.WorstWait = quantile(0.5), quantile(0.95), quantile(1)
	}
	return s
}

// change is one of a count over time.
type change struct {
	at time.Time
	by units.Amount
}

// inOrder puts what is given back before what is taken at the same time.
func inOrder(changes []change) []change {
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.by, b.by)) })
	return changes
}

type resourceKey struct {
	policy string
	index  int
}

func uses(outcomes []*Outcome, controls *concurrency.Index, length time.Duration) (all []Use) {
	changes := map[resourceKey][]change{}
	for _, o := range outcomes {
		o.eachHold(func(key resourceKey, amount units.Amount, from, until time.Time) {
			changes[key] = append(changes[key], change{from, amount}, change{until, -amount})
		})
	}
	for _, c := range controls.All() {
		for i, capacity := range c.Capacity {
			use, held, mean, last := Use{Control: c.ShortName(), Name: cmp.Or(capacity.Name, Slots)}, units.Amount(0), 0.0, time.Time{}
			for _, next := range inOrder(changes[resourceKey{c.ID, i}]) {
				mean += float64(held) * next.at.Sub(last).Seconds() / length.Seconds()
				held, last = held+next.by, next.at
				use.Peak = max(use.Peak, held)
			}
			if use.Mean = units.Amount(math.Round(mean)); use.Peak > 0 {
				all = append(all, use)
			}
		}
	}
	return all
}

func (o *Outcome) eachHold(visit func(key resourceKey, amount units.Amount, from, until time.Time)) {
	for i, stage := range o.Stages {
		from, until := o.Started.Add(stage.After), o.Ended
		if i+1 < len(o.Stages) && o.Started.Add(o.Stages[i+1].After).Before(until) {
			until = o.Started.Add(o.Stages[i+1].After)
		}
		if o.Started.IsZero() || !from.Before(until) {
			continue
		}
		for _, request := range stage.Requests {
			for _, need := range request.Needs {
				visit(resourceKey{request.Policy, need.Resource}, need.Amount, from, until)
			}
		}
	}
}

// Part is the summary of one share or one priority.
type Part[K cmp.Ordered] struct {
	Summary

	Of K `json:"of"`
}

// SummarizeBy divides the outcomes, and sorts the parts.
func SummarizeBy[K cmp.Ordered](of func(*Job) K, outcomes []*Outcome, controls *concurrency.Index, length time.Duration) (parts []Part[K]) {
	divided := map[K][]*Outcome{}
	for _, o := range outcomes {
		divided[of(o.Job)] = append(divided[of(o.Job)], o)
	}
	for _, key := range slices.Sorted(maps.Keys(divided)) {
		parts = append(parts, Part[K]{Summarize(divided[key], controls, length), key})
	}
	return parts
}

// Share is the job's under the first control that has a fairShare, and else its namespace.
func (j *Job) Share() (share string) {
	for _, request := range j.Stages[0].Requests {
		share = cmp.Or(share, request.Share)
	}
	return cmp.Or(share, j.Run.Namespace)
}

// Priority is the job's under the first control that gives it one.
func (j *Job) Priority() (priority int64) {
	for _, request := range j.Stages[0].Requests {
		priority = cmp.Or(priority, request.Priority)
	}
	return priority
}

// Timeline divides the Span into equal steps, and has for each the most runs that were running, and waiting, at once.
func Timeline(outcomes []*Outcome, steps int) (running, waiting []int) {
	from, until := Span(outcomes)
	var runs, waits []change
	for _, o := range outcomes {
		if left := cmp.Or(o.Started, o.Ended, until); left.After(o.Arrived) {
			waits = append(waits, change{o.Arrived, 1}, change{left, -1})
		}
		if !o.Started.IsZero() && o.Ended.After(o.Started) {
			runs = append(runs, change{o.Started, 1}, change{o.Ended, -1})
		}
	}
	most := func(changes []change) []int {
		counts, count := make([]int, steps), 0
		for i := range counts {
			counts[i] = count
			for end := from.Add(until.Sub(from) / time.Duration(steps) * time.Duration(i+1)); len(changes) > 0 && changes[0].at.Before(end); {
				count, changes = count+int(changes[0].by), changes[1:]
				counts[i] = max(counts[i], count)
			}
		}
		return counts
	}
	return most(inOrder(runs)), most(inOrder(waits))
}
