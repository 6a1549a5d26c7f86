package origin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi" //nolint:gosec // For git's own backend, on loopback.
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

const step = "{name: work, image: busybox, command: ['true']}"

// Files are what an origin has, by kind. Each object is named "remote".
type Files map[string]string

// FilesIn returns a Task, a Pipeline and a StepAction for a Tekton that reads apiVersion.
func FilesIn(apiVersion string) Files {
	return Files{
		"task": "apiVersion: " + apiVersion + "\nkind: Task\nmetadata: {name: remote}\nspec: {steps: [" + step + "]}\n",
		"pipeline": "apiVersion: " + apiVersion +
			"\nkind: Pipeline\nmetadata: {name: remote}\nspec: {tasks: [{name: work, taskSpec: {steps: [" + step + "]}}]}\n",
		"stepaction": "apiVersion: tekton.dev/v1beta1\nkind: StepAction\nmetadata: {name: remote}\nspec: {image: busybox, command: ['true']}\n",
	}
}

// HTTP serves /KIND.yaml.
func (f Files) HTTP() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := f[strings.TrimSuffix(path.Base(r.URL.Path), ".yaml")]
		if !ok {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, content)
	})
}

// Hub answers as Artifact Hub does, for version 0.1.0 of "remote".
func (f Files) Hub() http.Handler {
	type answer struct {
		Data struct {
			Manifest string `json:"manifestRaw"`
		} `json:"data"`
	}
	mux := http.NewServeMux()
	for kind, content := range f {
		mux.HandleFunc("/api/v1/packages/tekton-"+kind+"/{catalog}/remote/0.1.0", func(w http.ResponseWriter, _ *http.Request) {
			var a answer
			a.Data.Manifest = content
			_ = json.NewEncoder(w).Encode(a) // The resolver reports a cut answer.
		})
		mux.HandleFunc("/api/v1/packages/tekton-"+kind+"/{catalog}/remote", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"available_versions":[{"version":"0.1.0"}]}`)
		})
	}
	return mux
}

// Git makes a repository in dir, and serves it as /repo with git's own backend. Branch main has KIND.yaml.
func (f Files) Git(ctx context.Context, dir string) (http.Handler, error) {
	repo := filepath.Join(dir, "repo")
	if err := os.MkdirAll(repo, 0o750); err != nil {
		return nil, err
	}
	for kind, content := range f {
		if err := os.WriteFile(filepath.Join(repo, kind+".yaml"), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "-b", "main"}, {"add", "."}, {
			"-c", "user.name=sandbox", "-c", "user.email=sandbox@example.com", "commit", "-m", "Add resources",
		},
	} {
		cmd := exec.CommandContext(ctx, git, args...) //nolint:gosec // Fixed arguments.
		cmd.Dir, cmd.Env = repo, []string{"HOME=" + dir}
		if output, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("git %v: %w: %s", args, err, output)
		}
	}
	return &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, Stderr: io.Discard,
	}, nil
}

// Registry is an empty OCI registry.
func Registry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// PushBundle pushes files, as a Tekton bundle, to /bundle:v1 of a Registry.
func (o *Origin) PushBundle(ctx context.Context, f Files) error {
	bundle := empty.Image
	for kind, content := range f {
		layer, err := crane.Layer(map[string][]byte{"remote": []byte(content)})
		if err != nil {
			return err
		}
		annotations := map[string]string{"dev.tekton.image.name": "remote", "dev.tekton.image.kind": kind, "dev.tekton.image.apiVersion": "v1"}
		if bundle, err = mutate.Append(bundle, mutate.Addendum{Layer: layer, Annotations: annotations}); err != nil {
			return err
		}
	}
	defer o.requests.Store(0)
	defer o.steps.forget()
	return crane.Push(bundle, o.Address+"/bundle:v1", crane.WithContext(ctx))
}
