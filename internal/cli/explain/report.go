package explain

import (
	"slices"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/calendar"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// Report is the JSON output of "usher explain".
type Report struct {
	Runs     []Run     `json:"runs"`
	Controls []Control `json:"controls"`
	// Warnings are about objects that are neither.
	Warnings []string `json:"warnings"`
	// Remarks are about the input as a whole, and are no fault. PassedOver lists the files in directories that are not manifests.
	Remarks    []string `json:"remarks,omitempty"`
	PassedOver []string `json:"passedOver,omitempty"`
	// ControlsInCluster counts those that count too, and that the files lack.
	ControlsInCluster int `json:"controlsInCluster,omitzero"`
}

// Findings is what admission has against an object.
type Findings struct {
	Refusals []string `json:"refusals"`
	Warnings []string `json:"warnings"`
}

// Control is a control in the input.
type Control struct {
	Source    string `json:"source"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Remark says why the control has no say in any of the given runs.
	Remark   string `json:"remark,omitempty"`
	Findings `json:",inline"`
}

// Run is what will happen to one run.
type Run struct {
	Source       string   `json:"source"`
	Kind         run.Kind `json:"kind"`
	Namespace    string   `json:"namespace"`
	Name         string   `json:"name,omitempty"`
	GenerateName string   `json:"generateName,omitempty"`
	// CreatedBy is set for a run that Triggers or Pipelines-as-Code creates. The latter makes one for each event.
	CreatedBy string  `json:"createdBy,omitempty"`
	Held      bool    `json:"held"`
	Stamps    Stamps  `json:"stamps"`
	Groups    []Group `json:"groups"`
	// MayJoin are the controls that select the run or not, depending on something that is not known yet.
	MayJoin []Miss `json:"mayJoin,omitempty"`
	// Misses is empty where MissCount is too large to list them.
	Misses    []Miss  `json:"misses"`
	MissCount int     `json:"missCount"`
	Tasks     []Task  `json:"tasks"`
	Claims    []Claim `json:"claims"`
	// Peak is there under a control that reads it.
	Peak []Peak `json:"peak,omitempty"`
	// Notes say what could not be known.
	Notes    []string `json:"notes"`
	Findings `json:",inline"`

	// Mutated is the manifest as admission would leave it.
	Mutated []byte `json:"-"`

	taskMisses map[*concurrency.Control]string
}

// Stamps are what admission sets and removes.
type Stamps struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Status      run.Status        `json:"status,omitempty"`
	Removed     []string          `json:"removed"`
}

// Group is one that the run joins.
type Group struct {
	Control  string `json:"control"`
	Selector string `json:"selector"`
	Key      string `json:"key"`
	// Hash is "<unknown>" if a value in the key is.
	Hash     string            `json:"hash"`
	Strategy v1alpha1.Strategy `json:"strategy"`
	// Limit is 0 where only a capacity limits the group.
	Limit int                  `json:"limit"`
	Mode  v1alpha1.ControlMode `json:"mode"`

	// These are there if the control has them. Pause is the current one, or the next.
	Slots   []string        `json:"slots,omitempty"`
	SlotPer run.Kind        `json:"slotPer,omitempty"`
	Lend    bool            `json:"lend,omitzero"`
	Pause   calendar.Window `json:"pause,omitzero"`

	// These are there as far as the control has any use for them.
	Requests map[string]units.Amount `json:"requests,omitempty"`
	Priority *int64                  `json:"priority,omitempty"`
	Share    string                  `json:"share,omitempty"`
	// Reservation says when the run would reserve room in a queue.
	Reservation string `json:"reservation,omitempty"`
	// Demand is the first three in words.
	Demand string `json:"-"`
}

// HasUnknownKey reports whether the group depends on a value that only the run's creation will tell.
func (g Group) HasUnknownKey() bool { return g.Hash == unknown }

// Miss is a control that does not select the run.
type Miss struct {
	Control string `json:"control"`
	Why     string `json:"why"`
}

// Task is a pipeline task, with its affinity assistant and the groups of its TaskRun.
type Task struct {
	Name string `json:"name"`
	// Assistant is empty if there is none, or if the run has no name yet.
	Assistant  string  `json:"assistant,omitempty"`
	Why        string  `json:"why"`
	Groups     []Group `json:"groups,omitempty"`
	MayJoin    []Miss  `json:"mayJoin,omitempty"`
	BindsClaim bool    `json:"-"`
}

// Claim is what becomes of a workspace's claim.
type Claim struct {
	Workspace string `json:"workspace"`
	// Claim is empty for a template, whose claim is named from the run's UID.
	Claim string `json:"claim,omitempty"`
	Fate  string `json:"fate"`
}

// Total gathers all refusals and warnings.
func (r *Report) Total() Findings {
	total := Findings{Warnings: slices.Clone(r.Warnings)}
	add := func(v Findings) {
		total = Findings{Refusals: append(total.Refusals, v.Refusals...), Warnings: append(total.Warnings, v.Warnings...)}
	}
	for _, c := range r.Controls {
		add(c.Findings)
	}
	for _, explained := range r.Runs {
		add(explained.Findings)
	}
	return total
}
