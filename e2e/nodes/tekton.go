package nodes

import (
	"context"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tekton-usher/usher/e2e/sandbox"
)

// TektonNode has Tekton's own pods. Each is a single replica, so a test that drains takes another node.
const TektonNode = "node-1"

// InstallTekton creates Tekton's own manifests with the Registry's images, and returns once it works.
func InstallTekton(ctx context.Context, s *sandbox.Sandbox) error {
	objects, err := s.TektonManifests()
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Deployment" && o.GetName() == "tekton-events-controller"
	})
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			continue
		}
		var deployment appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
			return err
		}
		useRegistry(&deployment.Spec.Template.Spec)
		if object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&deployment); err != nil {
			return err
		}
	}
	if err := s.Create(ctx, objects); err != nil {
		return err
	}
	for _, namespace := range []string{sandbox.TektonNamespace, sandbox.ResolversNamespace} {
		if _, err := s.Run(ctx, "", "kubectl", "-n", namespace, "wait", "--for=condition=Available",
			"--timeout=5m", "deployments", "--all"); err != nil {
			return err
		}
	}
	return s.AwaitTekton(ctx)
}

func useRegistry(pod *corev1.PodSpec) {
	imageFor := func(reference string) string {
		if strings.HasPrefix(reference, "ko://") {
			return Registry + "/tekton/" + path.Base(reference)
		}
		return Registry + "/tekton/shell" // For Linux and for Windows.
	}
	pod.NodeSelector = map[string]string{corev1.LabelHostname: TektonNode}
	container := &pod.Containers[0]
	// The images have no init program for the command to go through.
	container.Image, container.Command = imageFor(container.Image), nil
	for i := 1; i < len(container.Args); i++ {
		if flag := container.Args[i-1]; strings.HasPrefix(flag, "-") && strings.Contains(flag, "-image") {
			container.Args[i] = imageFor(container.Args[i])
		}
	}
}
