package waiting_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/scheduler/schedulertest"
	"github.com/tekton-usher/usher/internal/waiting"
)

const lock = "lock: strategy: Queue"

// cluster counts the writes of lines.
type cluster struct {
	*schedulertest.Cluster

	writes map[string]int
}

func newCluster(controls ...string) *cluster {
	return &cluster{Cluster: schedulertest.New(controls...), writes: map[string]int{}}
}

// queueOf has the runs "0" to n, of which the first has started.
func queueOf(n int, controls ...string) *cluster {
	c := newCluster(controls...)
	for i := range n + 1 {
		c.Submit(PipelineRun(fmt.Sprint(i)))
	}
	c.after(0)
	return c
}

// after lets time pass, and returns how many lines are then written.
func (c *cluster) after(d time.Duration) int {
	c.Now = c.Now.Add(d)
	c.Settle()
	notices := c.Announce()
	for _, notice := range notices {
		c.writes[notice.Run.Name]++
	}
	return len(notices)
}

// finish ends the runs from one number up to another, a minute apart.
func (c *cluster) finish(from, until int) {
	for i := from; i < until; i++ {
		c.Finish(fmt.Sprint(i))
		c.after(time.Minute)
	}
}

func (c *cluster) line(name string) string {
	return c.Copy(name).Annotations[v1alpha1.AnnotationWaiting]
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
			"position 1: waiting for ResourceQuota full, which has no room for 1 more of persistentvolumeclaims, " +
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
			c := newCluster(tc.control)
			c.Quotas = []*quota.Quota{{Namespace: Namespace, Room: quota.Room{"persistentvolumeclaims": {Quota: "full", Hard: run.One}}}}
			c.Submit(tc.runs...)
			c.after(0)
			if got := c.line("it"); got != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestLineUnderAFullPoolAndTeamsOwnControls(t *testing.T) {
	const pool = "cluster: strategy: Queue, scope: Cluster, limit: 2"
	for name, tc := range map[string]struct{ own, last string }{
		"a lock":  {lock, "position 3: waiting for a slot in ConcurrencyControl lock"},
		"a pause": {lock + ", mode: Paused", "position 4-5: waiting while ConcurrencyControl lock is paused"},
	} {
		t.Run(name, func(t *testing.T) {
			c := queueOf(3, pool, tc.own)
			c.Submit(PipelineRun("a").In("other"), PipelineRun("b").In("other"), PipelineRun("c").In("other"))
			c.after(0)
			if !strings.HasPrefix(c.line("3"), tc.last) {
				t.Errorf("the run behind %s has the line %q", name, c.line("3"))
			}
			next := slices.IndexFunc([]string{"a", "b", "c"}, func(name string) bool { return c.line(name) != "" })
			if line := c.line(string(rune('a' + next))); !strings.HasPrefix(line, "position 1: waiting for a slot in ClusterConcurrencyControl") {
				t.Errorf("the run that gets the pool's next slot has the line %q", line)
			}
		})
	}
}

func TestLineStaysWhileTheRunWaitsForALiveRead(t *testing.T) {
	c := queueOf(1, lock)
	want, snapshot := c.line("1"), c.Snapshot()
	snapshot.Unconfirmed["1"] = c.Now
	c.Last, c.Now = scheduler.Schedule(snapshot), c.Now.Add(time.Minute)
	if c.Announce(); c.line("1") != want {
		t.Errorf("the line is %q", c.line("1"))
	}
}

// Tekton drops the Pipeline's labels if its own write of them meets a conflict.
func TestRunAtItsGateGetsNoLineBeforeTektonHasResolvedIt(t *testing.T) {
	c := queueOf(0, lock)
	c.Submit(PipelineRun("it").With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} }))
	c.Definitions["it"] = definition.Found(nil)
	if n := c.after(time.Minute); n > 0 || !c.Copy("it").GateIsClosed() {
		t.Errorf("%d lines are written, and the run has %v", n, c.Copy("it").Annotations)
	}
	c.Resolve("it")
	if c.after(time.Minute); c.line("it") == "" {
		t.Error("the resolved run has no line")
	}
}

func TestRunCostsOneWriteAStep(t *testing.T) {
	const last, steps = 200, 9 // 101-200, 51-100, 21-50, 11-20, 6-10, 4-5, 3, 2 and 1.
	c := queueOf(last, lock)
	c.finish(0, last)
	if got := c.writes["200"]; got != steps {
		t.Errorf("the last of %d runs has cost %d writes; want %d", last, got, steps)
	}
	if line := c.line("200"); line != "" {
		t.Errorf("it has started with the line %q", line)
	}
}

func TestNothingIsWrittenWhileTheQueueStandsStill(t *testing.T) {
	c := queueOf(30, lock)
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
	c := queueOf(1, "c: strategy: Queue, queue: {order: NewestFirst}")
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
	if c.after(0); !strings.Contains(c.line("0"), "is paused") {
		t.Errorf("a pause is news, but the line is %q", c.line("0"))
	}
}

func TestLineThatWasEditedIsPutRight(t *testing.T) {
	c := queueOf(1, lock)
	c.Announce()
	want := c.line("1")
	c.Store(c.Copy("1").Annotate(v1alpha1.AnnotationWaiting + "=soon").Run)
	c.Announce() // Too soon after the last write.
	c.Now = c.Now.Add(5 * time.Second)
	if c.Announce(); c.line("1") != want {
		t.Errorf("with no new decision, the line is %q", c.line("1"))
	}
}

func TestRoundMakesNoLinesForAQueueThatStandsStill(t *testing.T) {
	allocations := func(held int) float64 {
		c := queueOf(held, lock)
		return testing.AllocsPerRun(1, func() { c.Announce() })
	}
	if few, many := allocations(10), allocations(1000); many > few {
		t.Errorf("a round allocates %v times for 10 runs, and %v times for 1,000", few, many)
	}
}

func TestLineGoesWithTheHold(t *testing.T) {
	for name, end := range map[string]func(*cluster){
		"a release": func(c *cluster) { c.Finish("0"); c.Settle() },
		"a timeout": func(c *cluster) { c.Now = c.Now.Add(time.Hour); c.Settle() },
		"a cancel that no webhook sees": func(c *cluster) {
			c.Store(c.Copy("1").Spec(run.Cancelled).EndedAt(1, run.Failed).Run)
			c.after(0)
		},
		"a stale write of Tekton's after a cancel": func(c *cluster) {
			stale := v1alpha1.AnnotationWaiting + "=" + c.line("1")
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
			c := queueOf(1, lock+", queue: {timeout: 1m}")
			if c.line("1") == "" {
				t.Fatal("the run has no line")
			}
			if end(c); c.line("1") != "" {
				t.Errorf("the line is still %q", c.line("1"))
			}
		})
	}
}

func TestStartIsEstimatedOnceFiveRunsHaveHadTheirTurn(t *testing.T) {
	c := queueOf(15, lock)
	start := func(name string) waiting.Window { return waiting.Parse(c.line(name)).Start }
	c.finish(0, 4)
	if !start("14").From.IsZero() {
		t.Errorf("after four runs the line is %q", c.line("14"))
	}
	c.finish(4, 5)
	due := c.Now.Add(10 * time.Minute)
	if got := start("15"); got.From.After(due) || got.To.Before(due) || got.To.Sub(got.From) > 7*time.Minute {
		t.Errorf("a run that will start at %s has the line %q", due, c.line("15"))
	}

	c.SetControls(lock + ", mode: Paused")
	if c.after(0); !start("15").From.IsZero() {
		t.Errorf("in a pause the line is %q", c.line("15"))
	}
	c.after(24 * time.Hour)
	c.SetControls(lock)
	c.finish(5, 14)
	if got := start("15"); got.From.IsZero() || got.To.After(c.Now.Add(3*time.Minute)) {
		t.Errorf("the pause has been taken for the queue's pace: at %s the line is %q", c.Now, c.line("15"))
	}

	c.SetControls(lock + ", capacity: {cpu: 1}, limit: 1")
	c.Submit(PipelineRun("later"))
	if c.after(0); !start("later").From.IsZero() {
		t.Errorf("under a new capacity the line is %q", c.line("later"))
	}
}

// An informer calls Observe, so the next run's end would reach the scheduler only after the round.
func TestObserveDoesNotWaitForARound(t *testing.T) {
	c := queueOf(1, lock)
	board, waits := waiting.NewBoard(), scheduler.Schedule(c.Snapshot()).Waits
	held := c.Copy("1").Run
	c.Store(c.Copy("1").Spec(run.Cancelled).EndedAt(1, run.Failed).Run)

	board.Due(waits, func(namespace string, owner run.Owner) *run.Run {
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
		return c.Find(namespace, owner)
	}, c.Now)

	if due := board.Due(nil, c.Find, c.Now); len(due) != 1 || due[0].Line != (waiting.Line{}) {
		t.Errorf("the next round has %v; want the line's removal", due)
	}
}

// BenchmarkDue is one round over 10,000 runs in 200 shares, all of whose lines are true.
func BenchmarkDue(b *testing.B) {
	c := newCluster("cluster: strategy: Queue, scope: Cluster, limit: 1, queue: {fairShare: {}}")
	for i := range 10_000 {
		c.Submit(PipelineRun(fmt.Sprint(i)).In(fmt.Sprint("team-", i%200)))
	}
	c.after(0)
	board, waits := waiting.NewBoard(), scheduler.Schedule(c.Snapshot()).Waits
	board.Due(waits, c.Find, c.Now)
	for b.Loop() {
		if due := board.Due(waits, c.Find, c.Now); len(due) > 0 {
			b.Fatalf("%d lines are due", len(due))
		}
	}
}
