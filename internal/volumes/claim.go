package volumes

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Protection is the only finalizer that usher ever removes.
const Protection = "kubernetes.io/pvc-protection"

// Claim is usher's view of a PersistentVolumeClaim.
type Claim struct {
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	// Deleted is zero until someone deletes the claim.
	Created, Deleted time.Time
	Owners           []types.UID
	Finalizers       []string
	// Source names the claim or snapshot that this one was cloned or restored from.
	Source string
	Bytes  int64
	Bound  bool
	// Labels are copied from the run, and prove nothing.
	Labels map[string]string
	// ByController is true when a Kubernetes controller, and no user or tool, wrote the claim's spec.
	ByController bool
}

// ClaimOf returns the view of a claim.
func ClaimOf(pvc *corev1.PersistentVolumeClaim) *Claim {
	c := &Claim{
		Namespace:       pvc.Namespace,
		Name:            pvc.Name,
		UID:             pvc.UID,
		ResourceVersion: pvc.ResourceVersion,
		Created:         pvc.CreationTimestamp.Time,
		Finalizers:      pvc.Finalizers,
		Bytes:           max(pvc.Status.Capacity.Storage().Value(), pvc.Spec.Resources.Requests.Storage().Value()),
		Bound:           pvc.Status.Phase == corev1.ClaimBound,
		Labels:          pvc.Labels,
		ByController:    madeByControllerManager(pvc.ManagedFields),
	}
	if pvc.DeletionTimestamp != nil {
		c.Deleted = pvc.DeletionTimestamp.Time
	}
	for _, owner := range pvc.OwnerReferences {
		c.Owners = append(c.Owners, owner.UID)
	}
	if source := pvc.Spec.DataSourceRef; source != nil {
		c.Source = source.Name
	} else if source := pvc.Spec.DataSource; source != nil {
		c.Source = source.Name
	}
	return c
}

// controllerManagers are the field managers of Kubernetes' own controllers: upstream, in k3s and in MicroK8s.
var controllerManagers = []string{"kube-controller-manager", "k3s", "kubelite"}

// madeByControllerManager knows any other distribution's name once the claim is bound, since the same program writes its status.
func madeByControllerManager(entries []metav1.ManagedFieldsEntry) bool {
	writerOf := func(subresource, field string) string {
		for _, entry := range entries {
			if entry.Subresource == subresource && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`)) {
				return entry.Manager
			}
		}
		return ""
	}
	creator, binder := writerOf("", "accessModes"), writerOf("status", "phase")
	return slices.Contains(controllerManagers, creator) || (creator != "" && creator == binder)
}

// Terminating reports whether the claim has been deleted and is waiting on finalizers.
func (c *Claim) Terminating() bool { return !c.Deleted.IsZero() }

// origin is the template that a claim's name points to.
type origin struct {
	run      *run.Run
	template *run.Template
	// viaAssistant is true in the per-run modes, where a StatefulSet creates the claim and gives it no owner.
	viaAssistant bool
}

// origins lists the names that the runs' template claims have in any mode,
// since the mode may have been another when they were made.
func origins(runs []*run.Run) map[string]origin {
	byName := map[string]origin{}
	for _, r := range runs {
		for _, w := range r.Workspaces {
			if w.Template == nil {
				continue
			}
			byName[tekton.ClaimName(w.Template.Name, w.Name, r.UID)] = origin{r, w.Template, false}
			if r.Kind == run.PipelineRun {
				byName[tekton.RunAssistantClaimName(w.Template.Name, w.Name, r.Name, r.UID)] = origin{r, w.Template, true}
			}
		}
	}
	return byName
}

// made tells the claim that Tekton made from a copy that someone restored under its name.
func (o origin) made(c *Claim) bool {
	switch {
	case o.run.Foreign || c.Source != o.template.Source:
		return false
	case o.viaAssistant && c.ByController:
		// A StatefulSet may create its claim again just after Tekton has deleted it.
		return true
	case o.run.Finished() && c.Created.After(o.run.Completed):
		return false
	default:
		// Removing the owner reference is how a user keeps such a claim, until they delete it themselves.
		return o.viaAssistant || c.Terminating() || slices.Contains(c.Owners, o.run.UID)
	}
}

var assistantClaim = regexp.MustCompile(`-[0-9a-f]{10}-affinity-assistant-[0-9a-f]{10}-0$`)

// looksLeaked reports whether everything short of proof says that the claim is a template claim.
func (c *Claim) looksLeaked() bool {
	return len(c.Owners) == 0 && c.Source == "" && c.ByController &&
		assistantClaim.MatchString(c.Name) && strings.HasSuffix(c.Name, tekton.RunAssistantName(c.Labels[v1alpha1.LabelPipelineRun])+"-0")
}

var templateClaim = regexp.MustCompile(`-[0-9a-f]{10}(-0)?$`)

// MayBeFromTemplate is a cheap test that every template claim's name passes.
func MayBeFromTemplate(name string) bool { return templateClaim.MatchString(name) }
