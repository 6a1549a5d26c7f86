package peak

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/yamljson"
)

// Environment is what a namespace adds to the pods that Tekton makes there.
type Environment struct {
	Tekton     tekton.Settings
	Defaults   Defaults
	LimitRange LimitRange
}

// Defaults are Tekton's own for containers: by a container's name, by "prefix-" and the first word of its name, or under "default".
type Defaults map[string]Resources

// ReadDefaults takes the data of tekton.DefaultsConfigMap. A mistake in it is Tekton's to report.
func ReadDefaults(data map[string]string) (defaults Defaults) {
	converted, _ := yamljson.Convert([]byte(data["default-container-resource-requirements"]), yamljson.Limits{Bytes: 1 << 20, Entries: 10_000})
	_ = json.Unmarshal(converted, &defaults, apijson.Options)
	return defaults
}

func (d Defaults) of(container string) Resources {
	if len(d) == 0 || !d[container].isEmpty() {
		return d[container]
	}
	for _, key := range slices.Sorted(maps.Keys(d)) {
		if word, isPrefix := strings.CutPrefix(key, "prefix-"); isPrefix && strings.HasPrefix(container, word+"-") && !d[key].isEmpty() {
			return d[key]
		}
	}
	return d["default"]
}

// LimitRange is what all of a namespace's LimitRanges say of containers.
type LimitRange struct {
	defaults Resources
	min      Amounts
}

// With adds one LimitRange. Where two differ, the lower default and the higher minimum count, as in Tekton.
func (l LimitRange) With(manifest []byte) (LimitRange, error) {
	var stored struct {
		Spec struct {
			Limits []struct {
				Type           string  `json:"type"`
				Min            Amounts `json:"min"`
				Max            Amounts `json:"max"`
				Default        Amounts `json:"default"`
				DefaultRequest Amounts `json:"defaultRequest"`
			} `json:"limits"`
		} `json:"spec"`
	}
	err := json.Unmarshal(manifest, &stored, apijson.Options)
	for _, item := range stored.Spec.Limits {
		if item.Type == "Container" {
			// The API server fills these in, and a file may lack them.
			limits := item.Default.over(item.Max)
			requests := item.DefaultRequest.over(limits).over(item.Min)
			l = LimitRange{Resources{l.defaults.Requests.atMost(requests), l.defaults.Limits.atMost(limits)}, l.min.atLeast(item.Min)}
		}
	}
	return l, err
}

// withStepRequests gives a step its part of the default request, since steps run one after another.
func (l LimitRange) withStepRequests(own Resources, steps int) Resources {
	parts := l.defaults.Requests.sharedBy(steps).atLeast(l.min)
	for _, name := range []string{CPU, Memory, ephemeralStorage} {
		if own.Requests[name] == 0 && parts[name] > 0 {
			own.Requests = Amounts{name: parts[name]}.over(own.Requests)
		}
	}
	return own
}

// admit is the API server's part: a limit stands in for a missing request, and then the LimitRange's defaults do.
func (l LimitRange) admit(own Resources) Resources {
	own.Requests = own.Requests.over(own.Limits)
	return own.over(l.defaults)
}
