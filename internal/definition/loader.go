package definition

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
)

// Caches is what the Loader may look at without waiting.
type Caches interface {
	// CachedDefinition returns the run's local definition or its stub, or nil if there is none.
	CachedDefinition(r *run.Run) *Definition
	// Request returns a ResolutionRequest without its data, or nil.
	Request(namespace, name string) *resolution.Request
}

// Client makes the Loader's requests to the API server.
type Client interface {
	// LocalDefinition reads the run's definition whole. It is nil if there is none.
	LocalDefinition(ctx context.Context, r *run.Run) (*Definition, error)
	// RequestDefinition has Tekton's resolver fetch the run's definition, and returns the name of the ResolutionRequest.
	RequestDefinition(ctx context.Context, r *run.Run) (request string, err error)
	// GetRequest reads a ResolutionRequest with its data. It is nil if there is none.
	GetRequest(ctx context.Context, namespace, name string) (*resolution.Request, error)
}

// ErrUnfetchable is the error of a definition that usher cannot get, however often it tries. Tekton may still be able to.
var ErrUnfetchable = errors.New("usher cannot fetch the definition")

const (
	// maxLarge is how many of the definitions above MaxCachedSize are kept. The others are read again when they are needed.
	maxLarge = 8
	// The informer reports the end of a request. Reading it again after a backoff covers a request that the informer lacks.
	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
)

// Loader finds the definitions of runs. Get never waits. For a definition that is Loading,
// the caller asks Begin whether a step is due, and then calls Load in the background.
//
// It stores nothing in the cluster but the ResolutionRequest that Tekton would have made, so a new leader starts with an empty one.
type Loader struct {
	caches Caches
	client Client
	// large has whole definitions by their Revision.
	large *lru.Cache

	mu    sync.Mutex
	loads map[types.UID]*load
}

// load is what the Loader remembers of one run.
type load struct {
	inFlight bool
	steps    int
	retryAt  time.Time

	request string
	// sawEnd is true once the informer has shown the request finished, and a step was begun for that.
	sawEnd bool
	// fetched is a remote definition, or its stub.
	fetched *Definition
	failed  bool
}

// NewLoader returns a loader that remembers nothing.
func NewLoader(caches Caches, client Client) *Loader {
	return &Loader{caches: caches, client: client, large: lru.New(maxLarge), loads: map[types.UID]*load{}}
}

// Get returns what is known of the run's definition.
func (l *Loader) Get(r *run.Run) Result {
	switch {
	case !IsNeeded(r):
		return Result{}
	case !IsRemote(r):
		return l.whole(l.caches.CachedDefinition(r))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if state := l.loads[r.UID]; state != nil && (state.fetched != nil || state.failed) {
		return l.whole(state.fetched)
	}
	return Result{State: Loading}
}

// whole looks up the definition that a stub stands for.
func (l *Loader) whole(cached *Definition) Result {
	if cached == nil || !cached.isStub {
		return Found(cached)
	}
	kept, _ := l.large.Get(cached.Revision)
	if d, isKept := kept.(*Definition); isKept {
		return Found(d)
	}
	return Result{State: Loading, Revision: cached.Revision}
}

// Begin reports whether the caller must now call Load. If not, retryAt is when to ask again, or zero if an event will tell.
func (l *Loader) Begin(r *run.Run, now time.Time) (isDue bool, retryAt time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loads[r.UID] == nil {
		l.loads[r.UID] = &load{}
	}
	state := l.loads[r.UID]
	request := l.caches.Request(r.Namespace, state.request)
	hasEnded := request != nil && request.Outcome() != run.Unfinished
	hasJustEnded := hasEnded && !state.sawEnd
	switch {
	case state.inFlight, request != nil && !hasEnded:
		return false, time.Time{}
	case !hasJustEnded && state.retryAt.After(now):
		return false, state.retryAt
	}
	const maxDoublings = 10
	state.retryAt = now.Add(min(firstRetry<<min(state.steps, maxDoublings), lastRetry))
	state.inFlight, state.sawEnd = true, hasEnded
	state.steps++
	return true, time.Time{}
}

// Load takes the step that Begin has allowed.
func (l *Loader) Load(ctx context.Context, r *run.Run) error {
	var (
		request string
		d       *Definition
		err     error
	)
	l.update(r, func(state *load) { request = state.request })
	if IsRemote(r) {
		request, d, err = l.fetch(ctx, r, request)
	} else if l.Get(r).State == Loading { // It may just have been read for an older run.
		d, err = l.client.LocalDefinition(ctx, r)
	}
	if d != nil && d.Size() > MaxCachedSize {
		l.large.Add(d.Revision, d)
	}
	l.update(r, func(state *load) {
		state.inFlight, state.request = false, request
		switch {
		case errors.Is(err, ErrUnfetchable):
			state.fetched, state.failed = nil, true
		case d != nil && IsRemote(r):
			state.fetched, state.steps = d.ForCache(), 0
		}
	})
	return err
}

// update does nothing for a run that has been forgotten.
func (l *Loader) update(r *run.Run, change func(*load)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if state := l.loads[r.UID]; state != nil {
		change(state)
	}
}

// fetch makes the request if there is none yet, and reads its answer. It returns the request to read next time.
func (l *Loader) fetch(ctx context.Context, r *run.Run, name string) (next string, _ *Definition, err error) {
	if name == "" {
		if name, err = l.client.RequestDefinition(ctx, r); err != nil {
			return "", nil, err
		}
	}
	switch request, err := l.client.GetRequest(ctx, r.Namespace, name); {
	case err != nil:
		return name, nil, err
	case request == nil:
		return "", nil, nil
	case request.Outcome() == run.Unfinished:
		return name, nil, nil
	case request.Outcome() == run.Failed:
		return name, nil, fmt.Errorf("%w: ResolutionRequest %s has failed", ErrUnfetchable, name)
	default:
		d, err := ReadFetched(request.Data)
		if err != nil {
			// The parser's error may quote the file, and this one is logged.
			return name, nil, fmt.Errorf("%w: the data of ResolutionRequest %s is malformed or too large", ErrUnfetchable, name)
		}
		return name, d, nil
	}
}

// Forget must be told of each run that has ended, is gone, or needs its definition no more.
func (l *Loader) Forget(uid types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.loads, uid)
}
