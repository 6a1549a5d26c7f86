package explain

import (
	"regexp"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/concurrency"
)

// The CRD is stricter than concurrency.Validate about how a value is spelt. Validate must
// go on taking whatever an older schema has stored, so those rules are repeated here.

const maxDurationLength, maxParamLength = 32, 253

var durationFormat = regexp.MustCompile(`^([0-9]+([.][0-9]+)?(ms|s|m|h))+$`)

// spelling has the fields whose text is lost once a control is decoded.
type spelling struct {
	Spec struct {
		Strategy        *string `json:"strategy"`
		RunKind         *string `json:"runKind"`
		Mode            *string `json:"mode"`
		Scope           *string `json:"scope"`
		HandoverTimeout *string `json:"handoverTimeout"`
		Requests        *string `json:"requests"`
		Queue           struct {
			Priority     *string `json:"priority"`
			ReserveAfter *string `json:"reserveAfter"`
			Order        *string `json:"order"`
			Timeout      *string `json:"timeout"`
		} `json:"queue"`
	} `json:"spec"`
}

// schemaMistakes are those for which only the CRD refuses a control.
func schemaMistakes(o manifest.Object, resource *concurrency.Resource) []error {
	var written spelling
	if err := o.Decode(&written); err != nil {
		return []error{err}
	}
	var mistakes []error
	spec, path := &written.Spec, field.NewPath("spec")
	checkNotEmpty := func(path *field.Path, value *string) {
		if value != nil && *value == "" {
			mistakes = append(mistakes, field.Invalid(path, "", "must not be empty: leave the field out for its default"))
		}
	}
	checkDuration := func(path *field.Path, value *string) {
		if value == nil {
			return
		}
		if len(*value) > maxDurationLength || !durationFormat.MatchString(*value) {
			mistakes = append(mistakes, field.Invalid(path, *value, "must be a duration such as 30s, 5m or 1h30m"))
		}
	}
	checkNotEmpty(path.Child("strategy"), spec.Strategy)
	checkNotEmpty(path.Child("runKind"), spec.RunKind)
	checkNotEmpty(path.Child("mode"), spec.Mode)
	checkNotEmpty(path.Child("scope"), spec.Scope)
	checkNotEmpty(path.Child("queue", "order"), spec.Queue.Order)
	checkNotEmpty(path.Child("requests"), spec.Requests)
	checkNotEmpty(path.Child("queue", "priority"), spec.Queue.Priority)
	checkDuration(path.Child("queue", "reserveAfter"), spec.Queue.ReserveAfter)
	checkDuration(path.Child("handoverTimeout"), spec.HandoverTimeout)
	checkDuration(path.Child("queue", "timeout"), spec.Queue.Timeout)
	for i, name := range resource.Spec.GroupByParams {
		if len(name) > maxParamLength {
			mistakes = append(mistakes, field.TooLong(path.Child("groupByParams").Index(i), name, maxParamLength))
		}
	}
	return mistakes
}
