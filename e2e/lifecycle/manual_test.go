package lifecycle_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
)

// These follow the manual's steps as they are written there.

var codeBlock = regexp.MustCompile("(?s)```\\w+\\n(.*?) *```")

// section returns the code blocks under a heading of a page in docs/, of which there must be n.
func section(t *testing.T, page, heading string, n int) []string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(env.Root, "docs", page))
	Must(t, err)
	_, text, _ := strings.Cut(string(content), "# "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n#")
	var blocks []string
	for _, match := range codeBlock.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != n {
		t.Fatalf("%q in %s has %d code blocks, and this test follows %d", heading, page, len(blocks), n)
	}
	return blocks
}

func follow(t *testing.T, steps string) string {
	t.Helper()
	output, err := env.Shell(t.Context(), steps)
	Must(t, err)
	return output.Stdout
}

func TestEmergencyStepsThereAndBack(t *testing.T) {
	steps := section(t, "emergencies.md", "Take usher out of the path", 2)
	release, takeOut, bringBack := section(t, "emergencies.md", "Start every held run", 1)[0], steps[0], steps[1]
	env.Install(t)
	s := env.Holding(t)
	follow(t, release)
	s.Await("held", Succeeded)

	s.Submit(PipelineRun("second"))
	s.AwaitHeld("second")
	gated := atGate(t)
	follow(t, takeOut)
	gated.Await("missed", Succeeded)
	gated.Await(gated.Submit(PipelineRun("meanwhile")).Name, Succeeded)
	s.Await("second", Succeeded)
	s.Await(s.Submit(PipelineRun("meanwhile")).Name, Succeeded)

	follow(t, bringBack)
	env.AwaitRollout(t)
	s.Submit(PipelineRun("afterwards"))
	s.AwaitHeld("afterwards")
	s.Kubectl("delete", "cc", "one")
	s.Await("afterwards", Succeeded)
}

// Argo CD before v3.3 deletes the objects and runs no hook, which is what --no-hooks does.
func TestUninstallThatNeedsNoHook(t *testing.T) {
	s := env.Holding(t)
	follow(t, section(t, "install.md", "Without the hook", 1)[0])
	Same(t, "whether the run was released", s.Await("held", Succeeded).Released(), true)
	s.Await(s.Submit(PipelineRun("afterwards")).Name, Succeeded)
	checkNothingClaimsToGovern(t, s)
	Same(t, "the releases that are left", env.Exec(t, "helm", "list", "-n", ns, "-q").Stdout, "")
}

// The archived project's CRD had no schema, so anything may be stored under it.
func TestMovingFromTheExperimentalProject(t *testing.T) {
	env.Exec(t, "kubectl", "delete", "-f", "charts/usher/files/crds", "--ignore-not-found")
	steps := section(t, "migrating.md", "From tektoncd/experimental's concurrency project", 3)
	readAllowed, values, handOver := steps[0], steps[1], steps[2]
	s, inert := env.Space(t), env.Space(t)
	env.Exec(t, "kubectl", "create", "namespace", "tekton-concurrency")
	env.Exec(t, "kubectl", "-n", "tekton-concurrency", "create", "configmap",
		"concurrency-config", "--from-literal=allowed-namespaces="+s.Name)
	s.Create(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: concurrencycontrols.tekton.dev}
spec:
  group: tekton.dev
  scope: Namespaced
  names: {kind: ConcurrencyControl, plural: concurrencycontrols}
  versions:
  - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`)
	Eventually(t, func() error {
		_, err := s.Try(ControlManifest("old", "groupBy: [pr]")+"---\n"+ControlManifest("malformed", "groupBy: pr"), "apply", "-f", "-")
		return err
	})
	inert.Create(ControlManifest("old", "groupBy: [pr]"))

	file := filepath.Join(t.TempDir(), "values.yaml")
	Must(t, os.WriteFile(file, []byte(strings.Replace(values, "team-a, team-b", follow(t, readAllowed), 1)), 0o600))
	follow(t, handOver)
	env.Install(t, forcingConflicts(t, "--values", file)...)
	inert.AwaitControl("old", "left out", func(s v1alpha1.ControlStatus) bool { return s.Conditions[0].Reason == "NamespaceExcluded" })
	Same(t, "whether a run is held where controls were not allowed", inert.Submit(PipelineRun("free")).Held(), false)
	s.AwaitControl("malformed", "invalid", func(s v1alpha1.ControlStatus) bool { return s.Conditions[0].Reason == "Invalid" })
	s.AwaitPod(s.Submit(PipelineRun("first").Long()).Name)
	s.Submit(PipelineRun("second"))
	s.Await("first", Cancelled)
	s.Kubectl("delete", "cc", "malformed")
}
