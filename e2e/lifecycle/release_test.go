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

func TestRelease(t *testing.T) {
	registry, err := origin.Start(t.Context(), origin.Registry())
	Must(t, err)
	defer registry.Close()
	dist := t.TempDir()
	values := filepath.Join(dist, "values.yaml")
	Must(t, os.WriteFile(values, []byte("{listenOnPodIP: true, webhook: {servicePort: 9443, drainSeconds: 0}}"), 0o600))
	// For this machine only: each other architecture is minutes of compiling.
	command(t, []string{"DOCKER_CONFIG=" + dist, "VALUES=" + values, "PLATFORMS=linux/" + runtime.GOARCH},
		"make", "release", "VERSION=v1.2.3", "REGISTRY="+registry.Address, "DIST="+dist, "ARCHITECTURES="+runtime.GOARCH,
		"HELM_PUSH_FLAGS=--plain-http")
	image := registry.Address + "/usher:v1.2.3"
	if strings.Contains(env.Exec(t, "helm", "list", "-n", ns, "-q").Stdout, "usher") {
		env.Uninstall(t)
	}

	t.Run("the files", func(t *testing.T) {
		Contains(t, command(t, nil, filepath.Join(dist, "usher-linux-"+runtime.GOARCH), "version"), "usher v1.2.3 ")
		Contains(t, command(t, nil, "env", "-C", dist, "sha256sum", "--check", "SHA256SUMS"), "usher-1.2.3.tgz: OK", "install.yaml: OK")
	})
	t.Run("the image", func(t *testing.T) { env.AddImage(image, pullEntrypoint(t, image, dist)) })
	t.Run("the chart", func(t *testing.T) {
		Must(t, env.InstallChart(t.Context(), "oci://"+registry.Address+"/charts/usher", "--version=1.2.3", "--plain-http"))
		Contains(t, get(t, "deployment/usher-controller", "{..image}"), image)
		s := env.Holding(t)
		env.Uninstall(t)
		s.Await("held", Succeeded)
	})
	t.Run("the plain manifest", func(t *testing.T) { applyAndDelete(t, filepath.Join(dist, "install.yaml")) })
}

// pullEntrypoint unpacks the image's program into dir, and checks that it needs nothing else to run.
func pullEntrypoint(t *testing.T, reference, dir string) string {
	t.Helper()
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
	return entrypoint
}

func applyAndDelete(t *testing.T, manifest string) {
	t.Helper()
	env.Exec(t, "kubectl", "apply", "--server-side", "--force-conflicts", "-f", manifest)
	env.Exec(t, "usher", "hook", "probe", "-n", ns)
	// What usher writes into its Secret and rules must not look like drift.
	env.Exec(t, "kubectl", "diff", "--server-side", "-f", manifest)
	env.Holding(t).Kubectl("delete", "pipelinerun", "held")
	env.Exec(t, "kubectl", "delete", "-f", manifest, "-l", "app.kubernetes.io/name=usher")
}
