package kube

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Group is an API group that is used in the version in which the cluster stores it.
type Group struct {
	// APIVersions are those that will do, the preferred one first.
	APIVersions []string
	// Witness is the plural of the resource whose storage version stands for the group's.
	Witness string
}

// APIVersion is the version in which this client talks to a group's objects, and refers to them.
// It asks the cluster the first time. If the group is not served it is the preferred one, and it asks again the next time.
func (c *Client) APIVersion(ctx context.Context, group *Group) (string, error) {
	known, _ := c.apiVersions.Load(group)
	if apiVersion, ok := known.(string); ok {
		return apiVersion, nil
	}
	return c.Discover(ctx, group)
}

// Discover chooses the client's APIVersion of a group anew.
func (c *Client) Discover(ctx context.Context, group *Group) (string, error) {
	var chosen string
	for _, apiVersion := range group.APIVersions {
		witness, err := c.describe(ctx, "/apis/"+apiVersion, group.Witness)
		if err != nil {
			return "", err
		}
		if witness == nil {
			continue
		}
		if witness.StorageVersionHash == storageVersionHash(apiVersion, witness.Kind) {
			chosen = apiVersion
			break
		}
		if chosen == "" {
			chosen = apiVersion
		}
	}
	if chosen == "" {
		return group.APIVersions[0], nil
	}
	c.apiVersions.Store(group, chosen)
	return chosen, nil
}

// storageVersionHash is how discovery names a resource's storage version. Reading the CRD would take a permission that tenants lack.
func storageVersionHash(apiVersion, kind string) string {
	sum := sha256.Sum256([]byte(apiVersion + "/" + kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
}

// pathOf is the path of an API's group and version.
func (c *Client) pathOf(ctx context.Context, api API) (string, error) {
	if api.Group == nil {
		return api.Path, nil
	}
	apiVersion, err := c.APIVersion(ctx, api.Group)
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
