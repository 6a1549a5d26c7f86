package concurrencyapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/resolutionapi"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/peak"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
)

// LimitRanges are read as they are stored.
var LimitRanges = kube.Resource[struct{}]{
	API: kube.API{Path: cluster.CorePath, Plural: "limitranges"}, Read: func([]byte) (*struct{}, error) { return &struct{}{}, nil },
}

// ReadEnvironment does without what the caller may not read.
func ReadEnvironment(ctx context.Context, c *kube.Client, namespace, tektonNamespace string) (env peak.Environment, _ error) {
	defaults, defaultsErr := cluster.ConfigMaps.Get(ctx, c, tektonNamespace, tekton.DefaultsConfigMap)
	if defaultsErr == nil {
		env.Defaults = peak.ReadDefaults(defaults.Data)
	}
	rangesErr := LimitRanges.Each(ctx, c, namespace, func(_ *struct{}, data []byte) { env.LimitRange, _ = env.LimitRange.With(data) })
	return env, cmp.Or(unlessDenied(defaultsErr), unlessDenied(rangesErr))
}

func unlessDenied(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}

// Outliner reads a run's tasks and their pods, which no cache keeps. Runs that arrive together share their reads.
type Outliner struct {
	client          DefinitionClient
	tektonNamespace string
	// request returns a ResolutionRequest without its data, or nil.
	request func(namespace, name string) *resolution.Request
	recent  *cache.Expiring
}

// NewOutliner returns one that has read nothing.
func NewOutliner(client DefinitionClient, tektonNamespace string, request func(namespace, name string) *resolution.Request) *Outliner {
	return &Outliner{client: client, tektonNamespace: tektonNamespace, request: request, recent: cache.NewExpiring()}
}

// sharedFor is how long a read is kept. It serves only the runs that were created before it, so none misses an edit.
const sharedFor = 5 * time.Second

type sharedKey struct {
	namespace string
	// definition is zero for the namespace's peak.Environment.
	definition intake.DefinitionKey
}

type sharedRead[T any] struct {
	value T
	at    time.Time
}

func shared[T any](o *Outliner, key sharedKey, r *run.Run, read func() (T, error)) (T, error) {
	kept, _ := o.recent.Get(key)
	// A creation's time is rounded down to a second.
	if last, isKept := kept.(sharedRead[T]); isKept && last.at.After(r.Created.Add(time.Second)) {
		return last.value, nil
	}
	at := time.Now()
	value, err := read()
	if err == nil {
		o.recent.Set(key, sharedRead[T]{value, at}, sharedFor)
	}
	return value, err
}

// outlining is the state of one Read.
type outlining struct {
	*Outliner

	root     *run.Run
	manifest []byte
	fetch    intake.Fetch
	// unanswered are the requests for the root's Tasks that have no data.
	unanswered []string
	err        error
}

// Read also returns the run whole.
func (o *Outliner) Read(ctx context.Context, r *run.Run, fetch intake.Fetch) (*run.Run, *peak.Outline, error) {
	manifest, err := cluster.Runs(r.Kind).GetJSON(ctx, o.client.Kube, r.Namespace, r.Name)
	if err != nil {
		return nil, nil, err
	}
	root, err := run.Read(manifest)
	if err != nil || root.UID != r.UID {
		return nil, nil, cmp.Or(err, errReplaced)
	}
	env, err := shared(o, sharedKey{namespace: r.Namespace}, r, func() (peak.Environment, error) {
		return ReadEnvironment(ctx, o.client.Kube, r.Namespace, o.tektonNamespace)
	})
	env.Tekton = o.client.Tekton().In(r.Namespace)
	reading := &outlining{Outliner: o, root: root, manifest: manifest, fetch: fetch, err: err}
	outline := peak.Read(manifest, env, func(r *run.Run) ([]byte, definition.State) { return reading.lookUp(ctx, r) })
	if reading.err == nil && outline.Loading == 0 && reading.mayWrite() {
		// Tekton would take a request that has failed for its own, and fail the run long after the origin is back.
		for _, name := range reading.unanswered {
			// A delete that fails must not keep the run from starting.
			_ = resolutionapi.Requests.Delete(ctx, o.client.Kube, r.Namespace, name, metav1.Preconditions{})
		}
	}
	return root, outline, reading.err
}

// mayWrite is false once Tekton makes the run's requests itself.
func (o *outlining) mayWrite() bool {
	return o.fetch != intake.ReadOnly && !o.client.ReadOnly && !o.root.HasStarted()
}

func (o *outlining) lookUp(ctx context.Context, r *run.Run) (manifest []byte, state definition.State) {
	switch {
	case o.err != nil:
		return nil, definition.Failed
	case !definition.IsRemote(r):
		manifest, o.err = o.local(ctx, r)
	case r.UID == o.root.UID:
		if request, err := resolutionapi.RequestFor(o.manifest, o.client.Tekton()); err == nil {
			manifest, o.err = o.fetched(ctx, request.Name)
		}
	// Only the run's own tasks have an owner that their requests could be made for.
	case r.Kind == run.TaskRun && r.Parent.UID == o.root.UID:
		return o.remoteTask(ctx, r)
	}
	if manifest == nil {
		return nil, definition.Failed
	}
	return manifest, definition.Known
}

func (o *outlining) local(ctx context.Context, r *run.Run) ([]byte, error) {
	key := intake.DefinitionKeyOf(r)
	if !cluster.IsObjectName(key.Name) {
		return nil, nil
	}
	return shared(o.Outliner, sharedKey{r.Namespace, key}, o.root, func() ([]byte, error) {
		manifest, err := Definitions(r.Kind).GetJSON(ctx, o.client.Kube, r.Namespace, key.Name)
		return manifest, unlessDenied(err)
	})
}

// fetched is nil unless the request has data that can be read.
func (o *outlining) fetched(ctx context.Context, name string) ([]byte, error) {
	request, err := o.client.GetRequest(ctx, o.root.Namespace, name)
	if err != nil || request == nil || request.Outcome() != run.Succeeded {
		return nil, unlessDenied(err)
	}
	manifest, _ := definition.DecodeFetched(request.Data) // Tekton will report it.
	return manifest, nil
}

func (o *outlining) remoteTask(ctx context.Context, task *run.Run) (manifest []byte, _ definition.State) {
	request, err := resolutionapi.RequestForTask(o.manifest, task, o.client.Tekton())
	if err != nil {
		return nil, definition.Failed
	}
	stored := o.request(request.Namespace, request.Name)
	if stored != nil && stored.Outcome() == run.Succeeded {
		if manifest, o.err = o.fetched(ctx, request.Name); manifest != nil {
			return manifest, definition.Known
		}
		return nil, definition.Failed
	}
	if o.unanswered = append(o.unanswered, request.Name); o.fetch == intake.GiveUp {
		return nil, definition.Failed
	}
	if stored == nil && o.mayWrite() {
		err = o.client.createRequest(ctx, request)
	}
	hasFailed := stored != nil && stored.Outcome() == run.Failed && o.fetch == intake.Request
	if hasFailed || errors.Is(err, definition.ErrUnfetchable) {
		return nil, definition.Failed
	}
	o.err = err
	return nil, definition.Loading
}
