package webhook

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/semaphore"
)

// Limits on the bodies that are being read or answered. Small and large ones have a share each, so that a flood of large ones delays no ordinary run.
const (
	maxSmallBody = 128 << 10
	// shareBytes fits the largest body.
	shareBytes = 8 << 20
)

// inFlight makes requests wait their turn with their bodies unread, which keeps memory bounded however many come at once.
type inFlight struct{ small, large *semaphore.Weighted }

func newInFlight() inFlight {
	return inFlight{small: semaphore.NewWeighted(shareBytes), large: semaphore.NewWeighted(shareBytes)}
}

var errBusy = fmt.Errorf("this request's turn did not come in time: the limit is %d MiB of bodies of its size at once", shareBytes>>20)

// await returns once there is room for the request's body.
func (f inFlight) await(ctx context.Context, r *http.Request) (done func(), err error) {
	size, share := r.ContentLength, f.small
	if size < 0 {
		size = MaxBodyBytes // The API server always says how long a body is.
	}
	if size > maxSmallBody {
		share = f.large
	}
	if share.Acquire(ctx, size) != nil {
		return nil, errBusy
	}
	return func() { share.Release(size) }, nil
}
