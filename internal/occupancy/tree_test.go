package occupancy_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/occupancy"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

func TestFind(t *testing.T) {
	root := func() Builder { return PipelineRun("root").StartedAt(1) }
	cancelled := func() Builder {
		return root().Spec(run.Cancelled).Annotate(v1alpha1.AnnotationCancelledBy+"=c").EndedAt(90, run.Failed)
	}
	task := func() Builder { return TaskRun("task").StartedAt(1).ChildOf(root()) }
	pod := func(graceEnds time.Time) *workload.Pod {
		return &workload.Pod{
			Namespace: Namespace, Name: "pod", Owner: task().AsOwner(), Grace: 30 * time.Second, GraceEnds: graceEnds,
			Labels: Pairs(v1alpha1.LabelPipelineRunUID + "=root"),
		}
	}
	with := func(change func(*workload.Pod)) *workload.Pod {
		p := pod(time.Time{})
		change(p)
		return p
	}
	failed := func() []Builder { return []Builder{root().EndedAt(10, run.Failed), task().EndedAt(10, run.Failed)} }
	inherited := []string{
		v1alpha1.LabelPipelineRun + "=root", v1alpha1.LabelPipelineRunUID + "=root",
		v1alpha1.LabelTaskRun + "=task", v1alpha1.LabelGroupPrefix + "q=hash",
	}
	for name, tc := range map[string]struct {
		runs            []Builder
		pod             *workload.Pod
		lingers         bool
		cancels, strays int
		tombstone       int
	}{
		"a pod within its grace period": {
			runs: []Builder{cancelled(), task().EndedAt(90, run.Failed)}, pod: pod(At(120)), lingers: true,
		},
		"a pod past it":                   {runs: []Builder{cancelled(), task().EndedAt(90, run.Failed)}, pod: pod(At(95))},
		"a pod that nothing ever stopped": {runs: []Builder{cancelled(), task().EndedAt(60, run.Failed)}, pod: pod(time.Time{})},
		"a pod of a deleted run":          {pod: pod(At(120)), lingers: true, tombstone: 2},
		"the same where pods have no run's UID": {
			pod: &workload.Pod{Namespace: Namespace, Owner: task().AsOwner(), Labels: Pairs(v1alpha1.LabelPipelineRun + "=root")}, tombstone: 2,
		},
		"a task that usher's cancel missed": {runs: []Builder{cancelled(), task()}, lingers: true, cancels: 1},
		"a task that a user's cancel missed": {
			runs: []Builder{root().Spec(run.Cancelled).EndedAt(90, run.Failed), task()}, lingers: true,
		},
		"a finally task": {
			runs: []Builder{root().Spec(run.CancelledRunFinally).Annotate(v1alpha1.AnnotationCancelledBy + "=c"), task()}, lingers: true,
		},
		"a pod that its TaskRun never recorded": {
			runs: []Builder{cancelled(), task().Spec(run.TaskRunCancelled).EndedAt(90, run.Failed)}, pod: pod(time.Time{}), lingers: true, strays: 1,
		},
		"a pod left Pending by its failed task": {runs: failed(), pod: with(func(p *workload.Pod) {
			p.Pending = true
		}), lingers: true, strays: 1},
		"a step that started after its task failed": {runs: failed(), pod: with(func(p *workload.Pod) {
			p.StepStarted = At(20)
		}), lingers: true, strays: 1},
		"a task that was orphaned": {runs: []Builder{TaskRun("task").Label(inherited...)}, lingers: true, tombstone: 1},
		"a task orphaned by a run behind a finalizer": {runs: []Builder{root().With(func(r *run.Run) {
			r.Deleting = true
		}), TaskRun("task").Label(inherited...)}, lingers: true},
		"a copy of a task": {runs: []Builder{TaskRun("task").Label(inherited[:3]...)}},
		"a pod that was orphaned": {
			pod: &workload.Pod{Namespace: Namespace, Labels: Pairs(inherited...)}, lingers: true, tombstone: 2,
		},
		"a pod with no task that never starts": {pod: with(func(p *workload.Pod) { p.Pending, p.Created = true, At(10) })},
		"a pod with no task that is just starting": {pod: with(func(p *workload.Pod) {
			p.Pending, p.Created = true, At(90)
		}), lingers: true, tombstone: 2},
		"owners in a loop": {runs: []Builder{root().ChildOf(task()), task()}, lingers: true},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				unfinished []*run.Run
				pods       []*workload.Pod
			)
			byUID := map[types.UID]*run.Run{}
			for _, b := range tc.runs {
				if byUID[b.UID] = b.Run; !b.Finished() {
					unfinished = append(unfinished, b.Run)
				}
			}
			if tc.pod != nil {
				pods = append(pods, tc.pod)
			}
			s := occupancy.Find(unfinished, pods, func(_ string, owner run.Owner) *run.Run { return byUID[owner.UID] }, At(100))
			if s.Active.Has("root") != tc.lingers || len(s.Leftovers) != tc.cancels ||
				len(s.StrayPods) != tc.strays || len(s.Tombstones) != tc.tombstone {
				t.Errorf("got %+v", s)
			}
		})
	}
}
