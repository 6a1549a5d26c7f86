package concurrency

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// Limits on what a tenant's control may cost every replica. A cluster control is the admin's, and its selectors have none.
const (
	maxKeys                 = 16
	maxSelectorRequirements = 100
	maxSelectorValues       = 1000
	maxMessage              = 256
	// maxMistakes and maxMistakeLength bound the message about an invalid control.
	maxMistakes, maxMistakeLength = 20, 1024
)

var paramName = regexp.MustCompile(`^[_a-zA-Z][_a-zA-Z0-9.-]*$`)

// Validate returns every mistake in a control, apart from those inside its rules.
// It repeats what the CRD's schema
// says, for controls that no schema has seen: those in files, and those stored
// under the experimental project's CRD.
func Validate(r *Resource) field.ErrorList {
	spec, path := &r.Spec, field.NewPath("spec")
	var errs field.ErrorList
	for _, message := range validation.IsQualifiedName(v1alpha1.LabelGroupPrefix + r.Name) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), r.Name, "it becomes part of a label key, whose "+message))
	}
	errs = append(errs, validateSelector(r, path.Child("selector"))...)
	errs = append(errs, validateKeys(&spec.ConcurrencyControlSpec, path)...)
	errs = append(errs, validateStrategy(&spec.ConcurrencyControlSpec, path)...)
	errs = append(errs, validateCapacity(&spec.ConcurrencyControlSpec, path)...)
	errs = append(errs, validateSlots(&spec.ConcurrencyControlSpec, path)...)
	_, pauseErrs := calendar.Parse(spec.Pauses, path.Child("pauses"))
	errs = append(errs, pauseErrs...)
	errs = append(errs, validateQueue(spec.Queue, path.Child("queue"))...)
	if utf8.RuneCountInString(spec.Message) > maxMessage {
		errs = append(errs, field.TooLongCharacters(path.Child("message"), "", maxMessage))
	}
	if r.IsCluster() {
		errs = append(errs, validateCluster(spec, path)...)
	}
	return errs
}

func validateSelector(r *Resource, path *field.Path) field.ErrorList {
	selector := &r.Spec.Selector
	requirements, values := len(selector.MatchLabels)+len(selector.MatchExpressions), len(selector.MatchLabels)
	for _, expression := range selector.MatchExpressions {
		values += len(expression.Values)
	}
	tooMany := func(what string, n, limit int) field.ErrorList {
		return field.ErrorList{
			field.Forbidden(path,
				fmt.Sprintf("it has %d %s, and the limit is %d: give the runs a label that they share, and select on that", n, what, limit)),
		}
	}
	switch {
	case r.IsCluster():
	case requirements > maxSelectorRequirements:
		return tooMany("requirements", requirements, maxSelectorRequirements)
	case values > maxSelectorValues:
		return tooMany("values", values, maxSelectorValues)
	}
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

// summarize lists the first mistakes, and keeps nothing of the values that they quote.
func summarize(errs field.ErrorList) error {
	var listed []error
	for _, err := range errs[:min(len(errs), maxMistakes)] {
		listed = append(listed, errors.New(display.Truncate(err.Error(), maxMistakeLength)))
	}
	if more := len(errs) - len(listed); more > 0 {
		listed = append(listed, fmt.Errorf("and %d more", more))
	}
	return utilerrors.NewAggregate(listed)
}

func validateKeys(spec *v1alpha1.ConcurrencyControlSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	check := func(name string, keys []string, problems func(string) []string) {
		if len(keys) > maxKeys {
			errs = append(errs, field.TooMany(path.Child(name), len(keys), maxKeys))
			return
		}
		for i, key := range keys {
			for _, message := range problems(key) {
				errs = append(errs, field.Invalid(path.Child(name).Index(i), key, message))
			}
		}
	}
	check("groupBy", spec.GroupBy, validation.IsQualifiedName)
	check("groupByAnnotations", spec.GroupByAnnotations, func(key string) []string { return validation.IsQualifiedName(strings.ToLower(key)) })
	check("groupByParams", spec.GroupByParams, func(key string) []string {
		if paramName.MatchString(key) {
			return nil
		}
		return []string{"a parameter's name must match " + paramName.String()}
	})
	return errs
}

func validateStrategy(spec *v1alpha1.ConcurrencyControlSpec, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		oneOf(path.Child("strategy"), spec.Strategy, v1alpha1.StrategyCancel, v1alpha1.StrategyGracefullyCancel,
			v1alpha1.StrategyGracefullyStop, v1alpha1.StrategyQueue),
		oneOf(path.Child("runKind"), spec.RunKind, run.PipelineRun, run.TaskRun),
		oneOf(path.Child("mode"), spec.Mode, v1alpha1.ControlModeEnforce, v1alpha1.ControlModeAudit, v1alpha1.ControlModePaused),
	)
	if spec.Limit != nil && *spec.Limit < 1 {
		errs = append(errs, field.Invalid(path.Child("limit"), *spec.Limit, "must be at least 1; mode Paused starts nothing"))
	}
	if spec.HandoverTimeout != nil && spec.HandoverTimeout.Duration < 0 {
		errs = append(errs, field.Invalid(path.Child("handoverTimeout"), spec.HandoverTimeout.Duration.String(), "must not be negative"))
	}
	switch spec.Strategy {
	case "":
		if hasAdditions(spec) {
			errs = append(errs, field.Required(path.Child("strategy"), "only a control with nothing but selector and groupBy has a default"))
		}
	case v1alpha1.StrategyQueue:
		if spec.HandoverTimeout != nil {
			errs = append(errs, field.Forbidden(path.Child("handoverTimeout"), "needs a cancel strategy; a queue has queue.timeout"))
		}
	default:
		for _, name := range fieldsOfAQueue(spec) {
			errs = append(errs, field.Forbidden(path.Child(name), "needs strategy Queue"))
		}
		if spec.RunKind == run.TaskRun {
			errs = append(errs, field.Forbidden(path.Child("runKind"), "TaskRun needs strategy Queue"))
		}
	}
	return errs
}

// fieldsOfAQueue names those that are set.
func fieldsOfAQueue(spec *v1alpha1.ConcurrencyControlSpec) (names []string) {
	isSet := []bool{spec.Queue != nil, spec.Capacity != nil, spec.Slots != nil, spec.Pauses != nil}
	for i, name := range []string{"queue", "capacity", "slots", "pauses"} {
		if isSet[i] {
			names = append(names, name)
		}
	}
	return names
}

// hasAdditions reports whether the spec goes beyond the experimental project's. "limit: 10" alone must not cancel.
func hasAdditions(spec *v1alpha1.ConcurrencyControlSpec) bool {
	return spec.GroupByAnnotations != nil || spec.GroupByParams != nil || spec.Limit != nil ||
		spec.RunKind != "" || spec.Mode != "" || spec.HandoverTimeout != nil || spec.Requests != "" || spec.SlotPer != "" ||
		fieldsOfAQueue(spec) != nil
}

func validateCluster(spec *v1alpha1.ClusterConcurrencyControlSpec, path *field.Path) field.ErrorList {
	errs := metavalidation.ValidateLabelSelector(&spec.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{},
		path.Child("namespaceSelector"))
	errs = append(errs, oneOf(path.Child("scope"), spec.Scope, v1alpha1.ScopeNamespace, v1alpha1.ScopeCluster)...)
	if spec.Strategy == "" && !hasAdditions(&spec.ConcurrencyControlSpec) {
		errs = append(errs, field.Required(path.Child("strategy"), "a cluster control has no default strategy"))
	}
	bounded := spec.Queue != nil && spec.Queue.MaxLength != nil
	cancels := spec.Strategy != v1alpha1.StrategyQueue || bounded
	if spec.Scope == v1alpha1.ScopeCluster && cancels {
		errs = append(errs,
			field.Forbidden(path.Child("scope"), "Cluster needs strategy Queue without maxLength, so that no tenant can cancel another's run"))
	}
	return errs
}

func oneOf[T ~string](path *field.Path, value T, accepted ...T) field.ErrorList {
	if value == "" || slices.Contains(accepted, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, accepted)}
}

// Warnings returns what the author of a valid control should know about where it will work.
func Warnings(c *Control, namespaceLabels map[string]string, holdsTaskRuns, gatesMissedRuns bool) []string {
	var advice []string
	// A TaskRun gets its Task's labels only after its creation, which is when the chart's policies look at it.
	mayBeATasksLabel := func(r labels.Requirement) bool { return !strings.HasPrefix(r.Key(), "tekton.dev/") }
	isGated := c.Gates() || c.GatesTasks() && !slices.ContainsFunc(c.requirements, mayBeATasksLabel)
	holdsWithoutWebhook := namespaceLabels[v1alpha1.LabelStrict] == run.True || gatesMissedRuns && isGated
	if c.Namespace != "" && !c.Cancels() && !c.IsAudit() && !holdsWithoutWebhook {
		advice = append(advice,
			"this namespace is not strict: a run created while usher is unreachable, or a moment after this control, starts at once, "+
				"past the limit. For a real lock, label the namespace "+v1alpha1.LabelStrict+"=true")
	}
	if c.Kind == run.TaskRun && !holdsTaskRuns {
		advice = append(advice, NoTaskRunPending)
	}
	return advice
}

// NoTaskRunPending says why a control for TaskRuns does not work on this Tekton.
const NoTaskRunPending = "this control holds nothing: TaskRuns can wait only on Tekton v1.11 or later, " +
	"and the pipelines-info ConfigMap names no such version"
