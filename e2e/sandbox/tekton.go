package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// Tekton's namespaces.
const (
	TektonNamespace    = "tekton-pipelines"
	ResolversNamespace = "tekton-pipelines-resolvers"
)

// nowhere stands in for every public address in Tekton's settings. Nothing listens on that port.
const nowhere = "http://127.0.0.1:9"

// UnknownHost fails its lookup without a query, since a label of DNS may have only 63 characters.
const UnknownHost = "a-label-that-is-too-long-for-any-resolver-to-send-it-to-a-name-server.invalid"

// Module returns the source directory and the version of "tekton" or "cert-manager".
func (s *Sandbox) Module(name string) (dir, release string, err error) {
	if dir, err = os.Readlink(filepath.Join(s.tools, name)); err != nil {
		return "", "", fmt.Errorf("%w: run \"make tools\"", err)
	}
	return dir, dir[strings.LastIndex(dir, "@")+1:], nil
}

// TektonIsAtLeast compares the sandbox's Tekton with a release such as v0.50.
func (s *Sandbox) TektonIsAtLeast(release string) bool {
	_, installed, _ := s.Module("tekton") // Start has found its programs.
	return version.MustParseGeneric(installed).AtLeast(version.MustParseGeneric(release))
}

// InstallTekton applies Tekton's own manifests, and runs its programs in place of its Deployments.
func (s *Sandbox) InstallTekton(ctx context.Context) error {
	objects, containers, err := s.readTekton()
	if err != nil {
		return err
	}
	webhookPort, err := chooseWebhookPort(ctx, containers["webhook"])
	if err != nil {
		return err
	}
	if err := s.applyTekton(ctx, objects, webhookPort); err != nil {
		return err
	}
	lagging, err := s.intercepted(s.running, s.options.InterceptTekton)
	if err != nil {
		return err
	}
	controllerArgs := []string{"-disable-ha"}
	for _, arg := range containers["controller"].Args {
		if strings.HasPrefix(arg, "-") && strings.Contains(arg, "-image") {
			controllerArgs = append(controllerArgs, arg+"=sandbox.invalid/image"+arg)
		}
	}
	var resolversEnv []string
	if s.options.FastTekton {
		controllerArgs = append(controllerArgs, "-threads-per-controller=4")
		// A hanging origin occupies a thread. Old releases read the first variable, and new ones the second.
		resolversEnv = []string{"K_THREADS_PER_CONTROLLER=64", "THREADS_PER_CONTROLLER=64"}
	}
	for _, program := range []tektonProgram{
		{"webhook", TektonNamespace, s.Config.Host, []string{fmt.Sprint("WEBHOOK_PORT=", webhookPort)}, []string{"-disable-ha"}},
		{"controller", TektonNamespace, lagging, nil, controllerArgs},
		{"resolvers", ResolversNamespace, s.Config.Host, resolversEnv, nil},
	} {
		if err := s.runTekton(ctx, program, containers[program.name]); err != nil {
			return err
		}
	}
	return s.AwaitTekton(ctx)
}

// chooseWebhookPort gives way to the oldest releases, which have no setting for it.
func chooseWebhookPort(ctx context.Context, webhook corev1.Container) (int, error) {
	if slices.ContainsFunc(webhook.Env, func(v corev1.EnvVar) bool { return v.Name == "WEBHOOK_PORT" }) {
		return FreePort(ctx)
	}
	const fixed = 8443
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", fixed))
	if err != nil {
		return 0, fmt.Errorf("this Tekton needs port %d, so only one sandbox can run it at a time: %w", fixed, err)
	}
	return fixed, listener.Close()
}

type tektonProgram struct {
	name, namespace, apiServer string
	env, args                  []string
}

// runTekton starts a program with its container's environment, except for addresses and ports.
func (s *Sandbox) runTekton(ctx context.Context, program tektonProgram, container corev1.Container) error {
	kubeconfig, err := s.kubeconfigFor(ctx, program.apiServer, program.namespace, "tekton-pipelines-"+program.name)
	if err != nil {
		return err
	}
	var env []string
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env = append(env, variable.Name+"="+variable.Value)
		}
	}
	env = append(env, "KUBECONFIG="+kubeconfig, "SYSTEM_NAMESPACE="+program.namespace, "KUBERNETES_MIN_VERSION=v1.28.0", "GOGC=200",
		// Whatever a run refers to, nothing leaves loopback.
		"ARTIFACT_HUB_API="+nowhere, "TEKTON_HUB_API="+nowhere, "http_proxy="+nowhere, "https_proxy="+nowhere,
		"no_proxy=127.0.0.1,localhost,"+UnknownHost,
		"METRICS_PROMETHEUS_HOST=127.0.0.1")
	for _, variable := range []string{"PROBES_PORT", "METRICS_PROMETHEUS_PORT", "PROFILING_PORT"} {
		port, err := FreePort(ctx)
		if err != nil {
			return err
		}
		env = append(env, fmt.Sprint(variable, "=", port))
	}
	args := program.args
	if s.options.FastTekton {
		args = append(args, "-kube-api-qps=200", "-kube-api-burst=400")
	}
	return s.spawn("tekton-"+program.name, append(env, program.env...), args...)
}

// AwaitTekton returns once Tekton's webhook defaults, validates and converts runs. Every release serves v1beta1, and new ones store v1.
func (s *Sandbox) AwaitTekton(ctx context.Context) error {
	create := func(ctx context.Context, spec string) (string, error) {
		body := fmt.Sprintf(`{"apiVersion":"tekton.dev/v1beta1","kind":"PipelineRun","metadata":{"name":"probe"},"spec":%s}`, spec)
		result := s.Kube.Discovery().RESTClient().Post().AbsPath("/apis/tekton.dev/v1beta1/namespaces", metav1.NamespaceSystem, "pipelineruns").
			Param("dryRun", "All").SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(ctx)
		answer, _ := result.Raw()
		return string(answer), result.Error()
	}
	return s.Await(ctx, "Tekton's webhook", func(ctx context.Context) error {
		if answer, err := create(ctx, `{"pipelineRef":{"name":"probe"}}`); !strings.Contains(answer, "timeout") || err != nil {
			return errors.Join(errors.New("it sets no defaults yet"), err)
		}
		if answer, _ := create(ctx, `{}`); !strings.Contains(answer, "denied the request") {
			return errors.New("it does not validate yet")
		}
		return nil
	})
}
