package bench_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/simulation"
)

// The simulation has invented loads, a seed and no real clock, so its result is the same everywhere.

// amounts are of the simulated cluster's two resources.
type amounts struct{ cpu, tokens int }

var capacity = amounts{cpu: 64, tokens: 4}

type job struct {
	name, tenant string
	asks         amounts
	arrives      time.Duration
	takes        time.Duration
	priority     int
	// isMeasured marks the jobs whose waits the load is about.
	isMeasured bool
}

// steady adds small jobs from ten tenants that keep a part of the CPUs busy. They ask for 1 to 4, and take 1 to 9 minutes.
func steady(rng *rand.Rand, load float64, length time.Duration, isMeasured bool) (jobs []*job) {
	const meanWork = 2.5 * 5 * float64(time.Minute)
	for at := time.Duration(0); at < length; at += time.Duration(rng.ExpFloat64() * meanWork / (load * float64(capacity.cpu))) {
		jobs = append(jobs, &job{
			tenant: fmt.Sprint("team-", rng.IntN(10)), asks: amounts{cpu: 1 + rng.IntN(4)}, arrives: at, takes: minutes(rng), isMeasured: isMeasured,
		})
	}
	return jobs
}

func minutes(rng *rand.Rand) time.Duration {
	return time.Minute + time.Duration(rng.Int64N(int64(8*time.Minute)))
}

func burst(rng *rand.Rand, n int, asks amounts) (jobs []*job) {
	for range n {
		jobs = append(jobs, &job{tenant: "busy", asks: asks, takes: minutes(rng)})
	}
	return jobs
}

var loads = []struct {
	name     string
	quantile float64
	jobs     func(*rand.Rand) []*job
	isFlood  bool
}{
	{name: "a 48-CPU run every 3 hours, at 90% load: its worst wait", quantile: 1, jobs: func(rng *rand.Rand) []*job {
		jobs := steady(rng, 0.88, 24*time.Hour, false)
		for at := time.Hour; at < 24*time.Hour; at += 3 * time.Hour {
			jobs = append(jobs, &job{tenant: "team-0", asks: amounts{cpu: 48}, arrives: at, takes: 5 * time.Minute, isMeasured: true})
		}
		return jobs
	}},
	{name: "400 builds want one of 4 tokens: the others' p95", quantile: 0.95, jobs: func(rng *rand.Rand) []*job {
		return append(burst(rng, 400, amounts{cpu: 2, tokens: 1}), steady(rng, 0.5, 6*time.Hour, true)...)
	}},
	{name: "one tenant submits 2,000: the others' p95", quantile: 0.95, isFlood: true, jobs: func(rng *rand.Rand) []*job {
		return append(burst(rng, 2000, amounts{cpu: 1}), steady(rng, 0.3, 3*time.Hour, true)...)
	}},
}

// policy is told of arrivals and ends, and says which jobs start.
type policy func(now time.Duration, arrived, ended []*job) (started []*job)

// inOrder is the two simple policies. They share no code with usher.
func inOrder(skipsBlocked bool) policy {
	var waiting []*job
	free := capacity
	return func(_ time.Duration, arrived, ended []*job) (started []*job) {
		for _, j := range ended {
			free = amounts{free.cpu + j.asks.cpu, free.tokens + j.asks.tokens}
		}
		isBlocked := false
		waiting = slices.DeleteFunc(append(waiting, arrived...), func(j *job) bool {
			if isBlocked || j.asks.cpu > free.cpu || j.asks.tokens > free.tokens {
				isBlocked = !skipsBlocked
				return false
			}
			free, started = amounts{free.cpu - j.asks.cpu, free.tokens - j.asks.tokens}, append(started, j)
			return true
		})
		return started
	}
}

// fairControl is the one control for all three loads.
var fairControl = fmt.Sprintf("capacity: {cpu: %d, tokens: %d}, queue: {fairShare: {}}", capacity.cpu, capacity.tokens)

func underControl(t *testing.T, spec string) *clustertest.Cluster {
	t.Helper()
	return clustertest.New(t, "cluster: strategy: Queue, scope: Cluster, "+spec)
}

func (j *job) run() runtest.Builder {
	request := v1alpha1.AnnotationRequestPrefix
	return runtest.PipelineRun(j.name).In(j.tenant).Annotate(fmt.Sprint(request, "cpu=", j.asks.cpu),
		fmt.Sprint(request, "tokens=", j.asks.tokens), fmt.Sprint(v1alpha1.AnnotationPriority, "=", j.priority))
}

const step = 10 * time.Second

// played is simulate with what usher simulate plays a history with. Times are rounded up to the same steps.
func played(t *testing.T, jobs []*job, spec string) (waits samples) {
	t.Helper()
	controls := concurrencytest.Controls("cluster: strategy: Queue, scope: Cluster, " + spec)
	roundUp := func(d time.Duration) time.Duration { return (d + step - 1).Truncate(step) }
	isMeasured, all := map[*simulation.Job]bool{}, make([]*simulation.Job, len(jobs))
	for i, j := range jobs {
		all[i] = simulation.NewJob(j.run().ArrivedAt(roundUp(j.arrives).Seconds()).Run, roundUp(j.takes), nil, concurrencytest.Current, controls)
		isMeasured[all[i]] = j.isMeasured
	}
	outcomes, err := simulation.Play(t.Context(), all, controls, func(int) {})
	for _, o := range outcomes {
		if err != nil || o.Started.IsZero() {
			t.Fatalf("a job has not started: %v", err)
		}
		if isMeasured[o.Job] {
			waits = append(waits, o.Wait())
		}
	}
	return waits
}

// usher is the real controller, which also tells the runs when they are likely to start.
func usher(c *clustertest.Cluster) policy {
	jobs := map[string]*job{}
	return func(now time.Duration, arrived, ended []*job) (started []*job) {
		c.Clock.SetTime(runtest.At(0).Add(now))
		for _, j := range ended {
			c.Finish(j.name)
		}
		for _, j := range arrived {
			jobs[j.name] = j
			c.Submit(j.run())
		}
		for _, write := range c.Settle() {
			started = append(started, jobs[write.After.Name])
		}
		for _, j := range ended {
			c.Delete(j.name)
		}
		return started
	}
}

// simulate goes in steps of ten seconds, and returns the waits of the measured jobs.
func simulate(jobs []*job, decide policy) (waits samples) {
	jobs = slices.SortedStableFunc(slices.Values(jobs), func(a, b *job) int { return cmp.Compare(a.arrives, b.arrives) })
	measured, endsAt := 0, map[*job]time.Duration{}
	for i, j := range jobs {
		if j.name = fmt.Sprint(i); j.isMeasured {
			measured++
		}
	}
	for now := time.Duration(0); len(waits) < measured && now < 7*24*time.Hour; now += step {
		var arrived []*job
		for ; len(jobs) > 0 && jobs[0].arrives <= now; jobs = jobs[1:] {
			arrived = append(arrived, jobs[0])
		}
		ended := slices.DeleteFunc(slices.Collect(maps.Keys(endsAt)), func(j *job) bool { return endsAt[j] > now })
		maps.DeleteFunc(endsAt, func(_ *job, at time.Duration) bool { return at <= now })
		for _, j := range decide(now, arrived, ended) {
			if endsAt[j] = now + j.takes; j.isMeasured {
				waits = append(waits, (now - j.arrives).Truncate(step))
			}
		}
	}
	// A job that has not started in a week counts as that.
	return append(waits, slices.Repeat(samples{7 * 24 * time.Hour}, measured-len(waits))...)
}

func TestSimulatedWaitsBesideSkippingAndStrictOrder(t *testing.T) {
	for _, load := range loads {
		t.Run(load.name, func(t *testing.T) {
			t.Parallel()
			jobs := func() []*job { return load.jobs(rand.New(rand.NewPCG(1, 1))) }
			wait := func(p policy) time.Duration { return simulate(jobs(), p).quantile(load.quantile) }
			skipping, strict, ours := wait(inOrder(true)), wait(inOrder(false)), played(t, jobs(), fairControl).quantile(load.quantile)
			t.Logf("skip blocked runs %.1f, strict FIFO %.1f, usher %.1f minutes", skipping.Minutes(), strict.Minutes(), ours.Minutes())
			most := 2*min(skipping, strict) + time.Minute
			if load.isFlood {
				most = min(skipping, strict) / 10
			}
			if ours > most {
				t.Errorf("usher's wait is %s; want at most %s", ours, most)
			}
		})
	}
}
