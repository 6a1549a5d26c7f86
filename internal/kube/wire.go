package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	kjson "sigs.k8s.io/json"
)

// jsonOptions make the decoder take what the API server's takes.
var jsonOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// item is a view in the form that an informer can store.
type item[V any] struct {
	metav1.ObjectMeta

	// view is nil for an object that cannot be read.
	view *V
}

func (*item[V]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject shares the view, which never changes.
func (i *item[V]) DeepCopyObject() runtime.Object {
	return &item[V]{ObjectMeta: *i.DeepCopy(), view: i.view}
}

func identify(data []byte) metav1.ObjectMeta {
	var object struct {
		Metadata struct {
			Namespace       string `json:"namespace"`
			Name            string `json:"name"`
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(data, &object, jsonOptions) // The API server vouches for these three.
	return metav1.ObjectMeta{
		Namespace: object.Metadata.Namespace, Name: object.Metadata.Name, ResourceVersion: object.Metadata.ResourceVersion,
	}
}

func (r Resource[V]) item(data []byte) *item[V] {
	return &item[V]{ObjectMeta: identify(data), view: r.readOrLog(data)}
}

// stream opens a list or a watch.
func (r Resource[V]) stream(ctx context.Context, c *Client, namespace string, options metav1.ListOptions) (io.ReadCloser, error) {
	request, err := r.request(ctx, c, http.MethodGet, namespace)
	if err != nil {
		return nil, err
	}
	options.LabelSelector, options.FieldSelector = r.Labels, r.Fields
	return request.SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
}

// visitor takes a list's items one by one, so that no list is ever held whole.
type visitor struct{ visit func(data []byte) }

func (v *visitor) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	for dec.PeekKind() != ']' {
		data, err := dec.ReadValue()
		if err != nil {
			return err
		}
		v.visit(data)
	}
	_, err = dec.ReadToken()
	return err
}

func (r Resource[V]) page(
	ctx context.Context, c *Client, namespace string, options metav1.ListOptions, visit func(data []byte),
) (metav1.ListMeta, error) {
	body, err := r.stream(ctx, c, namespace, options)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	list := struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    visitor         `json:"items"`
	}{Items: visitor{visit}}
	if err := json.UnmarshalRead(body, &list, jsonOptions); err != nil {
		return metav1.ListMeta{}, fmt.Errorf("listing %s: %w", r.Plural, err)
	}
	return list.Metadata, nil
}

func (r Resource[V]) watch(
	ctx context.Context, c *Client, namespace string, options metav1.ListOptions, link *link,
) (watch.Interface, error) {
	options.Watch = true
	body, err := r.stream(ctx, c, namespace, options)
	if err != nil {
		link.broken()
		return nil, err
	}
	link.opened(options.SendInitialEvents == nil)
	decoder := &eventDecoder[V]{resource: r, link: link, ended: ctx.Err, body: body, json: jsontext.NewDecoder(body, jsonOptions)}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(decoder, reporter), nil
}

type eventDecoder[V any] struct {
	resource Resource[V]
	link     *link
	ended    func() error
	body     io.Closer
	json     *jsontext.Decoder
	// closed keeps a watch that was stopped from changing the link, which may be its successor's by then.
	closed atomic.Bool
}

func (d *eventDecoder[V]) Close() {
	if !d.closed.Swap(true) {
		d.link.closed()
	}
	_ = d.body.Close()
}

func (d *eventDecoder[V]) Decode() (watch.EventType, runtime.Object, error) {
	event, object, err := d.resource.readEvent(d.json)
	switch {
	case d.closed.Load():
	case errors.Is(err, io.EOF):
		d.link.ended()
	case err != nil, event == watch.Error:
		d.link.broken()
	}
	// To the reflector a cut connection is an ordinary end, after which it resumes from where it was.
	_, malformed := errors.AsType[*jsontext.SyntacticError](err)
	isCut := !malformed || errors.Is(err, io.ErrUnexpectedEOF) || d.ended() != nil
	if err != nil && isCut {
		err = io.EOF
	}
	return event, object, err
}

func (r Resource[V]) readEvent(decoder *jsontext.Decoder) (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	data, err := decoder.ReadValue()
	if err != nil {
		return "", nil, err
	}
	if err := json.Unmarshal(data, &event, jsonOptions); err != nil {
		return "", nil, err
	}
	switch event.Type {
	case watch.Error:
		status := new(metav1.Status)
		return event.Type, status, kjson.UnmarshalCaseSensitivePreserveInts(event.Object, status)
	case watch.Bookmark:
		var bookmark metav1.PartialObjectMetadata
		err := kjson.UnmarshalCaseSensitivePreserveInts(event.Object, &bookmark)
		return event.Type, &item[V]{ObjectMeta: bookmark.ObjectMeta}, err
	default:
		return event.Type, r.item(event.Object), nil
	}
}
