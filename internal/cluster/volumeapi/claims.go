// Package volumeapi reads and writes PersistentVolumeClaims.
package volumeapi

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/patch"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/volumes"
)

// Claims is the resource.
var Claims = kube.Resource[volumes.Claim]{
	API: kube.API{Path: cluster.CorePath, Plural: "persistentvolumeclaims"}, Read: kube.Viewed(volumes.ClaimOf),
}

// Client adds the writes to claims.
type Client struct{ cluster.Client }

// DeleteClaim deletes a claim that has not changed.
func (c Client) DeleteClaim(ctx context.Context, claim *volumes.Claim) error {
	unchanged := metav1.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
	return Claims.Delete(ctx, c.Kube, claim.Namespace, claim.Name, unchanged)
}

// UnprotectClaim removes Kubernetes' own finalizer, and no other.
func (c Client) UnprotectClaim(ctx context.Context, claim *volumes.Claim) error {
	finalizer := "/metadata/finalizers/" + strconv.Itoa(slices.Index(claim.Finalizers, volumes.Protection))
	ops := []patch.Op{patch.Test("/metadata/uid", string(claim.UID)), patch.Test(finalizer, volumes.Protection), patch.Remove(finalizer)}
	_, err := Claims.Patch(ctx, c.Kube, claim.Namespace, claim.Name, ops)
	return err
}

// AddClaimOwner adds a plain owner, since the StatefulSet controller minds a claim that has another controller.
func (c Client) AddClaimOwner(ctx context.Context, claim *volumes.Claim, owner *run.Run) error {
	// The garbage collector never acts on an owner whose version is not served.
	apiVersion, err := c.Kube.APIVersion(ctx, cluster.Tekton)
	if err != nil {
		return err
	}
	reference, err := json.Marshal(metav1.OwnerReference{APIVersion: apiVersion, Kind: string(owner.Kind), Name: owner.Name, UID: owner.UID})
	if err != nil {
		return err
	}
	const owners = "/metadata/ownerReferences"
	ops := []patch.Op{patch.Test("/metadata/uid", string(claim.UID))}
	if len(claim.Owners) == 0 {
		ops = append(ops, patch.TestJSON(owners, patch.Null), patch.AddJSON(owners, []byte("[]")))
	}
	_, err = Claims.Patch(ctx, c.Kube, claim.Namespace, claim.Name, append(ops, patch.AddJSON(owners+"/-", reference)))
	return err
}

// ReadVolumes reads, live, the objects that bear on a namespace's claims, for a command that has no caches.
//
// Claims come first, so that any claim's run is in the later lists unless it is
// really gone.
func ReadVolumes(ctx context.Context, c *kube.Client, namespace string) (ns volumes.Namespace, err error) {
	if ns.Claims, err = Claims.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	for _, resource := range []kube.Resource[run.Run]{cluster.PipelineRuns, cluster.TaskRuns} {
		runs, err := resource.List(ctx, c, namespace)
		if err != nil {
			return ns, err
		}
		ns.Runs = append(ns.Runs, runs...)
	}
	if ns.Assistants, err = cluster.Assistants.List(ctx, c, namespace); err != nil {
		return ns, err
	}
	ns.Pods, err = cluster.UnfinishedPods.List(ctx, c, namespace)
	return ns, err
}
