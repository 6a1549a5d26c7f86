package bench_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

// The loads of steady are in CPUs. With 2.5 of them a job, one slot is worth this much of the capacity.
var slot = 2.5 / float64(capacity.cpu)

var estimatedLoads = []struct {
	name, control string
	jobs          func(*rand.Rand) []*job
}{
	{"a lock at 85% load", "limit: 1", func(rng *rand.Rand) []*job { return steady(rng, 0.85*slot, 72*time.Hour, true) }},
	{"10 slots at 95% load", "limit: 10", func(rng *rand.Rand) []*job { return steady(rng, 0.95*10*slot, 24*time.Hour, true) }},
	{"fair shares of 64 CPUs at 97% load", fairControl, func(rng *rand.Rand) []*job { return steady(rng, 0.97, 12*time.Hour, true) }},
	{"10 slots at 95% load, with three priorities", "limit: 10, queue: {order: Priority}", func(rng *rand.Rand) []*job {
		jobs := steady(rng, 0.95*10*slot, 24*time.Hour, true)
		for _, j := range jobs {
			j.priority = rng.IntN(3)
		}
		return jobs
	}},
	{"10 slots with a backlog of 200", "limit: 10", func(rng *rand.Rand) []*job {
		return append(burst(rng, 200, amounts{cpu: 1}), steady(rng, 10*slot, 3*time.Hour, true)...)
	}},
}

// estimates is what the runs of one simulation were told.
type estimates struct {
	// told counts the runs that got a range, and right those for which the first range held the start.
	told, right int
	// widths has each of those ranges, and waits the time from then to the start.
	widths, waits samples
}

func simulateEstimates(c *clustertest.Cluster, jobs []*job) (e estimates) {
	type promise struct {
		waiting.Window

		given time.Time
	}
	first := map[string]promise{}
	schedule := usher(c)
	simulate(jobs, func(now time.Duration, arrived, ended []*job) []*job {
		started, at := schedule(now, arrived, ended), runtest.At(0).Add(now)
		for _, j := range started {
			if p, found := first[j.name]; found {
				e.told, e.widths, e.waits = e.told+1, append(e.widths, p.To.Sub(p.From)), append(e.waits, at.Sub(p.given))
				if !at.Before(p.From) && !at.After(p.To) {
					e.right++
				}
			}
		}
		for _, r := range c.Announce() {
			start := waiting.LineOn(c.Run(r.Name)).Start
			if _, found := first[r.Name]; !found && !start.From.IsZero() {
				first[r.Name] = promise{start, at}
			}
		}
		return started
	})
	return e
}

// The first range that a run is given is the hardest, since it is the furthest from the start.
func TestLikelyStartHoldsForFourRunsOfFive(t *testing.T) {
	for _, load := range estimatedLoads {
		t.Run(load.name, func(t *testing.T) {
			t.Parallel()
			e := simulateEstimates(underControl(t, load.control), load.jobs(rand.New(rand.NewPCG(1, 1))))
			if e.told < 100 {
				t.Fatalf("only %d runs got a range", e.told)
			}
			width := e.widths.quantile(0.5)
			t.Logf("right for %d%% of %d runs; the median range is %s wide, for a median wait of %s",
				100*e.right/e.told, e.told, width, e.waits.quantile(0.5).Round(time.Second))
			if 5*e.right < 4*e.told {
				t.Errorf("the start is in the range for %d of %d runs", e.right, e.told)
			}
			// A range that is wide enough is always right. This one would be the same for every run.
			if naive := e.waits.quantile(0.9); width >= naive {
				t.Errorf("a range of %s says no more than that nine runs of ten start within %s", width, naive)
			}
		})
	}
}
