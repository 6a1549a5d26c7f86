package validators

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/admission"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// Preview counts what an edit would do, or fails soon. It takes nil for the old version of a new control.
type Preview func(ctx context.Context, old, edited *concurrency.Control) (waiting.EditEffect, error)

// Edit warns of what a valid control would do to the current runs, in case that is a slip. It gives counts, and refuses nothing.
func Edit(preview Preview) admission.Step[ControlObject] {
	return func(ctx context.Context, req *admission.Request[ControlObject]) (admission.Result, error) {
		now := time.Now()
		edited := concurrency.CompileStored(&req.Object.Resource, now)
		var (
			old      *concurrency.Control
			warnings []string
		)
		if req.OldObject != nil {
			if changesOnlyMessage(req.OldObject.Spec, req.Object.Spec) {
				return admission.Result{}, nil
			}
			old = concurrency.CompileStored(&req.OldObject.Resource, now)
			warnings = specWarnings(old, edited, req.OldObject.Status, req.Object.Spec.Limit == nil)
		}
		switch effect, err := preview(ctx, old, edited); {
		case err == nil:
			warnings = append(warnings, effectWarnings(effect)...)
		case old != nil && req.OldObject.Status.Waiting > 0:
			warnings = append(warnings, fmt.Sprintf("usher has not worked out what this edit does: it may start or cancel up to %s",
				display.Count(int(req.OldObject.Status.Waiting), "waiting run")))
		}
		return admission.Result{Warnings: warnings}, nil
	}
}

func changesOnlyMessage(old, edited v1alpha1.ClusterConcurrencyControlSpec) bool {
	old.Message = edited.Message
	return equality.Semantic.DeepEqual(old, edited)
}

// specWarnings are those that need no look at the runs.
func specWarnings(old, edited *concurrency.Control, status v1alpha1.ControlStatus, hasDefaultLimit bool) (warnings []string) {
	for _, use := range status.Resources {
		isKept := slices.ContainsFunc(edited.Resources(), func(c scheduler.Capacity) bool { return c.Name == use.Name })
		if !isKept && !edited.IsAudit() {
			warnings = append(warnings, fmt.Sprintf("the capacity no longer has %s, so runs may use any amount of that", use.Name))
		}
	}
	endsPause := old.Mode == v1alpha1.ControlModePaused && edited.Mode == v1alpha1.ControlModeEnforce
	if endsPause && hasDefaultLimit && edited.Limit == 1 && len(edited.Keys()) == 0 {
		where := "in each namespace"
		if edited.Namespace != "" {
			where = "in this namespace"
		} else if edited.SpansNamespaces {
			where = "in all its namespaces together"
		}
		warnings = append(warnings,
			"the control has no limit, which means 1 run at a time "+where+". To end a freeze, delete the control or set mode Audit")
	}
	return warnings
}

func effectWarnings(effect waiting.EditEffect) (warnings []string) {
	if effect.Cancels > 0 {
		warnings = append(warnings, "this edit cancels "+display.Count(effect.Cancels, "run"))
	}
	if effect.Starts > 0 {
		warnings = append(warnings, fmt.Sprintf("this edit lets %s start", display.Count(effect.Starts, "waiting run")))
	}
	if effect.Oversized > 0 {
		warnings = append(warnings, fmt.Sprintf("after this edit %s would ask for more than the whole capacity, and go on waiting",
			display.Count(effect.Oversized, "waiting run")))
	}
	if len(effect.KeysNotFound) > 0 {
		warnings = append(warnings, fmt.Sprintf("none of the control's %s has %s, so they would all share a group",
			display.Count(effect.Runs, "current run"), strings.Join(effect.KeysNotFound, " or ")))
	}
	return warnings
}
