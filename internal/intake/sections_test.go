package intake_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/events"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

// lockOn is a control over the pipeline tasks with these names.
func lockOn(name, tasks, more string) string {
	return fmt.Sprintf("%s: runKind: TaskRun, strategy: Queue, slotPer: PipelineRun, "+
		"selector: {matchExpressions: [{key: tekton.dev/pipelineTask, operator: In, values: [%s]}]}, %s", name, tasks, more)
}

// chain is tasks that run one after another. Each may have more fields after its name.
func chain(tasks ...string) string {
	var written []string
	for i, task := range tasks {
		if i > 0 {
			before, _, _ := strings.Cut(tasks[i-1], ",")
			task += ", runAfter: [" + before + "]"
		}
		written = append(written, "{name: "+task+"}")
	}
	return "tasks: [" + strings.Join(written, ", ") + "]"
}

// story is a cluster whose runs have pipelines.
type story struct{ *clustertest.Cluster }

func (s story) submit(spec string, names ...string) {
	for _, name := range names {
		s.Submit(s.Script(PipelineRun(name), spec))
	}
}

// end finishes a task, and takes what the controller then starts.
func (s story) end(task string, want ...string) {
	s.T.Helper()
	s.Finish(task)
	s.Want(want...)
}

// mishaps must not change what a story starts.
var mishaps = map[string]func(story){
	"no mishap":  func(story) {},
	"a failover": story.FailOver,
	"an unsent decision": func(s story) {
		s.Work()
		s.Pass(2 * time.Second) // The decision expires in its lane.
	},
}

// withEachMishap tells a story once for each mishap, which then follows the end of each task.
func withEachMishap(t *testing.T, controls []string, tell func(s story, end func(task string, want ...string))) {
	t.Helper()
	for name, mishap := range mishaps {
		t.Run(name, func(t *testing.T) {
			s := story{clustertest.New(t, controls...)}
			tell(s, func(task string, want ...string) {
				t.Helper()
				s.Finish(task)
				mishap(s)
				s.Want(want...)
			})
		})
	}
}

const strictOrder = "queue: {reserveAfter: 0s}"

func TestRunKeepsItsSlotFromItsFirstSelectedTaskToItsLast(t *testing.T) {
	withEachMishap(t, []string{lockOn("env", "deploy, test", "")}, func(s story, end func(string, ...string)) {
		s.submit(chain("deploy", "dns", "test", "report"), "a", "b")
		s.Want("a-deploy")
		s.WantWhy("b-deploy", "whose limit is 1 PipelineRun")
		end("a-deploy")
		if status := s.Status("env"); status.Running != 1 || status.Waiting != 1 {
			s.T.Errorf("between two of its tasks, the status is %+v", status)
		}
		end("a-dns", "a-test")
		if status := s.Status("env"); status.Running != 1 {
			s.T.Errorf("a run and its task count as %d", status.Running)
		}
		end("a-test", "b-deploy")
	})
}

func TestSectionIsOpenedByATaskThatOnlyALiveReadHasShown(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", ""))}
	s.BeforeWrite = func(*run.Run) error {
		s.Runs.Lags, s.LosesReplies, s.ReadErr = true, true, clustertest.ErrTimeout
		return nil
	}
	s.submit(chain("deploy", "dns", "test"), "a", "b")
	s.Want("a-deploy")
	s.Faults = clustertest.Faults{}
	s.Finish("a-deploy")
	s.Pass(time.Minute)
	s.Want()
	s.Runs.Lags = false
	s.Runs.Deliver(clustertest.All)
	s.end("a-dns", "a-test")
	s.end("a-test", "b-deploy")
}

func TestWhenASectionEnds(t *testing.T) {
	const (
		rollBack = `finally: [{name: test, when: [{input: "$(tasks.status)", operator: in, values: [%s]}]}]`
		byResult = `params: [{name: env, value: "$(tasks.deploy.results.env)"}]`
	)
	for name, tc := range map[string]struct {
		pipeline string
		// ends are the tasks that have to end, in this order, before the next run deploys.
		ends []string
	}{
		"after a finally task": {
			chain("deploy", "report") + ", " + fmt.Sprintf(rollBack, "'no'"), []string{"deploy", "report", "test"},
		},
		"when that is skipped": {
			chain("deploy") + `, finally: [{name: slow}, {name: test, when: [{input: "$(x)", values: [z]}]}]`, []string{"deploy"},
		},
		"at once if a parameter says so":    {chain("deploy", "slow", "test, when: [{input: a, operator: in, values: [b]}]"), []string{"deploy"}},
		"after tasks that run side by side": {"tasks: [{name: deploy}, {name: test}, {name: slow}]", []string{"test", "deploy"}},
		"after all of a matrix": {
			chain("deploy", "test, matrix: {params: [{name: os, value: [x, z]}]}", "slow"), []string{"deploy", "test-0", "test-1"},
		},
		"before a task of another group":  {chain("deploy", "slow", "test, params: [{name: env, value: other}]"), []string{"deploy"}},
		"once a group is known to differ": {chain("deploy", "slow", "test, "+byResult), []string{"deploy", "slow"}},
		"after a task of a child": {chain("deploy",
			"ship, pipelineSpec: {tasks: [{name: test, taskSpec: {}}, {name: slow, taskSpec: {}}]}"), []string{"deploy", "ship-test"}},
		"before a child that has none": {chain("deploy", "ship, pipelineSpec: {tasks: [{name: slow, taskSpec: {}}]}"), []string{"deploy"}},
	} {
		for with, mishap := range mishaps {
			t.Run(name+", with "+with, func(t *testing.T) {
				s := story{clustertest.New(t, lockOn("env", "deploy, test", "groupByParams: [env]"))}
				s.submit(tc.pipeline, "a")
				s.submit(chain("deploy"), "b")
				for _, task := range tc.ends {
					if s.Play(); !s.Run("b-deploy").Held() || s.Run("a-"+task).Held() {
						t.Fatalf("before %s has ended, it is held or the next run deploys", task)
					}
					s.Finish("a-" + task)
					mishap(s)
				}
				if s.Play(); s.Run("b-deploy").Held() {
					t.Fatal("the next run does not deploy")
				}
			})
		}
	}
}

func TestSlotIsFreedHoweverItsRunEnds(t *testing.T) {
	for name, ends := range map[string]func(s story){
		"a task fails":    func(s story) { s.Fail("a-dns") },
		"it is cancelled": func(s story) { s.Store(s.Copy("a").Spec(run.Cancelled).Run) },
		"it is deleted":   func(s story) { s.Delete("a") },
	} {
		t.Run(name, func(t *testing.T) {
			s := story{clustertest.New(t, lockOn("env", "deploy, test", ""))}
			s.submit(chain("deploy", "dns", "test"), "a", "b")
			s.Want("a-deploy")
			s.end("a-deploy")
			ends(s)
			s.Want("b-deploy")
		})
	}
}

func TestSlotThatWasFreedDoesNotComeBack(t *testing.T) {
	for name, change := range map[string]func(s story){
		"by an edit that selects a later task": func(s story) {
			s.SetControls(lockOn("env", "deploy, test, report", ""))
			s.FailOver()
			s.Finish("a-slow")
		},
		"by the deletion of a task, which then runs again": func(s story) { s.Delete("a-test") },
	} {
		t.Run(name, func(t *testing.T) {
			s := story{clustertest.New(t, lockOn("env", "deploy, test", ""))}
			s.submit(chain("deploy", "test", "slow", "report"), "a", "b")
			s.Want("a-deploy")
			s.end("a-deploy", "a-test")
			s.end("a-test", "b-deploy")
			change(s)
			s.Want()
			if waits := s.Waits(); len(waits) != 1 {
				t.Errorf("%d tasks wait; want that of a", len(waits))
			}
		})
	}
}

func TestSectionOutlastsAnEditOfTheGroups(t *testing.T) {
	withEachMishap(t, []string{lockOn("env", "deploy, test", "")}, func(s story, end func(string, ...string)) {
		s.submit(chain("deploy", "dns", "test"), "a", "b")
		s.Want("a-deploy")
		end("a-deploy")
		s.SetControls(lockOn("env", "deploy, test", "groupBy: [tekton.dev/memberOf]"))
		s.Want()
		end("a-dns", "a-test")
		end("a-test", "b-deploy")
	})
}

func TestTaskThatStartedBeforeItsControlHadSlotPerOpensASection(t *testing.T) {
	plain := strings.Replace(lockOn("env", "deploy, test", ""), "slotPer: PipelineRun,", "", 1)
	withEachMishap(t, []string{plain}, func(s story, end func(string, ...string)) {
		s.submit(chain("deploy", "test"), "a", "b")
		s.Want("a-deploy")
		s.SetControls(lockOn("env", "deploy, test", ""))
		s.Want()
		end("a-deploy", "a-test")
	})
}

func TestRunWhoseTasksCannotBeReadKeepsTheSlotUntilItEnds(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy", ""))}
	s.ReadErr = clustertest.ErrTimeout
	s.submit(chain("deploy", "slow"), "a", "b")
	s.Want()
	s.Pass(6 * time.Second)
	s.Want("a-deploy")
	s.end("a-deploy")
	s.end("a-slow", "b-deploy")
}

func TestOlderRunKeepsItsTurnWhileItBuilds(t *testing.T) {
	withEachMishap(t, []string{lockOn("prod", "deploy", strictOrder)}, func(s story, end func(string, ...string)) {
		s.submit(chain("lint"), "unrelated")
		s.submit(chain("build", "deploy, when: [{input: branch, operator: in, values: [main]}]"), "feature")
		s.submit(chain("build", "deploy"), "broken", "old", "new")
		s.Want()
		end("new-build")
		s.WantWhy("new-deploy", "has yet to reach its task")
		s.Pass(time.Hour)
		s.Fail("broken-build")
		s.Want()
		end("old-build", "old-deploy")
		end("old-deploy", "new-deploy")
	})
}

func TestWithoutStrictOrderOnlyTheRunsThatWaitGoByAge(t *testing.T) {
	s := story{clustertest.New(t, lockOn("prod", "deploy", ""))}
	s.submit(chain("build", "deploy"), "old", "middle", "new")
	s.Want()
	s.end("new-build", "new-deploy")
	s.end("middle-build")
	s.end("old-build")
	s.end("new-deploy", "old-deploy")
}

func TestRunThatIsPutFirstGoesNextAndStillWaitsForTheSlot(t *testing.T) {
	withEachMishap(t, []string{lockOn("prod", "deploy", strictOrder)}, func(s story, end func(string, ...string)) {
		s.submit(chain("deploy"), "current", "older")
		s.submit(chain("build", "deploy"), "building")
		s.submit(chain("deploy"), "hotfix")
		s.Want("current-deploy")
		hotfix := s.Copy("hotfix").Run
		concurrency.PutFirst(hotfix, s.Now(), "admin").Apply(hotfix)
		s.Store(hotfix)
		s.Want()
		end("current-deploy", "hotfix-deploy")
		end("hotfix-deploy", "older-deploy")
	})
}

func TestBoundsOfAQueueCountRunsAndTheirTasksWaits(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", "queue: {maxLength: 1, timeout: 10m}"))}
	s.submit(chain("deploy"), "a")
	s.submit(chain("build", "deploy"), "b")
	s.submit("tasks: [{name: build}, {name: deploy, runAfter: [build]}, {name: test, runAfter: [build]}]", "c")
	s.Want("a-deploy")
	s.Pass(time.Hour)
	s.end("c-build")
	s.end("b-build", "-b-deploy")
	s.end("a-deploy", "c-deploy", "c-test")
}

func TestTasksThatShareASlotStillNeedTheirOwnResources(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", "limit: 1, capacity: {gpu: 1}"))}
	s.Submit(s.Script(Asking("a", "gpu=1"), "tasks: [{name: deploy}, {name: test}]"))
	s.Want("a-deploy")
	s.end("a-deploy", "a-test")
}

func TestTaskWithAForgedOwnerGetsNoPartInASlot(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", ""))}
	s.submit(chain("deploy", "test"), "a")
	s.Want("a-deploy")
	forged := func(name string) Builder {
		return TaskRun(name).Label(v1alpha1.LabelPipelineTask + "=test").With(func(r *run.Run) { r.CreatedBy = run.ByUser })
	}
	s.Submit(forged("at-creation").ChildOf(s.Copy("a")), forged("later"))
	s.Store(s.Copy("later").ChildOf(s.Copy("a")).Run)
	s.Want()
	s.end("a-deploy", "a-test")
	s.end("a-test", "at-creation")
}

func TestRunIsWarnedBeforeItsTasksWaitUsesUpItsTimeout(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy", ""))}
	s.submit(chain("deploy"), "a")
	s.Submit(s.Script(PipelineRun("b").With(func(r *run.Run) { r.Timeout = time.Hour }), chain("deploy")))
	s.Want("a-deploy")
	for minutes, want := range []int{0, 1, 1} {
		s.Pass(20 * time.Minute)
		if s.Want(); len(s.Told(events.TimeoutNear)) != want {
			t.Fatalf("after %d minutes, the warnings are %q", 20*(minutes+1), s.Told(events.TimeoutNear))
		}
	}
	const want = "b: task deploy is held by usher, and its wait counts towards a timeout that ends at 2026-01-01 01:00:00 UTC"
	if got := s.Told(events.TimeoutNear)[0]; !strings.HasPrefix(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestAuditSaysWhichRunASectionWouldHold(t *testing.T) {
	s := story{clustertest.New(t, lockOn("env", "deploy, test", "mode: Audit"))}
	s.submit(chain("deploy", "dns", "test"), "a")
	s.Want()
	s.end("a-deploy")
	s.submit(chain("deploy"), "b")
	s.Want()
	if told := s.Told(events.WouldHold); len(told) == 0 || strings.HasPrefix(strings.Join(told, ""), "a") {
		t.Errorf("got %q; want b or its task", told)
	}
}
