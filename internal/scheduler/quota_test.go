package scheduler_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/quota"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	. "github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

// overlapping plays an hour under a quota of two claims. Each minute a run that needs one claim arrives, and the oldest run ends.
// Usher deletes its claim after the retention. It returns the runs in the order in which they started.
func overlapping(s *clustertest.Cluster, retention time.Duration, eachMinute func()) (started []string) {
	var running []string
	settle := func() {
		s.SetClaimQuota(Namespace, 2, 2-len(s.Claims.All()))
		for _, write := range s.Settle() {
			r := write.After
			started, running = append(started, r.Name), append(running, r.Name)
			createClaims(s, r)
			task := TaskRun(r.Name + "-task").ChildOf(Builder{Run: r})
			s.Store(task.Run)
			s.Pods.Put(&workload.Pod{Namespace: Namespace, Name: r.Name, Owner: task.AsOwner(), Node: "node"})
		}
	}
	cleaned := func(name string) Builder {
		return PipelineRun(name).Template("a").
			Annotate(v1alpha1.AnnotationCleanup+"=OnCompletion", fmt.Sprint(v1alpha1.AnnotationRetention, "=", retention))
	}
	s.Submit(cleaned("first"), cleaned("both").Template("b"))
	for minute := range 60 {
		s.Submit(cleaned(fmt.Sprint("small", minute)))
		settle()
		if s.Pass(55 * time.Second); len(running) > 0 {
			s.Pods.Remove(Namespace, running[0])
			s.Finish(running[0] + "-task")
			s.Finish(running[0])
			running = running[1:]
		}
		settle()
		s.Pass(5 * time.Second)
		for _, claim := range s.Claims.All() {
			if r := s.Run(string(claim.Owners[0])); slices.Contains(started, r.Name) && r.Finished() && s.Now().Sub(r.Completed) >= retention {
				s.Claims.Remove(Namespace, claim.Name)
			}
		}
		eachMinute()
	}
	return started
}

func createClaims(s *clustertest.Cluster, r *run.Run) {
	for _, w := range r.Workspaces {
		s.Claims.Put(&volumes.Claim{Namespace: Namespace, Name: tekton.ClaimName("", w.Name, r.UID), Owners: []types.UID{r.UID}})
	}
	s.SetClaimQuota(Namespace, 2, 2-len(s.Claims.All()))
}

func TestRunThatIsPassedForQuotaReservesIt(t *testing.T) {
	for name, tc := range map[string]struct {
		reserveAfter string
		retention    time.Duration
		failsOver    bool
		most         int
	}{
		"after five minutes":                     {reserveAfter: "5m", most: 8},
		"at once in strict order":                {reserveAfter: "0s", most: 2},
		"also where claims outlive their runs":   {reserveAfter: "5m", retention: 4 * time.Minute, most: 8},
		"and under a new leader in every minute": {reserveAfter: "5m", failsOver: true, most: 8},
	} {
		s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true, reserveAfter: "+tc.reserveAfter+"}")
		started := overlapping(s, tc.retention, func() {
			if tc.failsOver {
				s.FailOver()
			}
		})
		if passed := slices.Index(started, "both"); passed < 0 || passed > tc.most {
			t.Errorf("%s: the run that needs both claims is number %d; want at most %d", name, passed, tc.most)
		}
	}
}

func TestRunReservesNoQuotaThatNothingWillGiveBack(t *testing.T) {
	s := clustertest.New(t, "q: strategy: Queue, limit: 9, queue: {waitForQuota: true}")
	kept := PipelineRun("kept").Template("a").EndedAt(0, run.Failed)
	s.Store(kept.Run)
	createClaims(s, kept.Run)
	if started := overlapping(s, 0, func() {}); len(started) != 60 {
		t.Errorf("%d runs have started in an hour; want one a minute", len(started))
	}
	s.WantWhy("both", "The claims of finished runs fill it: delete those runs, or turn on cleanup with usher.tekton.dev/pvc-cleanup")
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
			[]ticket{reserver(), held("task").claims(1).with(func(t *Ticket) { t.IsChild = true })}, "start task, wait both NoQuota",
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
