package sandbox

import (
	"context"
	"path/filepath"
)

// UsherNamespace is where InstallUsher puts usher.
const UsherNamespace = "usher"

// The namespace enforces the level that the chart promises, so the API server checks every pod.
const usherNamespace = `{"apiVersion":"v1","kind":"Namespace",` +
	`"metadata":{"name":"usher","labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`

// Chart is the checkout's.
const Chart = "charts/usher"

// standInValues fit the chart to the stand-ins: without root nothing can listen on 443, and pods here share one network stack.
const standInValues = "webhook.servicePort=9443,listenOnPodIP=true,webhook.drainSeconds=1"

// InstallUsher installs or upgrades the chart, and waits as an admin would.
func (s *Sandbox) InstallUsher(ctx context.Context, helmArgs ...string) error {
	return s.InstallChart(ctx, Chart, helmArgs...)
}

// InstallChart is InstallUsher for any release's chart.
func (s *Sandbox) InstallChart(ctx context.Context, chart string, helmArgs ...string) error {
	if _, err := s.Run(ctx, usherNamespace, "kubectl", "apply", "-f", "-"); err != nil {
		return err
	}
	args := []string{"upgrade", "--install", "usher", chart, "--namespace", UsherNamespace, "--reset-values", "--wait", "--timeout", "3m"}
	if s.options.RealNodes == nil {
		args = append(args, "--set", standInValues)
	}
	_, err := s.Run(ctx, "", "helm", append(args, helmArgs...)...)
	return err
}

// InstallCertManager applies cert-manager's CRDs, and runs its issuing and injecting controllers.
func (s *Sandbox) InstallCertManager(ctx context.Context) error {
	dir, _, err := s.Module("cert-manager")
	if err != nil {
		return err
	}
	crds := filepath.Join(dir, "deploy", "crds")
	if _, err := s.Run(ctx, "", "kubectl", "create", "-f", crds); err != nil {
		return err
	}
	if _, err := s.Run(ctx, "", "kubectl", "wait", "--for=condition=Established", "-f", crds); err != nil {
		return err
	}
	return s.spawn("cert-manager", []string{"KUBECONFIG=" + s.file("control-plane.kubeconfig")})
}
