package sandbox

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tekton-usher/usher/internal/cli/manifest"
)

// TektonManifests returns Tekton's own, as its release would have them, but with no public address and no autoscaler.
// Namespaces come first.
func (s *Sandbox) TektonManifests() ([]*unstructured.Unstructured, error) {
	dir, release, err := s.Module("tekton")
	if err != nil {
		return nil, err
	}
	files, err := new(manifest.Reader).ReadPath(filepath.Join(dir, "config"), true, nil)
	if err != nil {
		return nil, err
	}
	var namespaces, rest []*unstructured.Unstructured
	for _, file := range files {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(bytes.ReplaceAll(file.JSON, []byte(`"devel"`), []byte(`"`+release+`"`))); err != nil {
			return nil, err
		}
		if file.Kind == "ConfigMap" && object.GetName() == "git-resolver-config" {
			if err := unstructured.SetNestedField(object.Object, nowhere, "data", "default-url"); err != nil {
				return nil, err
			}
		}
		switch file.Kind {
		case "HorizontalPodAutoscaler":
		case "Namespace":
			namespaces = append(namespaces, object)
		default:
			rest = append(rest, object)
		}
	}
	return append(namespaces, rest...), nil
}

// Create creates objects as the admin.
func (s *Sandbox) Create(ctx context.Context, objects []*unstructured.Unstructured) error {
	var stream strings.Builder
	for _, object := range objects {
		encoded, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		stream.Write(encoded)
	}
	_, err := s.Run(ctx, stream.String(), "kubectl", "create", "--validate=false", "-f", "-")
	return err
}

// readTekton returns the manifests that are applied, and by program the containers that processes stand in for.
func (s *Sandbox) readTekton() (applied []*unstructured.Unstructured, containers map[string]corev1.Container, err error) {
	objects, err := s.TektonManifests()
	containers = map[string]corev1.Container{}
	for _, object := range objects {
		switch object.GetKind() {
		case "Service":
		case "Deployment":
			var deployment appsv1.Deployment
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
				return nil, nil, err
			}
			container := deployment.Spec.Template.Spec.Containers[0]
			containers[filepath.Base(container.Image)] = container
		default:
			applied = append(applied, object)
		}
	}
	return applied, containers, err
}

func (s *Sandbox) applyTekton(ctx context.Context, objects []*unstructured.Unstructured, webhookPort int) error {
	for _, object := range objects {
		if err := adapt(object, int64(webhookPort)); err != nil {
			return err
		}
	}
	// Tekton refuses a webhook configuration with a URL, so its Service points at this machine.
	service := &unstructured.Unstructured{}
	if err := service.UnmarshalJSON([]byte(`{"apiVersion":"v1","kind":"Service",` +
		`"metadata":{"name":"tekton-pipelines-webhook","namespace":"tekton-pipelines"},` +
		`"spec":{"type":"ExternalName","externalName":"localhost"}}`)); err != nil {
		return err
	}
	return s.Create(ctx, append(objects, service))
}

// adapt changes what must differ from a real installation for processes on loopback: ports, leases, and the volume of logs.
func adapt(object *unstructured.Unstructured, webhookPort int64) error {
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
	case name == "config-logging":
		return errors.Join(set("loglevel.controller", "warn"), set("loglevel.webhook", "warn"))
	case strings.HasPrefix(name, "config-leader-election") && object.GetNamespace() == ResolversNamespace:
		// The resolvers cannot run without an election, and a restart waits out the lease.
		return errors.Join(set("lease-duration", "15s"), set("renew-deadline", "12s"), set("retry-period", "2s"))
	}
	return nil
}
