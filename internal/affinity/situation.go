package affinity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// Patience is how long a task may wait before that is worth reporting.
	Patience = time.Minute
	// mountPatience is how long a pod may take to start before its Events are read.
	mountPatience = Patience / 2
	// maxInspected bounds the nodes whose pods are read for one decision.
	maxInspected = 16
)

// Situation is what bears on the task pods of one namespace that have not started.
type Situation struct {
	Now   time.Time
	Nodes []*Node
	// Pods are the namespace's unfinished pods of tasks and of assistants.
	Pods       []*workload.Pod
	Assistants []*workload.Assistant
	Claims     []*volumes.Claim
	// Abandoned are the pods whose task has ended without them.
	Abandoned sets.Set[types.UID]
	// HasSlot are the pods of the tasks that a control has let start.
	HasSlot sets.Set[types.UID]
	// AtGate and HasHeldTask name the assistants whose runs wait for a slot: at their gates, or for one of their tasks.
	AtGate, HasHeldTask sets.Set[string]

	// Volumes are by the name of their claim. Examine fills them in.
	Volumes map[string]*Volume
	// PodsOn has every unfinished pod of some nodes. Any other node counts as empty. Examine fills it in.
	PodsOn map[string][]*workload.Pod
	// MountFailure is what keeps the volumes of the pod in question from being mounted. Examine fills it in.
	MountFailure string
}

// Reader reads what is too much to keep for a whole cluster.
type Reader interface {
	GetVolume(ctx context.Context, name string) (*Volume, error)
	ListPodsOn(ctx context.Context, node string) ([]*workload.Pod, error)
	// GetMountFailure returns the pod's last Event, if that says that a volume cannot be attached or mounted.
	GetMountFailure(ctx context.Context, pod *workload.Pod) (string, error)
}

// IsWaiting reports whether the pod is a task's that has not started, and that may be waiting for an assistant or a workspace.
func IsWaiting(pod *workload.Pod) bool {
	hasTies := pod.AnyAssistant() != "" || len(pod.Claims) > 0 || pod.HasWorkspace
	isOutOfPlay := pod.Started || pod.Finished || pod.Stopping() || pod.Gated
	return pod.Owner.Kind == run.TaskRun && hasTies && !isOutOfPlay
}

// IsWanted reports whether the pod's TaskRun still needs it to run.
func IsWanted(pod *workload.Pod, task *run.Run) bool {
	isEnding := task.Finished() || task.Deleting || task.SpecStatus.Cancels()
	return pod.Owner.UID == task.UID && !task.ManagedElsewhere && !isEnding
}

// Examine is Decide with the reads that it needs.
// It takes a node for empty until a decision rests on it, then reads its pods and decides again.
func Examine(ctx context.Context, s Situation, pod *workload.Pod, reader Reader) (_ Decision, err error) {
	s.Volumes, s.PodsOn = map[string]*Volume{}, map[string][]*workload.Pod{}
	if pod.Scheduled() && IsWaiting(pod) && s.Now.Sub(pod.Created) >= mountPatience {
		s.MountFailure, err = reader.GetMountFailure(ctx, pod)
		if err != nil {
			return Decision{}, fmt.Errorf("reading the Events of pod %s: %w", pod.Name, err)
		}
	}
	if pod.Refusal == "" && Decide(s, pod).Verb == Wait {
		return Decision{}, nil // A pod that is simply on its way costs no request.
	}
	names := s.claimsInPlay(pod)
	for _, claim := range s.Claims {
		if claim.Bound && slices.Contains(names, claim.Name) {
			volume, err := reader.GetVolume(ctx, claim.Volume)
			if err != nil {
				return Decision{}, fmt.Errorf("reading the volume of claim %s: %w", claim.Name, err)
			}
			s.Volumes[claim.Name] = volume
		}
	}
	for {
		decision := Decide(s, pod)
		if len(decision.Unread) == 0 {
			return decision, nil
		}
		for _, node := range decision.Unread {
			pods, err := reader.ListPodsOn(ctx, node)
			if err != nil {
				return Decision{}, fmt.Errorf("reading the pods of node %s: %w", node, err)
			}
			s.PodsOn[node] = pods
		}
	}
}

// claimsInPlay are those of the pod, of its assistant, of the other tasks that wait for that,
// and of the assistants that share one or may have to give way.
func (s *Situation) claimsInPlay(pod *workload.Pod) []string {
	names := slices.Clone(pod.Claims)
	if a := s.assistantNamed(pod.AnyAssistant()); a != nil {
		names = append(names, a.Claims...)
		for _, sibling := range s.tasksOf(a.Name) {
			names = append(names, sibling.Claims...)
		}
	}
	for _, a := range s.Assistants {
		mayGiveWay := a.Isolates && s.HasSlot.Has(pod.UID) && s.HasHeldTask.Has(a.Name)
		if mayGiveWay || slices.ContainsFunc(a.Claims, func(claim string) bool { return slices.Contains(names, claim) }) {
			names = append(names, a.Claims...)
		}
	}
	return names
}

func find[T any](among []*T, isIt func(*T) bool) *T {
	if i := slices.IndexFunc(among, isIt); i >= 0 {
		return among[i]
	}
	return nil
}

func (s *Situation) assistantNamed(name string) *workload.Assistant {
	return find(s.Assistants, func(a *workload.Assistant) bool { return a.Name == name && !a.Deleting })
}

func (s *Situation) node(name string) *Node {
	return find(s.Nodes, func(n *Node) bool { return n.Name == name })
}

func (s *Situation) claim(name string) *volumes.Claim {
	return find(s.Claims, func(c *volumes.Claim) bool { return c.Name == name })
}

// isDisk reports whether only one node at a time can mount the claim.
func (s *Situation) isDisk(name string) bool {
	c := s.claim(name)
	return c != nil && !slices.Contains(c.AccessModes, corev1.ReadWriteMany) && !slices.Contains(c.AccessModes, corev1.ReadOnlyMany)
}

// tasksOf returns the task pods of an assistant, oldest first.
func (s *Situation) tasksOf(assistant string) []*workload.Pod {
	tasks := slices.DeleteFunc(slices.Clone(s.Pods), func(pod *workload.Pod) bool { return pod.AnyAssistant() != assistant })
	slices.SortFunc(tasks, compareAge)
	return tasks
}

func compareAge(a, b *workload.Pod) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}
