// Package simulate plays a cluster's finished runs under other controls.
package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/simulation"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/times"
)

// History is the runs, with whatever else the controls may depend on. Its objects may come in any order.
type History struct {
	Tekton tekton.Settings
	// Gaps say what could not be read.
	Gaps []string

	// kinds are those of the runs that a control governs. Manifests and tasks are kept only if one needs outlines.
	kinds         sets.Set[run.Kind]
	needsOutlines bool

	// passedOver counts the objects of other kinds.
	passedOver      int
	firstPassedOver string

	runs        []*pastRun
	seen        sets.Set[runKey]
	tasks       map[types.UID]map[string]*pastTask
	definitions map[definitionKey][]byte
	namespaces  map[string]map[string]string
	limitRanges map[string]peak.LimitRange
	defaults    peak.Defaults
}

type pastRun struct {
	*run.Run

	manifest []byte
}

type runKey struct {
	uid     types.UID
	name    types.NamespacedName
	created int64
}

// pastTask is the TaskRuns of one of a pipeline's tasks.
type pastTask struct {
	// definition stands for a Task that was fetched, or has been edited since.
	definition []byte
	ended      time.Time
}

type definitionKey struct {
	kind            run.Kind
	namespace, name string
}

// NewHistory returns an empty one, which keeps what these controls need.
func NewHistory(controls *concurrency.Index) *History {
	h := &History{
		Tekton: tekton.Settings{Version: tekton.Development}, kinds: sets.New[run.Kind](), seen: sets.New[runKey](),
		tasks: map[types.UID]map[string]*pastTask{}, definitions: map[definitionKey][]byte{},
		namespaces: map[string]map[string]string{}, limitRanges: map[string]peak.LimitRange{},
	}
	for _, c := range controls.All() {
		h.kinds.Insert(c.Kind)
		h.needsOutlines = h.needsOutlines || c.NeedsOutline(concurrency.Facts{})
	}
	return h
}

// Len counts the runs so far.
func (h *History) Len() int { return len(h.runs) }

// Add passes over an object that does not matter.
func (h *History) Add(o manifest.Object) error {
	isOfTekton := o.Group() == v1alpha1.GroupVersion.Group && slices.Contains([]string{"PipelineRun", "TaskRun", "Pipeline", "Task"}, o.Kind)
	if !isOfTekton && (o.APIVersion != "v1" || !slices.Contains([]string{"Namespace", "LimitRange", "ConfigMap"}, o.Kind)) {
		if h.passedOver++; h.firstPassedOver == "" {
			h.firstPassedOver = display.Truncate(o.APIVersion+" "+o.Kind, 80)
		}
		return nil
	}
	return o.Locate(h.add(o.Kind, o.JSON))
}

func (h *History) add(kind string, data []byte) error {
	if kind == string(run.PipelineRun) || kind == string(run.TaskRun) {
		return h.addRun(data)
	}
	var object struct {
		Metadata struct {
			Namespace string            `json:"namespace"`
			Name      string            `json:"name"`
			Labels    map[string]string `json:"labels"`
		} `json:"metadata"`
		Data map[string]string `json:"data"`
	}
	err := json.Unmarshal(data, &object, apijson.Options)
	switch meta := object.Metadata; {
	case kind == "Namespace":
		h.namespaces[meta.Name] = meta.Labels
	case kind == "Pipeline", kind == "Task":
		h.definitions[definitionKey{run.Kind(kind + "Run"), meta.Namespace, meta.Name}] = slices.Clone(data)
	case kind == "LimitRange":
		h.limitRanges[meta.Namespace], err = h.limitRanges[meta.Namespace].With(data)
	case kind == "ConfigMap" && meta.Name == tekton.DefaultsConfigMap:
		h.defaults = peak.ReadDefaults(object.Data)
	default:
		return nil
	}
	return err
}

func (h *History) addRun(data []byte) error {
	r, err := run.Read(data)
	if err != nil {
		return err
	}
	if h.needsOutlines && r.Kind == run.TaskRun && r.IsChild() {
		h.addTask(r, data)
	}
	r.Namespace = cmp.Or(r.Namespace, corev1.NamespaceDefault)
	if key := (runKey{r.UID, r.Key(), r.Created.Unix()}); h.kinds.Has(r.Kind) && !h.seen.Has(key) {
		r.Compact()
		r.Message, r.Progress = "", run.Progress{}
		past := &pastRun{Run: r}
		if h.needsOutlines {
			past.manifest = slices.Clone(data)
			_ = (*jsontext.Value)(&past.manifest).Compact(apijson.Options) // It has just been read.
		}
		h.seen.Insert(key)
		h.runs = append(h.runs, past)
	}
	return nil
}

func (h *History) addTask(r *run.Run, data []byte) {
	var stored struct {
		Status struct {
			TaskSpec jsontext.Value `json:"taskSpec"`
		} `json:"status"`
	}
	if h.tasks[r.Parent.UID] == nil {
		h.tasks[r.Parent.UID] = map[string]*pastTask{}
	}
	name := r.Labels[v1alpha1.LabelPipelineTask]
	task := cmp.Or(h.tasks[r.Parent.UID][name], &pastTask{})
	if json.Unmarshal(data, &stored, apijson.Options) == nil && stored.Status.TaskSpec != nil && stored.Status.TaskSpec.Compact() == nil {
		task.definition = fmt.Appendf(nil, `{"spec":%s}`, stored.Status.TaskSpec)
	}
	task.ended, h.tasks[r.Parent.UID][name] = times.Latest(task.ended, r.Completed), task
}

// Since drops the runs that arrived earlier than that before a time, or before the last arrival if the time is zero.
func (h *History) Since(length time.Duration, before time.Time) {
	if before.IsZero() {
		for _, r := range h.runs {
			before = times.Latest(before, r.Arrived())
		}
	}
	h.runs = slices.DeleteFunc(h.runs, func(r *pastRun) bool { return r.Arrived().Before(before.Add(-length)) })
}

// OnlyNamespace is that of all the runs, or empty.
func (h *History) OnlyNamespace() string {
	if len(h.runs) == 0 || slices.ContainsFunc(h.runs, func(r *pastRun) bool { return r.Namespace != h.runs[0].Namespace }) {
		return ""
	}
	return h.runs[0].Namespace
}

// whyUnusable completes "N runs were left out, since …". It is empty for a run that can be played.
func (r *pastRun) whyUnusable() string {
	hasWorked := r.HasTasks || r.PodName != "" || r.Outcome == run.Succeeded
	switch {
	case !r.Finished():
		return "they have not finished"
	case r.Started.IsZero() || r.Created.IsZero() || r.Completed.Before(r.Started) || !hasWorked:
		return "they ended before they had a pod, so nobody knows how long they take"
	case r.Kind == run.PipelineRun && r.IsChild():
		return "they are child pipelines, whose time is part of their roots'"
	default:
		return ""
	}
}

// factsOf also says what is lacking for them, as "N runs were played without …" goes on.
func (h *History) factsOf(r *pastRun) (facts concurrency.Facts, lacks []string) {
	facts = concurrency.Facts{Tekton: h.Tekton.In(r.Namespace), NamespaceLabels: map[string]string{corev1.LabelMetadataName: r.Namespace}}
	maps.Copy(facts.NamespaceLabels, h.namespaces[r.Namespace])
	if definition.IsNeeded(r.Run) {
		d, err := definition.Read(h.definitionOf(r.Run))
		if facts.Definition = definition.Found(d); err != nil {
			lacks = append(lacks, "their Pipeline or Task, which is not in their status, and has been pruned")
		}
	}
	if h.needsOutlines {
		env := peak.Environment{Tekton: facts.Tekton, Defaults: h.defaults, LimitRange: h.limitRanges[r.Namespace]}
		facts.Outline = peak.Read(r.manifest, env, func(of *run.Run) ([]byte, definition.State) {
			if found := h.definitionOf(of); found != nil {
				return found, definition.Known
			}
			return nil, definition.Failed
		})
		if len(facts.Outline.Doubts) > 0 {
			lacks = append(lacks, "the size of some task, so their peaks may be too low: add their TaskRuns")
		} else if r.Kind == run.PipelineRun && h.tasks[r.UID] == nil {
			lacks = append(lacks, "their TaskRuns, so they keep their whole peaks to the end")
		}
	}
	return facts, lacks
}

func (h *History) definitionOf(r *run.Run) []byte {
	if task := h.tasks[r.Parent.UID][r.Labels[v1alpha1.LabelPipelineTask]]; task != nil && task.definition != nil {
		return task.definition
	}
	name := definition.LocalName(r)
	if found := h.definitions[definitionKey{r.Kind, r.Namespace, name}]; found != nil {
		return found
	}
	return h.definitions[definitionKey{kind: r.Kind, name: name}]
}

func (h *History) taskEnds(r *pastRun) (ends []simulation.TaskEnd) {
	for name, task := range h.tasks[r.UID] {
		if !task.ended.IsZero() {
			ends = append(ends, simulation.TaskEnd{Task: name, After: task.ended.Sub(r.Started)})
		}
	}
	slices.SortFunc(ends, func(a, b simulation.TaskEnd) int {
		return cmp.Or(cmp.Compare(a.After, b.After), cmp.Compare(a.Task, b.Task))
	})
	return ends
}
