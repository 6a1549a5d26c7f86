package affinity_test

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/workload"
)

// midMove has an assistant that has left the cordoned node "a", and whose new pod is pinned to "b" and not yet scheduled.
func midMove() (w *world, task *workload.Pod) {
	w = newWorld()
	w.addNode("b", "4")
	w.cordon("a")
	task = w.addTask("task", "1")
	w.pin(w.decide(task))
	w.remove(w.ownPod)
	w.ownPod = w.addPodOf(w.own)
	w.ownPod.Created, w.ownPod.Refusal = w.Now, "no node"
	return w, task
}

func TestPinThatStrandsTheAssistantIsUndone(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(w *world)
		want   affinity.Verb
	}{
		"the scheduler may yet take it": {func(*world) {}, affinity.Report},
		"its node is cordoned too":      {func(w *world) { w.own.Isolates = true; w.cordon("b") }, affinity.Unpin},
		"it is refused for long":        {func(w *world) { w.Now = w.Now.Add(time.Minute) }, affinity.Unpin},
		"its node has filled up":        {func(w *world) { w.addOther("b", "4") }, affinity.Unpin},
	} {
		t.Run(name, func(t *testing.T) {
			w, task := midMove()
			tc.change(w)
			decision := w.decide(task)
			if decision.Verb != tc.want {
				t.Fatalf("got %q because %q; want %q", decision.Verb, decision.Cause, tc.want)
			}
			if decision.Verb == affinity.Report {
				return
			}
			w.pin(decision)
			if next := w.decide(task); next.Verb != affinity.Evict || w.own.Placement.NodeAffinity != nil {
				t.Errorf("then got %q, with the placement %+v", next.Verb, w.own.Placement)
			}
		})
	}
}

func TestNodeThatRefusedTheAssistantIsTriedLast(t *testing.T) {
	for _, other := range []string{"c", "d", "e", "f"} {
		w, task := midMove()
		w.Now = w.Now.Add(time.Minute)
		w.pin(w.decide(task))
		w.remove(w.ownPod)
		w.ownPod = start(w.addPodOf(w.own), "a")
		w.addNode(other, "4")
		if decision := w.decide(task); decision.Node != other {
			t.Errorf("got %q %s; want %s", decision.Verb, decision.Node, other)
		}
	}
}
