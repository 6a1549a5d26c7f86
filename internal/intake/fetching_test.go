package intake_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

const deployLock = "lock: strategy: Queue, selector: {matchLabels: {job: deploy}}, groupBy: [env], queue: {reserveAfter: 0s}"

func remote(name string) Builder {
	return PipelineRun(name).With(func(r *run.Run) { r.Ref = &run.Ref{Resolver: "git"} })
}

// fetch ends a run's fetch with a Pipeline that has these labels.
func fetch(s *clustertest.Cluster, name string, labels ...string) {
	s.Fetch(name, &definition.Definition{Name: "remote", Labels: Pairs(labels...)})
}

func TestRemoteRunsStartInOrderWhicheverFetchEndsFirst(t *testing.T) {
	s := clustertest.New(t, deployLock)
	s.Submit(remote("slow"), remote("quick"), PipelineRun("local").Label("job=deploy", "env=prod"), remote("build"))
	s.Want()
	fetch(s, "quick", "job=deploy", "env=prod")
	fetch(s, "build", "job=build")
	s.Want("build")
	s.WantWhy("quick", "an older run's Pipeline")
	fetch(s, "slow", "job=deploy", "env=prod")
	s.Want("slow")
	s.Finish("slow")
	s.Want("quick")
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
			s := clustertest.New(t, tc.control)
			s.Submit(tc.older, PipelineRun("younger").Label("job=deploy", "env=prod"))
			if tc.waits {
				s.Want()
				s.Pass(s.Next().Sub(s.Now()))
				s.Settle() // The older run's clock stops first.
				s.Pass(24*time.Second - s.Now().Sub(At(0)))
				s.Want()
				s.Pass(2 * time.Second)
			}
			s.Want("younger")
		})
	}
}

func TestRunsKeepTheirOrderWhenTheirOriginIsBack(t *testing.T) {
	s := clustertest.New(t, "lock: strategy: Queue, queue: {timeout: 1m}")
	s.Submit(remote("first"), remote("second"))
	s.Want()
	s.Pass(5 * time.Minute)
	s.Want()
	fetch(s, "second")
	s.Want()
	s.Pass(4 * time.Second)
	fetch(s, "first")
	s.Want("first")
}

func TestOutageOfAnotherTeamDelaysNoLaterRun(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 1, queue: {fairShare: {}}")
	s.Submit(remote("unreachable").In("other"))
	s.Want()
	s.Pass(time.Minute)
	s.Submit(PipelineRun("healthy"))
	s.Want("healthy")
}

func TestRunWhosePipelineIsNotKnownCancelsNoOther(t *testing.T) {
	for name, control := range map[string]string{
		"by superseding it":    "c: strategy: Cancel, groupBy: [pr]",
		"by filling its queue": "q: strategy: Queue, queue: {maxLength: 1}",
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, control, "pause: strategy: Queue")
			s.Submit(PipelineRun("going").Label("pr=0"))
			s.Want("going")
			s.Submit(PipelineRun("older").Label("pr=1"), remote("broken").Label("pr=1"))
			s.Want()
			s.Fetch("broken", nil)
			s.Want("-broken")
			if r := s.Copy("broken"); !r.GateIsClosed() || r.SpecStatus != run.StatusNone {
				t.Errorf("the run is not left to Tekton behind its gate: %+v", r.Run)
			}
			s.Finish("broken")
			s.Submit(remote("sound").Label("pr=1"))
			fetch(s, "sound")
			s.Want("-older")
		})
	}
}

func TestRunWhoseLocalPipelineIsMissingCancelsNoOther(t *testing.T) {
	s := clustertest.New(t, "c: strategy: Cancel")
	s.Submit(PipelineRun("going"))
	s.Want("going")
	s.Submit(PipelineRun("typo").With(func(r *run.Run) { r.Ref = &run.Ref{Name: "biuld"} }))
	s.Want()
	s.WantWhy("typo", "does not exist")
}

func TestHeldRunGetsItsGroupAndItsPipelinesNameOnceFetched(t *testing.T) {
	s := clustertest.New(t, deployLock)
	s.Submit(remote("going"), remote("held").Label(v1alpha1.LabelPipeline+"=held"))
	fetch(s, "going", "job=deploy")
	fetch(s, "held", "job=deploy")
	s.Want("going")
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
	outer := t
	rapid.Check(t, func(t *rapid.T) {
		chosen := rapid.SliceOfNDistinct(rapid.SampledFrom(controls), 1, 3, rapid.ID).Draw(t, "controls")
		local, fetched := clustertest.New(outer, chosen...), clustertest.New(outer, chosen...)
		for i := range rapid.IntRange(2, 6).Draw(t, "runs") {
			name, own := fmt.Sprint("run", i), labels.Draw(t, "own")
			local.Pipelines.Put(&definition.Definition{
				Name: name, Revision: name, Labels: labels.Draw(t, "inherited"),
				Annotations: Pairs(fmt.Sprint(v1alpha1.AnnotationRequestPrefix, "cpu=", rapid.IntRange(0, 3).Draw(t, "cpu"))),
				Defaults:    run.Params{{Name: "region", Value: run.Value{Text: rapid.SampledFrom([]string{"eu", "us"}).Draw(t, "region")}}},
			})
			withOwn := func(r *run.Run) { maps.Copy(r.Labels, own) }
			local.Submit(PipelineRun(name).With(withOwn).With(func(r *run.Run) { r.Ref = &run.Ref{Name: name} }))
			fetched.Submit(remote(name).With(withOwn))
		}
		if writes := fetched.Settle(); len(writes) > 0 {
			t.Fatalf("before any fetch has ended, there is a write to %s", writes[0].After.Name)
		}
		for _, d := range local.Pipelines.All() {
			fetched.Fetch(d.Name, d)
		}
		for _, c := range []*clustertest.Cluster{local, fetched} {
			c.Settle()
		}
		for _, r := range local.Runs.All() {
			if got := fetched.Run(r.Name).SpecStatus; got != r.SpecStatus {
				t.Fatalf("%s has spec.status %q, and with a local Pipeline %q", r.Name, got, r.SpecStatus)
			}
		}
	})
}

func TestWaitForAnOlderFetchCountsTowardsNoBoundOfTheQueue(t *testing.T) {
	for bound, want := range map[string][]string{
		"maxLength: 0": {"first", "-second"}, "maxLength: 1": {"first"}, "timeout: 10s": {"first"}, "timeout: 2s": {"first"},
	} {
		t.Run(bound, func(t *testing.T) {
			s := clustertest.New(t, "lock: strategy: Queue, selector: {matchLabels: {job: deploy}}, queue: {"+bound+"}")
			s.Submit(remote("unrelated"), PipelineRun("first").Label("job=deploy"), PipelineRun("second").Label("job=deploy"))
			for s.Want(); s.Next().After(s.Now()) && s.Next().Before(At(20)); s.Want() {
				s.Clock.SetTime(s.Next())
			}
			s.Clock.SetTime(At(20))
			fetch(s, "unrelated")
			s.Want(append([]string{"unrelated"}, want...)...)
		})
	}
}
