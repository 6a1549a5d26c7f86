package webhook

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

// Limits on the bodies that are being answered. Small and large ones have a share each, so that a flood of large
// ones delays no ordinary run.
const (
	maxSmallBody = 128 << 10
	// shareBytes fits the largest body.
	shareBytes    = 8 << 20
	largeBodyTime = 2 * time.Second
)

// inFlight makes requests wait their turn, which keeps memory bounded however many come at once.
type inFlight struct{ small, large *share }

func newInFlight() inFlight {
	return inFlight{small: newShare(shareBytes), large: newShare(shareBytes)}
}

var errBusy = fmt.Errorf("this request's turn did not come in time: the limit is %d MiB of bodies of its size at once", shareBytes>>20)

// read fills body, and returns once the request may be answered. The caller calls done after that.
//
// Anyone can connect and then send nothing. So a small body is read before it takes its
// share, and a large one, which must wait unread, is given little time once its turn has come.
func (f inFlight) read(ctx context.Context, w http.ResponseWriter, r *http.Request, body *bytes.Buffer) (done func(), err error) {
	size := r.ContentLength
	if size < 0 {
		size = MaxBodyBytes // The API server always says how long a body is.
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // Without one, callers count as the same.
	if size <= maxSmallBody {
		body.Grow(int(size) + bytes.MinRead)
		if err := readBody(w, r, body); err != nil {
			return nil, err
		}
		return f.small.acquire(ctx, host, size)
	}
	if done, err = f.large.acquire(ctx, host, size); err != nil {
		return nil, err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(largeBodyTime)) // Only a test's recorder has no deadlines.
	body.Grow(int(size) + bytes.MinRead)
	if err := readBody(w, r, body); err != nil {
		done()
		return nil, err
	}
	return done, nil
}
