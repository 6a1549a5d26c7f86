package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tekton-usher/usher/api/v1alpha1"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/run"
)

// awaitWarning tries an edit as a dry run until it warns as expected. A busy API server may be too slow for the count.
func awaitWarning(t *testing.T, s *Space, manifest, warning string) {
	t.Helper()
	Eventually(t, func() error {
		output, err := s.Try(manifest, "apply", "-f", "-", "--dry-run=server")
		Must(t, err)
		return Unless(strings.Contains(output.Stderr, warning), "want %q in the warnings %q", warning, output.Stderr)
	})
}

func awaitHeldLine(t *testing.T, s *Space, name, part string) {
	t.Helper()
	Eventually(t, func() error {
		r := s.Get(name)
		if !r.Held() {
			t.Fatalf("%s is not held: %s", name, r.Annotations[v1alpha1.AnnotationCancelledBy])
		}
		line := r.Annotations[v1alpha1.AnnotationWaiting]
		return Unless(strings.Contains(line, part), "the line of %s is %q", name, line)
	})
}

func TestSlipInACapacityCancelsNoRun(t *testing.T) {
	s := space(t)
	pool := func(capacity string) string { return "strategy: Queue, capacity: {" + capacity + "}" }
	big := func(name string) *Builder {
		return PipelineRun(name).Annotate(v1alpha1.AnnotationRequestPrefix + "memory=16Gi")
	}
	s.Control("pool", pool("memory: 16Gi"))
	s.Submit(big("going").Long(), big("a"), big("b"))
	s.AwaitHeld("b")

	awaitWarning(t, s, ControlManifest("pool", pool("memroy: 16Gi")), "lets 2 waiting runs start")
	awaitWarning(t, s, ControlManifest("pool", pool("memory: 32Mi")), "2 waiting runs would ask for more than the whole capacity")
	awaitWarning(t, s, ControlManifest("pool", pool("memory: 16Gi")+", queue: {maxLength: 1}"), "cancels 1 run")

	s.Control("pool", pool("memory: 32Mi"))
	awaitHeldLine(t, s, "b", "the whole capacity is 32Mi")
	s.Control("pool", pool("memory: 0"))
	s.Submit(big("c"))
	awaitHeldLine(t, s, "c", "the whole capacity is 0")
	s.Await(s.Submit(PipelineRun("small")).Name, Succeeded)

	s.Control("pool", pool("memory: 16Gi"))
	s.EndPod("going")
	for _, name := range []string{"a", "b", "c"} {
		s.Await(name, Succeeded)
	}
}

func TestMisspeltGroupingKeyCancelsNoRun(t *testing.T) {
	s := space(t)
	const builds = 3
	s.Control("newest", "strategy: Cancel, groupBy: [pull-request]")
	for i := range builds {
		s.AwaitPod(s.Submit(PipelineRun(fmt.Sprint("pr-", i)).Long().Label(fmt.Sprint("pull-request=", i))).Name)
	}
	const misspelt = "strategy: Cancel, groupBy: [pull-reqest]"
	awaitWarning(t, s, ControlManifest("newest", misspelt), "none of the control's 3 current runs has label pull-reqest")
	s.Control("newest", misspelt)
	s.Submit(PipelineRun("next").Label("pull-request=next"))
	s.AwaitHeld("next")
	status := s.AwaitControl("newest", "counting the new run", func(status v1alpha1.ControlStatus) bool { return status.Waiting == 1 })
	Same(t, "the number of running runs", status.Running, builds)
	Same(t, "whether the status shows the key", meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionMatched), true)
	Contains(t, s.Usher("doctor").Stdout, "FOUND controls", "label pull-reqest")

	s.Control("newest", "strategy: Cancel, groupBy: [pull-request]")
	s.Await("next", Succeeded)
	for i := range builds {
		Same(t, fmt.Sprint("the spec.status of pr-", i), s.Get(fmt.Sprint("pr-", i)).SpecStatus, run.StatusNone)
	}
	s.AwaitControl("newest", "without a fault", func(status v1alpha1.ControlStatus) bool { return len(status.Conditions) == 1 })
}

// It runs alone, since the webhook has half a second to count the whole cluster's runs.
func TestClusterControlSaysWhatAnEditDoesAndThatItSelectsNoNamespace(t *testing.T) {
	s := env.Space(t, "team=frozen")
	freeze := func(team, mode string) string {
		spec := fmt.Sprintf("namespaceSelector: {matchLabels: {team: %s}}, strategy: Queue, scope: Cluster, mode: %s", team, mode)
		return strings.Replace(ControlManifest(s.Name, spec), "kind: ", "kind: Cluster", 1)
	}
	s.Create(freeze("frozen", "Paused"), "--save-config")
	t.Cleanup(func() { s.Kubectl("delete", "ccc", s.Name) })
	env.AwaitStatus(t, "", s.Name, "observed", func(v1alpha1.ControlStatus) bool { return true })
	s.Submit(PipelineRun("secret-a"), PipelineRun("secret-b"))
	s.AwaitHeld("secret-b")

	awaitWarning(t, s, freeze("frozen", "Enforce"), "1 run at a time in all its namespaces together")
	awaitWarning(t, s, freeze("forzen", "Paused"), "lets 2 waiting runs start")
	output, err := s.Try(freeze("forzen", "Paused"), "apply", "-f", "-")
	Must(t, err)
	Same(t, "whether a warning names a run", strings.Contains(output.Stderr, "secret"), false)
	env.AwaitStatus(t, "", s.Name, "unmatched", func(status v1alpha1.ControlStatus) bool {
		return meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionMatched)
	})
	examined, _ := env.Run(t.Context(), "", "usher", "doctor", "-A")
	Contains(t, examined.Stdout, "ClusterConcurrencyControl "+s.Name, "selects no namespace")
}
