package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// After an outage each watch comes back in its own time, and then has a backlog to deliver.
// An open watch alone does not say that its cache is current, so the API server is asked.

const (
	// renewalGap is how soon a watch must follow one that the server ended as a matter of routine, to count as the same.
	renewalGap = time.Second
	// catchUpTimeout bounds one attempt, in case a request hangs.
	catchUpTimeout = 30 * time.Second
	pollInterval   = 10 * time.Millisecond
	retryInterval  = 250 * time.Millisecond
)

// link is the state of an informer's watch.
type link struct {
	mu   sync.Mutex
	open bool
	// endedAt is when the server last ended the watch cleanly. It is zero after any other end.
	endedAt time.Time
	// breaks counts the times that events may have been missed, and verified is its value at the last catch-up.
	breaks, verified int

	// catchingUp makes callers share a catch-up. caughtUp is when the last successful one began.
	catchingUp sync.Mutex
	caughtUp   time.Time
}

func (l *link) opened(resumes bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !resumes || time.Since(l.endedAt) > renewalGap {
		l.breaks++
	}
	l.open, l.endedAt = true, time.Time{}
}

func (l *link) ended() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.endedAt = false, time.Now()
}

func (l *link) closed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = false
}

func (l *link) broken() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.endedAt = false, time.Time{}
}

func (l *link) state() (open bool, breaks, verified int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open, l.breaks, l.verified
}

func (l *link) verify(breaks int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.verified = breaks
}

// isCurrent reports whether the watch is open, and has caught up since it last broke.
// An informer that was never started has nothing to miss.
func (i *Informer[V]) isCurrent() bool {
	open, breaks, verified := i.link.state()
	hasCaughtUp := open && verified == breaks
	return !i.started.Load() || hasCaughtUp
}

// WaitForCacheSync returns once all the caches follow the cluster. The first call, and the first after a
// watch has broken, waits until that cache has caught up. A watch's routine renewal delays it only while that lasts.
// It gives up after catchUpTimeout, and names the watch.
func WaitForCacheSync(ctx context.Context, caches ...Cache) error {
	isBehind := func(c Cache) bool { return !c.isCurrent() }
	if !slices.ContainsFunc(caches, isBehind) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	// Most often it is a renewal, which is over by the next look.
	for pause := pollInterval; ; {
		i := slices.IndexFunc(caches, isBehind)
		if i < 0 {
			return nil
		}
		if err := sleep(ctx, pause); err != nil {
			return fmt.Errorf("waiting for the watch of %s: %w", caches[i].Resource(), err)
		}
		if CatchUp(ctx, slices.DeleteFunc(slices.Clone(caches), Cache.isCurrent)...) != nil {
			pause = retryInterval
		}
	}
}

// CatchUp returns once the caches show everything that was stored before the call.
func CatchUp(ctx context.Context, caches ...Cache) error {
	var all errgroup.Group
	for _, c := range caches {
		all.Go(func() error { return c.CatchUp(ctx) })
	}
	return all.Wait()
}

// CatchUp returns once the informer shows everything that was stored before the call. On a quiet resource that takes a second.
func (i *Informer[V]) CatchUp(ctx context.Context) error {
	called := time.Now()
	i.link.catchingUp.Lock()
	defer i.link.catchingUp.Unlock()
	if i.link.caughtUp.After(called) {
		return nil
	}
	began := time.Now()
	open, breaks, _ := i.link.state()
	if !open || !i.Synced() {
		return fmt.Errorf("the watch of %s is down", i.resource.Plural)
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if err := i.reachLatest(ctx); err != nil {
		return fmt.Errorf("catching up with %s: %w", i.resource.Plural, err)
	}
	i.link.caughtUp = began
	i.link.verify(breaks)
	return nil
}

// reachLatest ends when the informer has reached the cluster's version, or the API server has no event after the informer's.
func (i *Informer[V]) reachLatest(ctx context.Context) error {
	// Without its label selector, the list ends at the first object.
	latest, err := i.resource.WithLabels("").page(ctx, i.client, i.namespace, metav1.ListOptions{Limit: 1}, func([]byte) {})
	if err != nil {
		return err
	}
	for !i.hasReached(latest.ResourceVersion) {
		next, err := i.versionAfter(ctx, *i.version.Load())
		if next == "" {
			return err
		}
		reached := func(context.Context) (bool, error) { return i.hasReached(next), nil }
		if err := wait.PollUntilContextCancel(ctx, pollInterval, true, reached); err != nil {
			return err
		}
	}
	return nil
}

func (i *Informer[V]) hasReached(version string) bool {
	order, err := resourceversion.CompareResourceVersion(*i.version.Load(), version)
	return err == nil && order >= 0
}

// versionAfter asks for the first event after a version. It is empty if the server, given a second, has none.
func (i *Informer[V]) versionAfter(ctx context.Context, version string) (string, error) {
	options := metav1.ListOptions{Watch: true, ResourceVersion: version, TimeoutSeconds: new(int64(1))}
	body, err := i.resource.stream(ctx, i.client, i.namespace, options)
	if err != nil {
		return "", err
	}
	defer body.Close()
	event, object, err := i.resource.readEvent(jsontext.NewDecoder(body, jsonOptions))
	switch {
	case errors.Is(err, io.EOF):
		return "", nil
	case err != nil:
		return "", err
	case event == watch.Error:
		return "", apierrors.FromObject(object)
	default:
		return meta.NewAccessor().ResourceVersion(object)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
