package scheduler_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler/schedulertest"
)

const deployLock = "lock: strategy: Queue, selector: {matchLabels: {job: deploy}}, groupBy: [env], queue: {reserveAfter: 0s}"

func remote(name string) Builder {
	return PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} })
}

// fetch ends a run's fetch with a Pipeline that has these labels.
func (s scene) fetch(name string, labels ...string) {
	s.Definitions[name] = definition.Found(&definition.Definition{Name: "remote", Labels: Pairs(labels...), Revision: name})
}

func TestRemoteRunsStartInOrderWhicheverFetchEndsFirst(t *testing.T) {
	s := newScene(t, deployLock)
	s.Submit(remote("slow"), remote("quick"), PipelineRun("local").Label("job=deploy", "env=prod"), remote("build"))
	s.want()
	s.fetch("quick", "job=deploy", "env=prod")
	s.fetch("build", "job=build")
	s.want("build")
	s.wantWhy("quick", "an older run's Pipeline")
	s.fetch("slow", "job=deploy", "env=prod")
	s.want("slow")
	s.Finish("slow")
	s.want("quick")
}

func TestOlderFetchHoldsUpOnlyTheRunsThatItCouldCostTheirTurn(t *testing.T) {
	for name, tc := range map[string]struct {
		control string
		older   Builder
		waits   bool
	}{
		"it may join the same group":       {deployLock, remote("older"), true},
		"its own label says another group": {deployLock, remote("older").Label("env=staging"), false},
		"it is in another namespace":       {"cluster: strategy: Queue", remote("older").In("other"), false},
		"under a cluster's limit":          {shared + "limit: 1", remote("older").In("other"), true},
		"there is room for both":           {shared + "limit: 2", remote("older").In("other"), false},
		"unless the order is strict":       {"q: strategy: Queue, limit: 2, queue: {reserveAfter: 0s}", remote("older"), true},
		"the newest goes first":            {"q: strategy: Queue, queue: {order: NewestFirst}", remote("older"), false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, tc.control)
			s.Submit(tc.older, PipelineRun("younger").Label("job=deploy", "env=prod"))
			if tc.waits {
				s.want()
				s.pass(s.Last.Next.Sub(s.Now))
				s.Settle() // The older run's clock stops first.
				s.pass(24*time.Second - s.Now.Sub(At(0)))
				s.want()
				s.pass(2 * time.Second)
			}
			s.want("younger")
		})
	}
}

func TestRunsKeepTheirOrderWhenTheirOriginIsBack(t *testing.T) {
	s := newScene(t, "lock: strategy: Queue, queue: {timeout: 1m}")
	s.Submit(remote("first"), remote("second"))
	s.want()
	s.pass(5 * time.Minute)
	s.want()
	s.fetch("second")
	s.want()
	s.pass(4 * time.Second)
	s.fetch("first")
	s.want("first")
}

func TestOutageOfAnotherTeamDelaysNoLaterRun(t *testing.T) {
	s := newScene(t, shared+"limit: 1, queue: {fairShare: {}}")
	s.Submit(remote("unreachable").In("other"))
	s.want()
	s.pass(time.Minute)
	s.Submit(PipelineRun("healthy"))
	s.want("healthy")
}

func TestRunWhosePipelineIsNotKnownCancelsNoOther(t *testing.T) {
	for name, control := range map[string]string{
		"by superseding it":    "c: strategy: Cancel, groupBy: [pr]",
		"by filling its queue": "q: strategy: Queue, queue: {maxLength: 1}",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, control, "pause: strategy: Queue")
			s.Submit(PipelineRun("going").Label("pr=0"))
			s.want("going")
			s.Submit(PipelineRun("older").Label("pr=1"), remote("broken").Label("pr=1"))
			s.want()
			s.Definitions["broken"] = definition.Found(nil)
			s.want("-broken")
			if r := s.Copy("broken"); !r.GateIsClosed() || r.SpecStatus != run.StatusNone {
				t.Errorf("the run is not left to Tekton behind its gate: %+v", r.Run)
			}
			s.Finish("broken")
			s.Submit(remote("sound").Label("pr=1"))
			s.fetch("sound")
			s.want("-older")
		})
	}
}

func TestRunWhoseLocalPipelineIsMissingCancelsNoOther(t *testing.T) {
	s := newScene(t, "c: strategy: Cancel")
	s.Definitions["typo"] = definition.Found(nil)
	s.Submit(PipelineRun("going"))
	s.want("going")
	s.Submit(PipelineRun("typo").With(func(r *run.Run) { r.Ref = &run.Ref{Name: "biuld"} }))
	s.want()
	s.wantWhy("typo", "does not exist")
}

func TestHeldRunGetsItsGroupAndItsPipelinesNameOnceFetched(t *testing.T) {
	s := newScene(t, deployLock)
	s.Submit(remote("going"), remote("held").Label(v1alpha1.LabelPipeline+"=held"))
	s.fetch("going", "job=deploy")
	s.fetch("held", "job=deploy")
	s.want("going")
	group := v1alpha1.LabelGroupPrefix + "lock"
	if got := s.Copy("held").Labels; got[v1alpha1.LabelPipeline] != "remote" || got[group] != s.Copy("going").Labels[group] {
		t.Errorf("the labels are %v", got)
	}
}

// The same runs arrive twice: with their labels and requests in a local Pipeline, and in a remote one that is fetched in any order.
func TestRemotePipelineCountsExactlyAsALocalOne(t *testing.T) {
	controls := []string{
		deployLock, "newest: strategy: Cancel, groupBy: [env]",
		"others: strategy: Queue, selector: {matchExpressions: [{key: job, operator: DoesNotExist}]}",
		`ranked: strategy: Queue, limit: 2, queue: {order: Priority, priority: "labels[?'env'].orValue('') == 'prod' ? 1 : 0"}`,
		"sized: strategy: Queue, capacity: {cpu: 3}, groupByParams: [region]",
		"fair: strategy: Queue, limit: 2, queue: {fairShare: {label: env}}",
	}
	labels := rapid.Custom(func(t *rapid.T) map[string]string {
		return rapid.MapOf(rapid.SampledFrom([]string{"job", "env"}), rapid.SampledFrom([]string{"deploy", "prod"})).Draw(t, "labels")
	})
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(controls), 1, 3, rapid.ID).Draw(t, "controls")
		local, fetched := schedulertest.New(chosen...), schedulertest.New(chosen...)
		for i := range rapid.IntRange(2, 6).Draw(t, "runs") {
			name, own := fmt.Sprint("run", i), labels.Draw(t, "own")
			local.Definitions[name] = definition.Found(&definition.Definition{
				Name: "pipeline", Revision: name, Labels: labels.Draw(t, "inherited"),
				Annotations: Pairs(fmt.Sprint(v1alpha1.AnnotationRequestPrefix, "cpu=", rapid.IntRange(0, 3).Draw(t, "cpu"))),
				Defaults:    run.Params{{Name: "region", Value: run.Value{Text: rapid.SampledFrom([]string{"eu", "us"}).Draw(t, "region")}}},
			})
			withOwn := func(r *run.Run) { maps.Copy(r.Labels, own) }
			local.Submit(PipelineRun(name).With(withOwn).With(func(r *run.Run) { r.Ref = &run.Ref{Name: "pipeline"} }))
			fetched.Submit(remote(name).With(withOwn))
		}
		if actions := fetched.Settle(); len(actions) > 0 {
			t.Fatalf("before any fetch has ended, there is %v", outline(actions))
		}
		fetched.Definitions = local.Definitions
		for _, c := range []*schedulertest.Cluster{local, fetched} {
			c.Settle()
		}
		for _, name := range slices.Sorted(maps.Keys(local.Definitions)) {
			if want, got := local.Copy(name).SpecStatus, fetched.Copy(name).SpecStatus; got != want {
				t.Fatalf("%s has spec.status %q, and with a local Pipeline %q", name, got, want)
			}
		}
	})
}

func TestWaitForAnOlderFetchCountsTowardsNoBoundOfTheQueue(t *testing.T) {
	for bound, want := range map[string][]string{
		"maxLength: 0": {"first", "-second"}, "maxLength: 1": {"first"}, "timeout: 10s": {"first"}, "timeout: 2s": {"first"},
	} {
		t.Run(bound, func(t *testing.T) {
			s := newScene(t, "lock: strategy: Queue, selector: {matchLabels: {job: deploy}}, queue: {"+bound+"}")
			s.Submit(remote("unrelated"), PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"))
			for s.want(); s.Last.Next.After(s.Now) && s.Last.Next.Before(At(20)); s.want() {
				s.Now = s.Last.Next
			}
			s.Now = At(20)
			s.fetch("unrelated")
			s.want(append([]string{"unrelated"}, want...)...)
		})
	}
}
