package sandbox

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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
	flags := fmt.Sprintf(`"coschedule":%q`, mode)
	if !s.TektonIsAtLeast("v1.0") {
		// Every mode but the default needs the older flag too, and in the same write.
		flags += fmt.Sprintf(`,"disable-affinity-assistant":"%t"`, !strings.EqualFold(mode, "workspaces"))
	}
	_, err := s.Kube.CoreV1().ConfigMaps(TektonNamespace).
		Patch(ctx, "feature-flags", types.MergePatchType, []byte(`{"data":{`+flags+`}}`), metav1.PatchOptions{})
	if err != nil {
		return err
	}
	// Tekton records in each run the flags that it last reconciled it under. Old releases write their names with a capital.
	const canary = `{"apiVersion":"tekton.dev/v1","kind":"TaskRun","metadata":{"namespace":"kube-system","generateName":"canary-"},` +
		`"spec":{"taskSpec":{"steps":[{"image":"busybox","script":"true"}]}}}`
	return s.Await(ctx, "Tekton to run under coschedule "+mode, func(ctx context.Context) error {
		created, err := s.Run(ctx, canary, "kubectl", "create", "-f", "-", "-o", "name")
		if err != nil {
			return err
		}
		const recorded = "jsonpath={.status.provenance.featureFlags}"
		output, err := s.Run(ctx, "", "kubectl", "-n", "kube-system", "wait", strings.TrimSpace(created.Stdout),
			"--timeout=3s", "--for=jsonpath={.status.podName}", "-o", recorded)
		if want := fmt.Sprintf(`"coschedule":%q`, mode); err == nil && !strings.Contains(strings.ToLower(output.Stdout), strings.ToLower(want)) {
			return fmt.Errorf("its flags are %s", output.Stdout)
		}
		return err
	})
}
