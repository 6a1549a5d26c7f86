package volumes

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
	"github.com/tekton-usher/usher/internal/workload"
)

const (
	// unprotectGrace lets Kubernetes remove the finalizer itself, and lets a
	// pod that was being scheduled as the claim was deleted show up.
	unprotectGrace = 5 * time.Second
	// assistantGrace lets Tekton remove an assistant itself.
	assistantGrace = 5 * time.Second
	// orphanAge keeps a claim from being called an orphan while its run's own cleanup is under way.
	orphanAge = 30 * time.Second
)

// Namespace is everything in one namespace that bears on its claims.
type Namespace struct {
	Surroundings

	Now        time.Time
	Runs       []*run.Run
	Claims     []*Claim
	Pods       []*workload.Pod
	Assistants []*workload.Assistant
	// Tombstones are runs that were deleted a moment ago. Their UIDs still prove their claims.
	Tombstones []*run.Run
	// Sightings are of the claims that were created lately, while the controller was watching.
	Sightings     map[types.UID]Sighting
	DeleteOrphans bool
}

// NeedsALook reports whether there is an assistant, or a claim that may be from a template.
func (ns Namespace) NeedsALook() bool {
	return len(ns.Assistants) > 0 || slices.ContainsFunc(ns.Claims, func(c *Claim) bool { return MayBeFromTemplate(c.Name) })
}

// Verb is what a step does.
type Verb string

// The steps, in the order in which a claim meets them.
const (
	Adopt           Verb = "Adopt"
	RemoveAssistant Verb = "RemoveAssistant"
	RemovePod       Verb = "RemovePod"
	Delete          Verb = "Delete"
	Unprotect       Verb = "Unprotect"
	// ReportOrphan and ReportPolicy change nothing.
	ReportOrphan Verb = "ReportOrphan"
	ReportPolicy Verb = "ReportPolicy"
)

// Destroys reports whether the step cannot be undone, and so is decided again once the caches have caught up.
func (v Verb) Destroys() bool {
	return v == RemoveAssistant || v == RemovePod || v == Delete || v == Unprotect
}

// Step is the next thing to do to one claim or assistant.
type Step struct {
	Verb      Verb
	Claim     *Claim
	Assistant *workload.Assistant
	// Pod is an abandoned one that is in the way of Claim.
	Pod *workload.Pod
	// Run is nil for an orphan.
	Run *run.Run
	Why string
}

// Name is that of the claim, the assistant or the pod.
func (s Step) Name() string {
	switch {
	case s.Assistant != nil:
		return s.Assistant.Name
	case s.Pod != nil:
		return s.Pod.Name
	default:
		return s.Claim.Name
	}
}

// Decision is what to do now, and when to look again.
type Decision struct {
	Steps []Step
	// Next is zero when only a change in the cluster can change the decision.
	Next time.Time
}

type decider struct {
	Namespace
	Decision

	uses *uses
}

// Decide returns the next step for each claim and assistant that has one.
func Decide(ns Namespace) Decision {
	d := &decider{Namespace: ns, uses: usesOf(ns)}
	for _, a := range ns.Assistants {
		d.assistant(a)
	}
	present, departed := origins(ns.Runs), origins(ns.Tombstones)
	for _, c := range ns.Claims {
		if o, named := present[c.Name]; named {
			if o.made(c, ns.Sightings[c.UID]) {
				d.claim(c, o)
			}
		} else if o, named := departed[c.Name]; named {
			d.claimOfDeletedRun(c, o)
		} else if c.looksLeaked() && !c.Terminating() {
			d.orphan(c)
		}
	}
	return d.Decision
}

// due reports whether t has come, and otherwise asks to be woken then.
func (d *decider) due(t time.Time) bool {
	if !t.After(d.Now) {
		return true
	}
	d.Next = times.Earliest(d.Next, t)
	return false
}

func (d *decider) add(verb Verb, c *Claim, r *run.Run, why string) {
	d.Steps = append(d.Steps, Step{Verb: verb, Claim: c, Run: r, Why: why})
}

// addIfFree adds a step that destroys data, unless something may still need it.
func (d *decider) addIfFree(verb Verb, c *Claim, r *run.Run, why string) {
	hasRunningChild := r != nil && d.uses.busy.Has(r.UID)
	if hasRunningChild || d.uses.names(c) {
		return
	}
	for _, pod := range d.uses.abandoned[c.Name] {
		why := "its task has finished without it, and it keeps claim " + c.Name + " from going"
		d.Steps = append(d.Steps, Step{Verb: RemovePod, Claim: c, Pod: pod, Run: r, Why: why})
	}
	if !d.uses.needs(c) {
		d.add(verb, c, r, why)
	}
}

// assistant removes one that Tekton forgot, because its mode changed during the run or its cancel never ends.
// It would keep a disk or a node from the runs that follow.
func (d *decider) assistant(a *workload.Assistant) {
	r := d.uses.runs[a.Owner.UID]
	switch {
	case r == nil, r.ManagedElsewhere, a.Deleting, d.uses.busy.Has(r.UID):
	case r.StuckCancelling():
		d.Steps = append(d.Steps, Step{Verb: RemoveAssistant, Assistant: a, Run: r, Why: "its run is cancelled, and Tekton cannot finish it"})
	case r.Finished() && d.due(r.Completed.Add(assistantGrace)):
		d.Steps = append(d.Steps, Step{Verb: RemoveAssistant, Assistant: a, Run: r, Why: "its run has finished"})
	}
}

func (d *decider) claim(c *Claim, o origin) {
	r := o.run
	switch {
	case c.Terminating() && r.Finished():
		d.unprotect(c, r)
	case c.Terminating(), r.Orphaning:
	case r.Deleting && !slices.Contains(c.Owners, r.UID):
		// Behind another finalizer, a run outlasts the orphaning of its claims.
	case !slices.Contains(c.Owners, r.UID):
		d.add(Adopt, c, r, "so that it is deleted with its run at the latest")
	case r.Finished():
		d.expire(c, o)
	}
}

func (d *decider) expire(c *Claim, o origin) {
	policy, err := d.PolicyFor(o.run.Annotations)
	if err != nil {
		d.add(ReportPolicy, c, o.run, err.Error())
		return
	}
	if !d.deletes(policy, o.run, o.viaAssistant) || !d.due(o.run.Completed.Add(policy.Retention)) {
		return
	}
	why := "its run has finished, and Tekton should have deleted it"
	if policy.Cleanup != AsTekton {
		why = fmt.Sprintf("its run has finished, and the cleanup policy is %s", policy.Cleanup)
	}
	d.addIfFree(Delete, c, o.run, why)
}

// unprotect lets go of a deleted claim that only finished pods still pin.
func (d *decider) unprotect(c *Claim, r *run.Run) {
	if slices.Contains(c.Finalizers, Protection) && d.due(c.Deleted.Add(unprotectGrace)) {
		d.addIfFree(Unprotect, c, r, "it was deleted, and only finished pods kept it Terminating")
	}
}

func (d *decider) claimOfDeletedRun(c *Claim, o origin) {
	seen := d.Sightings[c.UID]
	switch {
	case !o.made(c, seen):
	case c.Terminating():
		d.unprotect(c, o.run) // Another run's finished pod may pin it.
	case o.viaAssistant && seen.ofController(c) && !seen.everOwned && len(c.Owners) == 0 && !o.run.Deleting:
		// The run was deleted before usher could make it the owner. One that went by way of a finalizer may have orphaned it.
		d.addIfFree(Delete, c, o.run, "its run has been deleted")
	}
}

// Pinned lists the claims that look like template claims and that only finished pods keep Terminating, whether or not
// their origin can be proven.
func Pinned(ns Namespace) []*Claim {
	uses := usesOf(ns)
	return slices.DeleteFunc(slices.Clone(ns.Claims), func(c *Claim) bool {
		return !MayBeFromTemplate(c.Name) || !c.Terminating() || ns.Now.Sub(c.Deleted) < orphanAge ||
			!slices.Contains(c.Finalizers, Protection) || uses.needs(c)
	})
}

func (d *decider) orphan(c *Claim) {
	if !d.due(c.Created.Add(orphanAge)) || d.uses.needs(c) {
		return
	}
	name := c.Labels[v1alpha1.LabelPipelineRun]
	if slices.ContainsFunc(d.Runs, func(r *run.Run) bool { return r.Kind == run.PipelineRun && r.Name == name }) {
		d.add(ReportOrphan, c, nil,
			fmt.Sprintf("it looks like a template claim of an earlier PipelineRun %s, or was restored together with this one", name))
		return
	}
	why := fmt.Sprintf("it looks like a template claim of PipelineRun %s, which is gone", name)
	if policy, _ := d.PolicyFor(nil); d.DeleteOrphans && policy.Cleanup != Never {
		d.add(Delete, c, nil, why+", and volumes.deleteOrphans is set")
		return
	}
	d.add(ReportOrphan, c, nil, why)
}
