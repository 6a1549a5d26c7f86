package intake

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// Each resource has a watch of its own, so a run can reach the informers before the control, the
// namespace's label or the Pipeline that admission held it for. Released on that older view, it would
// start past its limit. So a doubtful run waits until a live read, begun after the run was seen, agrees with the informers.

// confirmationPatience is how long younger runs wait for an older one's Confirmation. A new leader asks for many at once.
const confirmationPatience = 5 * time.Second

// DefinitionKey names a Pipeline or a Task in a namespace, by the kind of run that refers to it.
type DefinitionKey struct {
	Kind run.Kind
	Name string
}

// DefinitionKeyOf has no Name for a run without a definition.LocalName.
func DefinitionKeyOf(r *run.Run) DefinitionKey {
	return DefinitionKey{Kind: r.Kind, Name: definition.LocalName(r)}
}

// Confirmation asks for a live read of a namespace, its controls, the cluster controls and some definitions.
type Confirmation struct {
	Namespace   string
	Definitions sets.Set[DefinitionKey]

	runs sets.Set[types.UID]
}

// Reading is the answer to a Confirmation.
type Reading struct {
	NamespaceLabels map[string]string
	Controls        []*concurrency.Control
	// Revisions are those of the definitions that exist.
	Revisions map[DefinitionKey]string
}

type reading struct {
	Reading

	runs sets.Set[types.UID]
	// confirmedAny is set by confirms.
	confirmedAny bool
}

// RecordConfirmation notes the answer to a Confirmation, or its error. The next view compares it with the informers.
func (in *Intake) RecordConfirmation(confirmation Confirmation, answer Reading, err error, now time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	ns := in.namespaces[confirmation.Namespace]
	if err != nil {
		ns.confirmation.Fail(now)
		return
	}
	ns.confirmation.InFlight, ns.reading = false, &reading{Reading: answer, runs: confirmation.runs}
}

// isDoubtful reports whether the informers may be older than what admission saw, in a way that matters for a held run.
// In a strict namespace, where a limit is a lock, that is so for every run.
func isDoubtful(r *run.Run, facts concurrency.Facts, assignment concurrency.Assignment, index *concurrency.Index) bool {
	isStrict := facts.NamespaceLabels[v1alpha1.LabelStrict] == run.True
	isMissing := definition.LocalName(r) != "" && facts.Definition.State == definition.Failed
	// Admission leaves no label for a control that waits for a remote definition, and none at all on a run that it has missed.
	mayLackALabel := definition.IsRemote(r) || !r.SpecStatus.Pending()
	if isStrict || facts.NamespaceLabels == nil || isMissing || mayLackALabel || !assignment.Governed() {
		return true
	}
	for label, hash := range r.Labels {
		if !run.IsGroupLabel(label) {
			continue
		}
		control := index.ForStamp(r.Namespace, label)
		isInherited := control != nil && control.Kind != r.Kind && r.IsChild()
		agrees := func(m concurrency.Membership) bool {
			return m.Control == control && m.Hash == hash && !control.IsAudit()
		}
		if !isInherited && !slices.ContainsFunc(assignment.Memberships, agrees) {
			return true
		}
	}
	return false
}

func (b *builder) awaitsConfirmation(state *runState) awaited {
	if !state.info.IsHeld() || !state.doubt.lasts() {
		state.doubt.keepsTurnUntil = time.Time{}
		return notAwaited
	}
	state.doubt.keepsTurnUntil = cmp.Or(state.doubt.keepsTurnUntil, b.now.Add(confirmationPatience))
	return b.awaitedUntil(state.doubt.keepsTurnUntil)
}

// takeReading returns the answer that has come since the last view, if any. One that the informers are behind confirms no run.
func (b *builder) takeReading() *reading {
	r := b.state.reading
	b.state.reading = nil
	if r == nil {
		return nil
	}
	isMissed := func(live *concurrency.Control) bool {
		cached := b.partition.Index.ForStamp(live.Namespace, live.Label())
		return cached == nil || cached.UID != live.UID || cached.Generation < live.Generation
	}
	if b.namespace.Labels == nil || !maps.Equal(r.NamespaceLabels, b.namespace.Labels) || slices.ContainsFunc(r.Controls, isMissed) {
		r.runs = nil
	}
	return r
}

// confirms reports whether the reading bears out the informers for one run.
func (r *reading) confirms(target *run.Run, cached definition.Result) bool {
	if r == nil || !r.runs.Has(target.UID) {
		return false
	}
	key := DefinitionKeyOf(target)
	confirmed := key.Name == "" || r.Revisions[key] == cached.Revision
	r.confirmedAny = r.confirmedAny || confirmed
	return confirmed
}

// addConfirmation asks for one read for all of the namespace's doubtful runs, so that none of them is confirmed before an older one.
func (b *builder) addConfirmation(doubtful []*RunInfo, last *reading) {
	attempt := &b.state.confirmation
	switch {
	case attempt.InFlight:
		return
	case len(doubtful) == 0, last != nil && last.confirmedAny:
		attempt.Failures, attempt.RetryAt = 0, time.Time{}
	case last != nil:
		attempt.Fail(b.now)
	}
	if len(doubtful) == 0 || !attempt.IsDue(b.now) {
		b.wakeAt(attempt.RetryAt)
		return
	}
	confirmation := Confirmation{Namespace: b.namespace.Name, Definitions: sets.New[DefinitionKey](), runs: sets.New[types.UID]()}
	for _, info := range doubtful {
		confirmation.runs.Insert(info.Run.UID)
		if key := DefinitionKeyOf(info.Run); key.Name != "" {
			confirmation.Definitions.Insert(key)
		}
	}
	b.out.Confirmations = append(b.out.Confirmations, confirmation)
}
