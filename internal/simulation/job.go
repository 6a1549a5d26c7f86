// Package simulation plays runs through the real scheduler, on a clock of its own.
package simulation

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Job is a run under some controls.
type Job struct {
	Run     *run.Run
	Arrived time.Time
	Takes   time.Duration
	// Stages begins with what the run asks for. Each later one is what it still holds, some time after its start.
	Stages []Stage
	// Failures are those of its rules.
	Failures []string
}

// Stage has a request for each of the job's groups.
type Stage struct {
	After    time.Duration
	Requests []scheduler.Request
}

// TaskEnd says how long after its run's start the last run of a pipeline's task has ended.
type TaskEnd struct {
	Task  string
	After time.Duration
}

// NewJob is nil for a run that no control selects. The facts have its outline if a control needs that. ends are in their order.
func NewJob(r *run.Run, takes time.Duration, ends []TaskEnd, facts concurrency.Facts, controls *concurrency.Index) *Job {
	assignment := concurrency.Assignment{Memberships: concurrency.Assign(r, facts, controls).Memberships}
	if len(assignment.Memberships) == 0 {
		return nil
	}
	job := &Job{Run: r, Arrived: r.Arrived(), Takes: takes}
	demands := make([]concurrency.Demand, len(assignment.Memberships))
	for i, membership := range assignment.Memberships {
		demands[i] = membership.Control.Evaluate(r, facts)
		job.Failures = append(append(job.Failures, demands[i].RuleFailures...), demands[i].BadRequests...)
	}
	job.Stages = []Stage{{Requests: intake.RequestsOf(r, assignment, demands)}}
	facts.Done = sets.New[string]()
	for _, end := range ends {
		facts.Done.Insert(end.Task)
		givesBack := false
		for i, d := range demands {
			if d.Control.ReadsPeak() {
				demands[i] = d.Control.Evaluate(r, facts).AfterGivingBack()
				givesBack = givesBack || concurrency.DescribeRequests(demands[i].Requests) != concurrency.DescribeRequests(d.Requests)
			}
		}
		if givesBack && end.After < takes {
			job.Stages = append(job.Stages, Stage{After: end.After, Requests: intake.RequestsOf(r, assignment, demands)})
		}
	}
	return job
}

// Outcome is what has become of a job.
type Outcome struct {
	*Job

	// Started is zero for a job that never has. Ended is zero for one that would still be waiting.
	Started, Ended time.Time
	// Cancelled is empty unless a control has ended it.
	Cancelled scheduler.Reason
}

// Wait lasts until the job has started.
func (o *Outcome) Wait() time.Duration { return o.Started.Sub(o.Arrived) }

// Saved is the part of a cancelled job's time for which it has not run.
func (o *Outcome) Saved() time.Duration {
	switch {
	case o.Cancelled == "":
		return 0
	case o.Started.IsZero():
		return o.Takes
	default:
		return o.Takes - o.Ended.Sub(o.Started)
	}
}
