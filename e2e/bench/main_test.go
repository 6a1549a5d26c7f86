// Package bench_test measures the figures in docs/reference/performance.md.
//
// Each figure is a ratio of things that were measured in turns in one run, so
// that it holds on another machine. A target that is missed by more than the figure's own noise fails the run.
package bench_test

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

var (
	table     = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	hasMissed bool
)

func TestMain(m *testing.M) {
	if name := os.Getenv(peerVariable); name != "" {
		fmt.Fprintln(os.Stderr, peers[name](os.Args[1:]))
		os.Exit(1)
	}
	code := m.Run()
	if err := table.Flush(); err != nil || hasMissed {
		code = 1
	}
	os.Exit(code)
}

// note reports a figure that has no target.
func note(what, format string, args ...any) {
	fmt.Fprintf(table, "%s\t%s\t\t\n", what, fmt.Sprintf(format, args...))
}

// verdict is how a figure stands to its target.
type verdict string

const (
	met         verdict = "met"
	withinNoise verdict = "missed, within the noise"
	missed      verdict = "MISSED"
)

func report(what, measured, target string, v verdict) {
	hasMissed = hasMissed || v == missed
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", what, measured, target, v)
}

// judge is for a figure that has no noise, such as a count of writes.
func judge(what, measured, target string, isMet bool) {
	report(what, measured, target, map[bool]verdict{true: met, false: missed}[isMet])
}

// atMost takes a figure, and the least that it could be for all that its samples say.
func atMost(figure, least, target float64) verdict {
	switch {
	case figure <= target:
		return met
	case least <= target:
		return withinNoise
	default:
		return missed
	}
}

// within sets the ratio of two medians against a target.
func within(what string, ours, theirs samples, times float64) {
	ratio, least, most := ratioOf(ours, theirs)
	measured := fmt.Sprintf("%s / %s = %.2f (%.2f to %.2f)", short(ours.median()), short(theirs.median()), ratio, least, most)
	report(what, measured, fmt.Sprintf("at most %g", times), atMost(ratio, least, times))
}

func ratioOf(ours, theirs samples) (ratio, least, most float64) {
	ourLeast, ourMost := ours.medianRange()
	theirLeast, theirMost := theirs.medianRange()
	return float64(ours.median()) / float64(theirs.median()), float64(ourLeast) / float64(theirMost), float64(ourMost) / float64(theirLeast)
}

// compare is within, with the 99th percentiles beside it.
func compare(what string, ours, theirs samples, times float64) {
	within(what+", median", ours, theirs, times)
	note(what+", p99", "%s / %s", short(ours.quantile(0.99)), short(theirs.quantile(0.99)))
}

func TestMissFailsOnlyBeyondTheNoise(t *testing.T) {
	around := func(median, spread time.Duration) (s samples) {
		for i := range 101 {
			s = append(s, median+time.Duration(i-50)*spread/50)
		}
		return s
	}
	for want, ours := range map[verdict]samples{met: around(1400, 0), withinNoise: around(1600, 1000), missed: around(1600, 100)} {
		if ratio, least, _ := ratioOf(ours, around(1000, 0)); atMost(ratio, least, 1.5) != want {
			t.Errorf("a ratio of %.2f, and at least %.2f, is not %q", ratio, least, want)
		}
	}
}

// short keeps three digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

type samples []time.Duration

func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(math.Round(q*float64(len(s)-1)))]
}

func (s samples) median() time.Duration { return s.quantile(0.5) }

// medianRange is where the true median lies with a confidence of 95%, whatever the distribution.
func (s samples) medianRange() (least, most time.Duration) {
	margin := min(0.98/math.Sqrt(float64(len(s))), 0.5)
	return s.quantile(0.5 - margin), s.quantile(0.5 + margin)
}

// inTurns returns each contender's times. A turn is long enough to include its share of garbage collection.
func inTurns(contenders ...func()) []samples {
	const rounds, turn = 21, 200 * time.Millisecond
	taken := make([]samples, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			runtime.GC() // The last contender's garbage is not this one's to collect.
			calls, start := 0, time.Now()
			for ; time.Since(start) < turn; calls++ {
				contender()
			}
			taken[i] = append(taken[i], time.Since(start)/time.Duration(calls))
		}
	}
	return taken
}

// start gives a benchmark a sandbox of its own, so that none measures another's leftovers.
func start(b *testing.B) *Cluster {
	b.Helper()
	env := Own(b, sandbox.Options{})
	env.Install(b)
	return env
}
