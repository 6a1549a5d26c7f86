package intake_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/quota"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
)

const (
	sharedByPeak = "cluster: strategy: Queue, scope: Cluster, capacity: {cpu: 4}, requests: peak"
	byQuota      = "compute: strategy: Queue, limit: 9, queue: {waitForQuota: true}"
)

// withSlowTasks has a quota of 4 CPUs, and leaves the requests of the named runs without an answer.
func withSlowTasks(t *testing.T, control string, unanswered ...string) story {
	t.Helper()
	s := sized(story{clustertest.New(t, control)})
	room := quota.Room{corev1.ResourceRequestsCPU: {Quota: "cpu", Hard: 4 * units.One, Free: 4 * units.One}}
	s.Quotas.Put(&quota.Quota{Namespace: PipelineRun("any").Namespace, Room: room, CountsCompute: true})
	s.Tasks.Unanswered = sets.New(unanswered...)
	return s
}

func (s story) wantStarted(names string) {
	s.T.Helper()
	if got := strings.Join(s.started(), " "); got != names {
		s.T.Fatalf("%q started or were cancelled; want %q", got, names)
	}
}

func TestRunKeepsItsTurnWhenAYoungerOnesTasksComeFirst(t *testing.T) {
	for name, control := range map[string]string{
		"a capacity":            byPeak,
		"a shared queue":        sharedByPeak + ", queue: {fairShare: {}}",
		"a strict order":        byPeak + ", queue: {reserveAfter: 0s}",
		"no waiting":            byPeak + ", queue: {maxLength: 0}",
		"a short timeout":       byPeak + ", queue: {timeout: 1s}",
		"a quota":               byQuota,
		"a quota of two groups": byQuota + ", groupBy: [app]",
	} {
		t.Run(name, func(t *testing.T) {
			s := withSlowTasks(t, control, "older")
			for _, name := range []string{"older", "younger"} {
				s.Submit(s.Script(PipelineRun(name).Label("app="+name), chain(remoteTask("work", 3))))
			}
			s.wantStarted("")
			s.WantWhy("younger", "an older run's Pipeline or Task to be fetched")
			s.Tasks.Unanswered = nil
			if got := s.started(); !s.Run("older").Released() || s.Run("younger").Released() {
				t.Errorf("%v started or were cancelled", got)
			}
		})
	}
}

func TestStrictOrderLetsNoRunPassOneWhoseNeedsAreNotKnown(t *testing.T) {
	s := withSlowTasks(t, byPeak+", queue: {reserveAfter: 0s}", "older")
	s.submit(chain(remoteTask("work", 3)), "older")
	s.submit(chain(localTask("work", 1)), "younger")
	s.wantStarted("")
}

func TestStrictOrderHoldsWhileTheFrontMovesUp(t *testing.T) {
	s := withSlowTasks(t, "compute: strategy: Queue, capacity: {cpu: 100}, requests: peak, queue: {reserveAfter: 0s}")
	var submitted []string
	for i := range scheduler.FrontLength + 2 {
		submitted = append(submitted, fmt.Sprint("r", i))
	}
	s.submit(chain(remoteTask("work", 1)), submitted...)
	s.submit(chain(localTask("work", 1)), "last")
	if got := s.started(); slices.Index(got, "last") != len(submitted) {
		t.Errorf("the runs started in the order %v", got)
	}
}

func TestRunBeyondTheFrontDoesNotPassThoseThatWaitForOlderTasks(t *testing.T) {
	s := withSlowTasks(t, byPeak)
	s.Tasks.OriginIsDown = true
	for i := range scheduler.FrontLength + 1 {
		s.submit(chain(remoteTask("work", 2)), fmt.Sprint("r", i))
	}
	s.submit(chain(localTask("work", 2)), "last")
	s.wantStarted("")
	s.Tasks.OriginIsDown = false
	s.wantStarted("r0 r1")
}

func TestOlderRunsTasksHoldUpOnlyWhatCouldCostItItsTurn(t *testing.T) {
	for name, tc := range map[string]struct {
		control string
		cpus    int
	}{
		"there is room for both":  {byPeak + ", limit: 2", 2},
		"there is quota for both": {byQuota, 2},
		"the newest goes first":   {byPeak + ", queue: {order: NewestFirst}", 3},
		"likewise under a quota":  {"compute: strategy: Queue, limit: 9, queue: {waitForQuota: true, order: NewestFirst}", 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := withSlowTasks(t, tc.control, "older")
			s.submit(chain(localTask("clone", 1), remoteTask("work", 2)), "older")
			s.submit(chain(remoteTask("work", tc.cpus)), "younger")
			s.wantStarted("younger")
		})
	}
}

func TestNoTenantWaitsForAnothersTasks(t *testing.T) {
	for _, queue := range []string{"", "fairShare: {}"} {
		s := withSlowTasks(t, sharedByPeak+", queue: {"+queue+"}", "older")
		s.submit(chain(remoteTask("work", 3)), "older")
		s.submit(chain(localTask("work", 3)), "younger")
		s.Submit(s.Script(PipelineRun("neighbour").In("other"), chain(localTask("work", 3))))
		s.wantStarted("neighbour")
	}
}

// Or a stream of new runs, each being fetched as the next arrives, would keep the room idle.
func TestNoRunWaitsForAYoungerOnesTasks(t *testing.T) {
	s := withSlowTasks(t, byPeak+", queue: {order: NewestFirst}", "younger")
	s.submit(chain(remoteTask("work", 3)), "older", "younger")
	s.wantStarted("older")
}

func TestRunThatHasReservedWaitsForNoOlderTasks(t *testing.T) {
	s := withSlowTasks(t, byPeak+", queue: {reserveAfter: 1s}")
	s.submit(chain(localTask("work", 2)), "first")
	s.submit(chain(localTask("work", 1)), "second")
	s.wantStarted("first second")
	s.Tasks.OriginIsDown = true
	s.submit(chain(remoteTask("work", 1)), "older")
	s.submit(chain(localTask("work", 3)), "big")
	s.Submit(s.Script(PipelineRun("passing"), chain(localTask("work", 1))))
	s.Finish("second-work")
	s.wantStarted("passing")
	s.Finish("first-work")
	s.wantStarted("big")
}

func TestRunThatCannotBeMeasuredIsPassedInTheEnd(t *testing.T) {
	s := withSlowTasks(t, byPeak)
	s.Tasks.Unreadable = sets.New("older")
	s.submit(chain(remoteTask("work", 3)), "older", "younger")
	s.wantStarted("")
	s.Pass(25 * time.Second)
	s.Want("younger")
}

func TestRunsWhoseTasksAreNotFetchedYetAreShownBehindTheFront(t *testing.T) {
	for _, control := range []string{byPeak, byQuota} {
		s := withSlowTasks(t, control)
		var submitted, shown []string
		for i := range 2 * scheduler.FrontLength {
			submitted = append(submitted, fmt.Sprint("r", i))
		}
		s.submit(chain(remoteTask("work", 3)), submitted...)
		s.wantStarted("r0")
		for _, info := range s.Groups()[0].Ranked() {
			shown = append(shown, info.Run.Name)
		}
		if !slices.Equal(shown, submitted[1:]) {
			t.Errorf("under %s, the order is %v", control, shown)
		}
	}
}
