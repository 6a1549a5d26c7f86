// Package resolutionapi reads and writes ResolutionRequests.
package resolutionapi

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/resolution"
)

// Requests leave out what was fetched.
var Requests = kube.Resource[resolution.Request]{
	API: kube.API{Path: "/apis/resolution.tekton.dev/v1beta1", Plural: "resolutionrequests"}, Read: readRequest,
}

func readRequest(data []byte) (*resolution.Request, error) {
	request := new(resolution.Request)
	err := json.Unmarshal(data, request, apijson.Options)
	request.Data = ""
	return request, err
}

// Client adds the writes to requests.
type Client struct{ cluster.Client }

// ChangeRequest takes a step, if its request has not changed.
func (c Client) ChangeRequest(ctx context.Context, step resolution.Step, now time.Time) (err error) {
	switch request := step.Request; step.Verb {
	case resolution.Delete:
		err = Requests.Delete(ctx, c.Kube, request.Namespace, request.Name, metav1.Preconditions{UID: &request.UID})
	case resolution.Attempt, resolution.Amend:
		_, err = Requests.Patch(ctx, c.Kube, request.Namespace, request.Name, step.Edit.Patch(request))
	case resolution.Fail, resolution.Defer, resolution.Deliver:
		_, err = Requests.Patch(ctx, c.Kube, request.Namespace, request.Name, step.StatusPatch(now), "status")
	}
	return err
}
