package affinity

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/workload"
)

// record is kept on an assistant that usher has moved, so that a new leader carries on where the last one stopped.
type record struct {
	// Node is where the assistant is pinned. It is empty once the move is over.
	Node string `json:"node"`
	// Refused are the nodes that did not take the assistant when it was pinned to them.
	Refused []string `json:"refused,omitempty"`
	// Moves are counted by TaskRun.
	Moves map[string]int `json:"moves"`
	// Original is the placement that Tekton gave it.
	Original workload.Placement `json:"original"`
}

// recordOf takes a damaged record for none. The chart's policy usher-move-records keeps tenants from writing one.
func recordOf(a *workload.Assistant) record {
	var stored record
	if json.Unmarshal([]byte(a.Annotations[v1alpha1.AnnotationMoves]), &stored) != nil {
		return record{Original: a.Placement}
	}
	// A pin only adds tolerations. One that the template lacks was never the assistant's, and a policy may deny it to the tenant.
	stored.Original.Tolerations = filter(stored.Original.Tolerations, func(t corev1.Toleration) bool {
		return slices.ContainsFunc(a.Placement.Tolerations, func(own corev1.Toleration) bool { return equality.Semantic.DeepEqual(own, t) })
	})
	return stored
}

// Pinning ties an assistant's pod template to one node, or frees it again.
type Pinning struct {
	Placement workload.Placement
	// Record is the new value of v1alpha1.AnnotationMoves.
	Record string
}

func (r record) pinning(task *workload.Pod, node string) Pinning {
	moves := map[string]int{}
	maps.Copy(moves, r.Moves)
	moves[task.Owner.Name]++
	r.Node, r.Moves = node, moves

	tolerations := slices.Clone(r.Original.Tolerations)
	for _, toleration := range task.Placement.Tolerations {
		if !slices.ContainsFunc(tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&toleration) }) {
			tolerations = append(tolerations, toleration)
		}
	}
	byName := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	onNode := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{byName}}}}
	return Pinning{Placement: workload.Placement{NodeAffinity: onNode, Tolerations: tolerations}, Record: r.encode()}
}

func (r record) unpinning() Pinning {
	r.Node = ""
	return Pinning{Placement: r.Original, Record: r.encode()}
}

func (r record) encode() string {
	encoded, _ := json.Marshal(r) // These types cannot fail.
	return string(encoded)
}

// Arrived returns what frees an assistant whose move is over. Left pinned, it could not outlive its node.
func Arrived(a *workload.Assistant, own *workload.Pod) (unpinning Pinning, hasArrived bool) {
	r := recordOf(a)
	return r.unpinning(), own.Scheduled() && own.Node == r.Node && a.IsCurrent(own)
}

// Patch applies the pinning to an assistant that has not changed. Its claims and its pod anti-affinity stay as they are.
func (p Pinning) Patch(a *workload.Assistant) []patch.Op {
	const podSpec = "/spec/template/spec"
	// These types cannot fail.
	affinity, _ := json.Marshal(corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: p.Placement.NodeAffinity})
	nodeSelector, _ := json.Marshal(p.Placement.NodeSelector)
	tolerations, _ := json.Marshal(p.Placement.Tolerations)

	ops := []patch.Op{patch.IfUnchanged(a.ResourceVersion)}
	if a.Annotations == nil {
		ops = append(ops, patch.AddJSON(run.AnnotationsPath, patch.EmptyObject))
	}
	return append(ops,
		patch.Add(patch.Member(run.AnnotationsPath, v1alpha1.AnnotationMoves), p.Record),
		// A rolling update would replace the pod without usher's last look, and would never replace one that is Pending.
		patch.AddJSON("/spec/updateStrategy", []byte(`{"type":"OnDelete"}`)),
		patch.AddJSON(podSpec+"/nodeSelector", nodeSelector),
		patch.AddJSON(podSpec+"/affinity/nodeAffinity", affinity),
		patch.AddJSON(podSpec+"/tolerations", tolerations),
	)
}
