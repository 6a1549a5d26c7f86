package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kjson "sigs.k8s.io/json"

	"github.com/tekton-usher/usher/internal/patch"
)

// pageSize keeps one page of 20 KB runs near 5 MB.
const pageSize = 250

// API locates a resource.
type API struct {
	// Path is that of the group and version, such as /apis/apps/v1. It is empty where Group is set.
	Path string
	// Group is for a resource whose version depends on the cluster.
	Group  *Group
	Plural string
}

// Resource is a collection of objects, seen as views of type V.
type Resource[V any] struct {
	API

	// Labels and Fields are selectors that narrow lists and watches.
	Labels, Fields string
	Read           func(data []byte) (*V, error)
}

// Named narrows lists and watches to one name, which RBAC can grant alone.
func (r Resource[V]) Named(name string) Resource[V] {
	r.Fields = fields.OneTermEqualSelector("metadata.name", name).String()
	return r
}

// WithLabels narrows lists and watches by a label selector.
func (r Resource[V]) WithLabels(selector string) Resource[V] {
	r.Labels = selector
	return r
}

func (a API) request(ctx context.Context, c *Client, method, namespace string) (*rest.Request, error) {
	path, err := c.pathOf(ctx, a)
	if err != nil {
		return nil, err
	}
	request := c.rest.Verb(method).AbsPath(path).NamespaceIfScoped(namespace, namespace != "").Resource(a.Plural)
	return request.SetHeader("Content-Type", "application/json"), nil
}

// GetJSON reads one object whole.
func (a API) GetJSON(ctx context.Context, c *Client, namespace, name string) ([]byte, error) {
	request, err := a.request(ctx, c, http.MethodGet, namespace)
	if err != nil {
		return nil, err
	}
	return do(ctx, request.Name(name))
}

// Delete removes an object, if it still meets the preconditions.
func (a API) Delete(ctx context.Context, c *Client, namespace, name string, preconditions metav1.Preconditions) error {
	return a.delete(ctx, c, namespace, name, metav1.DeleteOptions{Preconditions: &preconditions})
}

// DeleteWithDependents removes an object, which stays in sight until what it owns has gone.
func (a API) DeleteWithDependents(ctx context.Context, c *Client, namespace, name string) error {
	return a.delete(ctx, c, namespace, name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
}

func (a API) delete(ctx context.Context, c *Client, namespace, name string, options metav1.DeleteOptions) error {
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	request, err := a.request(ctx, c, http.MethodDelete, namespace)
	if err != nil {
		return err
	}
	_, err = do(ctx, request.Name(name).Body(body))
	return err
}

// Get reads one object.
func (r Resource[V]) Get(ctx context.Context, c *Client, namespace, name string) (*V, error) {
	return r.view(r.GetJSON(ctx, c, namespace, name))
}

// Create stores a new object.
func (r Resource[V]) Create(ctx context.Context, c *Client, object metav1.Object) (*V, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	request, err := r.request(ctx, c, http.MethodPost, object.GetNamespace())
	if err != nil {
		return nil, err
	}
	return r.view(c.write(ctx, request.Body(body)))
}

// Update replaces an object, if its resource version is still the stored one.
func (r Resource[V]) Update(ctx context.Context, c *Client, object metav1.Object) (*V, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	request, err := r.request(ctx, c, http.MethodPut, object.GetNamespace())
	if err != nil {
		return nil, err
	}
	return r.view(c.write(ctx, request.Name(object.GetName()).Body(body)))
}

// Patch applies a JSON patch, and returns the result.
func (r Resource[V]) Patch(ctx context.Context, c *Client, namespace, name string, ops []patch.Op, subresource ...string) (*V, error) {
	request, err := r.request(ctx, c, http.MethodPatch, namespace)
	if err != nil {
		return nil, err
	}
	request.SetHeader("Content-Type", string(types.JSONPatchType)).Name(name).SubResource(subresource...)
	return r.view(c.write(ctx, request.Body(patch.Encode(ops))))
}

func (r Resource[V]) view(data []byte, err error) (*V, error) {
	if err != nil {
		return nil, err
	}
	view, err := r.Read(data)
	if err != nil {
		return nil, fmt.Errorf("reading an object of %s: %w", r.Plural, err)
	}
	return view, nil
}

// List reads the objects of a namespace, or of all if it is empty.
func (r Resource[V]) List(ctx context.Context, c *Client, namespace string) ([]*V, error) {
	var views []*V
	err := r.Each(ctx, c, namespace, func(view *V, _ []byte) {
		if view != nil {
			views = append(views, view)
		}
	})
	return views, err
}

// Each visits the objects of a namespace, page by page. One that cannot be read has a nil view.
func (r Resource[V]) Each(ctx context.Context, c *Client, namespace string, visit func(view *V, data []byte)) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		meta, err := r.page(ctx, c, namespace, options, func(data []byte) { visit(r.readOrLog(data), data) })
		if err != nil || meta.Continue == "" {
			return err
		}
		options.Continue = meta.Continue
	}
}

func (r Resource[V]) readOrLog(data []byte) *V {
	view, err := r.Read(data)
	if err != nil {
		// The error may quote a parameter, so only the object is named.
		id := identify(data)
		slog.Warn("ignoring an object that cannot be read", "resource", r.Plural, "namespace", id.Namespace, "name", id.Name)
		return nil
	}
	return view
}

// Whole is a resource whose view is its Kubernetes type.
func Whole[T any](path, plural string) Resource[T] {
	return Resource[T]{API: API{Path: path, Plural: plural}, Read: Viewed(func(object *T) *T { return object })}
}

// Viewed reads an object as its Kubernetes type, and keeps only a view of it.
func Viewed[T, V any](view func(*T) *V) func([]byte) (*V, error) {
	return func(data []byte) (*V, error) {
		object := new(T)
		if err := kjson.UnmarshalCaseSensitivePreserveInts(data, object); err != nil {
			return nil, err
		}
		return view(object), nil
	}
}

// Optional turns "not found" into an empty result.
func Optional[T any](result T, err error) (T, error) {
	if apierrors.IsNotFound(err) {
		var none T
		return none, nil
	}
	return result, err
}

// IgnoreNotFound is Optional for a call with no result.
func IgnoreNotFound(err error) error {
	_, err = Optional(struct{}{}, err)
	return err
}
