package concurrency

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
)

// Catalog is an unchanging set of controls, indexed so that placing a run costs
// about the same however many controls do not select it.
type Catalog struct {
	all     []*Control
	shelves map[shelfKey]*shelf
	byLabel map[labelKey]*Control
}

// Cluster controls are filed under the empty namespace.
type (
	shelfKey struct {
		namespace string
		kind      run.Kind
	}
	labelKey  struct{ namespace, label string }
	labelPair struct{ key, value string }
)

type shelf struct {
	// requiring files a control under one label that it insists on.
	requiring map[labelPair][]*Control
	others    []*Control
	// byPipeline lists again the controls that depend on the Pipeline's name.
	byPipeline []*Control
}

// NewCatalog indexes controls.
func NewCatalog(controls ...*Control) *Catalog {
	c := &Catalog{
		all:     slices.SortedFunc(slices.Values(controls), compareControls),
		shelves: map[shelfKey]*shelf{},
		byLabel: make(map[labelKey]*Control, len(controls)),
	}
	// Filing each control under its rarest label keeps the lists short when many share another.
	demand := map[labelPair]int{}
	for _, control := range c.all {
		for _, requirement := range control.requirements {
			for _, pair := range requiredPairs(requirement) {
				demand[pair]++
			}
		}
	}
	for _, control := range c.all {
		c.byLabel[labelKey{control.Namespace, control.label}] = control
		if control.Problem != nil {
			continue
		}
		key := shelfKey{control.Namespace, control.Kind}
		if c.shelves[key] == nil {
			c.shelves[key] = &shelf{requiring: map[labelPair][]*Control{}}
		}
		c.shelves[key].file(control, demand)
	}
	return c
}

func (s *shelf) file(c *Control, demand map[labelPair]int) {
	if c.usesPipelineName() {
		s.byPipeline = append(s.byPipeline, c)
	}
	var rarest []labelPair
	for _, requirement := range c.requirements {
		if pairs := requiredPairs(requirement); len(pairs) > 0 && (rarest == nil || demand[pairs[0]] < demand[rarest[0]]) {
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
	if r.Operator() != selection.Equals && r.Operator() != selection.In {
		return nil
	}
	var pairs []labelPair
	for _, value := range r.Values().List() {
		pairs = append(pairs, labelPair{r.Key(), value})
	}
	return pairs
}

// All returns every control, invalid ones too, by namespace and name.
func (c *Catalog) All() []*Control { return c.all }

// Covers reports whether any control might govern runs of this kind in this namespace.
func (c *Catalog) Covers(namespace string, kind run.Kind) bool {
	return c.shelves[shelfKey{namespace, kind}] != nil || c.shelves[shelfKey{"", kind}] != nil
}

// ForLabel returns the control that a group label on a run in namespace refers to, or nil.
func (c *Catalog) ForLabel(namespace, label string) *Control {
	if control := c.byLabel[labelKey{namespace, label}]; control != nil {
		return control
	}
	return c.byLabel[labelKey{"", label}]
}

// Unknown returns the controls that the run's group labels name and the catalog lacks.
func (c *Catalog) Unknown(r *run.Run) []types.NamespacedName {
	var unknown []types.NamespacedName
	for label := range r.Labels {
		if name, ok := strings.CutPrefix(label, v1alpha1.LabelGroupPrefix); ok && c.ForLabel(r.Namespace, label) == nil {
			unknown = append(unknown, types.NamespacedName{Namespace: r.Namespace, Name: name})
		}
		if name, ok := strings.CutPrefix(label, v1alpha1.LabelClusterGroupPrefix); ok && c.ForLabel("", label) == nil {
			unknown = append(unknown, types.NamespacedName{Name: name})
		}
	}
	return unknown
}

// candidates returns the controls that may select a run with these labels, in a stable order.
func (c *Catalog) candidates(r *run.Run, runLabels map[string]string, anyPipeline bool) []*Control {
	var found []*Control
	for _, namespace := range [...]string{"", r.Namespace} {
		s := c.shelves[shelfKey{namespace, r.Kind}]
		if s == nil {
			continue
		}
		found = append(found, s.others...)
		for key, value := range runLabels {
			found = append(found, s.requiring[labelPair{key, value}]...)
		}
		if anyPipeline {
			found = append(found, s.byPipeline...)
		}
	}
	slices.SortFunc(found, compareControls)
	return slices.Compact(found)
}
