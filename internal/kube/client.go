// Package kube is a client and an informer for any resource. It knows none of usher's types.
//
// Objects are turned into views as they come off the wire, one at a time. So a
// cache of large runs stays small, and one object that cannot be read does not
// spoil the list that it is in.
package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/discovery"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tekton-usher/usher/internal/version"
)

// Client talks JSON to one API server.
type Client struct {
	// Core and Coordination are client-go's own, for the objects that need no view: Secrets, Events and Leases.
	Core         corev1client.CoreV1Interface
	Coordination coordinationv1client.CoordinationV1Interface

	discovery *discovery.DiscoveryClient
	rest      rest.Interface
	dryRun    bool
	// apiVersions holds the APIVersion of each *Group, once that is known.
	apiVersions *sync.Map
}

// NewClient leaves rate limiting to the API server's priority and fairness.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.UserAgent = "usher/" + version.String()
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, coreErr := corev1client.NewForConfigAndClient(config, httpClient)
	coordination, coordinationErr := coordinationv1client.NewForConfigAndClient(config, httpClient)
	discoverer, discoveryErr := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.GroupVersion = &schema.GroupVersion{}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientForConfigAndClient(config, httpClient)
	err = errors.Join(err, coreErr, coordinationErr, discoveryErr)
	return &Client{Core: core, Coordination: coordination, discovery: discoverer, rest: client, apiVersions: new(sync.Map)}, err
}

// DryRun returns a client whose writes of a Resource pass through admission and are not stored. The typed clients take that as an option.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.dryRun = true
	return &dry
}

// IsDryRun reports whether the client's writes are not stored.
func (c *Client) IsDryRun() bool { return c.dryRun }

func (c *Client) write(ctx context.Context, request *rest.Request) ([]byte, error) {
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return do(ctx, request)
}

func do(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// IsRefused reports whether the API server has turned a write down for a reason that lies in the write.
func IsRefused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	switch code := status.Status().Code; code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return code >= http.StatusBadRequest && code < http.StatusInternalServerError
	}
}
