package concurrency

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

// MaxControls bounds the labels on a run and the work of each pass of the scheduler.
const MaxControls = 32

// itsCreator is who has asked to cancel a run that is created so.
const itsCreator = "its creator"

// Admission is the decision about an arriving run.
type Admission struct {
	Change     run.Change
	Assignment Assignment
	Warnings   []string
	// Refusal is set when the run is beyond a stated limit.
	Refusal string
}

// Admit decides the stamps and the hold of a run that is being created, or started by the
// creator that made it Pending. Whatever stamps it brings are from another run, or from an earlier
// pass of this very decision, so they are cleared first.
func Admit(r *run.Run, facts Facts, index *Index, now time.Time) Admission {
	var a Admission
	if r.ManagedElsewhere {
		return a
	}
	fresh := r
	if a.Change = clearStamps(r, index); !a.Change.IsZero() {
		fresh = r.Clone()
		a.Change.Apply(fresh)
	}
	if r.CreatedBy != "" && index.needsCreator(r) {
		a.Change.SetAnnotation(v1alpha1.AnnotationCreatedBy, string(r.CreatedBy))
	}
	if hasOnlyItsParentsGroups(r) {
		facts.Above = keptMemberships(fresh, nil, facts, index)
	}
	a.Assignment = Assign(fresh, facts, index)
	governed := a.Assignment.Governed()

	// Even a run that no control selects yet needs its place in the order, for
	// a control that this replica has not seen, or a label that comes later.
	if isRoot := r.Kind == run.PipelineRun && !r.IsChild(); governed || isRoot {
		a.Change.SetAnnotation(v1alpha1.AnnotationArrived, run.ArrivalStamp(now))
	}
	if !governed {
		a.Change.OpenGate(r)
		return a
	}
	if n := a.Assignment.controls(); n > MaxControls && !r.IsChild() {
		a.Refusal = fmt.Sprintf("%d concurrency controls select this run, and the limit is %d: narrow their selectors", n, MaxControls)
		return a
	}
	stampGroups(&a.Change, a.Assignment.Memberships)
	if _, labelled := r.Labels[v1alpha1.LabelPipeline]; !labelled && r.Kind == run.PipelineRun {
		if name := definitionName(fresh, facts); isLabelValue(name) {
			a.Change.SetLabel(v1alpha1.LabelPipeline, name)
		}
	}
	hold(&a.Change, fresh)
	if _, err := PriorityOf(r); err != nil {
		a.Warnings = append(a.Warnings, err.Error())
	}
	readsRequests := func(m Membership) bool { return len(m.Control.Resources()) > 0 && m.Control.requestsRule == "" }
	if slices.ContainsFunc(a.Assignment.Memberships, readsRequests) {
		_, mistakes := annotatedRequests(futureAnnotations(r, facts))
		a.Warnings = append(a.Warnings, mistakes...)
	}
	return a
}

// hasOnlyItsParentsGroups is true of a child pipeline as Tekton has made it. Once an earlier pass has found it governed,
// some of its group labels are its own. It is then held, and the controller sorts them out.
func hasOnlyItsParentsGroups(r *run.Run) bool {
	isStamped := run.Creator(r.Annotations[v1alpha1.AnnotationCreatedBy]) == r.CreatedBy
	wasGoverned := isStamped && r.Annotations[v1alpha1.AnnotationArrived] != ""
	return r.Kind == run.PipelineRun && r.IsTektonsChild() && !wasGoverned
}

func hold(change *run.Change, r *run.Run) {
	switch {
	case r.SpecStatus == run.StatusNone:
		if isCreatedForKueue(r) {
			change.SetAnnotation(v1alpha1.AnnotationHeldAtCreation, run.True)
		}
	case r.SpecStatus.Graceful():
		// A copy of a superseded run is created so. Its finally tasks would go past the limit.
		change.SetAnnotation(v1alpha1.AnnotationCancelRequestedBy, itsCreator)
	case !r.Cancelling():
		return
	}
	change.SetLabel(v1alpha1.LabelHeld, run.True)
	change.SetStatus(run.PendingStatus(r.Kind))
}

func clearStamps(r *run.Run, index *Index) run.Change {
	var change run.Change
	for key := range r.Labels {
		if run.IsStampLabel(key) && !inherited(r, key, index) {
			change.DropLabel(key)
		}
	}
	for key := range r.Annotations {
		// The gate's policies read a child's annotation after this.
		isParentsGate := key == v1alpha1.AnnotationGate && r.IsChild()
		isForged := r.UID == "" && !r.IsTektonsChild() && !r.IsCustomTasksChild()
		isParentsSlot := run.IsSlotAnnotation(key) && inherited(r, key, index) && !isForged
		isStamp := run.IsStampAnnotation(key) && key != v1alpha1.AnnotationAffinityPlan && !isParentsGate && !isParentsSlot
		if isStamp || run.IsWaitingAnnotation(key) {
			change.DropAnnotation(key)
		}
	}
	switch _, isRequested := r.Annotations[v1alpha1.AnnotationCancelRequestedBy]; {
	case !isRequested || r.UID != "":
	case r.SpecStatus.Pending():
		change.SetAnnotation(v1alpha1.AnnotationCancelRequestedBy, itsCreator)
	default: // A rerun drops its original's spec.status, and so its cancel.
		change.DropAnnotation(v1alpha1.AnnotationCancelRequestedBy)
	}
	if hasOwnHold(r) {
		change.SetStatus(run.StatusNone)
	}
	return change
}

// inherited reports whether key is a group label or a slot annotation of a PipelineRun above this run.
// Passed down to the pods, the label ties them to their slot even after that run is deleted.
func inherited(r *run.Run, key string, index *Index) bool {
	if !r.IsChild() || !run.IsGroupLabel(key) && !run.IsSlotAnnotation(key) {
		return false
	}
	control := index.ForStamp(r.Namespace, key)
	return control == nil || control.Kind == run.PipelineRun
}

func stampGroups(change *run.Change, memberships []Membership) {
	for _, membership := range memberships {
		if !membership.Control.IsAudit() {
			change.SetLabel(membership.Control.label, membership.Hash)
		}
	}
}

// PriorityOf reads the run's priority. One that is not an integer is 0, with an error that says so.
func PriorityOf(r *run.Run) (int64, error) {
	value, ok := r.Annotations[v1alpha1.AnnotationPriority]
	if !ok {
		return 0, nil
	}
	priority, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("annotation %s is %.40q, which is not an integer: the run has priority 0", v1alpha1.AnnotationPriority, value)
	}
	return priority, nil
}

// Release lets a held run start, or go on from its gate.
func Release(r *run.Run) run.Change {
	var change run.Change
	change.DropLabel(v1alpha1.LabelHeld)
	change.SetLabel(v1alpha1.LabelReleased, run.True)
	change.DropWaitingLine()
	change.OpenGate(r)
	change.SetStatus(run.StatusNone)
	return change
}

// ReleaseInto is Release that also brings the group labels up to date: they record the slots that the run was started in.
func ReleaseInto(r *run.Run, assignment Assignment, index *Index) run.Change {
	change := Release(r)
	for key := range r.Labels {
		if run.IsGroupLabel(key) && (r.Kind == run.PipelineRun || !inherited(r, key, index)) {
			change.DropLabel(key)
		}
	}
	stampGroups(&change, slices.Concat(assignment.Above, assignment.Memberships))
	return change
}

// LateLabels are those that admission would have stamped on a held run, had it known the run's definition.
func LateLabels(r *run.Run, assignment Assignment, facts Facts) map[string]string {
	if !r.Held() || !definition.IsRemote(r) || assignment.LacksDefinition {
		return nil
	}
	late := map[string]string{}
	for _, membership := range assignment.Memberships {
		if _, isStamped := r.Labels[membership.Control.label]; !isStamped && !membership.Control.IsAudit() {
			late[membership.Control.label] = membership.Hash
		}
	}
	name := definitionName(r, facts)
	current, isLabelled := r.Labels[v1alpha1.LabelPipeline]
	isPlaceholder := current == r.Name && current != name && facts.Tekton.LetsOthersRelabel()
	if r.Kind == run.PipelineRun && isLabelValue(name) && (!isLabelled || isPlaceholder) {
		late[v1alpha1.LabelPipeline] = name
	}
	return late
}

func isLabelValue(name string) bool {
	return name != "" && len(validation.IsValidLabelValue(name)) == 0
}

// ReleasedPast returns the short names of the controls that a held run need not wait for.
func ReleasedPast(r *run.Run) []string {
	return strings.FieldsFunc(r.Annotations[v1alpha1.AnnotationReleasedPast], func(c rune) bool { return c == ',' })
}

// ReleasePast adds controls to those. The run stays held, for its other controls.
func ReleasePast(r *run.Run, shortNames []string) run.Change {
	var change run.Change
	all := slices.Compact(slices.Sorted(slices.Values(append(ReleasedPast(r), shortNames...))))
	change.SetAnnotation(v1alpha1.AnnotationReleasedPast, strings.Join(all, ","))
	return change
}

// PutFirst has a run, and the tasks and children that it has or will have, go before all others that wait.
func PutFirst(r *run.Run, now time.Time, who string) run.Change {
	var change run.Change
	change.SetAnnotation(v1alpha1.AnnotationPutFirst, run.PutFirstStamp(times.Latest(now, r.Created), who)) // This clock may be behind.
	return change
}
