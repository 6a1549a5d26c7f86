package volumes

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/tekton-usher/usher/controllers"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// tombstoneLife is how long a deleted run can still prove that its claims are its own.
const tombstoneLife = 10 * time.Minute

// memory is the little that the reconciler keeps between looks. Losing it deletes nothing.
type memory struct {
	env controllers.Env
	// postponed holds, for a step that need not be taken for now, the time until which that is so.
	postponed *cache.Expiring
	// reclaimed holds the claims to count when they go.
	reclaimed *cache.Expiring
	// nextPass holds, by namespace, the time before which nothing more is destroyed there.
	nextPass *cache.Expiring
	// sightings holds a volumes.Sighting for each claim that was created lately.
	sightings *cache.Expiring

	mu sync.Mutex
	// tombstones are oldest first, and so are their runs in buriedIn, which is by namespace.
	tombstones []tombstone
	buriedIn   map[string][]*run.Run
	orphans    map[string]int
}

type tombstone struct {
	namespace string
	at        time.Time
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

func newMemory(env controllers.Env) *memory {
	expiring := func() *cache.Expiring { return cache.NewExpiringWithClock(env.Clock) }
	return &memory{
		env: env, postponed: expiring(), reclaimed: expiring(), nextPass: expiring(), sightings: expiring(),
		buriedIn: map[string][]*run.Run{}, orphans: map[string]int{},
	}
}

func (m *memory) bury(r *run.Run) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropExpiredTombstones()
	m.tombstones = append(m.tombstones, tombstone{r.Namespace, m.env.Clock.Now()})
	m.buriedIn[r.Namespace] = append(m.buriedIn[r.Namespace], r)
}

func (m *memory) dropExpiredTombstones() {
	for len(m.tombstones) > 0 && m.env.Clock.Since(m.tombstones[0].at) > tombstoneLife {
		namespace := m.tombstones[0].namespace
		runs := m.buriedIn[namespace]
		runs[0] = nil // Or the slice's array would keep it.
		m.tombstones, m.buriedIn[namespace] = m.tombstones[1:], runs[1:]
		if len(runs) == 1 {
			delete(m.buriedIn, namespace)
		}
	}
}

func (m *memory) tombstonesIn(namespace string) []*run.Run {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropExpiredTombstones()
	return slices.Clone(m.buriedIn[namespace])
}

// observeCreation starts a claim's Sighting. Of a claim that was there before the watch, the first version is not known.
func (m *memory) observeCreation(c *volumes.Claim) {
	if volumes.MayBeFromTemplate(c.Name) {
		m.sightings.Set(c.UID, volumes.Sight(c), tombstoneLife)
	}
}

func (m *memory) observeUpdate(c *volumes.Claim) {
	if seen, ok := m.sightingOf(c); ok {
		m.sightings.Set(c.UID, seen.Next(c), tombstoneLife)
	}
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

func (m *memory) postpone(step volumes.Step, d time.Duration) {
	m.postponed.Set(keyOf(step), m.env.Clock.Now().Add(d), d)
}

// postponedUntil is zero for a step that may be taken now.
func (m *memory) postponedUntil(step volumes.Step) time.Time {
	stored, _ := m.postponed.Get(keyOf(step))
	until, _ := stored.(time.Time)
	return until
}

func (m *memory) endPass(namespace string) {
	m.nextPass.Set(namespace, m.env.Clock.Now().Add(passGap), passGap)
}

// nextPassAt is zero if a pass may begin now.
func (m *memory) nextPassAt(namespace string) time.Time {
	stored, _ := m.nextPass.Get(namespace)
	at, _ := stored.(time.Time)
	return at
}

func (m *memory) reclaiming(c *volumes.Claim) { m.reclaimed.Set(c.UID, struct{}{}, time.Hour) }

func (m *memory) gone(c *volumes.Claim) {
	if _, ours := m.reclaimed.Get(c.UID); ours {
		m.reclaimed.Delete(c.UID)
		m.env.Metrics.ClaimsReclaimed.Inc()
		m.env.Metrics.BytesReclaimed.Add(float64(max(c.Bytes, 0)))
	}
}

func (m *memory) countOrphans(namespace string, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.env.Metrics.Orphans.Add(float64(n - m.orphans[namespace]))
	m.orphans[namespace] = n
	if n == 0 {
		delete(m.orphans, namespace)
	}
}
