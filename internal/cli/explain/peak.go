package explain

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/units"
)

// Peak is the most of one resource that a run's pods can ask for at once.
type Peak struct {
	Resource string       `json:"resource"`
	Amount   units.Amount `json:"amount"`
	// Tasks make it, together with the run's Assistants.
	Tasks      []string `json:"tasks"`
	Assistants int      `json:"assistants,omitzero"`
}

// addEnvironment takes a LimitRange or a ConfigMap.
func (in *input) addEnvironment(o manifest.Object, namespace string) error {
	meta, err := metadataOf(o)
	namespace = cmp.Or(meta.Namespace, namespace)
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	switch env := in.environments[namespace]; {
	case err != nil:
	case o.Kind == "LimitRange":
		env.LimitRange, err = env.LimitRange.With(o.JSON)
		in.environments[namespace], err = env, o.Locate(err)
	case meta.Name == tekton.DefaultsConfigMap:
		err = o.Decode(&configMap)
		in.defaults = peak.ReadDefaults(configMap.Data)
	}
	return err
}

func (e *explainer) needsOutline(namespace string) bool {
	return slices.ContainsFunc(e.controlsFor(namespace), func(c *concurrency.Control) bool { return c.NeedsOutline(concurrency.Facts{}) })
}

func (e *explainer) outlineOf(in runInput) *peak.Outline {
	env := e.environments[in.run.Namespace]
	if env.Tekton = e.Tekton; e.defaults != nil {
		env.Defaults = e.defaults
	}
	return peak.Read(in.JSON, env, func(r *run.Run) ([]byte, definition.State) {
		r.Namespace = in.run.Namespace
		if d := e.definitionOf(r); d != nil {
			return d.manifest, definition.Known
		}
		return nil, definition.Failed
	})
}

// addPeak is for the run itself. Its tasks' requests say as much of them.
func (e *explainer) addPeak(out *Run, outline *peak.Outline) {
	if out.Peak != nil {
		return
	}
	size := outline.Size(nil)
	for _, resource := range slices.Sorted(maps.Keys(size.Peak)) {
		own := Peak{Resource: resource, Amount: size.Peak[resource], Tasks: size.Tasks[resource]}
		if peak.Assistant[resource] > 0 {
			own.Assistants = outline.Assistants
		}
		out.Peak = append(out.Peak, own)
		e.size.addLine(own.Tasks...)
	}
	if len(outline.Doubts) > 0 {
		e.note(out, concurrency.Undercounts(outline.Doubts))
	}
}

// warnOfUnusedCapacities is for a capacity of cpu or memory that governs some of the runs, and none of them asks for.
func (e *explainer) warnOfUnusedCapacities(report *Report, fromFiles []controlInput) {
	for i, c := range fromFiles {
		if isAskedFor, governsAny := e.isAskedFor[e.inForce[c.Control]]; governsAny && !isAskedFor {
			report.Controls[i].Warnings = append(report.Controls[i].Warnings, concurrency.NobodyAsksFor(c.UncountedPodResource()))
		}
	}
}
