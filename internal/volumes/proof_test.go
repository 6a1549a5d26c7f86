package volumes_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

func TestMain(m *testing.M) { SeededMain(m, 5000, 1) }

const controllerManager = "kube-controller-manager"

// life is one run in a per-run mode and the claim under its template's name, as the API server stores them and as usher sees them.
type life struct {
	now float64
	// runs and claims hold every stored version, with nil for none. The cursors are how far usher's caches have come.
	runs                   []*run.Run
	claims                 []*volumes.Claim
	runCursor, claimCursor int

	sightings map[types.UID]volumes.Sighting
	departed  []*run.Run
	// kept are the claims that plain Tekton would keep, and that no policy lets usher delete.
	kept   map[types.UID]string
	backup *volumes.Claim
}

func (l *life) run() *run.Run         { return l.runs[len(l.runs)-1] }
func (l *life) claim() *volumes.Claim { return l.claims[len(l.claims)-1] }

func (l *life) changeRun(change func(*run.Run)) {
	next := l.run().Clone()
	change(next)
	l.runs = append(l.runs, next)
}

func (l *life) changeClaim(change func(*volumes.Claim)) {
	next := *l.claim()
	change(&next)
	l.claims = append(l.claims, &next)
}

func (l *life) createClaim(creator string) {
	l.claims = append(l.claims, &volumes.Claim{
		Name: tekton.RunAssistantClaimName("", "data", "owner", "owner"), UID: types.UID(fmt.Sprint("claim-", len(l.claims))),
		Labels: Pairs(v1alpha1.LabelPipelineRun + "=owner"), Created: At(l.now).Truncate(time.Second),
		Creator: creator, ByController: creator == controllerManager, Untouched: true,
	})
}

// others are what Kubernetes, Tekton and users do, each where it can.
func (l *life) others() map[string]func() {
	r, c := l.run(), l.claim()
	steps := map[string]func(){
		"a moment passes":                  func() { l.now += 0.3 },
		"a minute passes":                  func() { l.now += 60 },
		"the caches catch up":              func() { l.watch(len(l.runs), len(l.claims)) },
		"the claims' cache alone moves on": func() { l.watch(0, 1) },
		"the runs' cache alone moves on":   func() { l.watch(1, 0) },
		"the controller restarts": func() {
			l.runCursor, l.claimCursor, l.sightings, l.departed = len(l.runs)-1, len(l.claims)-1, map[types.UID]volumes.Sighting{}, nil
		},
	}
	if c != nil {
		steps["the claim is bound and backed up"] = func() { l.changeClaim(func(c *volumes.Claim) { c.Untouched = false }); l.backup = l.claim() }
	}
	if over := r == nil || r.Finished(); over && c == nil && l.backup != nil {
		steps["the claim is restored, and then its managedFields"] = func() {
			l.createClaim("velero")
			l.kept[l.claim().UID] = "a restored copy"
			l.changeClaim(func(c *volumes.Claim) {
				c.Creator, c.ByController, c.Untouched = l.backup.Creator, l.backup.ByController, false
			})
		}
	}
	if r == nil || r.Deleting {
		if r != nil {
			steps["the last finalizer goes"] = l.removeRun
		}
		return steps
	}
	if !r.Finished() {
		steps["the run ends, and Tekton deletes its claim"] = func() {
			l.changeRun(func(r *run.Run) { r.Outcome, r.Completed = run.Succeeded, At(l.now).Truncate(time.Second) })
			l.claims = append(l.claims, nil)
		}
	}
	steps["the run is deleted"] = l.removeRun
	steps["the run is deleted with --cascade=orphan"] = func() {
		l.changeRun(func(r *run.Run) { r.Deleting, r.Orphaning = true, true })
		if c != nil {
			l.changeClaim(func(c *volumes.Claim) { c.Owners = nil })
			l.kept[c.UID] = "an orphaned claim"
		}
		l.changeRun(func(r *run.Run) { r.Orphaning = false })
	}
	return steps
}

func (l *life) removeRun() {
	if c := l.claim(); c != nil && len(c.Owners) > 0 {
		l.claims = append(l.claims, nil)
	}
	l.runs = append(l.runs, nil)
}

// watch delivers up to so many versions of each.
func (l *life) watch(runs, claims int) {
	for ; runs > 0 && l.runCursor < len(l.runs)-1; runs-- {
		if l.runCursor++; l.runs[l.runCursor] == nil {
			l.departed = append(l.departed, l.runs[l.runCursor-1])
		}
	}
	for ; claims > 0 && l.claimCursor < len(l.claims)-1; claims-- {
		l.claimCursor++
		old, c := l.claims[l.claimCursor-1], l.claims[l.claimCursor]
		if c == nil {
			continue
		}
		if seen, ok := l.sightings[c.UID]; ok {
			l.sightings[c.UID] = seen.Next(c)
		} else if old == nil {
			l.sightings[c.UID] = volumes.Sight(c)
		}
	}
}

func (l *life) decide(r *run.Run, c *volumes.Claim) []volumes.Step {
	ns := volumes.Namespace{Now: At(l.now), Tombstones: l.departed, Sightings: l.sightings}
	ns.Tekton.Coschedule = tekton.CoschedulePipelineRuns
	if r != nil {
		ns.Runs = []*run.Run{r}
	}
	if c != nil {
		ns.Claims = []*volumes.Claim{c}
	}
	return volumes.Decide(ns).Steps
}

// usher does as the reconciler does: it adopts from its caches unless the live run is being deleted, and deletes on live reads.
func (l *life) usher(t *rapid.T) (acted bool) {
	has := func(verb volumes.Verb, steps []volumes.Step) bool {
		return slices.ContainsFunc(steps, func(s volumes.Step) bool { return s.Verb == verb })
	}
	r, c, cached := l.run(), l.claim(), l.claims[l.claimCursor]
	if c == nil || cached == nil || cached.UID != c.UID {
		return false
	}
	steps := l.decide(l.runs[l.runCursor], cached)
	switch {
	case has(volumes.Adopt, steps) && r != nil && !r.Deleting:
		l.changeClaim(func(c *volumes.Claim) { c.Owners, c.Untouched = []types.UID{r.UID}, false })
	case has(volumes.Delete, steps) && has(volumes.Delete, l.decide(r, c)):
		l.claims = append(l.claims, nil)
	default:
		return false
	}
	if why := l.kept[c.UID]; why != "" {
		t.Fatalf("usher took %s: %+v", why, steps)
	}
	return true
}

func TestNoClaimThatPlainTektonKeepsIsAdoptedOrDeleted(t *testing.T) {
	acted := 0
	rapid.Check(t, func(t *rapid.T) {
		l := &life{runs: Runs(PipelineRun("owner").Template("data").StartedAt(0)), claims: []*volumes.Claim{nil}}
		l.sightings, l.kept = map[types.UID]volumes.Sighting{}, map[types.UID]string{}
		l.createClaim(controllerManager)
		for range 12 {
			steps := l.others()
			steps[rapid.SampledFrom(slices.Sorted(maps.Keys(steps))).Draw(t, "step")]()
			if rapid.Bool().Draw(t, "usher looks") && l.usher(t) {
				acted++
			}
		}
	})
	if acted == 0 {
		t.Error("usher never adopted or deleted a claim, so this showed nothing")
	}
}
