// Package concurrency sets one run against the controls. Package intake makes a ticket of that, for package scheduler.
//
// Compile validates a control, and an Index holds the compiled ones. Assign finds the groups that a run belongs to,
// and Evaluate what it asks of each. Admit turns an assignment into the stamps and the hold of an arriving run, and ValidateUpdate
// protects those afterwards.
package concurrency

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/internal/concurrency/rule"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Resource is a control of either kind, as it is stored. A namespaced one has no cluster fields.
type Resource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   v1alpha1.ClusterConcurrencyControlSpec `json:"spec"`
	Status v1alpha1.ControlStatus                 `json:"status"`
}

// IsCluster reports whether the resource is a ClusterConcurrencyControl.
func (r *Resource) IsCluster() bool { return r.Kind == v1alpha1.KindClusterConcurrencyControl }

const defaultReserveAfter = 5 * time.Minute

// Control is a control with its defaults applied and its selectors compiled.
type Control struct {
	scheduler.Policy

	// Namespace is empty for a cluster control.
	Namespace, Name string
	UID             types.UID
	Generation      int64
	// Problem says why the control is invalid. Such a control governs nothing.
	Problem error

	Kind    run.Kind
	Message string
	// Pause is the current one of the control's pauses, or else the next. Only the controls of Index.At have it.
	Pause calendar.Window
	// PausedByCalendar is true if only that pause has put the control into Paused mode.
	PausedByCalendar bool
	pauses           *pauses

	// requestsRule and priorityRule are sources. A compiled rule is a hundred times as large, and only package rule keeps a few.
	requestsRule, priorityRule string
	reads                      outlineUse

	label, slotAnnotation string
	requirements          labels.Requirements
	namespaces            labels.Selector
	keys                  []Key
}

// Key is one thing that a control groups by.
type Key struct {
	Source KeySource
	Name   string
}

// KeySource is where a grouping key is looked up.
type KeySource string

// The sources of grouping keys.
const (
	FromLabel      KeySource = "label"
	FromAnnotation KeySource = "annotation"
	FromParam      KeySource = "param"
)

func (k Key) String() string { return string(k.Source) + " " + k.Name }

// Compile prepares a control for use. It first saw this generation at now.
func Compile(r *Resource, now time.Time) *Control {
	return compile(r, now, append(Validate(r), validateRules(&r.Spec.ConcurrencyControlSpec)...))
}

// CompileStored is Compile without a look into the rules, which admission has checked. One that it has missed fails for each run.
func CompileStored(r *Resource, now time.Time) *Control { return compile(r, now, Validate(r)) }

func compile(r *Resource, now time.Time, mistakes field.ErrorList) *Control {
	spec := &r.Spec
	queue := ptr.Deref(spec.Queue, v1alpha1.QueueSpec{})
	c := &Control{
		Namespace:      r.Namespace,
		Name:           r.Name,
		UID:            r.UID,
		Generation:     r.Generation,
		Kind:           cmp.Or(spec.RunKind, run.PipelineRun),
		Message:        spec.Message,
		label:          v1alpha1.LabelGroupPrefix + r.Name,
		slotAnnotation: v1alpha1.AnnotationSlotPrefix + r.Name,
		Policy: scheduler.Policy{
			Since:           effectiveSince(r, now),
			Strategy:        cmp.Or(spec.Strategy, v1alpha1.StrategyGracefullyCancel),
			Mode:            cmp.Or(spec.Mode, v1alpha1.ControlModeEnforce),
			Limit:           int(ptr.Deref(spec.Limit, 1)),
			Order:           cmp.Or(queue.Order, v1alpha1.OrderOldestFirst),
			MaxLength:       int(ptr.Deref(queue.MaxLength, scheduler.Unbounded)),
			Timeout:         ptr.Deref(queue.Timeout, metav1.Duration{}).Duration,
			HandoverTimeout: spec.HandoverTimeout,
			FairShare:       queue.FairShare,
			ReserveAfter:    ptr.Deref(queue.ReserveAfter, metav1.Duration{Duration: defaultReserveAfter}).Duration,
			WaitsForQuota:   queue.WaitForQuota,
			Lends:           queue.Lend,
			SlotPerHolder:   spec.SlotPer == run.PipelineRun,
		},
	}
	if r.IsCluster() {
		c.Namespace, c.label, c.slotAnnotation = "", v1alpha1.LabelClusterGroupPrefix+r.Name, v1alpha1.AnnotationClusterSlotPrefix+r.Name
		c.SpansNamespaces = spec.Scope == v1alpha1.ScopeCluster
	}
	c.ID = IDOf(c.Namespace, c.ShortName())
	if len(mistakes) > 0 {
		c.Problem, c.FairShare, c.Message = summarize(mistakes), nil, ""
		return c
	}
	c.keys = slices.Concat(keysFrom(FromLabel, spec.GroupBy), keysFrom(FromAnnotation, spec.GroupByAnnotations),
		keysFrom(FromParam, spec.GroupByParams))
	c.Slots, c.pauses = spec.Slots, pausesOf(spec.Pauses)
	c.Problem = cmp.Or(c.compileSelectors(spec), c.compileDemands(&spec.ConcurrencyControlSpec))
	return c
}

func (c *Control) compileSelectors(spec *v1alpha1.ClusterConcurrencyControlSpec) error {
	selector, err := metav1.LabelSelectorAsSelector(&spec.Selector)
	if err != nil {
		return err
	}
	c.requirements, _ = selector.Requirements()
	c.namespaces, err = metav1.LabelSelectorAsSelector(&spec.NamespaceSelector)
	return err
}

// keysFrom sorts the keys, so that reordering them in a control moves no run.
func keysFrom(source KeySource, names []string) []Key {
	var keys []Key
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		keys = append(keys, Key{Source: source, Name: name})
	}
	return keys
}

// recentEdit is how long after a write its watch event may be expected.
const recentEdit = 5 * time.Second

// effectiveSince errs on the late side: too late misses a cancel, too early makes a wrong one.
func effectiveSince(r *Resource, now time.Time) time.Time {
	if r.Generation <= 1 {
		return r.CreationTimestamp.Time
	}
	if r.Status.ObservedGeneration == r.Generation && r.Status.EffectiveSince != nil {
		return r.Status.EffectiveSince.Time
	}
	var edited time.Time
	for _, entry := range r.ManagedFields {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(edited) {
			edited = entry.Time.Time
		}
	}
	// An edit that only removes a field leaves these times as they were.
	if now.Sub(edited) < recentEdit {
		return edited
	}
	return now.Truncate(time.Second)
}

// Audited returns the control in Audit mode.
func (c *Control) Audited() *Control {
	audited := *c
	audited.Mode = v1alpha1.ControlModeAudit
	return &audited
}

// TombstoneLife is how long a deleted control goes on holding runs.
// "kubectl replace --force" and Argo CD's Force delete a control and create it again.
const TombstoneLife = 5 * time.Second

// Tombstone stands for the control just after its deletion: it holds runs, and starts and cancels none. It is nil if the control held none.
func (c *Control) Tombstone() *Control {
	if c.Problem != nil || c.IsAudit() {
		return nil
	}
	tombstone := *c
	tombstone.Mode, tombstone.Deleted, tombstone.pauses = v1alpha1.ControlModePaused, true, nil
	return &tombstone
}

// Label is the key under which runs carry their group.
func (c *Control) Label() string { return c.label }

// SlotPer is empty unless it is PipelineRun.
func (c *Control) SlotPer() run.Kind {
	if c.SlotPerHolder {
		return run.PipelineRun
	}
	return ""
}

// SlotAnnotation is the key under which runs carry the name of their slot.
func (c *Control) SlotAnnotation() string { return c.slotAnnotation }

// SelectsNamespace reports whether a valid control applies to a namespace with these labels, as far as its namespaceSelector goes.
func (c *Control) SelectsNamespace(namespaceLabels map[string]string) bool {
	return c.namespaces.Matches(labels.Set(namespaceLabels))
}

// ReadsNamespaceLabels reports whether a namespace's labels may decide a run's group or its demand.
func (c *Control) ReadsNamespaceLabels() bool {
	return !c.namespaces.Empty() || c.FairShare != nil && c.FairShare.NamespaceLabel != "" ||
		rule.Names(c.requestsRule+"\n"+c.priorityRule, "namespaceLabels")
}

// Gates reports whether the control keeps a started run at its gate. The chart's policies say the same in CEL.
func (c *Control) Gates() bool { return c.Kind == run.PipelineRun && !c.Cancels() && !c.IsAudit() }

// GatesTasks reports whether the chart's policies refuse the TaskRuns that the control selects, while the webhook cannot hold them.
// A plain limit fails open.
func (c *Control) GatesTasks() bool {
	return c.Kind == run.TaskRun && !c.IsAudit() && (c.SlotPerHolder || c.Slots != nil || c.pauses != nil)
}

// IsUnchangedSince reports whether the control is known to have been as it is now at that time. Since has only the second of an edit.
func (c *Control) IsUnchangedSince(t time.Time) bool {
	if c.Generation <= 1 {
		return !t.Before(c.Since)
	}
	return !t.Before(c.Since.Add(time.Second))
}

// ResourceKind is the kind under which the control is stored.
func (c *Control) ResourceKind() string {
	if c.Namespace == "" {
		return v1alpha1.KindClusterConcurrencyControl
	}
	return v1alpha1.KindConcurrencyControl
}

// ShortName is how kubectl takes the control: cc/NAME or ccc/NAME.
func (c *Control) ShortName() string {
	if c.Namespace == "" {
		return clusterPrefix + c.Name
	}
	return "cc/" + c.Name
}

const clusterPrefix = "ccc/"

// IDOf is the ID of the control that a run in this namespace knows by that short name.
func IDOf(namespace, shortName string) string {
	if strings.HasPrefix(shortName, clusterPrefix) {
		return shortName
	}
	return namespace + "/" + shortName
}

func (c *Control) String() string { return c.ResourceKind() + " " + c.Name }

// CompareControls orders controls by namespace and name.
func CompareControls(a, b *Control) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// UsesPipelineName reports whether the control selects or groups on tekton.dev/pipeline.
func (c *Control) UsesPipelineName() bool {
	return slices.Contains(c.keys, Key{FromLabel, v1alpha1.LabelPipeline}) ||
		slices.ContainsFunc(c.requirements, func(r labels.Requirement) bool { return r.Key() == v1alpha1.LabelPipeline })
}

// Requirements are those of the selector. They must not be changed.
func (c *Control) Requirements() labels.Requirements { return c.requirements }

// Keys are what the control groups by. They must not be changed.
func (c *Control) Keys() []Key { return c.keys }

// Selector is the control's selector in kubectl's notation. Empty selects every run.
func (c *Control) Selector() string { return labels.NewSelector().Add(c.requirements...).String() }
