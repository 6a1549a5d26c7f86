// Package volumes decides what becomes of the claims that Tekton makes from a
// run's volumeClaimTemplates.
//
// Deleting data cannot be undone, so everything here defaults to doing nothing:
// a claim is touched only when it is proven to be a run's own (proof.go), and no
// unfinished work names it (uses.go).
package volumes

import (
	"errors"
	"fmt"
	"time"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// Cleanup says when a run's template claims are deleted.
type Cleanup string

// The values of usher.tekton.dev/pvc-cleanup.
const (
	// AsTekton deletes only what Tekton itself promises to.
	AsTekton     Cleanup = ""
	OnCompletion Cleanup = "OnCompletion"
	OnSuccess    Cleanup = "OnSuccess"
	Never        Cleanup = "Never"
)

// Policy is a cleanup and the delay before it.
type Policy struct {
	Cleanup   Cleanup
	Retention time.Duration
}

// ParseCleanup reads a value that a user wrote.
func ParseCleanup(value string) (Cleanup, error) {
	if c := Cleanup(value); c == OnCompletion || c == OnSuccess || c == Never {
		return c, nil
	}
	return Never, fmt.Errorf("%s is %.60q, and must be %s, %s or %s", v1alpha1.AnnotationCleanup, value, OnCompletion, OnSuccess, Never)
}

func parseRetention(value string) (time.Duration, error) {
	retention, err := time.ParseDuration(value)
	if err != nil || retention < 0 {
		return 0, fmt.Errorf("%s is %.60q, and must be a duration in s, m or h, such as 30m or 48h", v1alpha1.AnnotationRetention, value)
	}
	return retention, nil
}

// Surroundings are what a run's policy depends on, besides the run.
type Surroundings struct {
	// Namespace holds the namespace's annotations, over its labels.
	Namespace map[string]string
	// Chart is the admin's default.
	Chart  Policy
	Tekton tekton.Settings
}

// PolicyFor reads each setting from the run, else its namespace, else the chart.
// A misspelt value is an error, and must never fall through to one that deletes.
func (s Surroundings) PolicyFor(annotations map[string]string) (Policy, error) {
	policy := s.Chart
	if err := errors.Join(
		setting(v1alpha1.AnnotationCleanup, annotations, s.Namespace, ParseCleanup, &policy.Cleanup),
		setting(v1alpha1.AnnotationRetention, annotations, s.Namespace, parseRetention, &policy.Retention),
	); err != nil {
		return Policy{Cleanup: Never}, err
	}
	return policy, nil
}

func setting[T any](key string, ofRun, ofNamespace map[string]string, parse func(string) (T, error), into *T) (err error) {
	if value, ok := ofRun[key]; ok {
		*into, err = parse(value)
	} else if value, ok := ofNamespace[key]; ok {
		if *into, err = parse(value); err != nil {
			err = fmt.Errorf("on the namespace, %w", err)
		}
	}
	return err
}

// tektonDeletes reports whether Tekton promises to delete the claim when its run finishes.
func (s Surroundings) tektonDeletes(r *run.Run, viaAssistant bool) bool {
	asksForIt := r.Kind == run.PipelineRun && r.Annotations[v1alpha1.AnnotationAutoCleanup] == run.True
	autoCleans := asksForIt && s.Tekton.AutoCleans() && s.Tekton.Coschedule != tekton.CoscheduleDisabled
	return viaAssistant || autoCleans
}

// deletes reports whether a finished run's claim is to go.
func (s Surroundings) deletes(policy Policy, r *run.Run, viaAssistant bool) bool {
	switch policy.Cleanup {
	case OnCompletion:
		return true
	case OnSuccess:
		return r.Outcome == run.Succeeded
	case AsTekton:
		return s.tektonDeletes(r, viaAssistant)
	default:
		return false
	}
}

func (s Surroundings) willUseAssistant(r *run.Run) bool {
	return r.Kind == run.PipelineRun && s.Tekton.Coschedule.PerRun()
}

// Check judges a run that is being created. The error is a reason to refuse it.
// A child has its parent's annotations, and refusing it would fail that parent.
func (s Surroundings) Check(r *run.Run) (warnings []string, err error) {
	if r.ManagedElsewhere || r.IsChild() {
		return nil, nil
	}
	if _, err := (Surroundings{}).PolicyFor(r.Annotations); err != nil {
		return nil, err
	}
	if !r.HasTemplate() {
		return nil, nil
	}
	policy, err := s.PolicyFor(r.Annotations)
	if err != nil {
		return []string{err.Error() + "; usher will delete none of this run's claims"}, nil //nolint:nilerr // Not the run's mistake.
	}
	keeps := policy.Cleanup == Never || policy.Cleanup == OnSuccess || policy.Retention > 0
	_, asksRetention := r.Annotations[v1alpha1.AnnotationRetention]
	switch {
	case keeps && s.willUseAssistant(r):
		warnings = append(warnings,
			fmt.Sprintf("usher cannot keep this run's claims: with coschedule %s, Tekton deletes them when the run finishes", s.Tekton.Coschedule))
	case keeps && s.tektonDeletes(r, false):
		warnings = append(warnings,
			"usher cannot keep this run's claims: under "+v1alpha1.AnnotationAutoCleanup+", Tekton deletes them when the run finishes")
	case asksRetention && policy.Cleanup == AsTekton:
		warnings = append(warnings, v1alpha1.AnnotationRetention+" has no effect without "+v1alpha1.AnnotationCleanup)
	}
	return warnings, nil
}

// Fate says in words what will become of the template claims of a run that has not started.
func (s Surroundings) Fate(r *run.Run) string {
	if s.tektonDeletes(r, s.willUseAssistant(r)) {
		return "deleted when the run finishes, or with the run"
	}
	policy, _ := s.PolicyFor(r.Annotations) // A misspelt policy keeps the claim, and Check reports it.
	when := "when"
	if policy.Retention > 0 {
		when = policy.Retention.String() + " after"
	}
	switch policy.Cleanup {
	case OnCompletion:
		return "deleted " + when + " the run finishes, or with the run"
	case OnSuccess:
		return "deleted " + when + " the run succeeds; otherwise kept until the run is deleted"
	default:
		return "kept until the run is deleted"
	}
}
