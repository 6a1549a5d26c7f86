package peak

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// The resources that every Size has.
const (
	CPU    = "cpu"
	Memory = "memory"
	Pods   = "pods"

	ephemeralStorage = "ephemeral-storage"
)

// Amounts are by resource. No method changes its receiver.
type Amounts map[string]units.Amount

// UnmarshalJSONFrom leaves out what is no quantity, which Tekton or Kubernetes will refuse, and what is beyond maxResources.
func (a *Amounts) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var written map[string]run.Value
	if err := json.UnmarshalDecode(dec, &written); err != nil || written == nil {
		return err
	}
	*a = Amounts{}
	for _, name := range slices.Concat([]string{CPU, Memory}, slices.Sorted(maps.Keys(written))) {
		if amount, err := units.ParseAmount(written[name].Text); err == nil && len(*a) < maxResources {
			(*a)[name] = amount
		}
	}
	return nil
}

// over has these amounts, and the fallback's for any other resource.
func (a Amounts) over(fallback Amounts) Amounts {
	return a.merge(fallback, func(own, _ units.Amount) units.Amount { return own })
}

func (a Amounts) plus(other Amounts) Amounts { return a.merge(other, units.Amount.Plus) }

func (a Amounts) atLeast(other Amounts) Amounts {
	return a.merge(other, func(x, y units.Amount) units.Amount { return max(x, y) })
}

func (a Amounts) atMost(other Amounts) Amounts {
	return a.merge(other, func(x, y units.Amount) units.Amount { return min(x, y) })
}

// merge calls both for a resource that both have.
func (a Amounts) merge(other Amounts, both func(own, other units.Amount) units.Amount) Amounts {
	if len(other) == 0 {
		return a
	}
	merged := maps.Clone(other)
	for name, own := range a {
		if others, isInBoth := other[name]; isInBoth {
			own = both(own, others)
		}
		merged[name] = own
	}
	return merged
}

// sharedBy rounds down as Tekton does: bytes to whole ones, and the rest to thousandths.
func (a Amounts) sharedBy(n int) Amounts {
	if len(a) == 0 || n == 0 {
		return nil
	}
	shares := make(Amounts, len(a))
	for name, amount := range a {
		if shares[name] = amount / units.Amount(n); name == Memory || name == ephemeralStorage {
			shares[name] -= shares[name] % units.One
		}
	}
	return shares
}

// Resources are those of a container or a pod.
type Resources struct {
	Requests Amounts `json:"requests"`
	Limits   Amounts `json:"limits"`
}

func (r Resources) isEmpty() bool { return len(r.Requests)+len(r.Limits) == 0 }

func (r Resources) over(fallback Resources) Resources {
	return Resources{r.Requests.over(fallback.Requests), r.Limits.over(fallback.Limits)}
}

// with adds a container to a pod. One that has too many resources already gets no further one.
func (r Resources) with(container Resources) Resources {
	if len(r.Requests) > maxResources {
		container = Resources{container.Requests.within(r.Requests), container.Limits.within(r.Requests)}
	}
	return Resources{r.Requests.plus(container.Requests), r.Limits.plus(container.Limits)}
}

func (a Amounts) within(known Amounts) Amounts {
	a = maps.Clone(a)
	maps.DeleteFunc(a, func(name string, _ units.Amount) bool { return known[name] == 0 && name != CPU && name != Memory })
	return a
}

func (r Resources) atLeast(other Resources) Resources {
	return Resources{r.Requests.atLeast(other.Requests), r.Limits.atLeast(other.Limits)}
}
