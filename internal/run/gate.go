package run

import (
	"slices"
	"strings"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// A run that has started cannot be made Pending. But the API server can refuse its tasks, which Tekton then tries to create again.
// That is the gate: the chart's admission policies in gate.yaml read the annotation v1alpha1.AnnotationGate, which a task inherits
// from its PipelineRun. The value names that run. A run that has waited is named by its UID, so its copy gains nothing.
// A run that the webhook lets through at its creation has no UID yet, and is named by its name or generateName.
//
//	open:ID,...   the run may create tasks
//	closed:UID    it may not
//	anything else usher has not seen the run, and it may create tasks unless a Queue control selects it

const (
	gateOpen   = "open:"
	gateClosed = "closed:"
	// The API server makes a name from at most maxPrefix characters of generateName, and generatedSuffix random ones.
	maxPrefix, generatedSuffix = 58, 5
)

// gateID names the run as precisely as is possible yet. In the admission of a create it has no UID, and may have no name.
func (r *Run) gateID() string {
	switch {
	case r.UID != "":
		return string(r.UID)
	case r.Name != "":
		return r.Name
	default:
		return r.GenerateName[:min(len(r.GenerateName), maxPrefix)] + "*"
	}
}

// openGateID returns the ID by which the run's annotation opens the gate for owner, or "" if it does not.
func (r *Run) openGateID(owner Owner) string {
	list, isOpen := strings.CutPrefix(r.Annotations[v1alpha1.AnnotationGate], gateOpen)
	if !isOpen {
		return ""
	}
	names := []string{string(owner.UID), owner.Name, owner.Name[:max(len(owner.Name)-generatedSuffix, 0)] + "*"}
	for id := range strings.SplitSeq(list, ",") {
		if slices.Contains(names, id) {
			return id
		}
	}
	return ""
}

// GateIsOpen reports whether usher has let this very run create tasks.
func (r *Run) GateIsOpen() bool { return r.openGateID(r.AsOwner()) != "" }

// GateIsOpenByUID is GateIsOpen, but false where the annotation could have come with a copy.
func (r *Run) GateIsOpenByUID() bool {
	return r.UID != "" && r.openGateID(r.AsOwner()) == string(r.UID)
}

// GateIsClosed reports whether usher keeps this very run from creating tasks.
func (r *Run) GateIsClosed() bool { return r.isClosedFor(r.AsOwner()) }

func (r *Run) isClosedFor(owner Owner) bool {
	uid, isClosed := strings.CutPrefix(r.Annotations[v1alpha1.AnnotationGate], gateClosed)
	return isClosed && uid == string(owner.UID) && uid != ""
}

// IsBeforeGate reports whether Tekton is free to start the run, which has neither a task nor an open gate.
func (r *Run) IsBeforeGate() bool {
	return r.Kind == PipelineRun && !r.SpecStatus.Pending() && !r.HasTasks && !r.Finished() && !r.GateIsOpen()
}

// OpenGate lets a PipelineRun create tasks. A child keeps what its parent's gate said, since its own create has to pass that.
func (c *Change) OpenGate(r *Run) {
	ids := r.gateID()
	if r.IsChild() && r.UID == "" {
		if r.isClosedFor(r.Parent) {
			return
		}
		ids = strings.TrimPrefix(r.openGateID(r.Parent)+","+ids, ",")
	}
	if r.Kind == PipelineRun {
		c.SetAnnotation(v1alpha1.AnnotationGate, gateOpen+ids)
	}
}

// CloseGate keeps a stored PipelineRun from creating tasks.
func (c *Change) CloseGate(r *Run) {
	c.SetAnnotation(v1alpha1.AnnotationGate, gateClosed+string(r.UID))
}
