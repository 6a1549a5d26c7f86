package intake_test

import (
	"context"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// withCancelInItsLane has a running run, and the cancel of the first of the others decided but not sent.
func withCancelInItsLane(t *testing.T, maxLength string, others ...string) (_ story, lane []clustertest.Job) {
	t.Helper()
	s := story{clustertest.New(t, "lock: strategy: Queue, queue: {maxLength: "+maxLength+"}")}
	s.Submit(PipelineRun("holder"))
	s.Want("holder")
	for _, name := range others {
		s.Submit(PipelineRun(name))
	}
	s.Work()
	lane, s.Jobs = s.Jobs, nil
	return s, lane
}

func failsFor(name string, err error) func(*run.Run) error {
	return func(r *run.Run) error {
		if r.Name == name {
			return err
		}
		return nil
	}
}

// Under a deploy lock, the old commit would be deployed over the new one.
func TestRunThatAFullQueueDropsNeverStartsAfterTheNewerOne(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(story)
		want      []string
	}{
		"its cancel is stored":      {func(story) {}, []string{"-old", "new"}},
		"its cancel expires unsent": {func(s story) { s.Pass(2 * time.Second) }, []string{"old"}},
		"the leader dies":           {story.FailOver, []string{"old"}},
		"its cancel gets no answer": {func(s story) {
			s.BeforeWrite = failsFor("old", context.DeadlineExceeded)
			s.RunJobs()
			s.Want()
			s.BeforeWrite = nil
			s.Pass(time.Minute)
		}, []string{"old"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, lane := withCancelInItsLane(t, "1", "old", "new")
			s.end("holder")
			s.Jobs = lane
			tc.meanwhile(s)
			s.Want(tc.want...)
		})
	}
}

func TestRunWhoseCancelIsOnItsWayCostsNoOtherItsPlace(t *testing.T) {
	s, lane := withCancelInItsLane(t, "0", "old")
	s.Finish("holder")
	s.Submit(PipelineRun("new"))
	s.Want()
	s.Jobs = lane
	s.Want("-old", "new")
}

func TestRunThatCannotBeCancelledHoldsUpAFullQueueOnlyForAWhile(t *testing.T) {
	for name, tc := range map[string]struct {
		err   error
		tries int
	}{
		"refused":   {apierrors.NewForbidden(schema.GroupResource{}, "old", context.Canceled), 0},
		"no answer": {context.DeadlineExceeded, 30},
	} {
		t.Run(name, func(t *testing.T) {
			s, lane := withCancelInItsLane(t, "1", "old", "new")
			s.Jobs, s.BeforeWrite = lane, failsFor("old", tc.err)
			s.RunJobs()
			s.Finish("holder")
			for s.Play(); tc.tries > 0 && s.Run("new").Held(); tc.tries-- {
				s.Pass(time.Minute)
				s.Play()
			}
			if s.Run("new").Held() {
				t.Error("the newer run is still held")
			}
		})
	}
}

// withCancelUnanswered has the cancel of the run called old fail for as long as the story lasts, unless BeforeWrite is reset.
func withCancelUnanswered(t *testing.T, controls []string, runs ...Builder) story {
	t.Helper()
	s := story{clustertest.New(t, controls...)}
	s.Submit(PipelineRun("holder").Label("job=deploy"))
	s.Want("holder")
	s.BeforeWrite = failsFor("old", context.DeadlineExceeded)
	s.Submit(runs...)
	s.Want()
	return s
}

const shortDeployQueue = "lock: strategy: Queue, selector: {matchLabels: {job: deploy}}, queue: {maxLength: 1}"

func TestRunWhoseCancelHangsKeepsOnlyItsOwnRoomInASharedQueue(t *testing.T) {
	s := withCancelUnanswered(t, []string{shortDeployQueue, shared + "limit: 2"},
		PipelineRun("old").Label("job=deploy"), PipelineRun("new").Label("job=deploy"))
	s.Submit(PipelineRun("first").In("other"), PipelineRun("second").In("other"))
	s.Want("first")
	s.end("holder")
	s.end("first", "second")
	s.BeforeWrite = nil
	s.Pass(time.Minute)
	s.Want("old")
	s.end("old", "new")
}

func TestRunWhoseCancelHangsIsStillSupersededInTheEnd(t *testing.T) {
	s := withCancelUnanswered(t, []string{shortDeployQueue, "pr: strategy: Cancel, selector: {matchLabels: {pr: '1'}}"},
		PipelineRun("old").Label("job=deploy", "pr=1"), PipelineRun("new").Label("job=deploy"))
	s.Submit(PipelineRun("push").Label("pr=1"))
	s.end("holder")
	s.BeforeWrite = nil
	s.Pass(time.Minute)
	s.Want("new", "push", "-old")
}
