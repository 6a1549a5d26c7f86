package affinity_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/affinity"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// sharing has three runs with the claim "data" on the cordoned node "a". Two of them have a task that waits, and "idle" has none.
func sharing() (w *world, tasks []*workload.Pod) {
	w = newWorld()
	w.cordon("a")
	w.addAssistant("twin", "a", "data")
	w.addAssistant("idle", "a", "data")
	tasks = []*workload.Pod{w.addTask("task", "1"), w.addTask("its", "1")}
	tasks[1].Assistant = "twin"
	return w, tasks
}

// pinAll takes the tasks' steps in turn, for as long as those are pins. It returns where each assistant is pinned.
func (w *world) pinAll(tasks []*workload.Pod) map[string]string {
	pinned := map[string]string{}
	for range 3 {
		for _, task := range tasks {
			if decision := w.decide(task); decision.Verb == affinity.Pin {
				a := decision.Assistant
				a.Placement, a.Annotations = decision.Pinning.Placement, map[string]string{v1alpha1.AnnotationMoves: decision.Pinning.Record}
				a.Revision, pinned[a.Name] = a.Revision+"+", decision.Node
			}
		}
	}
	return pinned
}

func TestRunsThatShareADiskMoveTogether(t *testing.T) {
	w, tasks := sharing()
	for n := range 8 {
		w.addNode(fmt.Sprint("node-", n), "4")
	}
	pinned := w.pinAll(tasks)
	if pinned["own"] == "" || pinned["twin"] != pinned["own"] || pinned["idle"] != pinned["own"] {
		t.Fatalf("the assistants are pinned to %v", pinned)
	}
	if decision := w.decide(tasks[0]); decision.Verb != affinity.Evict || len(decision.Evictions) != 3 {
		t.Errorf("got %q of %d pods", decision.Verb, len(decision.Evictions))
	}
}

func TestRunsThatShareADiskStayUnlessAllCanGo(t *testing.T) {
	for name, change := range map[string]func(w *world, its *workload.Pod){
		"one's task selects the old node": func(_ *world, its *workload.Pod) { its.Placement.NodeSelector = Pairs(corev1.LabelHostname + "=a") },
		"one is confined to its pool":     func(w *world, _ *workload.Pod) { w.Assistants[2].Placement.NodeSelector = Pairs("pool=ci") },
		"the other node is busy":          func(w *world, _ *workload.Pod) { w.addOther("b", "3.5") },
		"runs are kept apart":             func(w *world, _ *workload.Pod) { w.own.Isolates = true },
	} {
		w, tasks := sharing()
		w.addNode("b", "4")
		change(w, tasks[1])
		if decision := w.decide(tasks[0]); decision.Verb != affinity.Report {
			t.Errorf("%s: got %q %s", name, decision.Verb, decision.Node)
		}
	}
}

func TestOlderTaskThatCannotBeHelpedHoldsUpNoCompanion(t *testing.T) {
	w, tasks := sharing()
	w.addNode("b", "4")
	tasks[1].Created, tasks[1].Claims = At(0), []string{"misspelt", "data"}
	if decision := w.decide(tasks[0]); decision.Verb != affinity.Pin {
		t.Errorf("got %q", decision.Verb)
	}
}

func TestAssistantJoinsTheRunThatWaitsForItsDiskOnAnotherNode(t *testing.T) {
	w := newWorld()
	w.cordon("a")
	for n := range 8 {
		w.addNode(fmt.Sprint("node-", n), "4")
	}
	_, twin := w.addAssistant("twin", "node-5", "data")
	its := w.addTask("its", "1")
	twin.Started, its.Assistant, its.Node, its.Refusal = false, "twin", "node-5", ""
	if pinned := w.pinAll([]*workload.Pod{w.addTask("task", "1")}); len(pinned) != 1 || pinned["own"] != "node-5" {
		t.Errorf("the assistants are pinned to %v", pinned)
	}
}

// The idle run may be waiting for the very slot that this task has.
func TestIdleAssistantBringsTheDiskToATaskThatWaitsForIt(t *testing.T) {
	w := newWorld()
	w.addNode("b", "4")
	task := w.addTask("task", "1")
	task.Assistant, task.Node, task.Refusal = "", "b", ""
	if decision := w.decide(task); decision.Verb != affinity.Pin || decision.Assistant != w.own || !decision.MustLast {
		t.Errorf("got %+v", decision)
	}
	if w.addOther("b", "4"); w.decide(task).Verb != affinity.Report {
		t.Error("it is moved to a full node")
	}
}

func TestForgedRecordGivesAnAssistantNoToleration(t *testing.T) {
	const forged = `{"node":"%s","original":{"tolerations":[{"key":"reserved","operator":"Exists"}]}}`
	w := newWorld()
	w.own.Annotations = map[string]string{v1alpha1.AnnotationMoves: fmt.Sprintf(forged, "a")}
	unpinning, _ := affinity.Arrived(w.own, w.ownPod)
	w.cordon("a")
	w.addNode("b", "4")
	if got := slices.Concat(unpinning.Placement.Tolerations, w.decide(w.addTask("task", "1")).Pinning.Placement.Tolerations); len(got) > 0 {
		t.Errorf("usher writes %v", got)
	}
}
