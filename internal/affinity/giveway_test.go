package affinity_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/workload"
)

// The run at its gate waits for the slot of this task's run.
func TestAssistantOfARunAtItsGateGivesWayWhereRunsAreKeptApart(t *testing.T) {
	for name, block := range map[string]func(w *world, task *workload.Pod){
		"it has the only node": func(w *world, _ *workload.Pod) {
			w.ownPod.Node, w.ownPod.Refusal = "", "didn't match pod anti-affinity rules"
		},
		"it has the disk": func(w *world, task *workload.Pod) {
			w.addNode("b", "4")
			w.ownPod.Node, task.Node, task.Refusal = "b", "b", ""
		},
	} {
		w := newWorld()
		gated, itsPod := w.addAssistant("gated", "a", "data")
		task := w.addTask("task", "1")
		w.own.Isolates, gated.Isolates, w.ownPod.Started = true, true, false
		block(w, task)
		if decision := w.decide(task); decision.Verb != affinity.Report {
			t.Errorf("%s, and its run is under way: got %q", name, decision.Verb)
		}
		w.AtGate = sets.New("gated")
		if decision := w.decide(task); decision.Verb != affinity.Evict || decision.Evictions[0] != itsPod || !decision.MustLast {
			t.Errorf("%s: got %q", name, decision.Verb)
		}
	}
}

// besideQueuedRuns has a task with a slot on a busy node. Only node "b" has room, and a run that waits for the slot is there.
func besideQueuedRuns() (w *world, task, inTheWay *workload.Pod) {
	w = newWorld()
	w.addNode("b", "4")
	w.addNode("c", "4")
	w.addOther("a", "3500m")
	w.addOther("c", "3500m")
	w.addClaim("its-data")
	w.addAssistant("bystander", "c")
	_, inTheWay = w.addAssistant("queued", "b", "its-data")
	for _, a := range w.Assistants {
		a.Isolates = true
	}
	task = w.addTask("task", "1")
	w.HasSlot, w.HasHeldTask = sets.New(task.UID), sets.New("queued", "bystander")
	return w, task, inTheWay
}

func TestTaskWithASlotTakesTheNodeOfARunThatWaitsForOne(t *testing.T) {
	w, task, inTheWay := besideQueuedRuns()
	decision := w.decide(task)
	if decision.Verb != affinity.Pin || decision.Node != "b" {
		t.Fatalf("got %q to %q: %s", decision.Verb, decision.Node, decision.Cause)
	}
	w.pin(decision)
	if decision = w.decide(task); decision.Verb != affinity.Evict || decision.Evictions[0] != w.ownPod {
		t.Fatalf("once pinned, got %q", decision.Verb)
	}
	w.remove(w.ownPod)
	w.ownPod = w.addPodOf(w.own)
	w.ownPod.Created, w.ownPod.Refusal = w.Now, "1 node(s) didn't match pod anti-affinity rules"
	if decision = w.decide(task); decision.Verb != affinity.Evict || decision.Evictions[0] != inTheWay {
		t.Errorf("once its own assistant waits, got %q of %v", decision.Verb, decision.Evictions)
	}
}

func TestQueuedRunKeepsItsNode(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(w *world)
		want   affinity.Verb
	}{
		"the task has no slot":      {func(w *world) { w.HasSlot = nil }, affinity.Report},
		"no task of its own waits":  {func(w *world) { w.HasHeldTask = nil }, affinity.Report},
		"another of its tasks runs": {func(w *world) { start(w.addTask("sibling", "1"), "b").Assistant = "queued" }, affinity.Report},
		"its data would stay behind": {func(w *world) {
			w.own.Claims, w.Pods[len(w.Pods)-1].Claims, w.volume.OnSomeHost = nil, nil, true
		}, affinity.Report},
		"another node has room": {func(w *world) { w.addNode("d", "4") }, affinity.Pin},
	} {
		w, task, _ := besideQueuedRuns()
		tc.change(w)
		if decision := w.decide(task); decision.Verb != tc.want || decision.Node == "b" {
			t.Errorf("%s: got %q to %q", name, decision.Verb, decision.Node)
		}
	}
}
