package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/scheduler/schedulertest"
)

const (
	shared   = "cluster: strategy: Queue, scope: Cluster, "
	byKind   = `order: Priority, priority: "labels[?'kind'].orValue('') == 'release' ? 1000 : 0"`
	annotate = v1alpha1.AnnotationPriority + "="
)

// scene tells a story to the real Cache and scheduler.
type scene struct {
	*schedulertest.Cluster

	t *testing.T
}

func newScene(t *testing.T, controls ...string) scene {
	t.Helper()
	return scene{schedulertest.New(controls...), t}
}

// want settles, and takes the names of the runs that start. A cancel has a minus before the name.
func (s scene) want(want ...string) {
	s.t.Helper()
	var got []string
	for _, action := range s.Settle() {
		got = append(got, map[bool]string{false: "-"}[action.Starts()]+action.Run.Name)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("got %q; want %q", got, want)
	}
}

func (s scene) wantWhy(name, part string) {
	s.t.Helper()
	i := slices.IndexFunc(s.Last.Waits, func(w scheduler.Wait) bool { return w.Run.Name == name })
	if i < 0 || !strings.Contains(s.Last.Waits[i].Why(), part) {
		s.t.Fatalf("want %s to wait for %q; the waits are %d, and it is number %d: %s",
			name, part, len(s.Last.Waits), i, s.Last.Waits[max(i, 0)].Why())
	}
}

func (s scene) pass(d time.Duration) { s.Now = s.Now.Add(d) }

func (s scene) status() v1alpha1.ControlStatus {
	return scheduler.Status(s.Last.Groups[0].Control, s.Last.Groups, scheduler.Surroundings{}, v1alpha1.ControlStatus{}, s.Now)
}

// asking takes requests as name=quantity.
func asking(name string, requests ...string) Builder {
	b := PipelineRun(name)
	for _, request := range requests {
		b.Annotate(v1alpha1.AnnotationRequestPrefix + request)
	}
	return b
}

func numbered(namespace string, n int) (runs []Builder) {
	for i := range n {
		runs = append(runs, PipelineRun(fmt.Sprint(namespace, i)).In(namespace))
	}
	return runs
}

func TestNewcomerGoesBeforeAnotherSharesBacklog(t *testing.T) {
	s := newScene(t, shared+"limit: 3, queue: {fairShare: {}}")
	s.Submit(numbered("flood", 200)...)
	s.want("flood0", "flood1", "flood2")
	s.Submit(numbered("quiet", 1)...)
	s.Finish("flood0")
	s.want("quiet0")
	s.Finish("quiet0")
	s.want("flood3")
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
			slices.Concat(numbered("b", 5), numbered("a", 5)),
			[]string{"b0", "a0", "a1", "a2"},
		},
		"namespaces with the same label are one share": {
			[]string{shared + "limit: 2, queue: {fairShare: {namespaceLabel: team}}"},
			slices.Concat(numbered("a", 1), numbered("b", 1), numbered("c", 1)),
			[]string{"a0", "c0"},
		},
		"a run's own label can name its share": {
			[]string{shared + "limit: 2, queue: {fairShare: {label: app}}"},
			[]Builder{pr("x0").Label("app=x"), pr("x1").Label("app=x"), pr("unlabelled")},
			[]string{"x0", "unlabelled"},
		},
		"a share's load is its largest part of any resource": {
			[]string{shared + "limit: 4, capacity: {cpu: 100}, queue: {fairShare: {}}"},
			slices.Concat([]Builder{asking("big0", "cpu=60").In("a"), asking("big1", "cpu=1").In("a")}, numbered("b", 5)),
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
			append(numbered(Namespace, 5), pr("hot0").Annotate(annotate+"1"), pr("hot1").Annotate(annotate+"1")),
			[]string{"hot0", "hot1"},
		},
		"a tenant's contradicting controls do not take it past another share": {
			[]string{shared + "queue: {" + byKind + "}", "a: strategy: Queue", "b: strategy: Queue, queue: {order: NewestFirst}"},
			append(numbered(Namespace, 2), pr("release").In("b").Label("kind=release")),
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
			[]Builder{asking("z0", "s390x=1"), asking("z1", "s390x=1"), asking("arm", "arm64=2"), asking("other", "gpu=99"), pr("nothing")},
			[]string{"z0", "arm", "other", "nothing"},
		},
		"a run that can never fit holds up no other": {
			[]string{"q: strategy: Queue, capacity: {memory: 1Gi}"},
			[]Builder{asking("huge", "memory=1e99"), asking("just-over", "memory=1025Mi"), asking("all", "memory=1024Mi")},
			[]string{"all"},
		},
		"a negative request adds no room": {
			[]string{"q: strategy: Queue, capacity: {cpu: 1}"},
			[]Builder{asking("negative", "cpu=-5"), asking("a", "cpu=1"), asking("b", "cpu=1")},
			[]string{"negative", "a"},
		},
		"strict order holds back only the runs that need the same": {
			[]string{"q: strategy: Queue, capacity: {cpu: 4, gpu: 1}, queue: {reserveAfter: 0s}"},
			[]Builder{asking("a", "cpu=2"), asking("big", "cpu=4"), asking("small", "cpu=1"), asking("gpu", "gpu=1")},
			[]string{"a", "gpu"},
		},
		"strict orders that contradict each other start the oldest": {
			[]string{"a: strategy: Queue, queue: {reserveAfter: 0s}", "b: strategy: Queue, queue: {reserveAfter: 0s, order: NewestFirst}"},
			numbered(Namespace, 3),
			[]string{"ci0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, tc.controls...)
			s.NamespaceLabels["a"], s.NamespaceLabels["b"] = Pairs("team=one"), Pairs("team=one")
			s.Submit(tc.runs...)
			s.want(tc.want...)
		})
	}
}

func TestPassedRunReservesAfterFiveMinutesAlsoAcrossAFailover(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Submit(asking("a", "cpu=2"), asking("big", "cpu=3"))
	s.want("a")
	s.wantWhy("big", "3 of cpu")

	// The time counts from the passing, and not from the arrival.
	s.pass(time.Hour)
	s.Submit(asking("b", "cpu=1"))
	s.want("b")
	s.FailOver()
	s.pass(4 * time.Minute)
	s.Submit(asking("c", "cpu=1"))
	s.want("c")

	s.pass(time.Minute)
	s.Finish("a")
	s.Submit(asking("d", "cpu=1"))
	s.want()
	s.wantWhy("d", "reserved")
	s.Finish("b")
	s.want("big")
	s.Finish("c")
	s.want("d")
}

// A run is out of line while its release is under way, and that release may never be stored.
func TestReservationDoesNotOvertakeAnOlderRunThatAsksForTheSame(t *testing.T) {
	for request, want := range map[string]string{"cpu=3": "older", "cpu=4": "younger"} {
		s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4}, queue: {reserveAfter: 1m}")
		s.Submit(asking("a", "cpu=2"), asking("older", request), asking("younger", "cpu=3"), asking("small", "cpu=1"))
		outOfLine := s.Copy("older")
		s.Delete("older")
		s.want("a", "small")
		s.Store(outOfLine.Run)
		s.FailOver()

		s.pass(time.Minute)
		s.Finish("a")
		s.Finish("small")
		s.want(want)
	}
}

func TestOnlyTheFirstOfABacklogReserves(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4, token: 1}, queue: {reserveAfter: 1m}")
	for i := range 50 {
		s.Submit(asking(fmt.Sprint("build", i), "cpu=1", "token=1"))
	}
	s.Submit(asking("wide", "cpu=3"))
	s.want("build0", "wide")
	s.pass(time.Hour)
	s.Finish("wide")
	s.Submit(asking("a", "cpu=1"), asking("b", "cpu=1"), asking("c", "cpu=1"))
	s.want("a", "b")
	if s.Notes != 1 {
		t.Errorf("%d records were written; want one, for the first build", s.Notes)
	}
}

func TestStrictLockIsTakenInOrderBesideAnotherLock(t *testing.T) {
	const deploy = "deploy: strategy: Queue, selector: {matchLabels: {deploy: 'yes'}}, queue: {reserveAfter: 0s}"
	s := newScene(t, deploy, "db: strategy: Queue, selector: {matchLabels: {db: 'yes'}}")
	s.Submit(PipelineRun("backup").Label("db=yes"), PipelineRun("v1").Label("deploy=yes", "db=yes"), PipelineRun("v2").Label("deploy=yes"))
	s.want("backup")
	s.wantWhy("v2", "strict order")
	s.Finish("backup")
	s.want("v1")
	s.Finish("v1")
	s.want("v2")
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
			s := newScene(t, capacity)
			s.Submit(asking("holder", "cpu=1"), asking("big", "cpu=4").Label("big=yes"), asking("passer", "cpu=1").In("b"))
			s.want("holder", "passer")
			s.pass(time.Hour)
			s.Submit(asking("neighbour", "cpu=1").In("b").Label("free=yes"))
			s.want()
			s.SetControls(capacity, control)
			s.want("neighbour")
		})
	}
}

func TestTimeUnderAPauseDoesNotCountTowardsTheTimeout(t *testing.T) {
	const lock, freeze = "lock: strategy: Queue, queue: {timeout: 1m}", "freeze: strategy: Queue, mode: Paused"
	for name, failover := range map[string]int{"one leader": -1, "a failover during the pause": 0, "a failover after it": 1} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, lock)
			s.Submit(numbered(Namespace, 2)...)
			s.want("ci0")
			s.pass(20 * time.Second)
			for i, controls := range [][]string{{lock, freeze}, {lock}} {
				s.SetControls(controls...)
				s.want()
				s.pass([]time.Duration{time.Hour, 39 * time.Second}[i])
				if i == failover {
					s.FailOver()
				}
			}
			s.want()
			s.pass(2 * time.Second)
			s.want("-ci1")
		})
	}
}

func TestRunThatIsReleasedPastAFreezeStillWaitsForTheLock(t *testing.T) {
	const lock = "lock: strategy: Queue, queue: {reserveAfter: 0s}"
	s := newScene(t, lock)
	s.Submit(PipelineRun("running"), PipelineRun("frozen"), PipelineRun("hotfix"))
	s.want("running")
	s.SetControls(lock, "cluster: strategy: Queue, mode: Paused")
	hotfix := s.Copy("hotfix").Run
	concurrency.ReleasePast(hotfix, []string{"ccc/cluster"}).Apply(hotfix)
	s.Store(hotfix)
	s.want()
	s.wantWhy("hotfix", "ConcurrencyControl lock")
	s.Finish("running")
	s.want("hotfix")
}

func TestWhatAStartedRunHoldsCannotBeLowered(t *testing.T) {
	const bySize = `q: strategy: Queue, capacity: {cpu: 4}, requests: "{'cpu': int(labels.size)}"`
	for name, lower := range map[string]func(scene){
		"the run is edited":  func(s scene) { s.Store(s.Copy("big").Label("size=1").Run) },
		"the rule is edited": func(s scene) { s.SetControls(strings.Replace(bySize, "int(labels.size)", "1", 1)) },
	} {
		for _, unheld := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, unheld: %t", name, unheld), func(t *testing.T) {
				s := newScene(t, bySize)
				if big := PipelineRun("big").Label("size=4"); unheld {
					s.Store(big.Run)
				} else {
					s.Submit(big)
				}
				s.Settle()
				lower(s)
				s.Submit(PipelineRun("small").Label("size=1"))
				s.want()
				s.FailOver()
				s.want()
				if got := fmt.Sprint(s.status().Resources); got != "[{cpu 4 4}]" {
					t.Errorf("the status has %s", got)
				}
			})
		}
	}
}

func TestDeletedRunHoldsItsRequestsUntilItsPodHasStopped(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Submit(asking("big", "cpu=4"), asking("small", "cpu=1"))
	s.want("big")
	labels := s.Copy("big").Label(v1alpha1.LabelPipelineRun+"=big", v1alpha1.LabelPipelineRunUID+"=big").Labels
	s.Pods = []*run.Pod{{Namespace: Namespace, Owner: run.Owner{Kind: run.TaskRun, UID: "task"}, Labels: labels}}
	s.Delete("big")
	for range 3 {
		s.want()
		s.pass(10 * time.Second)
	}
	s.Pods = nil
	s.want("small")
}

func TestEditOfAWaitingRunDoesNotRaiseItsPriority(t *testing.T) {
	s := newScene(t, shared+"queue: {"+byKind+"}")
	s.Submit(numbered(Namespace, 4)...)
	s.want("ci0")
	s.Store(s.Copy("ci3").Label("kind=release").Run)
	s.Finish("ci0")
	s.want("ci1")
	s.FailOver()
	s.Finish("ci1")
	s.want("ci2")
}

func TestEditOfAWaitingRunsPipelineDoesNotRaiseItsPriority(t *testing.T) {
	for name, between := range map[string]*definition.Definition{"it is edited": {Revision: "1"}, "it is deleted and created again": nil} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, shared+"queue: {"+byKind+"}")
			s.Definitions["edited"] = definition.Found(&definition.Definition{Revision: "1"})
			s.Submit(PipelineRun("going"), PipelineRun("older"), PipelineRun("edited").With(func(r *run.Run) { r.Ref = &run.Ref{Name: "p"} }))
			s.want("going")
			s.Definitions["edited"] = definition.Found(between)
			s.want()
			s.Definitions["edited"] = definition.Found(&definition.Definition{Revision: "2", Labels: Pairs("kind=release")})
			s.want()
			s.Finish("going")
			s.want("older")
		})
	}
}

func TestRecordOfAnotherRunCountsForNothing(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4}")
	s.Store(asking("copy", "cpu=4").
		Annotate(v1alpha1.AnnotationQueueRecord + `={"uid":"original","controls":{"cc/q":{"holds":{"requests":{}}}}}`).Run)
	s.Submit(asking("small", "cpu=1"))
	s.want()
}

// Later releases must read what this one has stored.
func TestStoredRecordKeepsItsFormat(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, capacity: {cpu: 4}, queue: {timeout: 1h, fairShare: {label: app}, "+byKind+"}")
	s.Submit(asking("a", "cpu=1500m", "memory=1Gi").Label("app=x"), asking("big", "cpu=4").Label("app=y"), asking("b", "cpu=1").Label("app=x"))
	s.Now = At(1)
	s.want("a", "b")
	s.Store(s.Copy("big").Label("kind=release").Run)
	s.pass(time.Minute)
	s.SetControls("q: strategy: Queue, mode: Paused, capacity: {cpu: 4}, queue: {timeout: 1h, fairShare: {label: app}, " + byKind + "}")
	s.want()
	s.pass(time.Minute)
	s.want()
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
	s := newScene(t, `q: strategy: Queue, capacity: {arm64: 1}, requests: "params.platforms.transformMapEntry(i, p, {p: 1})"`)
	s.Submit(PipelineRun("odd").Param("platforms", "arm64"))
	s.want("odd")
	s.FailOver()
	s.want()
	if len(s.Problems) != 1 || !strings.Contains(s.Problems[0], "asks for nothing") || s.status().RuleFailures != 1 {
		t.Errorf("the problems are %q, and the status is %+v", s.Problems, s.status())
	}
}

func TestNoPassEvaluatesARuleItself(t *testing.T) {
	s := newScene(t, `q: strategy: Queue, queue: {order: Priority, priority: "params.l.map(a, size(params.l.map(b, 1)))[0] + int(labels.n)"}`)
	list := run.Value{Text: "[" + strings.Repeat(`"",`, 59) + `""]`, Structured: true}
	for i, b := range numbered(Namespace, 40) {
		b.Label(fmt.Sprint("n=", i)).Params = run.Params{{Name: "l", Value: list}}
		s.Submit(b)
	}
	if first := scheduler.Schedule(s.Snapshot()); len(first.Actions) > 0 || len(first.Evaluations) != 40 {
		t.Errorf("the first pass has %d actions, and asks for %d evaluations", len(first.Actions), len(first.Evaluations))
	}
	s.want("ci39")
}

func claimQuota(namespace string, hard, free run.Amount) []*quota.Quota {
	room := quota.Room{"persistentvolumeclaims": {Quota: "claims", Hard: hard * run.One, Free: free * run.One}}
	return []*quota.Quota{{Namespace: namespace, Room: room}}
}

func TestRunThatWaitsForQuotaTakesNoSlotAndUsesNoneOfItsTimeout(t *testing.T) {
	s := newScene(t, shared+"queue: {waitForQuota: true, timeout: 1m, reserveAfter: 0s}")
	s.Quotas = claimQuota("full", 1, 0)
	s.Submit(PipelineRun("blocked").In("full").Template("data"), PipelineRun("neighbour").Template("data"))
	s.want("neighbour")
	s.wantWhy("blocked", "ResourceQuota claims")
	s.pass(time.Hour)
	s.Quotas = claimQuota("full", 1, 1)
	s.want()
	s.pass(59 * time.Second)
	s.Finish("neighbour")
	s.want("blocked")
}

func TestStartedRunCountsAgainstTheQuotaUntilItShowsThere(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true}")
	s.Quotas = claimQuota(Namespace, 3, 2)
	withClaims := func(name string, n int) Builder {
		b := PipelineRun(name)
		for i := range n {
			b.Template(fmt.Sprint(i))
		}
		return b
	}
	s.Submit(withClaims("a", 1), withClaims("never-fits", 4), withClaims("b", 1), withClaims("c", 1))
	s.want("a", "never-fits", "b")
	s.FailOver()
	s.want()

	// Both claims show in the quota, and an older one has gone.
	s.Quotas = claimQuota(Namespace, 3, 1)
	for _, name := range []string{"a", "b"} {
		s.want()
		task := TaskRun(name + "-task").ChildOf(s.Copy(name))
		s.Store(task.Run)
		s.Pods = append(s.Pods, &run.Pod{Namespace: Namespace, Owner: task.AsOwner(), Node: "node"})
	}
	s.want("c")
}

func TestAuditReportsWhatTheNewFieldsWouldDo(t *testing.T) {
	s := newScene(t, "q: strategy: Queue, mode: Audit, capacity: {cpu: 4}, queue: {waitForQuota: true, fairShare: {}, "+byKind+"}")
	s.Quotas = claimQuota(Namespace, 1, 0)
	s.Submit(asking("huge", "cpu=5"), asking("a", "cpu=3"), asking("b", "cpu=2").Label("kind=release"), PipelineRun("claim").Template("data"))
	s.want()
	for i, want := range []string{
		"huge: ConcurrencyControl q would cancel this run: the run asks for 5 of cpu, and the whole capacity is 4",
		"b: ConcurrencyControl q (all runs) would hold this run: its capacity of cpu is 4 (requests cpu=2, priority 1000, share ci)",
		"claim: ConcurrencyControl q (all runs) would hold this run: it would wait for ResourceQuota claims",
	} {
		if len(s.Audits) != 3 || !strings.HasPrefix(s.Audits[i], want) || s.Notes > 0 {
			t.Fatalf("it wrote %d records, and reports %q; want %q", s.Notes, s.Audits, want)
		}
	}
}

func TestObservedPositionsFollowTheShares(t *testing.T) {
	s := newScene(t, shared+"limit: 2, queue: {fairShare: {}}")
	s.Submit(numbered("a", 5)...)
	s.want("a0", "a1")
	s.Submit(numbered("b", 3)...)
	var got []string
	for _, info := range scheduler.Observe(s.Snapshot()).Groups[0].Waiting {
		got = append(got, info.Run.Name)
	}
	if want := []string{"b0", "b1", "a2", "b2", "a3", "a4"}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func TestLockTakesTheTurnOfAReleaseThatWaitsBehindItAndKeepsItsOrder(t *testing.T) {
	for _, reserveAfter := range []string{"0s", "5m"} {
		t.Run(reserveAfter, func(t *testing.T) {
			s := newScene(t, shared+"queue: {"+byKind+"}", "lock: strategy: Queue, queue: {reserveAfter: "+reserveAfter+"}")
			s.Submit(numbered("other", 2)...)
			s.want("other0")
			s.Submit(PipelineRun("v1"), PipelineRun("v2"), PipelineRun("v3").Label("kind=release"))
			s.Finish("other0")
			s.want("v1")
			s.pass(time.Hour)
			// That has passed other1, and not v3.
			for _, handover := range [][2]string{{"v1", "other1"}, {"other1", "v2"}, {"v2", "v3"}} {
				s.Finish(handover[0])
				s.want(handover[1])
			}
		})
	}
}

func TestOneStartOutOfTurnPassesOneOtherShare(t *testing.T) {
	s := newScene(t, shared+"queue: {fairShare: {}, "+byKind+"}", "lock: strategy: Queue")
	for team := range 20 {
		s.Submit(numbered(fmt.Sprint("team-", team), 1)...)
	}
	s.Submit(PipelineRun("v1"), PipelineRun("v2").Label("kind=release"))
	s.want("v1")
	if s.Notes > 1 {
		t.Errorf("%d runs were passed for one slot", s.Notes)
	}
}

func TestEditDoesNotRaiseAPriorityWhileTheRulesAreBehind(t *testing.T) {
	const costly = "params.l.map(a, size(params.l.map(b, 1)))[0] + size(labels)"
	s := newScene(t, `q: strategy: Queue, queue: {order: Priority, priority: "`+costly+`"}`)
	runs := numbered(Namespace, 30)
	for _, b := range runs {
		b.Params = run.Params{{Name: "l", Value: run.Value{Text: "[" + strings.Repeat(`"",`, 59) + `""]`, Structured: true}}}
		s.Submit(b)
	}
	s.want("ci0")
	for _, b := range runs[2:] {
		s.Store(s.Copy(b.Name).Label("one=more").Run)
	}
	s.Finish("ci0")
	s.want("ci1")
}

// BenchmarkPass is one pass over a group of 10,000 waiting runs in 200 shares, in which nothing can start.
func BenchmarkPass(b *testing.B) {
	c := schedulertest.New(shared + "limit: 1, capacity: {cpu: 9}, queue: {fairShare: {}, " + byKind + "}")
	for i := range 10_000 {
		c.Submit(asking(fmt.Sprint(i), "cpu=1").In(fmt.Sprint("team-", i%200)))
	}
	c.Settle()
	for b.Loop() {
		scheduler.Schedule(c.Snapshot())
	}
}
