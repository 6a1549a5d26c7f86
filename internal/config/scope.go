package config

import (
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Scope repeats the selectors of the webhook rules, so that the controller
// leaves alone whatever admission does. The zero value covers everything.
type Scope struct {
	PipelineRuns Rule `json:"pipelineRuns"`
	TaskRuns     Rule `json:"taskRuns"`
	Requests     Rule `json:"resolutionRequests"`
}

func (s *Scope) parse(value string) error { return json.Unmarshal([]byte(value), s) }

// For is the rule for a kind of run.
func (s *Scope) For(kind run.Kind) Rule {
	if kind == run.TaskRun {
		return s.TaskRuns
	}
	return s.PipelineRuns
}

// Holds reports whether usher governs a run with these labels, in a namespace with those.
// Claims and affinity assistants are looked after even where the hook is disabled, since that needs no admission.
func (s *Scope) Holds(kind run.Kind, namespaceLabels, runLabels map[string]string) bool {
	rule := s.For(kind)
	return !rule.Disabled && rule.Covers(namespaceLabels, runLabels)
}

// Assumed is what the command line takes for the settings where it cannot read them:
// the defaults, in the widest scope that a chart can have.
func Assumed() *Config {
	assumed, _ := FromArgs(nil) // Only an argument can be wrong.
	assumed.Scope = widestScope()
	return assumed
}

func widestScope() Scope {
	notIgnored, _ := labels.Parse(v1alpha1.LabelIgnore + " notin (" + run.True + ")") // It is constant.
	rule := Rule{namespaces: notIgnored}
	return Scope{PipelineRuns: rule, TaskRuns: rule, Requests: rule}
}

// Rule is the selectors of one hook.
type Rule struct {
	namespaces, objects labels.Selector
	// Disabled is true when the hook is not installed at all.
	Disabled bool
}

// NewRule compiles a hook's selectors. Nil selects everything.
func NewRule(namespaces, objects *metav1.LabelSelector) (Rule, error) {
	var (
		rule                    Rule
		namespaceErr, objectErr error
	)
	if namespaces != nil {
		rule.namespaces, namespaceErr = metav1.LabelSelectorAsSelector(namespaces)
	}
	if objects != nil {
		rule.objects, objectErr = metav1.LabelSelectorAsSelector(objects)
	}
	return rule, errors.Join(namespaceErr, objectErr)
}

// UnmarshalJSON reads the selectors as a webhook spells them.
func (r *Rule) UnmarshalJSON(data []byte) error {
	var selectors struct {
		Namespaces *metav1.LabelSelector `json:"namespaceSelector"`
		Objects    *metav1.LabelSelector `json:"objectSelector"`
		Disabled   bool                  `json:"disabled"`
	}
	err := json.Unmarshal(data, &selectors)
	if err == nil {
		*r, err = NewRule(selectors.Namespaces, selectors.Objects)
		r.Disabled = selectors.Disabled
	}
	return err
}

// CoversNamespace reports whether the hook sees a namespace with these labels.
func (r Rule) CoversNamespace(namespace map[string]string) bool {
	return r.namespaces == nil || r.namespaces.Matches(labels.Set(namespace))
}

// Covers reports whether the hook sees an object, given its labels and its namespace's.
func (r Rule) Covers(namespace, object map[string]string) bool {
	return r.CoversNamespace(namespace) && r.CoversObject(object)
}

// CoversObject reports whether the hook's objectSelector lets these labels pass.
func (r Rule) CoversObject(object map[string]string) bool {
	return r.objects == nil || r.objects.Matches(labels.Set(object))
}

// ObjectSelector is empty if the hook has none.
func (r Rule) ObjectSelector() string {
	if r.objects == nil {
		return ""
	}
	return r.objects.String()
}

// SampleLabels are those of an object that the hook would see, as far as its objectSelector goes.
func (r Rule) SampleLabels() map[string]string {
	sample := map[string]string{}
	if r.objects == nil {
		return sample
	}
	requirements, _ := r.objects.Requirements()
	for _, requirement := range requirements {
		for _, value := range append(requirement.ValuesUnsorted(), run.True) {
			if !requirement.Matches(labels.Set(sample)) {
				sample[requirement.Key()] = value
			}
		}
	}
	return sample
}
