// Package schedulertest drives the real scheduler in a cluster where nothing lags and no write fails.
package schedulertest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Cluster is also the scheduler's Source. A test may set its fields between two calls.
type Cluster struct {
	Now time.Time
	// NamespaceLabels need not have every namespace.
	NamespaceLabels     map[string]map[string]string
	Quotas              []*quota.Quota
	Pods, AssistantPods []*run.Pod
	// IsSlow, if set, chooses the evaluations that get no answer for now.
	IsSlow func(*scheduler.Evaluation) bool
	// Definitions and Stalls are by the run's name.
	Definitions map[string]definition.Result
	Stalls      map[types.UID]time.Time
	// Gates is the chart's gateMissedRuns.
	Gates bool

	// Last is the latest decision. Problems and Audits have those of every decision, and Notes counts the writes of records.
	Last     scheduler.Decision
	Problems []string
	Audits   []string
	Notes    int

	index   *concurrency.Index
	cache   *scheduler.Cache
	board   *waiting.Board
	runs    map[string]map[types.UID]*run.Run
	version int
}

// New takes controls as concurrencytest.Controls does.
func New(controls ...string) *Cluster {
	c := &Cluster{Now: runtest.At(0), NamespaceLabels: map[string]map[string]string{}, runs: map[string]map[types.UID]*run.Run{}}
	c.Definitions, c.Stalls = map[string]definition.Result{}, map[types.UID]time.Time{}
	c.SetControls(controls...)
	c.FailOver()
	return c
}

// SetControls replaces all controls.
func (c *Cluster) SetControls(controls ...string) {
	c.index = concurrencytest.Controls(controls...)
	for _, control := range c.index.All() {
		if control.Since = c.Now; control.Problem != nil {
			panic(control.Problem)
		}
	}
}

// FailOver brings a leader that remembers nothing.
func (c *Cluster) FailOver() {
	c.board = waiting.NewBoard()
	c.cache = scheduler.NewCache(scheduler.Options{
		Holds:           func(run.Kind, map[string]string, map[string]string) bool { return true },
		GatesMissedRuns: func(map[string]string) bool { return c.Gates },
	})
}

func (c *Cluster) labelsOf(namespace string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, c.NamespaceLabels[namespace])
	return labels
}

// Submit passes runs through admission, a microsecond apart.
func (c *Cluster) Submit(builders ...runtest.Builder) {
	for _, b := range builders {
		c.Now = c.Now.Add(time.Microsecond)
		b.Created = c.Now.Truncate(time.Second)
		facts := concurrency.Facts{NamespaceLabels: c.labelsOf(b.Namespace), Tekton: concurrencytest.Current.Tekton}
		facts.Definition = definition.OnArrival(b.Run, c.Definitions[b.Name].Definition)
		concurrency.Admit(b.Run, facts, c.index, c.Now).Change.Apply(b.Run)
		c.Store(b.Run)
	}
}

// Store is a write that no webhook sees.
func (c *Cluster) Store(r *run.Run) {
	if c.runs[r.Namespace] == nil {
		c.runs[r.Namespace] = map[types.UID]*run.Run{}
	}
	c.version++
	c.board.Observe(c.runs[r.Namespace][r.UID], r)
	r.ResourceVersion, c.runs[r.Namespace][r.UID] = strconv.Itoa(c.version), r
}

// Watch is Store, for a write that the leader learns of from its watch and not from a list.
func (c *Cluster) Watch(r *run.Run) {
	c.cache.ObserveWatch(c.runs[r.Namespace][r.UID], r, c.Now)
	c.Store(r)
}

// Copy returns a run to edit and Store.
func (c *Cluster) Copy(name string) runtest.Builder {
	for _, runs := range c.runs {
		if r := runs[types.UID(name)]; r != nil {
			return runtest.Builder{Run: r.Clone()}
		}
	}
	panic("there is no run " + name)
}

// Resolve is Tekton's first pass over a started run, which gives it what it inherits from its definition.
func (c *Cluster) Resolve(name string) {
	r := c.Copy(name).Run
	if found := c.Definition(r); found.State == definition.Known {
		r.Labels, r.Defaults = concurrency.FutureLabels(r, concurrency.Facts{Definition: found}), found.Definition.Defaults
	}
	r.Started, r.Resolved = cmp.Or(r.Started, c.Now), true
	c.Store(r)
}

// Finish ends a run.
func (c *Cluster) Finish(name string) { c.Store(c.Copy(name).EndedAt(0, run.Succeeded).Run) }

// Delete removes a run.
func (c *Cluster) Delete(name string) { delete(c.runs[c.Copy(name).Namespace], types.UID(name)) }

// Snapshot has all namespaces in one partition.
func (c *Cluster) Snapshot() *scheduler.Snapshot {
	partition := scheduler.Partition{Index: c.index, Tekton: concurrencytest.Current.Tekton}
	for _, name := range slices.Sorted(maps.Keys(c.runs)) {
		partition.Namespaces = append(partition.Namespaces, scheduler.Namespace{Name: name, Labels: c.labelsOf(name)})
	}
	return c.cache.Snapshot(c, partition, c.Now)
}

// ScheduleOnce is one pass, whose writes and errands are then carried out.
func (c *Cluster) ScheduleOnce() scheduler.Decision {
	c.Last = scheduler.Schedule(c.Snapshot())
	c.cache.Assume(c.Last)
	c.carryOut(c.Last)
	return c.Last
}

// Settle schedules until nothing more is due within a millisecond. It returns the starts and cancels, which Tekton has then acted on.
func (c *Cluster) Settle() (actions []scheduler.Action) {
	for wasIdle := false; ; {
		decision := c.ScheduleOnce()
		actions = append(actions, decision.Actions...)
		isDueAtOnce := !decision.Next.IsZero() && decision.Next.Sub(c.Now) <= time.Millisecond
		isIdle := len(decision.Actions)+len(decision.Notes)+len(decision.Confirmations)+len(decision.Evaluations) == 0
		switch {
		case isIdle && !isDueAtOnce:
			return actions
		case isIdle && wasIdle: // Only the clock is missing, as between two runs' deadlines.
			c.Now = decision.Next
		}
		wasIdle = isIdle
	}
}

// Announce writes the waiting lines that are due after the latest decision, and returns them.
func (c *Cluster) Announce() []waiting.Notice {
	notices := c.board.Due(c.Last.Waits, c.Find, c.Now)
	for i, notice := range notices {
		notices[i] = c.board.Begin(notice, c.Now)
		r := notice.Run.Clone()
		notices[i].Change().Apply(r)
		c.Store(r)
	}
	return notices
}

func (c *Cluster) carryOut(decision scheduler.Decision) {
	write := func(r *run.Run, change run.Change) *run.Run {
		r = c.runs[r.Namespace][r.UID].Clone()
		change.Apply(r)
		c.Store(r)
		return r
	}
	for _, note := range decision.Notes {
		write(note.Run, note.Change)
		c.cache.RecordNote(note, nil, c.Now)
		c.Notes++
	}
	for _, action := range decision.Actions {
		stored := write(action.Run, action.Change)
		c.cache.RecordWrite(action, scheduler.WriteResult{Stored: stored}, c.Now)
		switch {
		case action.Starts():
			c.Resolve(stored.Name)
		case action.Reason != scheduler.ReasonFetchFailed:
			c.Finish(stored.Name)
		}
	}
	for _, confirmation := range decision.Confirmations {
		reading := scheduler.Reading{NamespaceLabels: c.labelsOf(confirmation.Namespace), Revisions: map[scheduler.DefinitionKey]string{}}
		for _, r := range c.UnfinishedIn(confirmation.Namespace) {
			reading.Revisions[scheduler.DefinitionKeyOf(r)] = c.Definition(r).Revision
		}
		c.cache.RecordConfirmation(confirmation, reading, nil, c.Now)
	}
	for _, asked := range decision.Evaluations {
		var answer *concurrency.Demand
		if c.IsSlow == nil || !c.IsSlow(asked) {
			answer = new(asked.Control.Evaluate(asked.Run, asked.Facts))
		}
		c.cache.RecordEvaluation(asked, answer, c.Now)
	}
	for _, problem := range decision.Problems {
		c.Problems = append(c.Problems, problem.Run.Name+": "+problem.Message)
	}
	for _, audit := range decision.Audits {
		if line := audit.Run.Name + ": " + audit.Message; !slices.Contains(c.Audits, line) {
			c.Audits = append(c.Audits, line)
		}
	}
}

// UnfinishedIn implements scheduler.Source, as do the methods below.
func (c *Cluster) UnfinishedIn(namespace string) []*run.Run {
	return slices.DeleteFunc(slices.Collect(maps.Values(c.runs[namespace])), (*run.Run).Finished)
}

// PodsIn returns the namespace's Pods.
func (c *Cluster) PodsIn(namespace string) []*run.Pod {
	return slices.DeleteFunc(slices.Clone(c.Pods), func(pod *run.Pod) bool { return pod.Namespace != namespace })
}

// AssistantPodsIn returns AssistantPods.
func (c *Cluster) AssistantPodsIn(string) []*run.Pod { return c.AssistantPods }

// QuotasIn returns the namespace's Quotas.
func (c *Cluster) QuotasIn(namespace string) []*quota.Quota {
	return slices.DeleteFunc(slices.Clone(c.Quotas), func(q *quota.Quota) bool { return q.Namespace != namespace })
}

// Find returns a stored run.
func (c *Cluster) Find(namespace string, owner run.Owner) *run.Run {
	return c.runs[namespace][owner.UID]
}

// Definition is what Definitions has under the run's name, and otherwise Loading.
func (c *Cluster) Definition(r *run.Run) definition.Result {
	if !definition.IsNeeded(r) {
		return definition.Result{}
	}
	return c.Definitions[r.Name]
}

// StalledFetches returns Stalls.
func (c *Cluster) StalledFetches(string) map[types.UID]time.Time { return c.Stalls }

// DefaultStorageClass is "standard".
func (*Cluster) DefaultStorageClass() string { return "standard" }
