package simulate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
)

const (
	limitField = "limit"
	maxValues  = 12
)

// Vary is a limit or a capacity, and the values to try for it. The zero value varies nothing.
type Vary struct {
	// Control is empty if only one can be meant.
	Control, Field string
	Values         []string
}

// Set implements pflag.Value, as do String and Type.
func (v *Vary) Set(text string) error {
	field, values, _ := strings.Cut(text, "=")
	control, rest, namesControl := strings.Cut(field, ":")
	if !namesControl {
		control, rest = "", field
	}
	switch isSet := v.Field != ""; {
	case isSet:
		return errors.New("only one field can be varied at a time")
	case rest == "" || values == "":
		return errors.New("must be such as limit=200,250 or cpu=64,96")
	case strings.Count(values, ",") >= maxValues:
		return fmt.Errorf("has more values than the limit of %d", maxValues)
	}
	*v = Vary{Control: control, Field: strings.TrimPrefix(rest, "capacity."), Values: strings.Split(strings.ReplaceAll(values, " ", ""), ",")}
	return nil
}

func (*Vary) String() string { return "" }

// Type is the flag's placeholder in the help.
func (*Vary) Type() string { return "[CONTROL:]FIELD=V1,V2" }

// Compile enforces a control that is in Audit mode. value replaces the varied field's, unless it is empty.
func (v *Vary) Compile(resources []*concurrency.Resource, value string) (*concurrency.Index, error) {
	varied, err := v.target(resources)
	controls := make([]*concurrency.Control, len(resources))
	for i, written := range resources {
		r := *written
		if r.Spec.Mode == v1alpha1.ControlModeAudit {
			r.Spec.Mode = v1alpha1.ControlModeEnforce
		}
		if err == nil && written == varied && value != "" {
			err = v.set(&r.Spec.ConcurrencyControlSpec, value)
		}
		// The control is taken to be older than any run.
		r.CreationTimestamp, r.Generation = metav1.Time{}, 1
		if controls[i] = concurrency.Compile(&r, time.Time{}); err == nil && controls[i].Problem != nil {
			err = fmt.Errorf("%s: %w", controls[i], controls[i].Problem)
		}
	}
	slices.SortFunc(controls, concurrency.CompareControls)
	return concurrency.NewIndex(controls...), err
}

func (v *Vary) target(resources []*concurrency.Resource) (*concurrency.Resource, error) {
	candidates := slices.DeleteFunc(slices.Clone(resources), func(r *concurrency.Resource) bool {
		_, hasCapacity := r.Spec.Capacity[v.Field]
		return v.Control != "" && r.Name != v.Control || v.Field != limitField && !hasCapacity
	})
	switch {
	case v.Field == "":
		return nil, nil //nolint:nilnil // Nothing is varied.
	case len(candidates) == 0:
		return nil, fmt.Errorf("--vary: no control fits %q, which must be limit or the name of a capacity",
			strings.TrimPrefix(v.Control+":"+v.Field, ":"))
	case len(candidates) > 1:
		return nil, fmt.Errorf("--vary: say which control, as in %s:%s=%s", candidates[0].Name, v.Field, v.Values[0])
	default:
		return candidates[0], nil
	}
}

func (v *Vary) set(spec *v1alpha1.ConcurrencyControlSpec, value string) error {
	if v.Field != limitField {
		spec.Capacity = maps.Clone(spec.Capacity)
		spec.Capacity[v.Field] = v1alpha1.Quantity(value)
		return nil
	}
	limit, err := strconv.ParseInt(value, 10, 32)
	if err != nil {
		return fmt.Errorf("--vary: the limit %q is not a whole number", value)
	}
	spec.Limit, spec.Slots = new(int32(limit)), nil
	return nil
}
