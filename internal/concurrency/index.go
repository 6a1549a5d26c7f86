package concurrency

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/tekton-usher/usher/internal/run"
)

// Index is an unchanging set of controls, indexed so that assigning a run costs
// about the same however many controls do not select it.
type Index struct {
	// sections has the cluster controls under the empty namespace.
	sections map[string]*section
	last     timed[Index]
}

// section is one namespace's controls. Only a run that they may govern pays for their index.
type section struct {
	controls []*Control
	index    func() *sectionIndex

	last timed[section]
	// changesAt is set in a section of Index.At.
	changesAt time.Time
}

func newSection(controls []*Control) *section {
	return &section{controls: controls, index: sync.OnceValue(func() *sectionIndex { return indexControls(controls) })}
}

type sectionIndex struct {
	buckets map[run.Kind]*bucket
	// byStamp has each control under its label and its slot annotation.
	byStamp map[string]*Control
	// namesTaskRuns counts invalid controls too.
	namesTaskRuns bool
	// sharing are the valid controls under which a run may use another's slot.
	sharing []*Control
}

type labelPair struct{ key, value string }

type bucket struct {
	// requiring files a control under one label that it insists on.
	requiring map[labelPair][]*Control
	others    []*Control
	// all lists every control again, for a run that may yet get any label.
	all []*Control
}

// NewIndex indexes controls.
func NewIndex(controls ...*Control) *Index {
	byNamespace := map[string][]*Control{}
	for _, control := range controls {
		byNamespace[control.Namespace] = append(byNamespace[control.Namespace], control)
	}
	return new(Index).With(byNamespace)
}

// With returns an index in which some namespaces have other controls, and which shares the rest with c. It keeps the slices.
func (c *Index) With(byNamespace map[string][]*Control) *Index {
	sections := make(map[string]*section, len(c.sections)+1)
	maps.Copy(sections, c.sections)
	for namespace, controls := range byNamespace {
		if len(controls) == 0 {
			delete(sections, namespace)
			continue
		}
		slices.SortFunc(controls, CompareControls)
		sections[namespace] = newSection(controls)
	}
	return &Index{sections: sections}
}

// Revision identifies the controls that bear on one namespace. Two are equal until one of those controls is edited.
type Revision struct{ own, cluster *section }

// RevisionFor takes the empty namespace for the cluster controls alone.
func (c *Index) RevisionFor(namespace string) Revision {
	if namespace == "" {
		return Revision{cluster: c.sections[""]}
	}
	return Revision{own: c.sections[namespace], cluster: c.sections[""]}
}

func indexControls(controls []*Control) *sectionIndex {
	index := &sectionIndex{buckets: map[run.Kind]*bucket{}, byStamp: make(map[string]*Control, 2*len(controls))}
	// Filing each control under its rarest label keeps the lists short when many share another.
	demand := map[labelPair]int{}
	for _, control := range controls {
		for _, requirement := range control.requirements {
			for _, pair := range requiredPairs(requirement) {
				demand[pair]++
			}
		}
	}
	for _, control := range controls {
		index.byStamp[control.label], index.byStamp[control.slotAnnotation] = control, control
		index.namesTaskRuns = index.namesTaskRuns || control.Kind == run.TaskRun
		if control.Problem != nil {
			continue
		}
		if control.SlotPerHolder || control.Lends {
			index.sharing = append(index.sharing, control)
		}
		if index.buckets[control.Kind] == nil {
			index.buckets[control.Kind] = &bucket{requiring: map[labelPair][]*Control{}}
		}
		index.buckets[control.Kind].file(control, demand)
	}
	return index
}

var noControls = &sectionIndex{}

func (c *Index) indexOf(namespace string) *sectionIndex {
	if s := c.sections[namespace]; s != nil {
		return s.index()
	}
	return noControls
}

func (s *bucket) file(c *Control, demand map[labelPair]int) {
	s.all = append(s.all, c)
	var rarest []labelPair
	for _, requirement := range c.requirements {
		pairs := requiredPairs(requirement)
		if len(pairs) == 0 {
			continue
		}
		if rarest == nil || demand[pairs[0]] < demand[rarest[0]] {
			rarest = pairs
		}
	}
	if rarest == nil {
		s.others = append(s.others, c)
	}
	for _, pair := range rarest {
		s.requiring[pair] = append(s.requiring[pair], c)
	}
}

// requiredPairs lists the labels of which a run needs one to meet the requirement, if it is of that sort.
func requiredPairs(r labels.Requirement) []labelPair {
	// Beyond this an index takes far more memory than the selector itself, and is left out.
	const maxValues = 32
	listsValues := r.Operator() == selection.Equals || r.Operator() == selection.In
	if !listsValues || len(r.ValuesUnsorted()) > maxValues {
		return nil
	}
	var pairs []labelPair
	for _, value := range r.Values().List() {
		pairs = append(pairs, labelPair{r.Key(), value})
	}
	return pairs
}

// All returns every control, invalid ones too, by namespace and name.
func (c *Index) All() []*Control {
	var all []*Control
	for _, namespace := range slices.Sorted(maps.Keys(c.sections)) {
		all = append(all, c.sections[namespace].controls...)
	}
	return all
}

// For returns the cluster controls and then those of one namespace, invalid ones too, by name.
func (c *Index) For(namespace string) []*Control {
	var controls []*Control
	for _, name := range slices.Compact([]string{"", namespace}) {
		if s := c.sections[name]; s != nil {
			controls = append(controls, s.controls...)
		}
	}
	return controls
}

// Covers reports whether any control might govern runs of this kind in this namespace.
func (c *Index) Covers(namespace string, kind run.Kind) bool {
	return c.indexOf(namespace).buckets[kind] != nil || c.indexOf("").buckets[kind] != nil
}

// ForStamp returns the control that a group label or a slot annotation on a run in namespace refers to, or nil.
func (c *Index) ForStamp(namespace, key string) *Control {
	return cmp.Or(c.indexOf(namespace).byStamp[key], c.indexOf("").byStamp[key])
}

// Sharing returns the namespace's controls that have slotPer PipelineRun or queue.lend. Nil labels may be any.
func (c *Index) Sharing(namespace string, namespaceLabels map[string]string) []*Control {
	return slices.DeleteFunc(slices.Concat(c.indexOf("").sharing, c.indexOf(namespace).sharing), func(control *Control) bool {
		return namespaceLabels != nil && !control.SelectsNamespace(namespaceLabels)
	})
}

// needsCreator reports whether it may matter who has created the run. The chart's policies take a TaskRun
// without that stamp for one that the webhook has missed, and they cannot tell that a control is invalid.
func (c *Index) needsCreator(r *run.Run) bool {
	hasTaskControl := c.indexOf("").namesTaskRuns || c.indexOf(r.Namespace).namesTaskRuns
	if r.Kind == run.TaskRun {
		return hasTaskControl
	}
	return r.CreatedBy != run.ByUser && (hasTaskControl || c.Covers(r.Namespace, r.Kind))
}

// Governs is Covers that also asks which namespaces the cluster controls select. Nil labels may be any.
func (c *Index) Governs(namespace string, namespaceLabels map[string]string, kind run.Kind) bool {
	if c.indexOf(namespace).buckets[kind] != nil {
		return true
	}
	selects := func(control *Control) bool {
		if control.Kind != kind || control.Problem != nil {
			return false
		}
		return namespaceLabels == nil || control.SelectsNamespace(namespaceLabels)
	}
	return c.sections[""] != nil && slices.ContainsFunc(c.sections[""].controls, selects)
}

// MayGate reports whether the chart's policies may refuse tasks in the namespace, on account of any of its controls.
func (c *Index) MayGate(namespace string, namespaceLabels map[string]string) bool {
	return slices.ContainsFunc(c.For(namespace), func(control *Control) bool {
		// The policies cannot tell that a control is invalid.
		return control.Gates() && (control.Problem != nil || control.SelectsNamespace(namespaceLabels))
	})
}

// candidates returns the controls that may select a run with these labels, in a stable order.
func (c *Index) candidates(r *run.Run, runLabels map[string]string, mayGetMore bool) []*Control {
	var found []*Control
	for _, namespace := range [...]string{"", r.Namespace} {
		s := c.indexOf(namespace).buckets[r.Kind]
		if s == nil {
			continue
		}
		found = append(found, s.others...)
		for key, value := range runLabels {
			found = append(found, s.requiring[labelPair{key, value}]...)
		}
		if mayGetMore {
			found = append(found, s.all...)
		}
	}
	slices.SortFunc(found, CompareControls)
	return slices.Compact(found)
}
