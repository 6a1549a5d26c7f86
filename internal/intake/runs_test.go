package intake_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/controllers/concurrency/clustertest"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

func TestRunsAsANewLeaderFindsThem(t *testing.T) {
	pr := PipelineRun
	deleting := func(r *run.Run) { r.Deleting = true }
	const priority = v1alpha1.AnnotationPriority + "="
	for name, tc := range map[string]struct {
		controls []string
		runs     []Builder
		want     []string
		next     time.Time
	}{
		"a queue starts the oldest up to its limit": {
			controls: []string{"q: strategy: Queue, limit: 2"},
			runs:     []Builder{pr("c").HeldAt(3), pr("a").HeldAt(1), pr("b").HeldAt(2)},
			want:     []string{"start a", "start b"},
		},
		"groups have their own slots, and runs without the key share one": {
			controls: []string{"q: strategy: Queue, groupBy: [app]"},
			runs:     []Builder{pr("a").HeldAt(1).Label("app=x"), pr("b").HeldAt(2).Label("app="), pr("c").HeldAt(3), pr("d").HeldAt(4)},
			want:     []string{"start a", "start b", "start c"},
		},
		"a run that usher never held counts": {
			controls: []string{"q: strategy: Queue"},
			runs:     []Builder{pr("missed"), pr("b").HeldAt(2)},
		},
		"a run that is being deleted frees its slot once its pods have stopped": {
			controls: []string{"q: strategy: Queue"},
			runs:     []Builder{pr("a").StartedAt(1).With(deleting), pr("gone").HeldAt(2).With(deleting), pr("b").HeldAt(3)},
			want:     []string{"start b"},
		},
		"a run cancelled while held never takes a slot": {
			controls: []string{"q: strategy: Queue"},
			runs:     []Builder{pr("a").HeldAt(1).Spec(run.Cancelled), pr("b").HeldAt(2)},
			want:     []string{"start b"},
		},
		"a parked run is not started, takes no slot and cancels nothing": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("a").HeldAt(1), pr("parked").ArrivedAt(2).Spec(run.PipelineRunPending)},
			want:     []string{"start a"},
		},
		"a child run takes no slot": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("root").StartedAt(1), pr("child").StartedAt(2).ChildOf(pr("root"))},
		},
		"a held run that no control selects is started": {
			controls: []string{"q: strategy: Queue, mode: Audit", "broken: strategy: Queue, mode: Paused, groupBy: ['a b']"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").HeldAt(2)},
			want:     []string{"start b"},
		},
		"of waiting runs the newest survive, and the rest are cancelled plainly": {
			controls: []string{"c: strategy: GracefullyStop, limit: 2"},
			runs:     []Builder{pr("a").HeldAt(1), pr("b").HeldAt(2), pr("c").HeldAt(3)},
			want:     []string{"start b", "start c", "Cancelled a"},
		},
		"a started run is cancelled gracefully by default, and the new one waits": {
			controls: []string{"c:"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").HeldAt(2)},
			want:     []string{"CancelledRunFinally a"},
		},
		"a released run is not cancelled before it has a start time": {
			controls: []string{"c:"},
			runs:     []Builder{pr("a").StartedAt(1).With(func(r *run.Run) { r.Started = time.Time{} }), pr("b").HeldAt(2)},
		},
		"an older run never cancels a newer one": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("late").HeldAt(1.1), pr("new").StartedAt(1.2)},
			want:     []string{"Cancelled late"},
		},
		"a user's cancel is not replaced, and supersedes nothing": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").StartedAt(2).Spec(run.StoppedRunFinally)},
		},
		"runs from before the control cancel no started run": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("a").StartedAt(-3), pr("b").StartedAt(-2), pr("c").HeldAt(-1)},
		},
		"a run from the control's own second does": {
			controls: []string{"c: strategy: Cancel"},
			runs:     []Builder{pr("a").StartedAt(-3), pr("b").StartedAt(-2), pr("c").HeldAt(0)},
			want:     []string{"Cancelled b", "Cancelled a"},
		},
		"the gentlest strategy applies": {
			controls: []string{"a: strategy: Cancel", "b: strategy: GracefullyCancel, limit: 9"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").HeldAt(2)},
			want:     []string{"CancelledRunFinally a"},
		},
		"a run that is itself superseded pushes out no other": {
			controls: []string{"x: strategy: Cancel, groupBy: [p]", "y: strategy: Cancel, groupBy: [q]"},
			runs: []Builder{
				pr("a").StartedAt(1).Label("p=1", "q=1"), pr("b").HeldAt(2).Label("p=2", "q=1"), pr("c").HeldAt(3).Label("p=2", "q=2"),
			},
			want: []string{"start c", "Cancelled b"},
		},
		"a full queue spares the run that has just made room in it": {
			controls: []string{"c: strategy: Cancel, groupBy: [pr]", "q: strategy: Queue, queue: {maxLength: 0}"},
			runs:     []Builder{pr("a").StartedAt(1).Label("pr=1"), pr("b").HeldAt(2).Label("pr=1"), pr("other").HeldAt(3).Label("pr=2")},
			want:     []string{"Cancelled a", "Cancelled other"},
		},
		"a handover waits for its timeout": {
			controls: []string{"c: strategy: Cancel, handoverTimeout: 1m"},
			runs:     []Builder{pr("a").StartedAt(1).Spec(run.Cancelled), pr("b").HeldAt(50)},
			next:     At(110),
		},
		"and no longer": {
			controls: []string{"c: strategy: Cancel, handoverTimeout: 1m"},
			runs:     []Builder{pr("a").StartedAt(1).Spec(run.Cancelled), pr("b").HeldAt(40)},
			want:     []string{"start b"},
		},
		"a handover passes no run that is staying": {
			controls: []string{"c: strategy: Cancel, handoverTimeout: 1s"},
			runs:     []Builder{pr("a").StartedAt(-2), pr("b").HeldAt(-1)},
		},
		"a paused control starts and cancels nothing, under any other either": {
			controls: []string{"p: strategy: Queue, mode: Paused, queue: {timeout: 1s, maxLength: 0}", "c: strategy: Cancel"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").HeldAt(2), pr("c").HeldAt(3)},
		},
		"a run blocked in one group does not hold up another": {
			controls: []string{"app: strategy: Queue, groupBy: [app]", "all: strategy: Queue, limit: 2"},
			runs: []Builder{
				pr("a1").StartedAt(1).Label("app=a"), pr("a2").HeldAt(2).Label("app=a"),
				pr("b").HeldAt(3).Label("app=b"), pr("c").HeldAt(4).Label("app=c"),
			},
			want: []string{"start b"},
		},
		"newest first": {
			controls: []string{"q: strategy: Queue, queue: {order: NewestFirst}"},
			runs:     []Builder{pr("a").HeldAt(1), pr("b").HeldAt(2)},
			want:     []string{"start b"},
		},
		"priority, then age; a bad priority is 0": {
			controls: []string{"q: strategy: Queue, limit: 4, queue: {order: Priority}"},
			runs: []Builder{
				pr("low").HeldAt(1).Annotate(priority + "-1"), pr("bad").HeldAt(2).Annotate(priority + "high"),
				pr("none").HeldAt(3), pr("high").HeldAt(4).Annotate(priority + "7"),
			},
			want: []string{"start high", "start bad", "start none", "start low"},
		},
		"orders that contradict each other start the oldest": {
			controls: []string{"a: strategy: Queue, queue: {order: NewestFirst}", "b: strategy: Queue"},
			runs:     []Builder{pr("a").HeldAt(1), pr("b").HeldAt(2)},
			want:     []string{"start a"},
		},
		"maxLength counts only those that cannot start, and drops the oldest": {
			controls: []string{"q: strategy: Queue, queue: {maxLength: 1}"},
			runs:     []Builder{pr("a").HeldAt(1), pr("b").HeldAt(2), pr("c").HeldAt(3)},
			want:     []string{"start a", "Cancelled b"},
		},
		"a timeout cancels only waiting runs": {
			controls: []string{"q: strategy: Queue, queue: {timeout: 1m}"},
			runs:     []Builder{pr("a").StartedAt(1), pr("b").HeldAt(40), pr("c").HeldAt(41)},
			want:     []string{"Cancelled b"}, next: At(101),
		},
		"TaskRuns queue apart from PipelineRuns": {
			controls: []string{"q: strategy: Queue, runKind: TaskRun, queue: {maxLength: 0}"},
			runs:     []Builder{pr("p").StartedAt(0), TaskRun("a").HeldAt(1).ChildOf(pr("p")), TaskRun("b").HeldAt(2)},
			want:     []string{"start a", "TaskRunCancelled b"},
		},
		"a cluster control gives each namespace its groups": {
			controls: []string{"cluster: strategy: Cancel"},
			runs:     []Builder{pr("a").StartedAt(1).In("other"), pr("b").HeldAt(2)},
			want:     []string{"start b"},
		},
		"unless its scope is the cluster": {
			controls: []string{"cluster: strategy: Queue, scope: Cluster"},
			runs:     []Builder{pr("a").StartedAt(1).In("other"), pr("b").HeldAt(2)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := found(t, tc.controls, tc.runs...)
			if diff := cmp.Diff(tc.want, outline(c)); diff != "" {
				t.Errorf("writes (-want +got):\n%s", diff)
			}
			if !tc.next.IsZero() && !c.Next().Equal(tc.next) {
				t.Errorf("the next pass is at %s; want %s", c.Next(), tc.next)
			}
		})
	}
}

func TestRunIsSupersededAfterAnOldTektonHasLostItsPipelinesName(t *testing.T) {
	const selects, groups = "selector: {matchLabels: {tekton.dev/pipeline: build, app: a}}", "groupBy: [tekton.dev/pipeline]"
	remote := func(r *run.Run) { r.Ref, r.Resolved = &run.Ref{Resolver: "git"}, true }
	for name, tc := range map[string]struct {
		spec, label string
		arrived     float64
		want        string
	}{
		"the control selects on the name":             {selects, "app=a", 1, "[CancelledRunFinally old]"},
		"the control groups by the name":              {groups, "app=a", 1, "[CancelledRunFinally old]"},
		"the control is paused":                       {selects + ", strategy: Cancel, mode: Paused", "app=a", 1, "[]"},
		"the control may have named another pipeline": {selects, "app=a", -1, "[]"},
		"its user took it out of the control":         {selects, "app=b", 1, "[]"},
		"its user gave it another pipeline's name":    {selects, v1alpha1.LabelPipeline + "=other", 1, "[]"},
	} {
		c := Controls("c: " + tc.spec)
		next := PipelineRun("new").HeldAt(2).Label("app=a", v1alpha1.LabelPipeline+"=build").With(remote)
		stamp := v1alpha1.LabelGroupPrefix + "c=" + concurrency.Assign(next.Run, Current, c).Memberships[0].Hash
		old := PipelineRun("old").StartedAt(tc.arrived).Label("app=a", v1alpha1.LabelPipeline+"=old", stamp, tc.label).With(remote)
		if got := fmt.Sprint(outline(found(t, []string{"c: " + tc.spec}, old, next))); got != tc.want {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

func TestStartedRunKeepsTheSlotItWasStartedIn(t *testing.T) {
	c := found(t, []string{"q: strategy: Queue, groupBy: [app]"},
		PipelineRun("a").HeldAt(1).Label("app=shop", v1alpha1.LabelGroupPrefix+"deleted=abc"))
	c.Want("a")
	if _, stale := c.Run("a").Labels[v1alpha1.LabelGroupPrefix+"deleted"]; stale {
		t.Error("the release kept the label of a control that is gone")
	}
	c.Store(c.Copy("a").Label("app=blog").Run)
	c.Submit(PipelineRun("shop").Label("app=shop"), PipelineRun("blog").Label("app=blog"))
	c.Want()
	c.Finish("a")
	c.Want("shop", "blog")
}

// Tekton's labels are all that ties a pod without an owner to its task, and a tenant can write any UID there.
func TestPodThatNamesAWaitingRunAsItsDeletedTaskChangesNothing(t *testing.T) {
	c := clustertest.New(t, "one: strategy: Queue", "tasks: strategy: Queue, runKind: TaskRun")
	c.Submit(PipelineRun("first"), PipelineRun("waits"), TaskRun("task"))
	c.Want("first", "task")
	labels := maps.Clone(c.Run("task").Labels)
	labels[v1alpha1.LabelTaskRun], labels[v1alpha1.LabelTaskRunUID] = "gone", string(c.Run("waits").UID)
	c.Pods.Put(&workload.Pod{Namespace: Namespace, Name: "forged", UID: "forged", Labels: labels, Node: "node"})
	c.Want()
	c.WantWhy("waits", "one")
	c.Finish("first")
	c.Want("waits")
}
