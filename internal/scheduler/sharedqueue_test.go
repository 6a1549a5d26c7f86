package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	shared   = "cluster: strategy: Queue, scope: Cluster, "
	byKind   = `order: Priority, priority: "labels[?'kind'].orValue('') == 'release' ? 1000 : 0"`
	annotate = v1alpha1.AnnotationPriority + "="
)

func problems(s *clustertest.Cluster) []string {
	return s.Told(events.RuleFailed, events.InvalidRequest, events.NotHeld)
}

func audits(s *clustertest.Cluster) []string { return s.Told(events.WouldHold, events.WouldCancel) }

// notes counts the writes since the last call that neither start nor cancel a run.
func notes(s *clustertest.Cluster) int {
	return len(slices.DeleteFunc(s.Requests.Take(), func(request string) bool { return !strings.HasPrefix(request, "note ") }))
}

func TestNewcomerGoesBeforeAnotherSharesBacklog(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 3, queue: {fairShare: {}}")
	s.Submit(Numbered("flood", 200)...)
	s.Want("flood0", "flood1", "flood2")
	s.Submit(Numbered("quiet", 1)...)
	s.Finish("flood0")
	s.Want("quiet0")
	s.Finish("quiet0")
	s.Want("flood3")
}

func TestRank(t *testing.T) {
	pr := PipelineRun
	for name, tc := range map[string]struct {
		controls []string
		runs     []Builder
		want     []string
	}{
		"shares take turns by their weights": {
			[]string{shared + "limit: 4, queue: {fairShare: {weights: {a: 3}}}"},
			slices.Concat(Numbered("b", 5), Numbered("a", 5)),
			[]string{"b0", "a0", "a1", "a2"},
		},
		"namespaces with the same label are one share": {
			[]string{shared + "limit: 2, queue: {fairShare: {namespaceLabel: team}}"},
			slices.Concat(Numbered("a", 1), Numbered("b", 1), Numbered("c", 1)),
			[]string{"a0", "c0"},
		},
		"a run's own label can name its share": {
			[]string{shared + "limit: 2, queue: {fairShare: {label: app}}"},
			[]Builder{pr("x0").Label("app=x"), pr("x1").Label("app=x"), pr("unlabelled")},
			[]string{"x0", "unlabelled"},
		},
		"a share's load is its largest part of any resource": {
			[]string{shared + "limit: 4, capacity: {cpu: 100}, queue: {fairShare: {}}"},
			slices.Concat([]Builder{Asking("big0", "cpu=60").In("a"), Asking("big1", "cpu=1").In("a")}, Numbered("b", 5)),
			[]string{"big0", "b0", "b1", "b2"},
		},
		"priority goes before fairness": {
			[]string{shared + "limit: 2, queue: {fairShare: {}, " + byKind + "}"},
			[]Builder{pr("b0").In("b"), pr("r0").Label("kind=release"), pr("r1").Label("kind=release")},
			[]string{"r0", "r1"},
		},
		"the admin's rule replaces the tenant's annotation": {
			[]string{shared + "queue: {" + byKind + "}"},
			[]Builder{pr("pushy").Annotate(annotate + "999999"), pr("release").In("b").Label("kind=release")},
			[]string{"release"},
		},
		"a control with room for all has no say in the order": {
			[]string{"a: strategy: Queue, limit: 100", "b: strategy: Queue, queue: {order: Priority}"},
			[]Builder{pr("old"), pr("hotfix").Annotate(annotate + "1")},
			[]string{"hotfix"},
		},
		"a control that another keeps from ever filling has no say in the order": {
			[]string{"a: strategy: Queue, limit: 3", "b: strategy: Queue, limit: 2, queue: {order: Priority}"},
			append(Numbered(Namespace, 5), pr("hot0").Annotate(annotate+"1"), pr("hot1").Annotate(annotate+"1")),
			[]string{"hot0", "hot1"},
		},
		"a tenant's contradicting controls do not take it past another share": {
			[]string{shared + "queue: {" + byKind + "}", "a: strategy: Queue", "b: strategy: Queue, queue: {order: NewestFirst}"},
			append(Numbered(Namespace, 2), pr("release").In("b").Label("kind=release")),
			[]string{"release"},
		},
		"a lock keeps its order under the cluster's priorities": {
			[]string{shared + "queue: {" + byKind + "}", "lock: strategy: Queue"},
			[]Builder{pr("other").In("b"), pr("v1"), pr("v2").Label("kind=release")},
			[]string{"v1"},
		},
		"maxLength cancels the oldest of the lowest priority": {
			[]string{"q: strategy: Queue, queue: {order: Priority, maxLength: 2}"},
			[]Builder{pr("top").Annotate(annotate + "2000"), pr("high").Annotate(annotate + "1000"), pr("low0"), pr("low1")},
			[]string{"top", "-low0"},
		},
		"each resource has its own room, and an unknown one is unlimited": {
			[]string{"q: strategy: Queue, capacity: {arm64: 2, s390x: 1}"},
			[]Builder{Asking("z0", "s390x=1"), Asking("z1", "s390x=1"), Asking("arm", "arm64=2"), Asking("other", "gpu=99"), pr("nothing")},
			[]string{"z0", "arm", "other", "nothing"},
		},
		"a run that can never fit holds up no other": {
			[]string{"q: strategy: Queue, capacity: {memory: 1Gi}"},
			[]Builder{Asking("huge", "memory=1e99"), Asking("just-over", "memory=1025Mi"), Asking("all", "memory=1024Mi")},
			[]string{"all"},
		},
		"a negative request adds no room": {
			[]string{"q: strategy: Queue, capacity: {cpu: 1}"},
			[]Builder{Asking("negative", "cpu=-5"), Asking("a", "cpu=1"), Asking("b", "cpu=1")},
			[]string{"negative", "a"},
		},
		"strict order holds back only the runs that need the same": {
			[]string{"q: strategy: Queue, capacity: {cpu: 4, gpu: 1}, queue: {reserveAfter: 0s}"},
			[]Builder{Asking("a", "cpu=2"), Asking("big", "cpu=4"), Asking("small", "cpu=1"), Asking("gpu", "gpu=1")},
			[]string{"a", "gpu"},
		},
		"strict orders that contradict each other start the oldest": {
			[]string{"a: strategy: Queue, queue: {reserveAfter: 0s}", "b: strategy: Queue, queue: {reserveAfter: 0s, order: NewestFirst}"},
			Numbered(Namespace, 3),
			[]string{"ci0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, tc.controls...)
			s.LabelNamespace("a", "team=one")
			s.LabelNamespace("b", "team=one")
			s.Submit(tc.runs...)
			s.Want(tc.want...)
		})
	}
}

func TestPassedRunReservesAfterFiveMinutesAlsoAcrossAFailover(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Submit(Asking("a", "cpu=2"), Asking("big", "cpu=3"))
	s.Want("a")
	s.WantWhy("big", "3 of cpu")

	// The time counts from the passing, and not from the arrival.
	s.Pass(time.Hour)
	s.Submit(Asking("b", "cpu=1"))
	s.Want("b")
	s.FailOver()
	s.Pass(4 * time.Minute)
	s.Submit(Asking("c", "cpu=1"))
	s.Want("c")

	s.Pass(time.Minute)
	s.Finish("a")
	s.Submit(Asking("d", "cpu=1"))
	s.Want()
	s.WantWhy("d", "reserved")
	s.Finish("b")
	s.Want("big")
	s.Finish("c")
	s.Want("d")
}

// A run is out of line while its release is under way, and that release may never be stored.
func TestReservationDoesNotOvertakeAnOlderRunThatAsksForTheSame(t *testing.T) {
	for request, want := range map[string]string{"cpu=3": "older", "cpu=4": "younger"} {
		s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4}, queue: {reserveAfter: 1m}")
		s.Submit(Asking("a", "cpu=2"), Asking("older", request), Asking("younger", "cpu=3"), Asking("small", "cpu=1"))
		outOfLine := s.Copy("older")
		s.Delete("older")
		s.Want("a", "small")
		s.Store(outOfLine.Run)
		s.FailOver()

		s.Pass(time.Minute)
		s.Finish("a")
		s.Finish("small")
		s.Want(want)
	}
}

func TestOnlyTheFirstOfABacklogReserves(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4, token: 1}, queue: {reserveAfter: 1m}")
	for i := range 50 {
		s.Submit(Asking(fmt.Sprint("build", i), "cpu=1", "token=1"))
	}
	s.Submit(Asking("wide", "cpu=3"))
	s.Want("build0", "wide")
	s.Pass(time.Hour)
	s.Finish("wide")
	s.Submit(Asking("a", "cpu=1"), Asking("b", "cpu=1"), Asking("c", "cpu=1"))
	s.Want("a", "b")
	if n := notes(s); n != 1 {
		t.Errorf("%d records were written; want one, for the first build", n)
	}
}

func TestStrictLockIsTakenInOrderBesideAnotherLock(t *testing.T) {
	const deploy = "deploy: strategy: Queue, selector: {matchLabels: {deploy: 'yes'}}, queue: {reserveAfter: 0s}"
	s := clustertest.New(t, deploy, "db: strategy: Queue, selector: {matchLabels: {db: 'yes'}}")
	s.Submit(PipelineRun("backup").Label("db=yes"), PipelineRun("v1").Label("deploy=yes", "db=yes"), PipelineRun("v2").Label("deploy=yes"))
	s.Want("backup")
	s.WantWhy("v2", "strict order")
	s.Finish("backup")
	s.Want("v1")
	s.Finish("v1")
	s.Want("v2")
}

func TestRunThatItsOwnNamespaceBlocksReservesNothingInTheCluster(t *testing.T) {
	const capacity = shared + "capacity: {cpu: 4}"
	for name, control := range map[string]string{
		"a lock": "lock: strategy: Queue",
		"an admin's lock for each namespace": "cluster-lock: strategy: Queue, selector: {matchExpressions: [{key: free, operator: " +
			"DoesNotExist}]}",
		"a pause": "lock: strategy: Queue, mode: Paused, selector: {matchLabels: {big: 'yes'}}",
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, capacity)
			s.Submit(Asking("holder", "cpu=1"), Asking("big", "cpu=4").Label("big=yes"), Asking("passer", "cpu=1").In("b"))
			s.Want("holder", "passer")
			s.Pass(time.Hour)
			s.Submit(Asking("neighbour", "cpu=1").In("b").Label("free=yes"))
			s.Want()
			s.SetControls(capacity, control)
			s.Want("neighbour")
		})
	}
}

func TestTimeUnderAPauseDoesNotCountTowardsTheTimeout(t *testing.T) {
	const lock, freeze = "lock: strategy: Queue, queue: {timeout: 1m}", "freeze: strategy: Queue, mode: Paused"
	for name, failover := range map[string]int{"one leader": -1, "a failover during the pause": 0, "a failover after it": 1} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, lock)
			s.Submit(Numbered(Namespace, 2)...)
			s.Want("ci0")
			s.Pass(20 * time.Second)
			for i, controls := range [][]string{{lock, freeze}, {lock}} {
				s.SetControls(controls...)
				s.Want()
				s.Pass([]time.Duration{time.Hour, 39 * time.Second}[i])
				if i == failover {
					s.FailOver()
				}
			}
			s.Want()
			s.Pass(2 * time.Second)
			s.Want("-ci1")
		})
	}
}

func TestRunThatIsReleasedPastAFreezeStillWaitsForTheLock(t *testing.T) {
	const lock = "lock: strategy: Queue, queue: {reserveAfter: 0s}"
	s := clustertest.New(t, lock)
	s.Submit(PipelineRun("running"), PipelineRun("frozen"), PipelineRun("hotfix"))
	s.Want("running")
	s.SetControls(lock, "cluster: strategy: Queue, mode: Paused")
	hotfix := s.Copy("hotfix").Run
	concurrency.ReleasePast(hotfix, []string{"ccc/cluster"}).Apply(hotfix)
	s.Store(hotfix)
	s.Want()
	s.WantWhy("hotfix", "ConcurrencyControl lock")
	s.Finish("running")
	s.Want("hotfix")
}

func TestWhatAStartedRunHoldsCannotBeLowered(t *testing.T) {
	const bySize = `q: strategy: Queue, capacity: {cpu: 4}, requests: "{'cpu': int(labels.size)}"`
	for name, lower := range map[string]func(*clustertest.Cluster){
		"the run is edited":  func(s *clustertest.Cluster) { s.Store(s.Copy("big").Label("size=1").Run) },
		"the rule is edited": func(s *clustertest.Cluster) { s.SetControls(strings.Replace(bySize, "int(labels.size)", "1", 1)) },
	} {
		for _, unheld := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, unheld: %t", name, unheld), func(t *testing.T) {
				s := clustertest.New(t, bySize)
				if big := PipelineRun("big").Label("size=4"); unheld {
					s.Store(big.Run)
				} else {
					s.Submit(big)
				}
				s.Settle()
				lower(s)
				s.Submit(PipelineRun("small").Label("size=1"))
				s.Want()
				s.FailOver()
				s.Want()
				if got := fmt.Sprint(s.Status("q").Resources); got != "[{cpu 4 4}]" {
					t.Errorf("the status has %s", got)
				}
			})
		}
	}
}

func TestDeletedRunHoldsItsRequestsUntilItsPodHasStopped(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Submit(Asking("big", "cpu=4"), Asking("small", "cpu=1"))
	s.Want("big")
	labels := s.Copy("big").Label(v1alpha1.LabelPipelineRun+"=big", v1alpha1.LabelPipelineRunUID+"=big").Labels
	s.Pods.Put(&workload.Pod{Namespace: Namespace, Owner: run.Owner{Kind: run.TaskRun, UID: "task"}, Labels: labels})
	s.Delete("big")
	for range 3 {
		s.Want()
		s.Pass(10 * time.Second)
	}
	s.Pods.Clear()
	s.Want("small")
}

func TestEditOfAWaitingRunDoesNotRaiseItsPriority(t *testing.T) {
	s := clustertest.New(t, shared+"queue: {"+byKind+"}")
	s.Submit(Numbered(Namespace, 4)...)
	s.Want("ci0")
	s.Store(s.Copy("ci3").Label("kind=release").Run)
	s.Finish("ci0")
	s.Want("ci1")
	s.FailOver()
	s.Finish("ci1")
	s.Want("ci2")
}

func TestEditOfAWaitingRunsPipelineDoesNotRaiseItsPriority(t *testing.T) {
	for name, isDeleted := range map[string]bool{"it is edited": false, "it is deleted and created again": true} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, shared+"queue: {"+byKind+"}")
			s.Pipelines.Put(&definition.Definition{Name: "p", Revision: "1"})
			s.Submit(PipelineRun("going"), PipelineRun("older"), PipelineRun("edited").With(func(r *run.Run) { r.Ref = &run.Ref{Name: "p"} }))
			s.Want("going")
			if isDeleted {
				s.Pipelines.Clear()
			}
			s.Want()
			s.Pipelines.Put(&definition.Definition{Name: "p", Revision: "2", Labels: Pairs("kind=release")})
			s.Want()
			s.Finish("going")
			s.Want("older")
		})
	}
}

func TestRecordOfAnotherRunCountsForNothing(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Store(Asking("copy", "cpu=4").
		Annotate(v1alpha1.AnnotationQueueRecord + `={"uid":"original","controls":{"cc/q":{"holds":{"requests":{}}}}}`).Run)
	s.Submit(Asking("small", "cpu=1"))
	s.Want()
}

// Later releases must read what this one has stored.
func TestStoredRecordKeepsItsFormat(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, capacity: {cpu: 4}, queue: {timeout: 1h, fairShare: {label: app}, "+byKind+"}")
	s.Submit(Asking("a", "cpu=1500m", "memory=1Gi").Label("app=x"), Asking("big", "cpu=4").Label("app=y"), Asking("b", "cpu=1").Label("app=x"))
	s.Clock.SetTime(At(1))
	s.Want("a", "b")
	s.Store(s.Copy("big").Label("kind=release").Run)
	s.Pass(time.Minute)
	s.SetControls("q: strategy: Queue, mode: Paused, capacity: {cpu: 4}, queue: {timeout: 1h, fairShare: {label: app}, " + byKind + "}")
	s.Want()
	s.Pass(time.Minute)
	s.Want()
	for name, want := range map[string]string{
		"a": `{"uid":"a","controls":{"cc/q":{"holds":{"requests":{"cpu":"1500m","memory":"1Gi"},"share":"x"}}}}`,
		"big": `{"uid":"big","controls":{"cc/q":{"passed":"2026-01-01T00:00:01Z","ceiling":{"priority":0,"rule":"2809fe77f545"}}},` +
			`"excusedSince":"2026-01-01T00:01:01Z"}`,
	} {
		if got := s.Copy(name).Annotations[v1alpha1.AnnotationQueueRecord]; got != want {
			t.Errorf("%s has %s", name, got)
		}
	}
}

func TestRuleThatFailsForARunNeitherCancelsNorStrandsIt(t *testing.T) {
	s := clustertest.New(t, `q: strategy: Queue, capacity: {arm64: 1}, requests: "params.platforms.transformMapEntry(i, p, {p: 1})"`)
	s.Submit(PipelineRun("odd").Param("platforms", "arm64"))
	s.Want("odd")
	s.FailOver()
	s.Want()
	if len(problems(s)) != 1 || !strings.Contains(problems(s)[0], "asks for nothing") || s.Status("q").RuleFailures != 1 {
		t.Errorf("the problems are %q, and the status is %+v", problems(s), s.Status("q"))
	}
}

func TestNoPassEvaluatesARuleItself(t *testing.T) {
	s := clustertest.New(t,
		`q: strategy: Queue, queue: {order: Priority, priority: "params.l.map(a, size(params.l.map(b, 1)))[0] + int(labels.n)"}`)
	list := run.Value{Text: "[" + strings.Repeat(`"",`, 59) + `""]`, Structured: true}
	for i, b := range Numbered(Namespace, 40) {
		b.Label(fmt.Sprint("n=", i)).Params = run.Params{{Name: "l", Value: list}}
		s.Submit(b)
	}
	s.IsSlow = func(*run.Run) bool { return true }
	s.Want()
	s.IsSlow = nil
	s.Pass(time.Second)
	s.Want("ci39")
}

func TestRunThatWaitsForQuotaTakesNoSlotAndUsesNoneOfItsTimeout(t *testing.T) {
	s := clustertest.New(t, shared+"queue: {waitForQuota: true, timeout: 1m, reserveAfter: 0s}")
	s.SetClaimQuota("full", 1, 0)
	s.Submit(PipelineRun("blocked").In("full").Template("data"), PipelineRun("neighbour").Template("data"))
	s.Want("neighbour")
	s.WantWhy("blocked", "ResourceQuota claims")
	s.Pass(time.Hour)
	s.SetClaimQuota("full", 1, 1)
	s.Want()
	s.Pass(59 * time.Second)
	s.Finish("neighbour")
	s.Want("blocked")
}

func TestStartedRunCountsAgainstTheQuotaUntilItShowsThere(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true}")
	s.SetClaimQuota(Namespace, 3, 2)
	withClaims := func(name string, n int) Builder {
		b := PipelineRun(name)
		for i := range n {
			b.Template(fmt.Sprint(i))
		}
		return b
	}
	s.Submit(withClaims("a", 1), withClaims("never-fits", 4), withClaims("b", 1), withClaims("c", 1))
	s.Want("a", "never-fits", "b")
	s.FailOver()
	s.Want()

	// Both claims show in the quota, and an older one has gone.
	s.SetClaimQuota(Namespace, 3, 1)
	for _, name := range []string{"a", "b"} {
		s.Want()
		task := TaskRun(name + "-task").ChildOf(s.Copy(name))
		s.Store(task.Run)
		s.Pods.Put(&workload.Pod{Namespace: Namespace, Name: name, Owner: task.AsOwner(), Node: "node"})
	}
	s.Want("c")
}

func TestAuditReportsWhatTheNewFieldsWouldDo(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, mode: Audit, capacity: {cpu: 4}, queue: {waitForQuota: true, fairShare: {}, "+byKind+"}")
	s.SetClaimQuota(Namespace, 1, 0)
	s.Submit(Asking("huge", "cpu=5"), Asking("a", "cpu=3"), Asking("b", "cpu=2").Label("kind=release"), PipelineRun("claim").Template("data"))
	s.Want()
	for i, want := range []string{
		"huge: ConcurrencyControl q would cancel this run: the run asks for 5 of cpu, and the whole capacity is 4",
		"b: ConcurrencyControl q (all runs) would hold this run: its capacity of cpu is 4 (requests cpu=2, priority 1000, share ci)",
		"claim: ConcurrencyControl q (all runs) would hold this run: it would wait for ResourceQuota claims",
	} {
		if got, n := audits(s), notes(s); len(got) != 3 || !strings.HasPrefix(got[i], want) || n > 0 {
			t.Fatalf("it wrote %d records, and reports %q; want %q", n, got, want)
		}
	}
}

func TestObservedPositionsFollowTheShares(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 2, queue: {fairShare: {}}")
	s.Submit(Numbered("a", 5)...)
	s.Want("a0", "a1")
	s.Submit(Numbered("b", 3)...)
	s.Want()
	var got []string
	for _, info := range s.Groups()[0].Ranked() {
		got = append(got, info.Run.Name)
	}
	if want := []string{"b0", "a2", "b1", "a3", "b2", "a4"}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestLockTakesTheTurnOfAReleaseThatWaitsBehindItAndKeepsItsOrder(t *testing.T) {
	for _, reserveAfter := range []string{"0s", "5m"} {
		t.Run(reserveAfter, func(t *testing.T) {
			s := clustertest.New(t, shared+"queue: {"+byKind+"}", "lock: strategy: Queue, queue: {reserveAfter: "+reserveAfter+"}")
			s.Submit(Numbered("other", 2)...)
			s.Want("other0")
			s.Submit(PipelineRun("v1"), PipelineRun("v2"), PipelineRun("v3").Label("kind=release"))
			s.Finish("other0")
			s.Want("v1")
			s.Pass(time.Hour)
			// That has passed other1, and not v3.
			for _, handover := range [][2]string{{"v1", "other1"}, {"other1", "v2"}, {"v2", "v3"}} {
				s.Finish(handover[0])
				s.Want(handover[1])
			}
		})
	}
}

func TestOneStartOutOfTurnPassesOneOtherShare(t *testing.T) {
	s := clustertest.New(t, shared+"queue: {fairShare: {}, "+byKind+"}", "lock: strategy: Queue")
	for team := range 20 {
		s.Submit(Numbered(fmt.Sprint("team-", team), 1)...)
	}
	s.Submit(PipelineRun("v1"), PipelineRun("v2").Label("kind=release"))
	s.Want("v1")
	if n := notes(s); n > 1 {
		t.Errorf("%d runs were passed for one slot", n)
	}
}

func TestEditDoesNotRaiseAPriorityWhileTheRulesAreBehind(t *testing.T) {
	const costly = "params.l.map(a, size(params.l.map(b, 1)))[0] + size(labels)"
	s := clustertest.New(t, `q: strategy: Queue, queue: {order: Priority, priority: "`+costly+`"}`)
	runs := Numbered(Namespace, 30)
	for _, b := range runs {
		b.Params = run.Params{{Name: "l", Value: run.Value{Text: "[" + strings.Repeat(`"",`, 59) + `""]`, Structured: true}}}
		s.Submit(b)
	}
	s.Want("ci0")
	for _, b := range runs[2:] {
		s.Store(s.Copy(b.Name).Label("one=more").Run)
	}
	s.Finish("ci0")
	s.Want("ci1")
}

// BenchmarkPass is one pass over a group of 10,000 waiting runs in 200 shares, after an event that lets none start.
func BenchmarkPass(b *testing.B) {
	c := clustertest.New(b, shared+"limit: 1, capacity: {cpu: 9}, queue: {fairShare: {}, "+byKind+"}")
	for i := range 10_000 {
		c.Submit(Asking(fmt.Sprint(i), "cpu=1").In(fmt.Sprint("team-", i%200)))
	}
	c.Settle()
	for b.Loop() {
		c.Pods.Put(&workload.Pod{Namespace: "team-0"})
		c.Pods.Clear()
		c.Work()
	}
}

func TestTenantsOwnControlsKeepNoStrictPoolIdle(t *testing.T) {
	const lock = "lock: strategy: Queue, selector: {matchLabels: {lock: 'yes'}}"
	const db = "db: strategy: Queue, selector: {matchLabels: {db: 'yes'}}"
	holder := func() Builder { return PipelineRun("holder").Label("db=yes") }
	blocked := func() Builder { return PipelineRun("blocked").Label("db=yes") }
	for name, tc := range map[string]struct {
		lock string
		runs []Builder
	}{
		"a run waits for its lock":         {lock, []Builder{holder(), blocked()}},
		"another of its runs is behind it": {lock, []Builder{holder(), blocked(), PipelineRun("behind")}},
		"one is behind it in a second lock": {
			lock + ", queue: {reserveAfter: 0s}", []Builder{holder(), blocked().Label("lock=yes"), PipelineRun("behind").Label("lock=yes")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := clustertest.New(t, shared+"limit: 10, queue: {reserveAfter: 0s}", db, tc.lock)
			s.Submit(tc.runs...)
			s.Want("holder")
			s.Submit(Numbered("other", 2)...)
			s.Want("other0", "other1")
		})
	}
}

func TestRunThatHasReservedItsTenantsLockKeepsNoStrictPoolIdle(t *testing.T) {
	s := clustertest.New(t, shared+"limit: 10, selector: {matchLabels: {pool: 'yes'}}, queue: {reserveAfter: 0s}",
		"lock: strategy: Queue, selector: {matchLabels: {lock: 'yes'}}", "db: strategy: Queue, selector: {matchLabels: {db: 'yes'}}")
	s.Submit(PipelineRun("holder").Label("db=yes"), PipelineRun("both").Label("db=yes", "lock=yes"), PipelineRun("passer").Label("lock=yes"))
	s.Want("holder", "passer")
	s.Pass(time.Hour)
	s.Finish("passer")
	s.Submit(PipelineRun("behind").Label("lock=yes", "pool=yes"), PipelineRun("neighbour").In("other").Label("pool=yes"))
	s.Want("neighbour")
}

func TestTenantsLockDoesNotReorderItsOwnRunsInAStrictPool(t *testing.T) {
	s := clustertest.New(t, shared+"selector: {matchLabels: {deploy: 'yes'}}, queue: {reserveAfter: 0s}",
		"db: strategy: Queue, selector: {matchLabels: {db: 'yes'}}")
	s.Submit(PipelineRun("backup").Label("db=yes"), PipelineRun("v1").Label("deploy=yes", "db=yes"), PipelineRun("v2").Label("deploy=yes"))
	s.Want("backup")
	s.Finish("backup")
	s.Want("v1")
}
