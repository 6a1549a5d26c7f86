package resolution

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/times"
)

// slowFetch is how long a fetch may take before it counts as stalled. An origin that hangs reports no failure for a minute.
const slowFetch = 15 * time.Second

// StallsAt is when the request began to wait for a retry, or will have taken too long. It is zero once the request has an answer.
func (r *Request) StallsAt() time.Time {
	if retry, isRetrying := r.Retrying(); isRetrying {
		return retry.Record.First
	}
	if r.Outcome() != run.Unfinished || r.Fetched || r.IsDuplicate() {
		return time.Time{}
	}
	return r.Created.Add(slowFetch)
}

// StalledFetches has the earliest StallsAt of each run that waits for one of the requests.
func StalledFetches(requests []*Request) map[types.UID]time.Time {
	byOwner := map[types.UID]time.Time{}
	for _, r := range requests {
		if at := r.StallsAt(); !at.IsZero() {
			byOwner[r.Owner.UID] = times.Earliest(byOwner[r.Owner.UID], at)
		}
	}
	return byOwner
}
