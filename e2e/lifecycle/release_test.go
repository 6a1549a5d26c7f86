package lifecycle_test

import (
	"archive/tar"
	"debug/elf"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/origin"
)

// The tests build for this machine only: each other architecture is minutes of compiling.
const ldflags = "-s -w -X github.com/tekton-usher/usher/internal/version.release=v1.2.3"

func command(t *testing.T, environment []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = env.Root, append(os.Environ(), environment...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestImageIsPushedAndItsEntrypointRuns(t *testing.T) {
	registry, err := origin.Start(t.Context(), origin.Registry())
	Must(t, err)
	defer registry.Close()
	reference, dir := registry.Address+"/usher:v1.2.3", t.TempDir()
	command(t, []string{"DOCKER_CONFIG=" + dir}, "go", "run", "./hack/image", "-architectures", runtime.GOARCH,
		"-ldflags", ldflags, "-out", filepath.Join(dir, "layout"), "-push", reference)

	image, err := crane.Pull(reference, crane.WithPlatform(&v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	Must(t, err)
	file, err := image.ConfigFile()
	Must(t, err)
	if file.Config.User != "65532:65532" {
		t.Errorf("the user is %q", file.Config.User)
	}
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	Must(t, err)
	content, err := io.ReadAll(files)
	Must(t, err)
	Must(t, os.WriteFile(filepath.Join(dir, header.Name), content, header.FileInfo().Mode()))

	entrypoint := filepath.Join(dir, file.Config.Entrypoint[0])
	Contains(t, command(t, nil, entrypoint, "version"), "usher v1.2.3 ")
	binary, err := elf.Open(entrypoint)
	Must(t, err)
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary needs a dynamic loader")
	}
	Must(t, binary.Close())
}

func TestPlainManifestOfARelease(t *testing.T) {
	dir := t.TempDir()
	values := filepath.Join(dir, "values.yaml")
	Must(t, os.WriteFile(values, []byte("{listenOnPodIP: true, webhook: {servicePort: 9443, drainSeconds: 0}}"), 0o600))
	command(t, []string{
		"DIST=" + dir, "VALUES=" + values, "PLATFORMS=linux/" + runtime.GOARCH,
	}, "hack/dist.sh", "v1.2.3", ldflags, "example.com/usher:v1.2.3")
	Contains(t, command(t, nil, filepath.Join(dir, "usher-linux-"+runtime.GOARCH), "version"), "usher v1.2.3 ")
	Contains(t, env.Exec(t, "helm", "show", "chart", filepath.Join(dir, "usher-1.2.3.tgz")).Stdout, "appVersion: v1.2.3")

	if strings.Contains(env.Exec(t, "helm", "list", "-n", ns, "-q").Stdout, "usher") {
		env.Uninstall(t)
	}
	manifest := filepath.Join(dir, "install.yaml")
	env.Exec(t, "kubectl", "apply", "--server-side", "--force-conflicts", "-f", manifest)
	env.Exec(t, "usher", "hook", "probe", "-n", ns)
	// What usher writes into its Secret and rules must not look like drift.
	env.Exec(t, "kubectl", "diff", "--server-side", "-f", manifest)
	env.Holding(t).Kubectl("delete", "pipelinerun", "held")
	env.Exec(t, "kubectl", "delete", "-f", manifest, "-l", "app.kubernetes.io/name=usher")
}
