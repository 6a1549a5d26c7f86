package lifecycle_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
)

var (
	anyBlock = regexp.MustCompile("(?s)```(yaml|sh)\\n(.*?) *```")
	// leftToOthers are the commands that install, remove or break usher. The other tests here follow those.
	leftToOthers = regexp.MustCompile(`^(make|go|helm|--set|usher hook|kubectl (-n \S+ )?delete|` +
		`kubectl \w+ crd|kubectl -n tekton-concurrency) `)
)

// The files that the guides' commands name.
const (
	guidesControl = `{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {name: lock}, spec: {strategy: Cancel}}`
	guidesRun     = `{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: build}, spec: {pipelineSpec: {}}}`
)

// Each page's blocks are applied in their order to a namespace ci in which deploy-x7k2p waits for the README's lock.
func TestGuidesWorkAsWritten(t *testing.T) {
	env.Install(t)
	s, dir := env.Space(t), t.TempDir()
	Must(t, os.Mkdir(filepath.Join(dir, ".tekton"), 0o700))
	for name, content := range map[string]string{"control.yaml": guidesControl, "run.yaml": guidesRun, ".tekton/run.yaml": guidesRun} {
		Must(t, os.WriteFile(filepath.Join(dir, name), []byte("---\n"+content), 0o600))
	}
	s.Await(s.Submit(PipelineRun("past")).Name, Succeeded)
	lock := ""
	pages, _ := filepath.Glob(filepath.Join(env.Root, "docs", "*.md"))
	for _, page := range append([]string{filepath.Join(env.Root, "README.md")}, pages...) {
		content, err := os.ReadFile(page)
		Must(t, err)
		t.Log(filepath.Base(page))
		for _, block := range anyBlock.FindAllStringSubmatch(string(content), -1) {
			switch text := block[2]; {
			case block[1] == "sh":
				followCommands(t, s, dir, lock, text)
			case strings.HasPrefix(text, "apiVersion:"):
				lock = cmp.Or(lock, text)
				applyAndRemove(t, s, text)
			default:
				_, err := env.Run(t.Context(), text, "helm", "template", "charts/usher", "--kube-version=1.34.0", "-f", "-")
				Must(t, err)
			}
		}
	}
}

func applyAndRemove(t *testing.T, s *Space, manifest string) {
	t.Helper()
	s.Kubectl("delete", "cc", "--all")
	name, err := s.Try(manifest, "apply", "-o", "name", "-f", "-")
	Must(t, err)
	if object := strings.TrimSpace(name.Stdout); strings.Contains(object, "concurrencycontrol") {
		works := env.Has(PendingTaskRuns) || !strings.Contains(manifest, "runKind: TaskRun")
		s.Kubectl("wait", fmt.Sprint("--for=condition=Ready=", works), object)
		s.Kubectl("delete", object)
	}
}

func followCommands(t *testing.T, s *Space, dir, lock, commands string) {
	t.Helper()
	for line := range strings.Lines(commands) {
		if line = strings.TrimSpace(line); leftToOthers.MatchString(line) {
			continue
		}
		if strings.Contains(line, "deploy") {
			awaitWaitingDeploy(t, s, lock)
		}
		line = strings.NewReplacer("-n ci", "-n "+s.Name, "namespace ci", "namespace "+s.Name).Replace(line)
		_, err := env.Shell(t.Context(), "cd "+dir+" && "+line)
		Must(t, err)
	}
}

func awaitWaitingDeploy(t *testing.T, s *Space, lock string) {
	t.Helper()
	_, err := s.Try(lock, "apply", "-f", "-")
	Must(t, err)
	s.Kubectl("wait", "--for=condition=Ready", "cc/deploy")
	s.Kubectl("delete", "pipelineruns", "-l", "example.com/pipeline", "--cascade=foreground")
	for _, name := range []string{"deploy-r9hgf", "deploy-x7k2p"} {
		s.Submit(PipelineRun(name).Long().Label("example.com/pipeline=deploy").Param("environment=prod"))
	}
	s.AwaitPod("deploy-r9hgf")
	s.AwaitHeld("deploy-x7k2p")
}
