package kube

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"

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
		witness, err := c.describe(ctx, apiVersion, group.Witness)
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
		if found, err := c.describe(ctx, strings.TrimPrefix(strings.TrimPrefix(path, "/apis/"), "/api/"), api.Plural); found == nil {
			return false, err
		}
	}
	return true, nil
}

// describe returns what discovery says of a resource, or nil if it is not served.
func (c *Client) describe(ctx context.Context, apiVersion, plural string) (found *metav1.APIResource, err error) {
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, apiVersion)
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	if i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }); i >= 0 {
		found = &list.APIResources[i]
	}
	return found, nil
}

// ServerVersion is the version of Kubernetes.
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	info, err := c.discovery.ServerVersionWithContext(ctx)
	if err != nil {
		return "", err
	}
	return info.GitVersion, nil
}
