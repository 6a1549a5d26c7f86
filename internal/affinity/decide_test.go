package affinity_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/affinity"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/workload"
)

// scene changes a world that has the nodes "a" and "b" of 4 CPUs, and a task of 1 CPU. It wants "VERB NODE: a part of the cause".
type scene struct {
	change func(w *world, task *workload.Pod)
	want   string
}

func play(t *testing.T, before func(*world), scenes map[string]scene) {
	t.Helper()
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.addNode("b", "4")
			before(w)
			task := w.addTask("task", "1")
			s.change(w, task)
			decision := w.decide(task)
			step, cause, _ := strings.Cut(s.want, ": ")
			if got := strings.TrimSpace(string(decision.Verb) + " " + decision.Node); got != step || !strings.Contains(decision.Cause, cause) {
				t.Errorf("got %q because %q; want %q", got, decision.Cause, s.want)
			}
			if w.own != nil && w.own.Isolates && strings.Contains(decision.Remedy, "annotate") {
				t.Errorf("the annotation has no effect in this mode: %q", decision.Remedy)
			}
			if (decision.Verb == affinity.Wait) != (decision.Remedy == "") {
				t.Errorf("%q has the remedy %q", decision.Verb, decision.Remedy)
			}
		})
	}
}

func cordoned(w *world) { w.cordon("a") }

func TestWhetherAMoveHelps(t *testing.T) {
	play(t, func(*world) {}, map[string]scene{
		"a cordon": {func(w *world, _ *workload.Pod) { w.cordon("a") }, "Pin b: is cordoned"},
		"a taint":  {func(w *world, _ *workload.Pod) { w.taint("a", "gpu") }, "Pin b: has the taint gpu"},
		"a selector": {func(_ *world, task *workload.Pod) {
			task.Placement.NodeSelector = Pairs(corev1.LabelHostname + "=b")
		}, "Pin b: node selector"},
		"a small node": {func(w *world, task *workload.Pod) { task.Requests = cpus("8"); w.addNode("c", "16") }, "Pin c: too little cpu"},
		"the assistant takes room too": {
			func(w *world, task *workload.Pod) { task.Requests = cpus("4"); w.addNode("c", "5") }, "Pin c: too little cpu",
		},
		"a resource that the node lacks": {func(w *world, task *workload.Pod) {
			task.Requests["example.com/gpu"], w.node("b").Allocatable["example.com/gpu"] = cpus("1")["cpu"], cpus("1")["cpu"]
		}, "Pin b: too little example.com/gpu"},
		"pods that never end": {func(w *world, _ *workload.Pod) { w.addOther("a", "3.5").Lasting = true }, "Pin b: too little cpu"},
		"a busy node is waited for": {
			func(w *world, task *workload.Pod) { w.addOther("a", "3.5"); task.Created = w.Now }, "Report: is busy",
		},
		"but not for long beside an idle one": {func(w *world, _ *workload.Pod) { w.addOther("a", "3.5") }, "Pin b: is busy"},
		"unless that is busy too": {
			func(w *world, _ *workload.Pod) { w.addOther("a", "3.5"); w.addOther("b", "3.5") }, "Report: is busy",
		},
		"or the assistant has just come": {
			func(w *world, _ *workload.Pod) { w.addOther("a", "3.5"); w.ownPod.Created = w.Now }, "Report: is busy",
		},
		"the run's own tasks are no news": {func(w *world, _ *workload.Pod) { start(w.addTask("parallel", "3.5"), "a") }, ""},
		"so is a pod that is evicted":     {func(w *world, task *workload.Pod) { w.addOther("a", "3.5"); task.Preempting = true }, ""},
		"an idle assistant may wait for ever too": {func(w *world, task *workload.Pod) {
			w.addAssistant("idle", "a")
			task.Requests = cpus("3950m")
		}, "Pin b: too little cpu"},
		"the scheduler has yet to look": {func(w *world, task *workload.Pod) { w.cordon("a"); task.Refusal = "" }, ""},
		"a scheduling gate":             {func(w *world, task *workload.Pod) { w.cordon("a"); task.Gated = true }, ""},
		"an unknown reason":             {func(*world, *workload.Pod) {}, "Untie: the scheduler says: no node"},
		"and runs are kept apart":       {func(w *world, _ *workload.Pod) { w.own.Isolates = true }, "Report: the scheduler says: no node"},
		"no node fits":                  {func(_ *world, task *workload.Pod) { task.Requests = cpus("64") }, "Untie: no other node suits"},
		"and it has been untied already": {
			func(_ *world, task *workload.Pod) { task.Assistant, task.Follower = "", "own" }, "Report: finds no node",
		},
		"the assistant has no pod": {func(w *world, _ *workload.Pod) { w.remove(w.ownPod) }, "Untie: has no pod"},
	})
}

func TestWhereTheAssistantGoes(t *testing.T) {
	play(t, cordoned, map[string]scene{
		"to a node with room":              {func(w *world, _ *workload.Pod) { w.addOther("b", "3.5"); w.addNode("c", "2") }, "Pin c"},
		"not to a busy one":                {func(w *world, _ *workload.Pod) { w.addOther("b", "3.5") }, "Untie: is busy"},
		"not to one that is full for good": {func(w *world, _ *workload.Pod) { w.addOther("b", "3.5").Lasting = true }, "Untie"},
		"placeholders give way": {func(w *world, _ *workload.Pod) {
			placeholder := w.addOther("b", "3.5")
			placeholder.Lasting, placeholder.Priority = true, -1
		}, "Pin b"},
		"but not to a task that preempts nothing": {func(w *world, task *workload.Pod) {
			placeholder := w.addOther("b", "3.5")
			placeholder.Lasting, placeholder.Priority, task.NeverPreempts = true, -1, true
		}, "Untie"},
		"also for a device that no node lists, as under DRA": {
			func(_ *world, task *workload.Pod) { task.Requests["example.com/gpu"] = cpus("1")["cpu"] }, "Pin b",
		},
		"to a taint that only the task tolerates": {func(w *world, task *workload.Pod) {
			w.taint("b", "gpu")
			task.Placement.Tolerations = []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
		}, "Pin b"},
		"inside the admin's pool": {func(w *world, _ *workload.Pod) { confine(w); w.addNode("c", "4", "pool=ci") }, "Pin c"},
		"and not out of it":       {func(w *world, _ *workload.Pod) { confine(w) }, "Report: the assistant's own selector"},
		"also while the pool is scaled to zero": {func(w *world, _ *workload.Pod) {
			w.own.Placement.NodeSelector = Pairs("pool=ci")
		}, "Report: the assistant's own selector"},
		"or has every node so far": {func(w *world, task *workload.Pod) {
			confine(w)
			w.node("b").Labels["pool"], task.Requests = "ci", cpus("64")
		}, "Report: the assistant's own selector"},
		"unless the task names another pool": {func(w *world, task *workload.Pod) {
			w.own.Placement.NodeSelector, task.Placement.NodeSelector, w.node("b").Labels["pool"] = Pairs("pool=ci"), Pairs("pool=gpu"), "gpu"
		}, "Pin b"},
		"or asks for what the pool lacks": {func(w *world, task *workload.Pod) {
			confine(w)
			task.Placement.NodeSelector = Pairs(corev1.LabelHostname + "=b")
		}, "Pin b"},
		"a node-local volume stays": {
			func(w *world, _ *workload.Pod) {
				w.limitVolume("example.com/node=a")
				w.node("a").Labels["example.com/node"] = "a"
			},
			"Report: cannot leave its node",
		},
		"so does a host path": {func(w *world, _ *workload.Pod) { w.volume.OnSomeHost = true }, "Report: cannot leave its node"},
		"a zonal one stays in its zone": {func(w *world, _ *workload.Pod) {
			w.limitVolume("zone=east")
			w.addNode("c", "4", "zone=east")
		}, "Pin c"},
		"where an autoscaler may add a node": {func(w *world, _ *workload.Pod) { w.limitVolume("zone=east") }, "Untie: can reach no node"},
		"runs are kept apart": {func(w *world, _ *workload.Pod) {
			w.own.Isolates = true
			w.addAssistant("neighbour", "b")
		}, "Report: runs are kept apart"},
		"also from an untied task": {
			func(w *world, task *workload.Pod) { w.own.Isolates, task.Requests = true, cpus("64") }, "Report: no other node",
		},
	})
}

func confine(w *world) {
	w.own.Placement.NodeSelector, w.node("a").Labels["pool"] = Pairs("pool=ci"), "ci"
}

func TestWhatAMoveWaitsFor(t *testing.T) {
	play(t, cordoned, map[string]scene{
		"a parallel task": {func(w *world, _ *workload.Pod) { start(w.addTask("parallel", "1"), "a") }, ""},
		"the pod of a task that has ended": {func(w *world, _ *workload.Pod) {
			left := w.addTask("left", "1")
			left.Node, w.Abandoned = "a", sets.New(left.UID)
		}, "Report: pod left is left there"},
		"also one without a claim": {func(w *world, _ *workload.Pod) { start(w.addTask("parallel", "1"), "a").Claims = nil }, ""},
		"and one that is stopping": {func(w *world, _ *workload.Pod) { w.stop(start(w.addTask("parallel", "1"), "a"), time.Second) }, ""},
		"another run's task": {
			func(w *world, _ *workload.Pod) { start(w.addTask("stranger", "1"), "a").Assistant = "" }, "Report: pod stranger uses",
		},
		"any other pod": {func(w *world, _ *workload.Pod) { w.addOther("a", "0").Claims = []string{"data"} }, "Report: pod other-0 uses"},
		"the task of a run that shares the claim": {func(w *world, _ *workload.Pod) {
			w.addAssistant("twin", "a", "data")
			start(w.addTask("its", "1"), "a").Assistant = "twin"
		}, "Report: pod its uses"},
		"not a claim of that name in another namespace": {func(w *world, _ *workload.Pod) {
			stranger := w.addOther("a", "0")
			stranger.Namespace, stranger.Claims = "elsewhere", []string{"data"}
		}, "Pin b"},
		"a younger task that can run where it is": {func(w *world, _ *workload.Pod) {
			w.addTask("tolerant", "1").Placement.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}, ""},
		"an older task":                 {func(w *world, _ *workload.Pod) { w.addTask("older", "1").Created = At(0) }, ""},
		"unless no node suits that one": {func(w *world, _ *workload.Pod) { w.addTask("older", "64").Created = At(0) }, "Pin b"},
		"an untying waits for tasks too": {func(w *world, task *workload.Pod) {
			task.Requests = cpus("64")
			start(w.addTask("parallel", "1"), "a")
		}, ""},
		"its last pod to stop": {func(w *world, _ *workload.Pod) { w.stop(w.ownPod, time.Second) }, ""},
		"which is never forced": {
			func(w *world, _ *workload.Pod) { w.stop(w.ownPod, -time.Second) }, "Report: does not stop on node a",
		},
		"a deleted claim would go with it": {func(w *world, _ *workload.Pod) { w.Claims[0].Deleted = At(1) }, "Report: is being deleted"},
	})
}

func TestWaitsOnAWorkspace(t *testing.T) {
	unscheduled := func(w *world, refusal string) { w.ownPod.Node, w.ownPod.Started, w.ownPod.Refusal = "", false, refusal }
	scheduled := func(task *workload.Pod) { task.Node, task.Refusal = "b", "" }
	play(t, func(*world) {}, map[string]scene{
		"no such claim": {func(w *world, _ *workload.Pod) { w.Claims = nil }, "Report: claim data does not exist"},
		"no volume": {func(w *world, _ *workload.Pod) {
			w.Claims[0].Bound = false
			unscheduled(w, "pod has unbound immediate PersistentVolumeClaims")
		}, "Report: has no volume"},
		"a full cluster is not the claim's fault": {func(w *world, _ *workload.Pod) {
			w.Claims[0].Bound = false
			unscheduled(w, "Insufficient cpu")
		}, "Report: cannot be scheduled: Insufficient cpu"},
		"an autoscaler sees the assistant itself": {
			func(w *world, _ *workload.Pod) { w.Nodes = nil; unscheduled(w, "no nodes") }, "Report: no nodes",
		},
		"an assistant that no node takes": {func(w *world, task *workload.Pod) {
			task.Placement.Tolerations = []corev1.Toleration{{Key: "ci", Operator: corev1.TolerationOpExists}}
			w.cordon("a")
			w.taint("b", "ci")
			unscheduled(w, "untolerated taint")
		}, "Pin b: cannot be scheduled"},
		"an assistant whose pool is scaled to zero": {func(w *world, _ *workload.Pod) {
			w.own.Placement.NodeSelector = Pairs("pool=ci")
			w.ownPod.Placement = w.own.Placement
			unscheduled(w, "no match")
		}, "Report: cannot be scheduled"},
		"one pod only": {func(w *world, _ *workload.Pod) { w.Claims[0].AccessModes[0] = corev1.ReadWriteOncePod }, "Report: ReadWriteOncePod"},
		"with no assistant, a local volume": {func(w *world, task *workload.Pod) {
			task.Assistant = ""
			w.cordon("a")
			w.limitVolume(corev1.LabelHostname + "=a")
		}, "Report: cannot leave its node"},
		"with no assistant, a full cluster is not usher's business": {func(_ *world, task *workload.Pod) {
			task.Assistant, task.Requests = "", cpus("64")
		}, ""},
		"the assistant follows a scheduled task": {func(_ *world, task *workload.Pod) { scheduled(task) }, "Pin b: has its claim"},
		"but not where any node can mount the volume": {func(w *world, task *workload.Pod) {
			scheduled(task)
			w.Claims[0].AccessModes[0] = corev1.ReadWriteMany
		}, ""},
		"a Secret that is missing": {func(w *world, task *workload.Pod) {
			scheduled(task)
			task.Assistant, task.Claims, task.HasWorkspace, w.lastEvent = "", nil, true, `secret "token" not found`
		}, `Report: does not mount on node b: secret "token" not found`},
		"another run has the volume attached": {func(w *world, task *workload.Pod) {
			scheduled(task)
			w.ownPod.Node, w.ownPod.Started = "b", false
			w.addAssistant("twin", "a", "data")
			start(w.addTask("its", "1"), "a").Assistant = "twin"
		}, "Report: has its claim data on node a"},
	})
}

func TestMoveIsPinThenEvictAndIsBounded(t *testing.T) {
	w := newWorld()
	task := w.addTask("task", "1")
	for move := range 5 {
		next := w.addNode(fmt.Sprint("node-", move), "4").Name
		w.cordon(w.ownPod.Node)
		w.pin(w.decide(task))

		revision := w.own.Revision
		if w.own.Revision = ""; w.decide(task).Verb != affinity.Wait {
			t.Error("the pod is deleted before Kubernetes has seen the new template")
		}
		w.own.Revision = revision
		if decision := w.decide(task); decision.Verb != affinity.Evict || decision.Node != next || decision.Evictions[0] != w.ownPod {
			t.Fatalf("move %d: got %+v", move, decision)
		}
		w.remove(w.ownPod)
		w.ownPod = start(w.addPodOf(w.own), next)
	}
	w.addNode("last", "4")
	w.cordon(w.ownPod.Node)
	if decision := w.decide(task); decision.Verb != affinity.Report || !strings.Contains(decision.Cause, "after 5 moves") {
		t.Errorf("got %+v", decision)
	}
	if decision := w.decide(w.addTask("younger", "1")); decision.Verb != affinity.Pin {
		t.Errorf("the next task gets %+v", decision)
	}
}

func TestFewNodesAreRead(t *testing.T) {
	w := newWorld()
	for n := range 1000 {
		w.addOther(w.addNode(fmt.Sprint("node-", n), "4").Name, "3.5")
	}
	task := w.addTask("task", "1")
	w.addOther("a", "3.5")
	task.Created = w.Now
	if w.decide(task); !slices.Equal(w.reads, []string{"volume", "a"}) {
		t.Errorf("waiting for a busy node reads %v", w.reads)
	}
	w.reads = nil
	w.cordon("a")
	if decision := w.decide(task); decision.Verb != affinity.Untie || len(w.reads) > 17 {
		t.Errorf("got %q after %d reads", decision.Verb, len(w.reads))
	}
	w.reads, task.Node, task.Refusal, task.Created = nil, "a", "", w.Now
	if w.decide(task); len(w.reads) > 0 {
		t.Errorf("a pod that is starting reads %v", w.reads)
	}
}

func TestNodesThatWereNotReadAreLeftToTheScheduler(t *testing.T) {
	w := newWorld()
	for n := range 100 {
		w.addOther(w.addNode(fmt.Sprint("node-", n), "4").Name, "500m").Lasting = true
	}
	w.cordon("a")
	task := w.addTask("task", "3.7")
	if decision := w.decide(task); decision.Verb != affinity.Untie {
		t.Errorf("with only small nodes: got %q %s", decision.Verb, decision.Node)
	}
	w.addNode("large", "16")
	if decision := w.decide(task); decision.Verb != affinity.Pin || decision.Node != "large" {
		t.Errorf("with a large one: got %q %s", decision.Verb, decision.Node)
	}
}

func TestAssistantLetsGoOfAVolumeThatAScheduledTaskWaitsFor(t *testing.T) {
	w := newWorld()
	w.addNode("b", "4")
	task := w.addTask("task", "1")
	task.Node, task.Refusal = "b", ""
	w.cordon("b")
	w.pin(w.decide(task))
	if decision := w.decide(task); decision.Verb != affinity.Evict {
		t.Errorf("got %q because %q", decision.Verb, decision.Cause)
	}
}

func TestMoveByHandNamesTheNodeByItsLabel(t *testing.T) {
	w := newWorld()
	w.addNode("b.internal", "4").Labels[corev1.LabelHostname] = "b"
	w.cordon("a")
	if remedy := w.decide(w.addTask("task", "1")).Remedy; !strings.Contains(remedy, `"kubernetes.io/hostname":"b"`) {
		t.Errorf("got %s", remedy)
	}
}

func TestMoveByHandSucceedsIfTheRollingUpdateDeletesThePodFirst(t *testing.T) {
	w := newWorld()
	w.addNode("b", "4")
	w.cordon("a")
	if remedy := w.decide(w.addTask("task", "1")).Remedy; !strings.HasSuffix(remedy, "-0 --ignore-not-found") {
		t.Errorf("got %s", remedy)
	}
}
