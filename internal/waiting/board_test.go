package waiting_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/waiting"
)

const lock = "lock: strategy: Queue"

// cluster counts the writes of lines.
type cluster struct {
	*clustertest.Cluster

	writes map[string]int
}

func newCluster(tb testing.TB, controls ...string) *cluster {
	tb.Helper()
	return &cluster{Cluster: clustertest.New(tb, controls...), writes: map[string]int{}}
}

// queueOf has the runs "0" to n, of which the first has started.
func queueOf(tb testing.TB, n int, controls ...string) *cluster {
	tb.Helper()
	c := newCluster(tb, controls...)
	for i := range n + 1 {
		c.Submit(PipelineRun(fmt.Sprint(i)))
	}
	c.after(0)
	return c
}

// after lets time pass, and returns how many lines are then written.
func (c *cluster) after(d time.Duration) int {
	c.Pass(d)
	c.Settle()
	told := c.Announce()
	for _, r := range told {
		c.writes[r.Name]++
	}
	return len(told)
}

func (c *cluster) find(namespace string, owner run.Owner) *run.Run {
	return c.Runs.Cached(namespace, owner.Name)
}

// finish ends the runs from one number up to another, a minute apart.
func (c *cluster) finish(from, until int) {
	for i := from; i < until; i++ {
		c.Finish(fmt.Sprint(i))
		c.after(time.Minute)
	}
}

func TestLineNamesTheControlTheCauseAndThePosition(t *testing.T) {
	cpus := func(name string, n int) Builder {
		return PipelineRun(name).Annotate(fmt.Sprint(v1alpha1.AnnotationRequestPrefix, "cpu=", n))
	}
	remote := func(name string) Builder {
		return PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} })
	}
	for name, tc := range map[string]struct {
		control string
		runs    []Builder
		want    string
	}{
		"a limit": {
			"c: strategy: Queue",
			[]Builder{PipelineRun("a"), PipelineRun("b"), PipelineRun("it")},
			"position 2: waiting for a slot in ConcurrencyControl c (all runs), whose limit is 1",
		},
		"a resource": {
			"c: strategy: Queue, capacity: {cpu: 4}",
			[]Builder{cpus("a", 3), cpus("it", 2)},
			"position 1: waiting for 2 of cpu in ConcurrencyControl c (all runs), whose capacity is 4",
		},
		"a strict order": {
			"c: strategy: Queue, capacity: {cpu: 4}, queue: {reserveAfter: 0s}",
			[]Builder{cpus("a", 3), cpus("b", 2), cpus("it", 1)},
			"position 2: waiting for the runs ahead of it in ConcurrencyControl c (all runs), which keeps strict order",
		},
		"a priority": {
			"c: strategy: Queue, mode: Paused, queue: {order: Priority}",
			[]Builder{PipelineRun("a"), PipelineRun("it").Annotate(v1alpha1.AnnotationPriority + "=5")},
			"position 1: waiting while ConcurrencyControl c is paused",
		},
		"a pause, with a message that stays text": {
			`c: strategy: Queue, mode: Paused, message: "Ask \e[2J%s\nops"`,
			[]Builder{PipelineRun("it")},
			`position 1: waiting while ConcurrencyControl c is paused. The control says: Ask \x1b[2J%s\nops`,
		},
		"a quota": {
			"c: strategy: Queue, queue: {waitForQuota: true}",
			[]Builder{PipelineRun("it").Template("w")},
			"position 1: waiting for ResourceQuota claims, which has no room for 1 more of persistentvolumeclaims, " +
				"since ConcurrencyControl c waits for quota",
		},
		"a fetch": {
			"c: strategy: Queue, groupBy: [tekton.dev/pipeline], message: Ask ops",
			[]Builder{remote("it")},
			"waiting for its Pipeline to be fetched, since ConcurrencyControl c depends on it. The control says: Ask ops",
		},
		"other tenants' runs, none of which it names": {
			"cluster: strategy: Queue, scope: Cluster",
			[]Builder{PipelineRun("a").In("x"), PipelineRun("b").In("y"), PipelineRun("it")},
			"position 2: waiting for a slot in ClusterConcurrencyControl cluster (all runs), whose limit is 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, tc.control)
			c.SetClaimQuota(Namespace, 1, 0)
			c.Submit(tc.runs...)
			c.after(0)
			if got := c.Line("it"); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestLineUnderAFullPoolAndTeamsOwnControls(t *testing.T) {
	const pool = "cluster: strategy: Queue, scope: Cluster, limit: 2"
	for name, tc := range map[string]struct{ own, last, next string }{
		"a lock":  {lock, "position 3: waiting for a slot in ConcurrencyControl lock", "position 2"},
		"a pause": {lock + ", mode: Paused", "position 4-5: waiting while ConcurrencyControl lock is paused", "position 1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := queueOf(t, 3, pool, tc.own)
			c.Submit(PipelineRun("a").In("other"), PipelineRun("b").In("other"), PipelineRun("c").In("other"))
			c.after(0)
			if !strings.HasPrefix(c.Line("3"), tc.last) {
				t.Errorf("the run behind %s has the line %q", name, c.Line("3"))
			}
			next := slices.IndexFunc([]string{"a", "b", "c"}, func(name string) bool { return c.Line(name) != "" })
			if line := c.Line(string(rune('a' + next))); !strings.HasPrefix(line, tc.next+": waiting for a slot in Cluster") {
				t.Errorf("the other team's first run has the line %q", line)
			}
		})
	}
}

func TestLineStaysWhileTheRunWaitsForALiveRead(t *testing.T) {
	c := queueOf(t, 1, lock)
	want := c.Line("1")
	c.LabelNamespace(Namespace, v1alpha1.LabelStrict+"=true")
	c.ReadErr = clustertest.ErrTimeout
	c.Settle()
	c.Pass(time.Minute)
	c.Settle()
	if c.Announce(); c.Line("1") != want {
		t.Errorf("the line is %q", c.Line("1"))
	}
}

// Tekton drops the Pipeline's labels if its own write of them meets a conflict.
func TestRunAtItsGateGetsNoLineBeforeTektonHasResolvedIt(t *testing.T) {
	c := queueOf(t, 0, lock)
	c.Submit(PipelineRun("it").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
	c.Fetch("it", nil)
	if n := c.after(time.Minute); n > 0 || !c.Copy("it").GateIsClosed() {
		t.Errorf("%d lines are written, and the run has %v", n, c.Copy("it").Annotations)
	}
	c.Resolve("it")
	if c.after(time.Minute); c.Line("it") == "" {
		t.Error("the resolved run has no line")
	}
}

func TestRunCostsOneWriteAStep(t *testing.T) {
	const last, steps = 200, 9 // 101-200, 51-100, 21-50, 11-20, 6-10, 4-5, 3, 2 and 1.
	c := queueOf(t, last, lock)
	c.finish(0, last)
	if got := c.writes["200"]; got != steps {
		t.Errorf("the last of %d runs has cost %d writes; want %d", last, got, steps)
	}
	if line := c.Line("200"); line != "" {
		t.Errorf("it has started with the line %q", line)
	}
}

func TestLargeRunCostsTwoWritesAndItsLineStaysTrue(t *testing.T) {
	const last = 200
	c := newCluster(t, lock)
	for i := range last + 1 {
		c.Submit(PipelineRun(fmt.Sprint(i)).With(func(r *run.Run) { r.Size = 100_000 }))
	}
	for i := range last {
		c.after(time.Minute)
		if shown := waiting.LineOn(c.Run("200")).Position; shown.From > last-i || shown.To < last-i {
			t.Fatalf("at position %d the line is %q", last-i, c.Line("200"))
		}
		c.Finish(fmt.Sprint(i))
	}
	for name, n := range c.writes {
		if n > 2 {
			t.Errorf("run %s has cost %d writes", name, n)
		}
	}
}

func TestNothingIsWrittenWhileTheQueueStandsStill(t *testing.T) {
	c := queueOf(t, 30, lock)
	c.finish(0, 10)
	if n := c.after(24 * time.Hour); n > 0 {
		t.Errorf("a day costs %d writes", n)
	}
	c.FailOver()
	if n := c.after(time.Minute); n > 0 {
		t.Errorf("a new leader, which has no estimates, writes %d lines", n)
	}
}

func TestRunThatSwingsBetweenTwoStepsCostsFewWrites(t *testing.T) {
	c := queueOf(t, 1, "c: strategy: Queue, queue: {order: NewestFirst}")
	const swings = 900 // An hour of them.
	for range swings {
		c.Submit(PipelineRun("newer"))
		c.after(2 * time.Second)
		c.Delete("newer")
		c.after(2 * time.Second)
	}
	if got := c.writes["0"]; got < 2 || got > 16 {
		t.Errorf("%d swings have cost %d writes", swings, got)
	}
	c.SetControls("c: strategy: Queue, mode: Paused")
	if c.after(0); !strings.Contains(c.Line("0"), "is paused") {
		t.Errorf("a pause is news, but the line is %q", c.Line("0"))
	}
}

func TestLineThatWasEditedIsPutRight(t *testing.T) {
	c := queueOf(t, 1, lock)
	c.Announce()
	want := c.Line("1")
	c.Store(c.Copy("1").Annotate(v1alpha1.AnnotationWaiting + "=soon").Run)
	c.Announce() // Too soon after the last write.
	c.Pass(5 * time.Second)
	if c.Announce(); c.Line("1") != want {
		t.Errorf("with no new decision, the line is %q", c.Line("1"))
	}
}

func TestRoundLooksAtNoRunOfAQueueThatStandsStill(t *testing.T) {
	c := queueOf(t, 100, lock)
	board, latest, looks := waiting.NewBoard(), c.Controller.Queues(), 0
	board.Due(latest, c.find, c.Now())
	board.Due(latest, func(string, run.Owner) *run.Run { looks++; return nil }, c.Now())
	if looks > 0 {
		t.Errorf("it has looked at %d runs", looks)
	}
}

func TestLineGoesWithTheHold(t *testing.T) {
	for name, end := range map[string]func(*cluster){
		"a release": func(c *cluster) { c.Finish("0"); c.Settle() },
		"a timeout": func(c *cluster) { c.Pass(time.Hour); c.Settle() },
		"a cancel that no webhook sees": func(c *cluster) {
			c.Store(c.Copy("1").Spec(run.Cancelled).EndedAt(1, run.Failed).Run)
			c.after(0)
		},
		"a stale write of Tekton's after a cancel": func(c *cluster) {
			stale := v1alpha1.AnnotationWaiting + "=" + c.Line("1")
			c.Store(c.Copy("1").Spec(run.Cancelled).EndedAt(1, run.Failed).Run)
			c.after(0)
			c.after(time.Minute)
			c.Store(c.Copy("1").Annotate(stale).Run)
			c.after(0)
		},
		"a copy under the same name": func(c *cluster) {
			copied := c.Copy("1")
			c.Delete("1")
			c.Submit(copied)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := queueOf(t, 1, lock+", queue: {timeout: 1m}")
			if c.Line("1") == "" {
				t.Fatal("the run has no line")
			}
			if end(c); c.Line("1") != "" {
				t.Errorf("the line is still %q", c.Line("1"))
			}
		})
	}
}

func TestStartIsEstimatedOnceFiveRunsHaveHadTheirTurn(t *testing.T) {
	c := queueOf(t, 15, lock)
	start := func(name string) waiting.Window { return waiting.LineOn(c.Run(name)).Start }
	c.finish(0, 4)
	if !start("14").From.IsZero() {
		t.Errorf("after four runs the line is %q", c.Line("14"))
	}
	c.finish(4, 5)
	due := c.Now().Add(10 * time.Minute)
	if got := start("15"); got.From.After(due) || got.To.Before(due) || got.To.Sub(got.From) > 7*time.Minute {
		t.Errorf("a run that will start at %s has the line %q", due, c.Line("15"))
	}

	c.SetControls(lock + ", mode: Paused")
	if c.after(0); !start("15").From.IsZero() {
		t.Errorf("in a pause the line is %q", c.Line("15"))
	}
	c.after(24 * time.Hour)
	c.SetControls(lock)
	c.finish(5, 14)
	if got := start("15"); got.From.IsZero() || got.To.After(c.Now().Add(3*time.Minute)) {
		t.Errorf("the pause has been taken for the queue's pace: at %s the line is %q", c.Now(), c.Line("15"))
	}

	c.SetControls(lock + ", capacity: {cpu: 1}, limit: 1")
	c.Submit(PipelineRun("later"))
	if c.after(0); !start("later").From.IsZero() {
		t.Errorf("under a new capacity the line is %q", c.Line("later"))
	}
}

// An informer calls Observe, so the next run's end would reach the scheduler only after the round.
func TestObserveDoesNotWaitForARound(t *testing.T) {
	c := queueOf(t, 1, lock)
	board, latest := waiting.NewBoard(), c.Controller.Queues()
	held := c.Copy("1").Run
	c.Store(c.Copy("1").Spec(run.Cancelled).EndedAt(1, run.Failed).Run)

	board.Due(latest, func(namespace string, owner run.Owner) *run.Run {
		observed := make(chan struct{})
		go func() {
			board.Observe(held, c.Copy("1").Run)
			close(observed)
		}()
		select {
		case <-observed:
		case <-time.After(10 * time.Second):
			t.Fatal("Observe waits for the round")
		}
		return c.find(namespace, owner)
	}, c.Now())

	if due := board.Due(nil, c.find, c.Now()); len(due) != 1 || due[0].Line != (waiting.Line{}) {
		t.Errorf("the next round has %v; want the line's removal", due)
	}
}

// BenchmarkDue is the first round after a decision about 10,000 runs in 200 shares, all of whose lines are true.
func BenchmarkDue(b *testing.B) {
	c := newCluster(b, "cluster: strategy: Queue, scope: Cluster, limit: 1, queue: {fairShare: {}}")
	for i := range 10_000 {
		c.Submit(PipelineRun(fmt.Sprint(i)).In(fmt.Sprint("team-", i%200)))
	}
	c.after(0)
	for b.Loop() {
		b.StopTimer()
		c.LabelNamespace(Namespace, "at="+fmt.Sprint(b.Elapsed().Nanoseconds()))
		c.Settle()
		b.StartTimer()
		if told := c.Announce(); len(told) > 0 {
			b.Fatalf("%d lines are due", len(told))
		}
	}
}

func TestOnlyRunUnderALockIsNotToldOfASlotWhileItWaitsForItsLiveRead(t *testing.T) {
	c := newCluster(t, lock)
	c.LabelNamespace(Namespace, v1alpha1.LabelStrict+"=true")
	c.ReadErr = clustertest.ErrTimeout
	c.Submit(PipelineRun("only"))
	if c.after(0); c.Line("only") != "" {
		t.Errorf("the line is %q", c.Line("only"))
	}
}

func TestRunWhoseReservationIsDueIsToldThatItIsNext(t *testing.T) {
	cpus := func(name string, n, priority int) Builder {
		return PipelineRun(name).Annotate(fmt.Sprint(v1alpha1.AnnotationRequestPrefix, "cpu=", n)).
			Annotate(fmt.Sprint(v1alpha1.AnnotationPriority, "=", priority))
	}
	c := newCluster(t, "q: strategy: Queue, capacity: {cpu: 4}, queue: {order: Priority}")
	c.Submit(cpus("going", 2, 0), cpus("large", 4, 0), cpus("passer", 1, 0))
	c.after(0)
	c.Pass(time.Hour)
	c.Submit(cpus("a", 1, 9), cpus("b", 1, 9), cpus("c", 1, 9))
	if c.after(0); !strings.HasPrefix(c.Line("large"), "position 1:") || !strings.HasPrefix(c.Line("c"), "position 4-5:") {
		t.Errorf("the lines are %q and %q", c.Line("large"), c.Line("c"))
	}
	c.Finish("going")
	c.Finish("passer")
	c.Want("large")
}
