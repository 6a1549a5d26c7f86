package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tekton-usher/usher/internal/manifest"
)

// Tekton's namespaces.
const (
	TektonNamespace    = "tekton-pipelines"
	ResolversNamespace = "tekton-pipelines-resolvers"
)

// nowhere stands in for every public address in Tekton's settings. Nothing listens on that port.
const nowhere = "http://127.0.0.1:9"

// Module returns the source directory and the version of "tekton" or "cert-manager".
func (s *Sandbox) Module(name string) (dir, version string, err error) {
	if dir, err = os.Readlink(filepath.Join(s.Root, ".sandbox", name)); err != nil {
		return "", "", fmt.Errorf("%w: run \"make tools\"", err)
	}
	return dir, dir[strings.LastIndex(dir, "@")+1:], nil
}

// InstallTekton applies Tekton's own manifests, and runs its programs in place of its Deployments.
func (s *Sandbox) InstallTekton(ctx context.Context) error {
	ports, err := freePorts(ctx, 10)
	if err != nil {
		return err
	}
	webhookPort := ports[9]
	if err := s.applyTekton(ctx, webhookPort); err != nil {
		return err
	}
	controllerArgs := []string{"-disable-ha", "-threads-per-controller=4"}
	for _, image := range []string{"entrypoint-image", "nop-image", "sidecarlogresults-image", "workingdirinit-image", "shell-image", "shell-image-win"} {
		controllerArgs = append(controllerArgs, "-"+image+"=sandbox.invalid/"+image)
	}
	for i, program := range []struct {
		name, namespace string
		env, args       []string
	}{
		{"webhook", TektonNamespace, []string{fmt.Sprint("WEBHOOK_PORT=", webhookPort)}, []string{"-disable-ha"}},
		{"controller", TektonNamespace, nil, controllerArgs},
		// A hanging origin occupies a thread.
		{"resolvers", ResolversNamespace, []string{"ARTIFACT_HUB_API=" + nowhere}, []string{"-threads-per-controller=16"}},
	} {
		kubeconfig, err := s.kubeconfigFor(ctx, s.Config.Host, program.namespace, "tekton-pipelines-"+program.name)
		if err != nil {
			return err
		}
		election := "config-leader-election-" + program.name
		env := append(slices.Clone(program.env), "KUBECONFIG="+kubeconfig, "SYSTEM_NAMESPACE="+program.namespace, "KUBERNETES_MIN_VERSION=v1.28.0", "GOGC=200",
			"CONFIG_LEADERELECTION_NAME="+election, "METRICS_DOMAIN=tekton.dev/pipeline", "METRICS_PROMETHEUS_HOST=127.0.0.1",
			fmt.Sprint("PROBES_PORT=", ports[3*i]), fmt.Sprint("METRICS_PROMETHEUS_PORT=", ports[3*i+1]), fmt.Sprint("PROFILING_PORT=", ports[3*i+2]),
			// Whatever a run refers to, nothing leaves loopback.
			"http_proxy="+nowhere, "https_proxy="+nowhere, "no_proxy=127.0.0.1,localhost")
		if err := s.spawn("tekton-"+program.name, env, append(program.args, "-kube-api-qps=200", "-kube-api-burst=400")...); err != nil {
			return err
		}
	}
	return s.AwaitTekton(ctx)
}

// AwaitTekton returns once Tekton's webhook defaults, validates and converts runs.
func (s *Sandbox) AwaitTekton(ctx context.Context) error {
	create := func(ctx context.Context, version, spec string) (string, error) {
		body := fmt.Sprintf(`{"apiVersion":"tekton.dev/%s","kind":"PipelineRun","metadata":{"name":"probe"},"spec":%s}`, version, spec)
		result := s.Kube.Discovery().RESTClient().Post().AbsPath("/apis/tekton.dev", version, "namespaces", metav1.NamespaceSystem, "pipelineruns").
			Param("dryRun", "All").SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(ctx)
		answer, _ := result.Raw()
		return string(answer), result.Error()
	}
	return s.await(ctx, "Tekton's webhook", func(ctx context.Context) error {
		if answer, err := create(ctx, "v1beta1", `{"pipelineRef":{"name":"probe"}}`); !strings.Contains(answer, "timeout") || err != nil {
			return errors.Join(errors.New("it sets no defaults yet"), err)
		}
		if answer, _ := create(ctx, "v1", `{}`); !strings.Contains(answer, "denied the request") {
			return errors.New("it does not validate yet")
		}
		return nil
	})
}

func (s *Sandbox) applyTekton(ctx context.Context, webhookPort int) error {
	dir, version, err := s.Module("tekton")
	if err != nil {
		return err
	}
	objects, err := manifest.ReadPath(filepath.Join(dir, "config"), true, nil)
	if err != nil {
		return err
	}
	var namespaces, rest strings.Builder
	for _, o := range objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(o.JSON); err != nil {
			return err
		}
		if o.Kind == "Deployment" || o.Kind == "HorizontalPodAutoscaler" || o.Kind == "Service" {
			continue
		}
		if err := adapt(object, version, int64(webhookPort)); err != nil {
			return err
		}
		encoded, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		if o.Kind == "Namespace" {
			namespaces.Write(encoded)
		} else {
			rest.Write(encoded)
		}
	}
	// Tekton refuses a webhook configuration with a URL, so its Service points at this machine.
	rest.WriteString(`{"apiVersion":"v1","kind":"Service","metadata":{"name":"tekton-pipelines-webhook","namespace":"tekton-pipelines"},` +
		`"spec":{"type":"ExternalName","externalName":"localhost"}}`)
	_, err = s.Run(ctx, namespaces.String()+rest.String(), "kubectl", "create", "--validate=false", "-f", "-")
	return err
}

// adapt changes what must differ from a real installation: ports, public addresses, and the volume of logs.
func adapt(object *unstructured.Unstructured, version string, webhookPort int64) error {
	fields := object.Object
	set := func(key, value string) error { return unstructured.SetNestedField(fields, value, "data", key) }
	switch kind, name := object.GetKind(), object.GetName(); {
	case kind == "CustomResourceDefinition":
		if _, converts, _ := unstructured.NestedFieldNoCopy(fields, "spec", "conversion", "webhook"); converts {
			return unstructured.SetNestedField(fields, webhookPort, "spec", "conversion", "webhook", "clientConfig", "service", "port")
		}
	case strings.HasSuffix(kind, "WebhookConfiguration"):
		hooks, _ := fields["webhooks"].([]any)
		for _, hook := range hooks {
			hook, _ := hook.(map[string]any)
			if err := unstructured.SetNestedField(hook, webhookPort, "clientConfig", "service", "port"); err != nil {
				return err
			}
		}
	case kind != "ConfigMap":
	case name == "pipelines-info":
		return set("version", version)
	case name == "git-resolver-config":
		return set("default-url", nowhere)
	case name == "config-logging":
		return errors.Join(set("loglevel.controller", "warn"), set("loglevel.webhook", "warn"))
	case name == "config-leader-election-resolvers":
		// The resolvers cannot run without an election, and a restart waits out the lease.
		return errors.Join(set("lease-duration", "15s"), set("renew-deadline", "12s"), set("retry-period", "2s"))
	}
	return nil
}

// Configure sets one key of one of Tekton's ConfigMaps. An empty value removes it.
func (s *Sandbox) Configure(ctx context.Context, namespace, name, key, value string) error {
	configMaps := s.Kube.CoreV1().ConfigMaps(namespace)
	configMap, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if configMap.Data[key] = value; value == "" {
		delete(configMap.Data, key)
	}
	_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	return err
}

// SetCoschedule changes Tekton's mode, and returns once its controller runs under it.
func (s *Sandbox) SetCoschedule(ctx context.Context, mode string) error {
	if err := s.Configure(ctx, TektonNamespace, "feature-flags", "coschedule", mode); err != nil {
		return err
	}
	// Tekton records in each run the flags that it last reconciled it under.
	const canary = `{"apiVersion":"tekton.dev/v1","kind":"TaskRun","metadata":{"namespace":"kube-system","generateName":"canary-"},` +
		`"spec":{"taskSpec":{"steps":[{"image":"busybox","script":"true"}]}}}`
	return s.await(ctx, "Tekton to run under coschedule "+mode, func(ctx context.Context) error {
		created, err := s.Run(ctx, canary, "kubectl", "create", "-f", "-", "-o", "name")
		if err == nil {
			_, err = s.Run(ctx, "", "kubectl", "-n", "kube-system", "wait", strings.TrimSpace(created.Stdout), "--timeout=3s",
				"--for=jsonpath={.status.provenance.featureFlags.coschedule}="+mode)
		}
		return err
	})
}
