package affinity_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/internal/affinity"
	"github.com/tekton-usher/usher/internal/workload"
)

// model plays the scheduler, the kubelet and the StatefulSet controller, in an order that the test draws.
type model struct {
	*world

	t     *rapid.T
	moves int
}

func (m *model) tasks() []*workload.Pod {
	return slices.DeleteFunc(slices.Clone(m.Pods), func(pod *workload.Pod) bool { return pod.Owner.Kind == "" })
}

// takes is the scheduler's filter, written without usher's.
func (m *model) takes(n *affinity.Node, pod *workload.Pod, beside []*workload.Pod) bool {
	for key, value := range pod.Placement.NodeSelector {
		if n.Labels[key] != value {
			return false
		}
	}
	if pin := pod.Placement.NodeAffinity; pin != nil && pin.NodeSelectorTerms[0].MatchFields[0].Values[0] != n.Name {
		return false
	}
	free := n.Allocatable.Cpu().MilliValue()
	for _, p := range append(beside, pod) {
		free -= p.Requests.Cpu().MilliValue()
	}
	return len(n.Taints) == 0 && free >= 0 && m.reaches(n)
}

func (m *model) reaches(n *affinity.Node) bool {
	if m.volume.Nodes == nil {
		return true
	}
	limit := m.volume.Nodes.NodeSelectorTerms[0].MatchExpressions[0]
	return n.Labels[limit.Key] == limit.Values[0]
}

func (m *model) isOffLimits(n *affinity.Node) bool {
	return m.own.Isolates && slices.ContainsFunc(m.podsOn(n.Name), func(pod *workload.Pod) bool { return pod.PodOfAssistant() == "neighbour" })
}

// advance does the one thing that Kubernetes would do next for a pod, and reports whether there was any.
func (m *model) advance(pod *workload.Pod) bool {
	switch {
	case pod.Stopping():
		m.remove(pod)
		m.ownPod = m.addPodOf(m.own)
		return true
	case !pod.Scheduled():
		for _, n := range m.Nodes {
			isApart := pod.Assistant != "" && m.ownPod.Node != n.Name
			isRepelled := pod == m.ownPod && m.isOffLimits(n)
			if m.takes(n, pod, m.podsOn(n.Name)) && !isApart && !isRepelled {
				pod.Node, pod.Refusal = n.Name, ""
				return true
			}
		}
		isNews := pod.Refusal == ""
		pod.Refusal = "no node"
		return isNews
	case !pod.Started:
		pod.Started = !slices.ContainsFunc(m.Pods, func(p *workload.Pod) bool { return p.Started && len(p.Claims) > 0 && p.Node != pod.Node })
		return pod.Started
	case pod.Owner.Kind != "":
		if m.isOffLimits(m.node(pod.Node)) {
			m.t.Fatalf("%s has run beside another run", pod.Name)
		}
		m.remove(pod)
		return true
	default:
		return false
	}
}

// help takes usher's step for a task, and reports whether there was any.
func (m *model) help(task *workload.Pod) bool {
	switch decision := m.decide(task); decision.Verb {
	case affinity.Pin:
		if !m.reaches(m.node(decision.Node)) {
			m.t.Fatalf("the assistant is pinned to %s, away from its volume", decision.Node)
		}
		m.pin(decision)
	case affinity.Unpin:
		m.pin(decision)
	case affinity.Evict:
		if m.ownPod.Scheduled() && slices.ContainsFunc(m.tasks(), func(pod *workload.Pod) bool { return pod.Node == m.ownPod.Node }) {
			m.t.Fatalf("the assistant leaves %s, where a task is", m.ownPod.Node)
		}
		m.moves++
		m.stop(m.ownPod, 1)
	case affinity.Untie:
		task.Assistant, task.Follower = "", "own"
	default:
		return false
	}
	return true
}

func TestEveryTaskThatCouldRunSomewhereDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{world: newWorld(), t: t}
		one := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
		m.node("a").Labels["zone"] = "east"
		for _, name := range []string{"b", "c", "d"} {
			m.addNode(name, one("2", "4", "16"), "zone="+one("east", "west"), "pool="+one("x", "y"))
		}
		if limit := one("", "", "zone=east", corev1.LabelHostname+"=a"); limit != "" {
			m.limitVolume(limit)
		}
		if node := one("", "a", "a", "b"); node != "" {
			m.cordon(node)
		}
		if m.own.Isolates = rapid.Bool().Draw(t, "isolate"); m.own.Isolates {
			m.addAssistant("neighbour", "c")
		}
		total, hopeless := rapid.IntRange(1, 6).Draw(t, "tasks"), 0
		for n := range total {
			task := m.addTask(fmt.Sprint("task-", n), one("1", "3", "8"))
			if pool := one("", "x", "y"); pool != "" {
				task.Placement.NodeSelector = map[string]string{"pool": pool}
			}
			couldRun := func(n *affinity.Node) bool { return m.takes(n, task, []*workload.Pod{m.ownPod}) && !m.isOffLimits(n) }
			if !slices.ContainsFunc(m.Nodes, couldRun) {
				hopeless++
			}
		}

		for steps := 0; m.step(); steps++ {
			if steps > 1000 {
				t.Fatal("it never comes to rest")
			}
		}
		if left := m.tasks(); len(left) != hopeless || m.moves > total-hopeless {
			t.Fatalf("%d of %d tasks are left, and %d fit nowhere; there were %d moves", len(left), total, hopeless, m.moves)
		}
		if m.own.Placement.NodeAffinity != nil {
			t.Fatal("the assistant stays pinned")
		}
		for _, task := range m.tasks() {
			if decision := m.decide(task); decision.Verb != affinity.Report {
				t.Fatalf("%s waits, and nothing says why: %+v", task.Name, decision)
			}
		}
	})
}

// step does one thing, chosen at random from all that can happen.
func (m *model) step() bool {
	possible := []func() bool{func() bool {
		unpinning, hasArrived := affinity.Arrived(m.own, m.ownPod)
		if hasArrived {
			m.pin(affinity.Decision{Pinning: unpinning})
		}
		return hasArrived
	}}
	for _, pod := range m.Pods {
		possible = append(possible, func() bool { return m.advance(pod) })
	}
	for _, task := range m.tasks() {
		// The controller unties a task only after the scheduler has had time to look at it again.
		possible = append(possible, func() bool { return m.decide(task).Verb != affinity.Untie && m.help(task) })
	}
	order := make([]int, len(possible))
	for i := range order {
		order[i] = i
	}
	return slices.ContainsFunc(rapid.Permutation(order).Draw(m.t, "order"), func(i int) bool { return possible[i]() }) ||
		slices.ContainsFunc(m.tasks(), m.help)
}
