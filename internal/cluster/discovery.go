package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The API versions in which usher can read and write Tekton's runs, Pipelines and Tasks.
const (
	TektonV1      = "tekton.dev/v1"
	TektonV1beta1 = "tekton.dev/v1beta1"
)

// TektonAPIVersion is the version in which this client talks to Tekton's objects, and refers to them.
// It asks the cluster the first time. Without Tekton it is TektonV1, and it asks again the next time.
func (c *Client) TektonAPIVersion(ctx context.Context) (string, error) {
	if known := c.tekton.Load(); known != nil {
		return *known, nil
	}
	return c.DiscoverTekton(ctx)
}

// DiscoverTekton chooses the client's TektonAPIVersion anew.
//
// It prefers the version in which runs are stored. Any other passes through Tekton's
// conversion webhook, which may be down, and which in old releases drops a run's status.
func (c *Client) DiscoverTekton(ctx context.Context) (string, error) {
	var chosen string
	for _, apiVersion := range []string{TektonV1, TektonV1beta1} {
		runs, err := c.describe(ctx, "/apis/"+apiVersion, PipelineRuns.Plural)
		if err != nil {
			return "", err
		}
		if runs == nil {
			continue
		}
		if runs.StorageVersionHash == storageVersionHash(apiVersion, runs.Kind) {
			chosen = apiVersion
			break
		}
		if chosen == "" {
			chosen = apiVersion
		}
	}
	if chosen == "" {
		return TektonV1, nil
	}
	c.tekton.Store(&chosen)
	return chosen, nil
}

// storageVersionHash is how discovery names a resource's storage version. Reading the CRD would take a permission that tenants lack.
func storageVersionHash(apiVersion, kind string) string {
	sum := sha256.Sum256([]byte(apiVersion + "/" + kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// pathOf is the path of an API's group and version.
func (c *Client) pathOf(ctx context.Context, api API) (string, error) {
	if api.Path != tektonPath {
		return api.Path, nil
	}
	apiVersion, err := c.TektonAPIVersion(ctx)
	return "/apis/" + apiVersion, err
}

// Serves reports whether the cluster has all of the APIs.
func (c *Client) Serves(ctx context.Context, apis ...API) (bool, error) {
	for _, api := range apis {
		path, err := c.pathOf(ctx, api)
		if err != nil {
			return false, err
		}
		if found, err := c.describe(ctx, path, api.Plural); found == nil {
			return false, err
		}
	}
	return true, nil
}

// describe returns what discovery says of a resource, or nil if it is not served.
func (c *Client) describe(ctx context.Context, path, plural string) (found *metav1.APIResource, err error) {
	body, err := Optional(do(ctx, c.rest.Get().AbsPath(path)))
	if body == nil {
		return nil, err
	}
	var list metav1.APIResourceList
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }); i >= 0 {
		found = &list.APIResources[i]
	}
	return found, nil
}

// ServerVersion is the version of Kubernetes.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	body, err := do(ctx, c.rest.Get().AbsPath("/version"))
	if err != nil {
		return "", err
	}
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
}
