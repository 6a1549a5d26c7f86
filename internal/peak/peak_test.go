package peak_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/units"
)

func TestMain(m *testing.M) { runtest.SeededMain(m, 1000, 30) }

func task(name string, cpu units.Amount, after ...string) peak.Task {
	return peak.Task{Name: name, After: after, Copies: 1, Pod: peak.Resources{Requests: peak.Amounts{peak.CPU: cpu}}}
}

// bruteForce tries every set of tasks that have ended, with all others running that could.
func bruteForce(tasks []peak.Task, done sets.Set[string]) (most units.Amount) {
	for bits := range 1 << len(tasks) {
		hasEnded := func(t peak.Task) bool {
			return bits>>slices.IndexFunc(tasks, func(other peak.Task) bool { return other.Name == t.Name })&1 == 1
		}
		mayRun := func(t peak.Task) bool {
			return !slices.ContainsFunc(tasks, func(other peak.Task) bool {
				return !hasEnded(other) && (slices.Contains(t.After, other.Name) || t.IsFinally && !other.IsFinally)
			})
		}
		if slices.ContainsFunc(tasks, func(t peak.Task) bool { return hasEnded(t) && !mayRun(t) }) {
			continue
		}
		var sum units.Amount
		for _, t := range tasks {
			if !hasEnded(t) && mayRun(t) && !done.Has(t.Name) {
				sum += t.Pod.Requests[peak.CPU] * units.Amount(t.Copies)
			}
		}
		most = max(most, sum)
	}
	return most
}

func TestPeakIsTheHeaviestMoment(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tasks []peak.Task
		done, n := sets.New[string](), rapid.IntRange(0, 8).Draw(t, "tasks")
		firstFinally := rapid.IntRange(n/2, n).Draw(t, "the first finally task")
		for i := range n {
			next := task(fmt.Sprint(i), units.Amount(rapid.IntRange(0, 9).Draw(t, "cpu")))
			next.Copies, next.IsFinally = rapid.IntRange(1, 3).Draw(t, "copies"), i >= firstFinally
			for _, earlier := range tasks {
				if !next.IsFinally && rapid.IntRange(0, 2).Draw(t, "edge") == 0 {
					next.After = append(next.After, earlier.Name)
				}
			}
			if tasks = append(tasks, next); rapid.IntRange(0, 4).Draw(t, "is done") == 0 {
				done.Insert(next.Name)
			}
		}
		size := (&peak.Outline{Tasks: rapid.Permutation(tasks).Draw(t, "order")}).Size(done)
		var ofNamed units.Amount
		for _, own := range tasks {
			if slices.Contains(size.Tasks[peak.CPU], own.Name) {
				ofNamed += own.Pod.Requests[peak.CPU] * units.Amount(own.Copies)
			}
		}
		if want := bruteForce(tasks, done); size.Peak[peak.CPU] != want || ofNamed != want {
			t.Fatalf("the peak is %d, by %v with %d; want %d", size.Peak[peak.CPU], size.Tasks, ofNamed, want)
		}
	})
}

func TestHugeAmountsAndCirclesEnd(t *testing.T) {
	var huge []peak.Task
	for i := range 500 {
		huge = append(huge, task(fmt.Sprint(i), units.MaxAmount, fmt.Sprint(i/2-1)))
		huge[i].Copies = 256
	}
	if got := (&peak.Outline{Tasks: huge}).Size(nil).Peak[peak.CPU]; got <= units.MaxAmount {
		t.Errorf("the peak of huge tasks is %d", got)
	}
	circle := &peak.Outline{Tasks: []peak.Task{task("a", 1, "b"), task("b", 1, "a"), task("c", 5, "absent")}}
	if got := circle.Size(nil); got.Peak[peak.CPU] != 5 || strings.Join(got.Tasks[peak.CPU], "") != "c" {
		t.Errorf("beside tasks that Tekton can never start, got %+v", got)
	}
}

// BenchmarkSize has layers of ten tasks, each of which waits for half of the layer before.
func BenchmarkSize(b *testing.B) {
	for _, n := range []int{50, 500} {
		outline := &peak.Outline{}
		for i := range n {
			next := task(fmt.Sprint(i), units.Amount(1+i*7919%97))
			for j := i % 2; j < 10; j += 2 {
				next.After = append(next.After, fmt.Sprint(i/10*10-10+j))
			}
			next.Copies = 1 + i%2*255
			outline.Tasks = append(outline.Tasks, next)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				outline.Size(nil)
			}
		})
	}
}
