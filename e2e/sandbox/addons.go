package sandbox

import (
	"context"
	"path/filepath"
)

// UsherNamespace is where InstallUsher puts usher.
const UsherNamespace = "usher"

// The namespace enforces the level that the chart promises, so the API server checks every pod.
const usherNamespace = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"usher","labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`

// HelmArgs are those that install or upgrade the chart in a sandbox.
func HelmArgs(extra ...string) []string {
	return append([]string{
		"upgrade", "--install", "usher", "charts/usher", "--namespace", UsherNamespace, "--reset-values",
		// Without root nothing can listen on 443, and pods here share one network stack.
		"--set", "webhook.servicePort=8443", "--set", "listenOnPodIP=true", "--set", "webhook.drainSeconds=1",
	}, extra...)
}

// InstallUsher installs or upgrades the chart, and waits as an admin would.
func (s *Sandbox) InstallUsher(ctx context.Context, helmArgs ...string) error {
	if _, err := s.Run(ctx, usherNamespace, "kubectl", "apply", "-f", "-"); err != nil {
		return err
	}
	_, err := s.Run(ctx, "", "helm", HelmArgs(append([]string{"--wait", "--timeout", "3m"}, helmArgs...)...)...)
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
