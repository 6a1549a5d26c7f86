package clustertest_test

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// view is what the controller's informers had at one time.
type view struct {
	// rules and freeClaims are by namespace. A namespace without a quota is not in freeClaims.
	rules      map[string]rules
	freeClaims map[string]units.Amount
	runs       map[string]*run.Run
	pods       sets.Set[string]
}

func (m *model) currentView() *view {
	v := &view{rules: map[string]rules{}, freeClaims: map[string]units.Amount{}, runs: map[string]*run.Run{}, pods: sets.New[string]()}
	for _, ns := range m.Namespaces.AllCached() {
		v.rules[ns.Name] = m.rulesOf[m.Controls.Cached("", "")].in(ns.Name, ns.Labels)
	}
	for _, q := range m.Quotas.AllCached() {
		v.freeClaims[q.Namespace] = q.Room["persistentvolumeclaims"].Free
	}
	for _, r := range m.Runs.AllCached() {
		v.runs[r.Name] = r
	}
	for _, pod := range m.Pods.AllCached() {
		v.pods.Insert(pod.Name)
	}
	return v
}

func (m *model) watches() []interface{ Deliver(n int) } {
	return []interface{ Deliver(n int) }{m.Runs, m.Pods, m.Controls, m.Namespaces, m.Pipelines, m.Fetches, m.Quotas}
}

func (m *model) watchesAdvance() {
	for _, watch := range m.watches() {
		watch.Deliver(oneOf(m, "events", clustertest.All, clustertest.All, 0, 1))
	}
}

func (m *model) reconcile() {
	before, decidedOn := len(m.Jobs), m.currentView()
	m.Work()
	for i, job := range m.Jobs[before:] {
		m.Jobs[before+i].Run = func() {
			m.view = decidedOn
			job.Run()
		}
	}
}

// answer ends most of the jobs. Those of a lane end in their order.
func (m *model) answer() {
	jobs, stuck := m.Jobs, sets.New[string]()
	m.Jobs = nil
	slices.SortStableFunc(jobs, func(a, b clustertest.Job) int { return cmp.Compare(fmt.Sprint(a.Lane), fmt.Sprint(b.Lane)) })
	for _, job := range jobs {
		luck := oneOf(m, "luck", "answered", "answered", "answered", "answered", "late", "reply lost", "request lost", "blind", "cut short")
		if lane := fmt.Sprint(job.Lane); luck == "late" || stuck.Has(lane) {
			stuck.Insert(lane)
			m.Jobs = append(m.Jobs, job)
			continue
		}
		m.Faults = m.faultsOf(luck)
		job.Run()
	}
}

func (m *model) faultsOf(luck string) clustertest.Faults {
	faults := clustertest.Faults{LosesReplies: luck == "reply lost" || luck == "blind", StopsAfterMark: luck == "cut short"}
	if luck == "blind" {
		faults.ReadErr = clustertest.ErrTimeout
	}
	faults.BeforeWrite = func(seen *run.Run) error {
		m.noteRequest(seen)
		if luck == "request lost" {
			m.hasFailed.Insert(seen.Name)
			return clustertest.ErrTimeout
		}
		return nil
	}
	return faults
}
