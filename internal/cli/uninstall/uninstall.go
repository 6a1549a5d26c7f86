// Package uninstall has the steps of the chart's hook besides freeing the held runs, and the check that the hook is still wanted.
package uninstall

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/cluster/concurrencyapi"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/waiting"
)

const (
	// controllerName is that of the Deployment and of the Lease.
	controllerName = config.Name + "-controller"
	// controllerExit is how long the controller's pods are waited for. One on a dead node never goes, and writes nothing either.
	controllerExit = 20 * time.Second
	writers        = 16
)

// StopHolding removes the policies' bindings and the mutating rules by which new runs are held.
// The rule for updates stays, since a release may need it to get past Tekton's defaults.
func StopHolding(ctx context.Context, c *kube.Client) error {
	// These go first, or they would take each run from then on for one that the webhook has missed.
	for _, name := range config.PoliciesOfControls() {
		if err := cluster.PolicyBindings.Delete(ctx, c, "", name, metav1.Preconditions{}); kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		rules, err := kube.Optional(cluster.MutatingWebhooks.Get(ctx, c, "", config.WebhookConfiguration))
		if rules == nil {
			return err
		}
		rules.Webhooks = slices.DeleteFunc(rules.Webhooks, func(hook admissionregistrationv1.MutatingWebhook) bool {
			purpose, _, _ := strings.Cut(hook.Name, ".")
			service := hook.ClientConfig.Service
			holdsShards := purpose == "affinity" && service != nil && ptr.Deref(service.Path, "") == "/mutate/runs"
			return purpose == "arrival" || purpose == "strict-arrival" || holdsShards
		})
		_, err = cluster.MutatingWebhooks.Update(ctx, c, rules)
		return err
	})
}

// RemoveController deletes the controller, which would go on saying that the controls are in force, and then what Helm would leave behind.
func RemoveController(ctx context.Context, c *kube.Client, namespace string) error {
	err := cluster.Deployments.DeleteWithDependents(ctx, c, namespace, controllerName)
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	// Whether or not it has gone, the next steps are the same.
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, controllerExit, true, func(ctx context.Context) (bool, error) {
		deployment, err := kube.Optional(cluster.Deployments.Get(ctx, c, namespace, controllerName))
		return deployment == nil && err == nil, nil
	})
	return errors.Join(
		kube.IgnoreNotFound(c.Coordination.Leases(namespace).Delete(ctx, controllerName, metav1.DeleteOptions{})),
		kube.IgnoreNotFound(cluster.ConfigMaps.Delete(ctx, c, namespace, revisionName, metav1.Preconditions{})),
	)
}

// MarkControlsIdle writes into the status of every control that it governs nothing, and why.
func MarkControlsIdle(ctx context.Context, c *kube.Client, why string) error {
	controls, err := concurrencyapi.ReadControls(ctx, c, "")
	var writes errgroup.Group
	writes.SetLimit(writers)
	for _, control := range controls.All {
		status := waiting.IdleStatus(control.Control, control.Status, why, time.Now())
		writes.Go(func() error {
			return kube.IgnoreNotFound(concurrencyapi.Client{Client: cluster.Client{Kube: c}}.WriteStatus(ctx, control.Control, status))
		})
	}
	return errors.Join(err, controls.ClusterErr, writes.Wait())
}
