package scheduler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

// These properties need time to pass, so they play a cluster minute by minute. The model test has the lagging watches.

// queueSpec is the test's own idea of a control. It selects the runs that have its name for a label.
type queueSpec struct {
	name, order  string
	limit, cpu   int
	reserveAfter time.Duration
	weights      string
}

func (q queueSpec) String() string {
	spec := fmt.Sprintf("%s: strategy: Queue, selector: {matchLabels: {%[1]s: 'yes'}}, capacity: {cpu: %d}", q.name, q.cpu)
	if q.limit > 0 {
		spec += fmt.Sprint(", limit: ", q.limit)
	}
	if strings.HasPrefix(q.name, "cluster") {
		spec += ", scope: Cluster"
	}
	return fmt.Sprintf("%s, queue: {order: %s, reserveAfter: %s, %s}", spec, q.order, q.reserveAfter, q.weights)
}

const largestRequest, longestRun = 4, 3

func drawQueue(t *rapid.T, name string, orders ...string) queueSpec {
	return queueSpec{
		name: name, order: rapid.SampledFrom(orders).Draw(t, "order"),
		limit: rapid.IntRange(0, 3).Draw(t, "limit"), cpu: rapid.IntRange(largestRequest, 7).Draw(t, "cpu"),
		reserveAfter: rapid.SampledFrom([]time.Duration{time.Minute, 3 * time.Minute, 0}).Draw(t, "reserveAfter"),
		weights:      rapid.SampledFrom([]string{"", "fairShare: {}", "fairShare: {weights: {ci: 3}}"}).Draw(t, "weights"),
	}
}

type job struct {
	Builder

	cpu, minutes int
	// endsAt is zero while it waits.
	endsAt time.Time
}

func (j *job) isUnder(q queueSpec) bool {
	return j.Labels[q.name] != "" && (j.Namespace == Namespace || strings.HasPrefix(q.name, "cluster"))
}

type playground struct {
	*clustertest.Cluster

	t      *rapid.T
	rng    *rand.Rand
	queues []queueSpec
	// jobs are unfinished.
	jobs      []*job
	submitted int
}

func newPlayground(c *clustertest.Cluster, t *rapid.T, orders ...string) *playground {
	p := &playground{Cluster: c, t: t, rng: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
	for _, name := range []string{"cluster-a", "lock-a", "cluster-b", "lock-b"}[:rapid.IntRange(1, 4).Draw(t, "controls")] {
		p.queues = append(p.queues, drawQueue(t, name, orders...))
	}
	p.applyQueues()
	return p
}

func (p *playground) applyQueues() {
	var specs []string
	for _, q := range p.queues {
		specs = append(specs, q.String())
	}
	p.SetControls(specs...)
}

func (p *playground) submit(cpu, priority, controls int) *job {
	p.submitted++
	b := Asking(fmt.Sprint("run", p.submitted), fmt.Sprint("cpu=", cpu)).Annotate(fmt.Sprint(v1alpha1.AnnotationPriority, "=", priority))
	b.In([]string{Namespace, Namespace, "other"}[p.rng.IntN(3)]).Label("cluster-a=yes")
	if b.Namespace == Namespace && p.rng.IntN(2) == 0 {
		delete(b.Labels, "cluster-a")
		b.Label("lock-a=yes")
	}
	for range controls {
		b.Label(p.queues[p.rng.IntN(len(p.queues))].name + "=yes")
	}
	j := &job{Builder: b, cpu: cpu, minutes: 1 + p.rng.IntN(longestRun)}
	if !slices.ContainsFunc(p.queues, j.isUnder) {
		b.Label("cluster-a=yes")
	}
	p.Submit(b)
	p.jobs = append(p.jobs, j)
	return j
}

// use is what the started jobs hold under a control.
func (p *playground) use(q queueSpec) (slots, cpu int) {
	for _, j := range p.jobs {
		if !j.endsAt.IsZero() && j.isUnder(q) {
			slots, cpu = slots+1, cpu+j.cpu
		}
	}
	return slots, cpu
}

func (p *playground) fits(j *job) bool {
	return !slices.ContainsFunc(p.queues, func(q queueSpec) bool {
		slots, cpu := p.use(q)
		hasNoSlot := q.limit > 0 && slots >= q.limit
		return j.isUnder(q) && (hasNoSlot || cpu+j.cpu > q.cpu)
	})
}

func (p *playground) job(name string) *job {
	return p.jobs[slices.IndexFunc(p.jobs, func(j *job) bool { return j.Name == name })]
}

// minute ends the jobs whose time is up, one at a time, and checks each decision.
func (p *playground) minute() {
	p.Pass(time.Minute)
	if p.rng.IntN(10) == 0 {
		p.FailOver()
	}
	p.schedule()
	for _, j := range slices.Clone(p.jobs) {
		if !j.endsAt.IsZero() && !j.endsAt.After(p.Now()) {
			p.Finish(j.Name)
			p.jobs = slices.DeleteFunc(p.jobs, func(other *job) bool { return other == j })
			p.schedule()
		}
	}
}

func (p *playground) schedule() {
	for _, action := range p.Settle() {
		j := p.job(action.After.Name)
		if !action.Starts() || !p.fits(j) {
			p.t.Fatalf("%s does not fit, or is cancelled", j.Name)
		}
		j.endsAt = p.Now().Add(time.Duration(j.minutes) * time.Minute)
	}
	if len(p.jobs) > 0 && len(p.jobs) == len(p.Waits()) {
		p.t.Fatalf("all runs wait for each other; the first is %s", p.Waits()[0].Why())
	}
	for _, wait := range p.Waits() {
		if j := p.job(wait.Run.Name); p.fits(j) && !p.isReservedAgainst(j) {
			p.t.Fatalf("%s fits, nothing is reserved, and it is %s", j.Name, wait.Why())
		}
	}
}

// isReservedAgainst reports whether the job has a group with strict order, or in which another run was passed long enough ago.
func (p *playground) isReservedAgainst(j *job) bool {
	for _, g := range p.Groups() {
		q := p.queues[slices.IndexFunc(p.queues, func(q queueSpec) bool { return q.name == g.Control.Name })]
		holdsUp := func(other waiting.Wait) bool {
			isDue := !other.Passed(g).IsZero() && p.Now().Sub(other.Passed(g)) >= q.reserveAfter
			return other.Run.Name != j.Name && p.job(other.Run.Name).isUnder(q) && (isDue || q.reserveAfter == 0)
		}
		if j.isUnder(q) && slices.ContainsFunc(p.Waits(), holdsUp) {
			return true
		}
	}
	return false
}

func TestReservationsNeverDeadlockAndNoRoomIdles(t *testing.T) {
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		orders := []string{"OldestFirst", "NewestFirst", "Priority"}
		p := newPlayground(clustertest.New(outer), t, orders...)
		for minute := 0; minute < 12 || len(p.jobs) > 0; minute++ {
			if minute < 12 {
				p.submit(1+p.rng.IntN(largestRequest), p.rng.IntN(3), 2)
				p.submit(1, p.rng.IntN(3), 0)
			}
			if i := p.rng.IntN(20); i < len(p.queues) {
				p.queues[i] = drawQueue(t, p.queues[i].name, orders...)
				p.applyQueues()
			}
			p.minute()
		}
	})
}

// Under NewestFirst, or beside endless runs of a higher priority, a run starves because the control says so.
func TestEveryRunStartsWithinABoundUnderEndlessArrivals(t *testing.T) {
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		p := newPlayground(clustertest.New(outer), t, "OldestFirst", "Priority")
		feed := func() {
			for len(p.jobs) < 14 {
				p.submit(1, 0, 0)
			}
		}
		feed()
		p.minute()
		large := []*job{p.submit(largestRequest, 0, 3), p.submit(largestRequest, 0, 3)}
		// Each run before it takes its time. Then, in each group, it is passed, waits out reserveAfter, and waits for the room.
		bound := len(p.jobs)*longestRun + len(large)*len(p.queues)*(longestRun+3+longestRun)
		for minute := 0; slices.ContainsFunc(large, func(j *job) bool { return j.endsAt.IsZero() }); minute++ {
			if minute > bound {
				t.Fatalf("a run has not started in %d minutes, under %v", bound, p.queues)
			}
			feed()
			p.minute()
		}
	})
}

func TestSharesWithBacklogsFollowTheirWeights(t *testing.T) {
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		const limit, backlog = 20, 28
		weights := rapid.SliceOfN(rapid.IntRange(1, 5), 3, 3).Draw(t, "weights")
		c := clustertest.New(outer, shared+
			fmt.Sprintf("limit: %d, queue: {fairShare: {weights: {a: %d, b: %d, c: %d}}}", limit, weights[0], weights[1], weights[2]))
		// The first share has taken every slot before the others come.
		c.Submit(Numbered("a", limit+backlog)...)
		running := c.Settle()
		c.Submit(slices.Concat(Numbered("b", backlog), Numbered("c", backlog))...)
		for range limit {
			c.Finish(running[0].After.Name)
			running = append(running[1:], c.Settle()...)
		}
		for i, share := range []string{"a", "b", "c"} {
			others := slices.DeleteFunc(slices.Clone(running), func(w clustertest.Write) bool { return w.After.Namespace == share })
			got, want := len(running)-len(others), float64(limit*weights[i])/float64(weights[0]+weights[1]+weights[2])
			if math.Abs(float64(got)-want) >= 2 {
				t.Fatalf("share %s has %d slots; want about %.1f", share, got, want)
			}
		}
	})
}
