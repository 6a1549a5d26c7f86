package concurrency

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency/rule"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

const maxResources, maxWeights, maxSlots = 128, 1000, 256

func validateSlots(spec *v1alpha1.ConcurrencyControlSpec, path *field.Path) field.ErrorList {
	errs := oneOf(path.Child("slotPer"), spec.SlotPer, run.PipelineRun, run.TaskRun)
	if spec.SlotPer != "" && spec.RunKind != run.TaskRun {
		errs = append(errs, field.Forbidden(path.Child("slotPer"), "needs runKind TaskRun"))
	}
	path = path.Child("slots")
	switch n := len(spec.Slots); {
	case spec.Slots != nil && n == 0:
		return append(errs, field.Required(path, "name at least one slot; mode Paused starts nothing"))
	case n > maxSlots:
		return append(errs, field.TooMany(path, n, maxSlots))
	case n > 0 && spec.Limit != nil:
		errs = append(errs, field.Forbidden(path, "set either slots or limit: the number of slots is the limit"))
	}
	for i, name := range spec.Slots {
		switch {
		case name == "" || len(validation.IsValidLabelValue(name)) > 0:
			const form = "must have 1 to 63 letters, digits, '-', '_' or '.', and begin and end with a letter or a digit"
			errs = append(errs, field.Invalid(path.Index(i), name, form))
		case slices.Contains(spec.Slots[:i], name):
			errs = append(errs, field.Duplicate(path.Index(i), name))
		}
	}
	return errs
}

func validateCapacity(spec *v1alpha1.ConcurrencyControlSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	switch n := len(spec.Capacity); {
	case spec.Capacity == nil && spec.Requests != "":
		return append(errs, field.Forbidden(path.Child("requests"), "needs a capacity"))
	case spec.Capacity != nil && n == 0:
		return append(errs, field.Required(path.Child("capacity"), "name at least one resource, or leave the field out"))
	case n > maxResources:
		return append(errs, field.TooMany(path.Child("capacity"), n, maxResources))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Capacity)) {
		quantity, at := spec.Capacity[name], path.Child("capacity").Key(display.Printable(name))
		switch amount, err := units.ParseAmount(string(quantity)); {
		case name == "" || len(name) > rule.MaxNameLength || display.Printable(name) != name:
			errs = append(errs, field.Invalid(at, name, "a resource's name must be printable, and have 1 to 63 bytes"))
		case err != nil:
			errs = append(errs, field.Invalid(at, quantity, err.Error()))
		case amount > units.MaxAmount:
			errs = append(errs, field.Invalid(at, quantity, "must be at most "+units.MaxAmount.String()))
		}
	}
	return errs
}

func validateRules(spec *v1alpha1.ConcurrencyControlSpec) field.ErrorList {
	errs := validateRule(field.NewPath("spec", "requests"), rule.Requests, spec.Requests)
	if spec.Queue != nil {
		errs = append(errs, validateRule(field.NewPath("spec", "queue", "priority"), rule.Priority, spec.Queue.Priority)...)
	}
	return errs
}

func validateRule(path *field.Path, kind rule.Kind, source string) field.ErrorList {
	if source == "" {
		return nil
	}
	if err := rule.Check(kind, source); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}

func validateQueue(queue *v1alpha1.QueueSpec, path *field.Path) field.ErrorList {
	if queue == nil {
		return nil
	}
	errs := slices.Concat(
		oneOf(path.Child("order"), queue.Order, v1alpha1.OrderOldestFirst, v1alpha1.OrderNewestFirst, v1alpha1.OrderPriority),
		validateFairShare(queue.FairShare, path.Child("fairShare")),
	)
	if queue.Priority != "" && queue.Order != v1alpha1.OrderPriority {
		errs = append(errs, field.Forbidden(path.Child("priority"), "needs order Priority"))
	}
	if queue.MaxLength != nil && *queue.MaxLength < 0 {
		errs = append(errs, field.Invalid(path.Child("maxLength"), *queue.MaxLength, "must not be negative"))
	}
	if queue.Timeout != nil && queue.Timeout.Duration <= 0 {
		errs = append(errs, field.Invalid(path.Child("timeout"), queue.Timeout.Duration.String(), "must be positive"))
	}
	if queue.ReserveAfter != nil && queue.ReserveAfter.Duration < 0 {
		errs = append(errs, field.Invalid(path.Child("reserveAfter"), queue.ReserveAfter.Duration.String(), "must not be negative"))
	}
	return errs
}

func validateFairShare(share *v1alpha1.FairShare, path *field.Path) field.ErrorList {
	if share == nil {
		return nil
	}
	var errs field.ErrorList
	checkKey := func(name, key string) {
		if problems := validation.IsQualifiedName(key); key != "" && len(problems) > 0 {
			errs = append(errs, field.Invalid(path.Child(name), key, problems[0]))
		}
	}
	checkKey("namespaceLabel", share.NamespaceLabel)
	checkKey("label", share.Label)
	if share.Label != "" && share.NamespaceLabel != "" {
		errs = append(errs, field.Forbidden(path.Child("label"), "set either label or namespaceLabel"))
	}
	if len(share.Weights) > maxWeights {
		return append(errs, field.TooMany(path.Child("weights"), len(share.Weights), maxWeights))
	}
	for _, name := range slices.Sorted(maps.Keys(share.Weights)) {
		switch at := path.Child("weights").Key(display.Printable(name)); {
		case name == "" || len(validation.IsValidLabelValue(name)) > 0:
			errs = append(errs, field.Invalid(at, name, "a share's name is a namespace's name or a label's value"))
		case share.Weights[name] < 1:
			errs = append(errs, field.Invalid(at, share.Weights[name], "must be at least 1"))
		}
	}
	return errs
}
