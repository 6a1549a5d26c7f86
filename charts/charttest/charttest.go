// Package charttest renders the chart with the real Helm.
package charttest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tekton-usher/usher/internal/cli/manifest"
)

// inRepository finds a path from any of the repository's packages.
func inRepository(t *testing.T, path string) string {
	t.Helper()
	for _, root := range []string{"..", "../..", "../../.."} {
		if _, err := os.Stat(filepath.Join(root, path)); err == nil {
			return filepath.Join(root, path)
		}
	}
	t.Fatalf("%s is missing: run \"make test-unit\"", path)
	return ""
}

// Tool runs one of the programs that the Makefile provides.
func Tool(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	program := inRepository(t, ".sandbox/bin/"+name)
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput() //nolint:gosec // A test names the program.
	return string(output), err
}

// Template takes values as --set does.
func Template(t *testing.T, values string) (string, error) {
	t.Helper()
	return Tool(t, "helm", "template", "usher", inRepository(t, "charts/usher"), "--namespace=usher", "--kube-version=1.30.0", "--set", values)
}

// Render returns the objects of the given kinds, of which there must be some.
func Render[T any](t *testing.T, values string, kinds ...string) []T {
	t.Helper()
	output, err := Template(t, values)
	if err != nil {
		t.Fatal(output)
	}
	objects, err := new(manifest.Reader).Read("chart", strings.NewReader(output))
	if err != nil {
		t.Fatal(err)
	}
	var found []T
	for _, o := range objects {
		if !slices.Contains(kinds, o.Kind) {
			continue
		}
		var object T
		if err := json.Unmarshal(o.JSON, &object); err != nil {
			t.Fatal(err)
		}
		found = append(found, object)
	}
	if len(found) == 0 {
		t.Fatalf("%s renders no %v", values, kinds)
	}
	return found
}

// Hooks returns the mutating and the validating webhooks by their short names.
func Hooks(t *testing.T, values string) map[string]admissionregistrationv1.MutatingWebhook {
	t.Helper()
	byName := map[string]admissionregistrationv1.MutatingWebhook{}
	kinds := []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"}
	for _, c := range Render[admissionregistrationv1.MutatingWebhookConfiguration](t, values, kinds...) {
		for _, hook := range c.Webhooks {
			byName[strings.TrimSuffix(hook.Name, ".usher.tekton.dev")] = hook
		}
	}
	return byName
}
