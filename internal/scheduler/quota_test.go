package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/quota"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	. "github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/workload"
)

// overlapping plays an hour under a quota of two claims, some of which are no run's. Each minute a run that needs one claim arrives,
// and the oldest run ends, whose claim goes a little later. It returns the runs in the order in which they started.
func overlapping(s *clustertest.Cluster, taken int) (started []string) {
	var running []string
	settle := func() {
		for _, write := range s.Settle() {
			r := write.After
			task := TaskRun(r.Name + "-task").ChildOf(Builder{Run: r})
			started, running, taken = append(started, r.Name), append(running, r.Name), taken+len(r.Workspaces)
			s.SetClaimQuota(Namespace, 2, 2-taken)
			s.Store(task.Run)
			s.Pods.Put(&workload.Pod{Namespace: Namespace, Name: r.Name, Owner: task.AsOwner(), Node: "node"})
		}
	}
	s.SetClaimQuota(Namespace, 2, 2-taken)
	s.Submit(PipelineRun("first").Template("a"), PipelineRun("both").Template("a").Template("b"))
	for minute := range 60 {
		s.Submit(PipelineRun(fmt.Sprint("small", minute)).Template("a"))
		settle()
		s.Pass(55 * time.Second)
		if len(running) > 0 {
			ended := running[0]
			s.Pods.Remove(Namespace, ended)
			s.Finish(ended + "-task")
			s.Finish(ended)
			running = running[1:]
			settle()
			s.Pass(5 * time.Second)
			taken -= len(s.Run(ended).Workspaces)
			s.SetClaimQuota(Namespace, 2, 2-taken)
		}
	}
	return started
}

func TestRunThatIsPassedForQuotaReservesIt(t *testing.T) {
	for reserveAfter, most := range map[string]int{"5m": 8, "0s": 2} {
		s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true, reserveAfter: "+reserveAfter+"}")
		if passed := slices.Index(overlapping(s, 0), "both"); passed < 0 || passed > most {
			t.Errorf("with reserveAfter %s, the run that needs both claims is number %d; want at most %d", reserveAfter, passed, most)
		}
	}
}

func TestRunReservesNoQuotaThatNoRunWillGiveBack(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true}")
	if started := overlapping(s, 1); len(started) != 60 {
		t.Errorf("%d runs have started in an hour; want one a minute", len(started))
	}
}

// ofQuota is a snapshot in which one of two claims is free, and a started run has the other. Every group has room for all.
func ofQuota(tickets ...ticket) *Snapshot {
	s := snapshotOf(queue(9, func(p *Policy) { p.WaitsForQuota = true }), tickets...)
	s.Quotas = map[string]quota.Room{"": {claims: {Hard: 2 * units.One, Free: units.One, Attainable: 2 * units.One}}}
	return s
}

const claims = corev1.ResourcePersistentVolumeClaims

func (t ticket) claims(n units.Amount) ticket {
	t.Quota.Needs = []quota.Need{{Resource: claims, Amount: n * units.One}}
	return t
}

func (t ticket) group(id string) ticket { t.Requests[0].Group = id; return t }

func (t ticket) with(edit func(*Ticket)) ticket { edit(t.Ticket); return t }

func TestQuota(t *testing.T) {
	reserver := func() ticket {
		return held("both").claims(2).with(func(t *Ticket) { t.Record.PassedForQuota = At(9) })
	}
	for name, tc := range map[string]struct {
		tickets []ticket
		want    string
	}{
		"a reservation holds in the namespace's other groups": {
			[]ticket{reserver(), held("one").claims(1).group("other")}, "wait both NoQuota, wait one NoQuota",
		},
		"unless the run could not start in its own": {
			[]ticket{running("x").cpus(9), reserver(), held("one").claims(1).group("other")}, "start one, wait both NoQuota",
		},
		"it holds up no task, whose run may have what it waits for": {
			[]ticket{reserver(), held("task").claims(1).with(func(t *Ticket) { t.Quota.IsChild = true })}, "start task, wait both NoQuota",
		},
		"a run that has begun waits for no quota, and still takes it": {
			[]ticket{held("begun").claims(2).with(func(t *Ticket) { t.Quota.HasBegun = true }), held("one").claims(1)},
			"start begun, wait one NoQuota",
		},
	} {
		if got := outline(Schedule(ofQuota(tc.tickets...))); got != tc.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestRunOfAnotherGroupPassesForQuota(t *testing.T) {
	decision := Schedule(ofQuota(held("both").claims(2), held("one").claims(1).group("other")))
	if record := decision.Waits[0].Record; record == nil || record.PassedForQuota.IsZero() {
		t.Errorf("after %q, the older run's record is %+v", outline(decision), record)
	}
}
