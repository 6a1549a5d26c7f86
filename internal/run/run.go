// Package run is usher's view of a PipelineRun or TaskRun: the few fields that
// its decisions need, read straight from JSON in either API version. The
// webhook, the controller and the command line all see runs through it.
package run

import (
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/units"
)

// Kind is PipelineRun or TaskRun.
type Kind = v1alpha1.RunKind

// The kinds of run.
const (
	PipelineRun = v1alpha1.RunKindPipelineRun
	TaskRun     = v1alpha1.RunKindTaskRun
)

// Status is a run's spec.status: what its users have asked Tekton to do with it.
type Status string

// The values of spec.status.
const (
	StatusNone          Status = ""
	PipelineRunPending  Status = "PipelineRunPending"
	Cancelled           Status = "Cancelled"
	CancelledRunFinally Status = "CancelledRunFinally"
	StoppedRunFinally   Status = "StoppedRunFinally"
	TaskRunPending      Status = "TaskRunPending"
	TaskRunCancelled    Status = "TaskRunCancelled"
)

// Pending reports whether the status keeps a run from starting.
func (s Status) Pending() bool { return s == PipelineRunPending || s == TaskRunPending }

// Graceful reports whether the status ends a run by way of its finally tasks.
func (s Status) Graceful() bool { return s == CancelledRunFinally || s == StoppedRunFinally }

// Abrupt reports whether the status ends a run without starting anything more.
func (s Status) Abrupt() bool { return s == Cancelled || s == TaskRunCancelled }

// Cancels reports whether the status ends a run in any way.
func (s Status) Cancels() bool { return s.Graceful() || s.Abrupt() }

// PendingStatus is the status that keeps a run of the given kind from starting.
func PendingStatus(kind Kind) Status {
	if kind == TaskRun {
		return TaskRunPending
	}
	return PipelineRunPending
}

// CancelStatus is the abrupt cancel for a run of the given kind.
func CancelStatus(kind Kind) Status {
	if kind == TaskRun {
		return TaskRunCancelled
	}
	return Cancelled
}

// Outcome is how a run ended.
type Outcome uint8

// The outcomes. A cancelled or timed-out run has failed.
const (
	Unfinished Outcome = iota
	Succeeded
	Failed
)

// Run is a PipelineRun or a TaskRun. One that came from a cache is shared, and must not be changed.
type Run struct {
	Kind            Kind
	Namespace       string
	Name            string // empty in admission under generateName
	GenerateName    string
	UID             types.UID // empty in admission of a create
	ResourceVersion string
	Labels          map[string]string
	Annotations     map[string]string
	// Parent is the Tekton run that its owner references say has created this one, if any.
	Parent Owner
	// CreatedBy is the request's in admission. Later it is the run's stamp, which is another run's if the webhook has missed this one.
	CreatedBy Creator

	SpecStatus Status
	Ref        *Ref // nil for an inline spec
	Params     Params
	Workspaces []Workspace
	// Defaults are the parameter defaults of the inline spec, or of the one that Tekton stored.
	Defaults Params

	Created, Started, Completed time.Time
	// Timeout is the shortest of the run's timeouts that count from Started, or 0.
	Timeout time.Duration
	// WholeTimeout is the one that finally tasks count towards too. FinallyTimeout counts from their start.
	WholeTimeout, FinallyTimeout time.Duration
	Progress                     Progress
	// Reason and Message are those of the Succeeded condition. Only a failed run has a Message.
	Reason, Message string
	PodName         string
	Outcome         Outcome
	// CancelMark is the condition that usher writes before it sets spec.status to Cancelled, or nil.
	CancelMark *Condition

	// Size is that of the stored run, in bytes of JSON. It is 0 in admission.
	Size int
	// Mentions are of an unfinished run in a cache.
	Mentions Mentions
	// Excess says which limit the manifest is past, if any. The view then lacks what is beyond the limit.
	Excess error

	// IsAbridged is true if a cache has left out parameters that a rule could read.
	IsAbridged bool
	// Resolved is true once Tekton has fetched the definition and merged its labels into the run's.
	Resolved bool
	// HasTasks is true once a PipelineRun's status lists a child.
	HasTasks bool
	// BroughtArrival is true if a client, and not only the webhook, has written the arrival annotation.
	BroughtArrival bool
	// ManagedElsewhere is true when spec.managedBy names another controller than Tekton's.
	ManagedElsewhere bool
	Deleting         bool
	// Orphaning is true while the run is being deleted without its dependents.
	Orphaning bool
}

// Owner names a run in the same namespace.
type Owner struct {
	Kind Kind
	Name string
	UID  types.UID
}

// Ref is a pipelineRef or a taskRef.
type Ref struct {
	Name     string
	Resolver string
	Params   Params
	// Bundle is v1beta1's way to name an image, from before resolvers.
	Bundle string
}

// Workspace is a workspace binding that is backed by a claim. It has a Claim or a Template.
type Workspace struct {
	Name string
	// Claim is the claimName as Tekton will read it, with the run's parameters in place.
	Claim    string
	Template *Template
}

// Template is a volumeClaimTemplate.
type Template struct {
	Name string
	// Source names the claim or snapshot that the template clones, if any.
	Source string
	// Class is nil for the cluster's default storage class.
	Class   *string
	Storage units.Amount
}

// Finished reports whether Tekton has written the run's outcome.
func (r *Run) Finished() bool { return r.Outcome != Unfinished }

// CouldNotCancel reports whether Tekton's cancel has failed, as it always does for a run with child PipelineRuns.
func (r *Run) CouldNotCancel() bool { return r.Reason == "PipelineRunCouldntCancel" }

// StuckCancelling reports whether the run will neither finish nor create another task. A graceful cancel goes on to the finally tasks.
func (r *Run) StuckCancelling() bool { return r.SpecStatus.Abrupt() && r.CouldNotCancel() }

// HasEnded reports whether the run will create no more tasks. Those that it has may still be stopping.
func (r *Run) HasEnded() bool { return r.Finished() || r.Deleting || r.StuckCancelling() }

// HasStarted reports whether Tekton has given the run a start time.
func (r *Run) HasStarted() bool { return !r.Started.IsZero() }

// IsResolving reports whether Tekton last said that the run waits for a remote Pipeline or Task.
func (r *Run) IsResolving() bool {
	return r.Reason == "ResolvingPipelineRef" || r.Reason == "ResolvingTaskRef"
}

// IsChild reports whether another Tekton run created this one.
func (r *Run) IsChild() bool { return r.Parent.Kind != "" }

var laterShardSuffix = regexp.MustCompile(`-[1-9]\d*$`)

// IsLaterShard reports whether the run is part of a matrix, and not its first part. Only its name tells.
// Tekton gives up a matrix at a shard that is refused, and takes the earlier ones for all. So usher never refuses such a run.
// The chart says the same in CEL.
func (r *Run) IsLaterShard() bool {
	const hashedLength = 63 // Of a name that Tekton has had to shorten.
	task := "-" + r.Labels[v1alpha1.LabelPipelineTask]
	isWholeTask := r.Name == r.Parent.Name+task || len(r.Name) == hashedLength && strings.HasSuffix(r.Name, task)
	return r.Parent.Kind == PipelineRun && laterShardSuffix.MatchString(r.Name) && !isWholeTask
}

// IsFirstShard may also be true of a task without a matrix, whose own name ends in the same way.
func (r *Run) IsFirstShard() bool {
	return r.Parent.Kind == PipelineRun && strings.HasSuffix(r.Name, "-0")
}

// AsOwner is how the run's children refer to it.
func (r *Run) AsOwner() Owner { return Owner{Kind: r.Kind, Name: r.Name, UID: r.UID} }

// Key is the run's namespace and name.
func (r *Run) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// HasTemplate reports whether any workspace has a volumeClaimTemplate.
func (r *Run) HasTemplate() bool {
	for _, w := range r.Workspaces {
		if w.Template != nil {
			return true
		}
	}
	return false
}
