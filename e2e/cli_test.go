package e2e_test

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/e2e/cases"
	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/internal/cli/queue"
)

// queued fills two groups: a1 runs before a2 and a3, and b1 before b2.
func queued(t *testing.T) *Space {
	t.Helper()
	s := space(t, Strict)
	s.Control("deploy", "strategy: Queue, groupByAnnotations: [app]")
	for _, name := range []string{"a1", "a2", "a3", "b1", "b2"} {
		s.Submit(PipelineRun(name).Long().Annotate("app=" + map[byte]string{'a': "shop", 'b': "\x1b[2Jblog"}[name[0]]))
	}
	s.AwaitHeld("b2")
	s.AwaitPod("b1")
	return s
}

func TestQueueCommand(t *testing.T) {
	s := queued(t)
	viewer := s.User("viewer", "view")
	text := s.Usher("queue", viewer).Stdout
	Contains(t, strings.Join(strings.Fields(text), " "), "deploy: app=shop (Queue, 1 of 1 running, 2 waiting)",
		"pipelinerun/a3 Waiting 2", `app=\x1b[2Jblog`)
	Same(t, "whether an escape reaches the terminal", strings.Contains(text, "\x1b"), false)

	var listing queue.Listing
	Must(t, json.Unmarshal([]byte(s.Usher("queue", "a3", "-o", "json").Stdout), &listing))
	if len(listing.Groups) != 1 || listing.Groups[0].Running[0].Name != "a1" || listing.Groups[0].Waiting[1].Position != 2 {
		t.Errorf("got %+v", listing)
	}
	Contains(t, env.Exec(t, "usher", "queue", "-A", "-o", "yaml").Stdout, "namespace: "+s.Name)
	Contains(t, env.Exec(t, "usher", "__complete", "release", "-n", s.Name, "").Stdout, "a2\na3\nb2\n")

	denied := s.Usher("queue", "--as=stranger")
	if denied.Code != 2 || strings.Count(denied.Stderr, "\n") != 1 || !strings.Contains(denied.Stderr, `"stranger" cannot list`) {
		t.Errorf("a missing permission gives %+v", denied)
	}
}

func TestQueueCommandWatches(t *testing.T) {
	s := queued(t)
	watch := exec.CommandContext(t.Context(), env.Program("usher"), "queue", "a3", "--watch",
		"-o", "json", "-n", s.Name, "--kubeconfig", env.Kubeconfig)
	stdout, err := watch.StdoutPipe()
	Must(t, err)
	Must(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() })
	listings := json.NewDecoder(bufio.NewReader(stdout))
	awaitWaiting := func(n int) {
		var listing queue.Listing
		for len(listing.Groups) == 0 || len(listing.Groups[0].Waiting) != n {
			Must(t, listings.Decode(&listing))
		}
	}
	awaitWaiting(2)
	s.EndPod("a1")
	awaitWaiting(1)
}

func TestReleaseCommand(t *testing.T) {
	s := queued(t)
	refused := s.Usher("release", "a3", s.User("user", "edit"))
	Contains(t, refused.Stderr, "user may not release", "bypass")
	operator := s.User("operator", "edit", "usher-bypass")
	Contains(t, s.Usher("release", "a3", "--dry-run", operator).Stdout, "pipelinerun/a3 released (dry run)\n")
	Same(t, "whether a3 is held", s.Get("a3").Held(), true)

	Same(t, "the exit code", s.Usher("release", "pr/a3", operator).Code, 0)
	Same(t, "who released it", s.Await("a3", Started).Annotations[v1alpha1.AnnotationReleasedBy], "operator")
	again := s.Usher("release", "a3", "a2")
	Same(t, "the exit code for a run that is not held", again.Code, 1)
	Same(t, "whether a2 is held", s.Get("a2").Held(), true)
}

func TestCancelCommand(t *testing.T) {
	s := queued(t)
	user := s.User("user", "edit")
	Contains(t, s.Usher("cancel", "--waiting", "deploy", "--dry-run", user).Stdout, "a2 cancelled (dry run)", "b2 cancelled (dry run)")
	Contains(t, s.Usher("cancel", "--waiting", "deploy", "--group", "app=shpo", user).Stderr, "no run waits", "app=shop")
	Contains(t, s.Usher("cancel", "--waiting", "deplyo", user).Stderr, "there is no ConcurrencyControl")
	Contains(t, s.Usher("cancel", "--waiting", "deploy", "--group=", user).Stderr, "--group is empty")
	s.Control("trial", "strategy: Queue, mode: Audit")
	Contains(t, s.Usher("cancel", "--waiting", "trial", "--dry-run=server", user).Stderr, "mode Audit")
	if denied := s.Usher("cancel", "--waiting", "deploy", s.User("viewer", "view")); denied.Code != 2 ||
		strings.Count(denied.Stderr, "\n") != 1 {
		t.Errorf("a missing permission gives %+v", denied)
	}
	Same(t, "the output", s.Usher("cancel", "--waiting", "deploy", "--group", "app=shop", user).Stdout,
		"pipelinerun/a3 cancelled\npipelinerun/a2 cancelled\n")
	s.Await("a2", Cancelled)
	Same(t, "whether the other group's run is held", s.Get("b2").Held(), true)
	Same(t, "the output", s.Usher("cancel", "--waiting", "cc/deploy", user).Stdout, "pipelinerun/b2 cancelled\n")
	s.Await("a1", Started)
}

func TestTenantIsToldWhatCouldNotBeRead(t *testing.T) {
	s := space(t)
	s.Control("one", "strategy: Queue")
	viewer := s.User("viewer", "view")
	explained, err := env.Run(t.Context(), cases.FlakyOrigin, "usher", "explain", "-f", "-", "--cluster", "-n", s.Name, viewer)
	Must(t, err)
	Contains(t, explained.Stdout, "Joins    ConcurrencyControl one", "may not list cluster controls")

	examined := s.Usher("doctor", viewer)
	Same(t, "the doctor's exit code", examined.Code, 0)
	Contains(t, examined.Stdout, "ok    volumes", "ok    controls     1 control, 1 Enforcing",
		"skip  usher", "skip  webhook", "skip  resolution")
	Contains(t, s.Usher("doctor", s.User("editor", "edit")).Stdout, "sees this namespace's runs")
	Same(t, "a stranger's exit code", s.Usher("doctor", "--as=stranger").Code, 2)
	mistyped, _ := env.Run(t.Context(), "", "usher", "doctor", "-n", "nowhere")
	Contains(t, mistyped.Stderr, `namespaces "nowhere" not found`)
}

func TestExplainAndDoctorKnowWhereUsherDoesNotAct(t *testing.T) {
	s := space(t, PlainTekton)
	s.Create(ControlManifest("one", "strategy: Queue"))
	editor := s.User("editor", "edit")
	// The chart's own exclusions are in no label, so a tenant can learn of them only from a dry run.
	env.Exec(t, "kubectl", "-n", "kube-system", "create", "rolebinding", s.Name, "--clusterrole=edit", "--user=editor")
	for _, user := range []string{"--as=", editor} {
		Eventually(t, func() error {
			explained, _ := env.Run(t.Context(), ControlManifest("one", "strategy: Queue")+"---\n"+cases.FlakyOrigin,
				"usher", "explain", "-f", "-", "--cluster", "-n", "kube-system", user)
			output := explained.Stdout + explained.Stderr
			return Unless(strings.Contains(output, "namespace kube-system") && !strings.Contains(output, "Pending"), "%s is told:\n%s", user, output)
		})
	}
	s.AwaitControl("one", "looked at", func(status v1alpha1.ControlStatus) bool { return len(status.Conditions) > 0 })
	examined := s.Usher("doctor", editor)
	Same(t, "the doctor's exit code", examined.Code, 1)
	Contains(t, examined.Stdout, "would not hold such a PipelineRun", "not Ready")
}
