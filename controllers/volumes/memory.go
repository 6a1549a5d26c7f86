package volumes

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

const (
	// tombstoneLife is how long a deleted run can still prove its claims.
	tombstoneLife = 10 * time.Minute
	// cacheLag is how long a write is given to show in the cache.
	cacheLag = 30 * time.Second
)

// memory is the little that the reconciler keeps between looks. Losing it deletes nothing.
type memory struct {
	deps controllers.Deps
	// taken holds the steps that need not be taken again for now, and reclaimed the claims to count when they go.
	taken, reclaimed *cache.Expiring
	// sightings holds a volumes.Sighting for each claim that was created lately.
	sightings *cache.Expiring

	mu         sync.Mutex
	tombstones []tombstone
	orphans    map[string]int
}

type tombstone struct {
	run *run.Run
	at  time.Time
}

type stepKey struct {
	verb volumes.Verb
	uid  types.UID
}

func keyOf(step volumes.Step) stepKey {
	if step.Assistant != nil {
		return stepKey{step.Verb, step.Assistant.UID}
	}
	if step.Pod != nil {
		return stepKey{step.Verb, step.Pod.UID}
	}
	return stepKey{step.Verb, step.Claim.UID}
}

func newMemory(deps controllers.Deps) *memory {
	return &memory{deps: deps, taken: cache.NewExpiring(), reclaimed: cache.NewExpiring(), sightings: cache.NewExpiring(), orphans: map[string]int{}}
}

func (m *memory) bury(r *run.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tombstones = slices.DeleteFunc(m.tombstones, m.expired)
	m.tombstones = append(m.tombstones, tombstone{r, m.deps.Clock.Now()})
}

func (m *memory) expired(d tombstone) bool { return m.deps.Clock.Since(d.at) > tombstoneLife }

func (m *memory) tombstonesIn(namespace string) []*run.Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	var runs []*run.Run
	for _, d := range m.tombstones {
		if d.run.Namespace == namespace && !m.expired(d) {
			runs = append(runs, d.run)
		}
	}
	return runs
}

// watchClaims records the claims that are created from now on. Of those that are there already, the first version is not known.
func (m *memory) watchClaims(claims *kube.Informer[volumes.Claim]) {
	earlier := sets.New[types.UID]()
	for _, c := range claims.All() {
		earlier.Insert(c.UID)
	}
	claims.OnChange(func(old, c *volumes.Claim) {
		switch {
		case c == nil || !volumes.MayBeFromTemplate(c.Name):
		case old == nil && !earlier.Has(c.UID):
			m.sightings.Set(c.UID, volumes.Sight(c), tombstoneLife)
		default:
			if seen, ok := m.sightingOf(c); ok {
				m.sightings.Set(c.UID, seen.Next(c), tombstoneLife)
			}
		}
	})
}

func (m *memory) sightingOf(c *volumes.Claim) (volumes.Sighting, bool) {
	stored, _ := m.sightings.Get(c.UID)
	seen, ok := stored.(volumes.Sighting)
	return seen, ok
}

func (m *memory) sightingsOf(claims []*volumes.Claim) map[types.UID]volumes.Sighting {
	sightings := map[types.UID]volumes.Sighting{}
	for _, c := range claims {
		if seen, ok := m.sightingOf(c); ok {
			sightings[c.UID] = seen
		}
	}
	return sightings
}

func (m *memory) adopted(c *volumes.Claim) {
	m.taken.Set(stepKey{volumes.Adopt, c.UID}, struct{}{}, cacheLag)
}

// audit notes a step that was only reported, and so stays due. It would otherwise be read live for ever.
func (m *memory) audit(step volumes.Step) {
	if step.Verb.Destroys() {
		m.taken.Set(keyOf(step), struct{}{}, time.Hour)
	}
}

func (m *memory) hasTaken(step volumes.Step) bool {
	_, taken := m.taken.Get(keyOf(step))
	return taken
}

func (m *memory) reclaiming(c *volumes.Claim) { m.reclaimed.Set(c.UID, struct{}{}, time.Hour) }

func (m *memory) gone(c *volumes.Claim) {
	if _, ours := m.reclaimed.Get(c.UID); ours {
		m.reclaimed.Delete(c.UID)
		m.deps.Metrics.ClaimsReclaimed.Inc()
		m.deps.Metrics.BytesReclaimed.Add(float64(max(c.Bytes, 0)))
	}
}

func (m *memory) countOrphans(namespace string, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deps.Metrics.Orphans.Add(float64(n - m.orphans[namespace]))
	if m.orphans[namespace] = n; n == 0 {
		delete(m.orphans, namespace)
	}
}
