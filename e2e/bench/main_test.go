// Package bench_test measures the figures in docs/performance.md.
//
// Each figure is a ratio of things that were measured in turns in one run, so
// that it holds on another machine. A missed target is reported, and fails nothing.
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

var table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)

func TestMain(m *testing.M) {
	if name := os.Getenv(peerVariable); name != "" {
		fmt.Fprintln(os.Stderr, peers[name](os.Args[1:]))
		os.Exit(1)
	}
	code := m.Run()
	if err := table.Flush(); err != nil {
		code = 1
	}
	os.Exit(code)
}

// note reports a figure that has no target.
func note(what, format string, args ...any) {
	fmt.Fprintf(table, "%s\t%s\t\t\n", what, fmt.Sprintf(format, args...))
}

func judge(what, measured, target string, met bool) {
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", what, measured, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

func within(what string, ours, theirs time.Duration, times float64) {
	ratio := float64(ours) / float64(theirs)
	judge(what, fmt.Sprintf("%s / %s = %.2f", short(ours), short(theirs), ratio), fmt.Sprintf("at most %g", times), ratio <= times)
}

// compare is within for the medians, with the 99th percentiles beside them.
func compare(what string, ours, theirs samples, times float64) {
	within(what+", median", ours.median(), theirs.median(), times)
	note(what+", p99", "%s / %s", short(ours.quantile(0.99)), short(theirs.quantile(0.99)))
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

// inTurns returns each contender's median time. A turn is long enough to include its share of garbage collection.
func inTurns(contenders ...func()) []time.Duration {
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
	medians := make([]time.Duration, len(contenders))
	for i := range taken {
		medians[i] = taken[i].median()
	}
	return medians
}

// start gives a benchmark a sandbox of its own, so that none measures another's leftovers.
func start(b *testing.B) *Cluster {
	b.Helper()
	env := Own(b, sandbox.Options{})
	env.Install(b)
	return env
}
