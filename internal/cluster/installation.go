package cluster

import (
	"context"
	"errors"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/kube"
)

// ErrNotInstalled means that the cluster has none of usher's webhook rules.
var ErrNotInstalled = errors.New("usher is not installed")

// Installation is usher as the cluster has it. Few users may read it.
type Installation struct {
	// Rules has at least one webhook.
	Rules *admissionregistrationv1.MutatingWebhookConfiguration
	// Namespace is the one that the servers run in.
	Namespace string
}

// ReadInstallation finds usher by its webhook rules.
func ReadInstallation(ctx context.Context, c *kube.Client) (*Installation, error) {
	rules, err := kube.Optional(MutatingWebhooks.Get(ctx, c, "", config.WebhookConfiguration))
	if err != nil {
		return nil, err
	}
	if rules == nil || len(rules.Webhooks) == 0 || rules.Webhooks[0].ClientConfig.Service == nil {
		return nil, ErrNotInstalled
	}
	return &Installation{Rules: rules, Namespace: rules.Webhooks[0].ClientConfig.Service.Namespace}, nil
}

// ReadSettings returns what the chart has told the servers.
func ReadSettings(ctx context.Context, c *kube.Client) (*config.Config, error) {
	installation, err := ReadInstallation(ctx, c)
	if err != nil {
		return nil, err
	}
	deployment, err := Deployments.Get(ctx, c, installation.Namespace, config.Name+"-webhook")
	if err != nil {
		return nil, err
	}
	return config.FromArgs(deployment.Spec.Template.Spec.Containers[0].Args)
}
