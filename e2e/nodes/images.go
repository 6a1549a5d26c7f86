package nodes

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tekton-usher/usher/e2e/origin"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// ServeImages runs the Registry, with busybox, Tekton's images, and usher's as "make image" builds it, under each of the tags.
func ServeImages(ctx context.Context, s *sandbox.Sandbox, tags ...string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Registry)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: origin.Registry(), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with the isolation.

	errs := []error{pushBusybox(ctx, s)}
	for _, program := range []string{"controller", "webhook", "resolvers", "entrypoint", "nop", "workingdirinit"} {
		path := "/ko-app/" + program
		errs = append(errs,
			push(ctx, "tekton/"+program, v1.Config{Entrypoint: []string{path}, User: "65532"}, s.Program("tekton-"+program), path, nil))
	}
	for _, tag := range tags {
		errs = append(errs, pushUsher(ctx, filepath.Join(s.Root, ".sandbox", "images", tag), tag))
	}
	return errors.Join(errs...)
}

func pushUsher(ctx context.Context, dir, tag string) error {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return err
	}
	reference, err := name.NewTag(Registry + "/usher:" + tag)
	if err != nil {
		return err
	}
	return remote.WriteIndex(reference, index, remote.WithContext(ctx))
}

func pushBusybox(ctx context.Context, s *sandbox.Sandbox) error {
	busybox := filepath.Join(packagesOf(s), "bin", "busybox")
	list, err := exec.CommandContext(ctx, busybox, "--list").Output() //nolint:gosec // The sandbox's own program.
	if err != nil {
		return err
	}
	applets := strings.Fields(string(list))
	return errors.Join(
		push(ctx, "library/busybox", v1.Config{Cmd: []string{"sh"}}, busybox, "/bin/multicall/busybox", applets),
		push(ctx, "tekton/shell", v1.Config{User: "65532"}, busybox, "/bin/multicall/busybox", applets),
		push(ctx, "pause", v1.Config{Entrypoint: []string{"sleep", "2147483647"}, User: "65532"}, busybox, "/bin/multicall/busybox", applets))
}

// push makes an image of one static program at path, with links to it in /bin. Compressing it would only cost time.
func push(ctx context.Context, repository string, config v1.Config, program, path string, links []string) error {
	content, err := os.ReadFile(program) //nolint:gosec // The sandbox's own program.
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	errs := []error{
		archive.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}),
		archive.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o555, Size: int64(len(content))}),
	}
	_, err = archive.Write(content)
	for _, link := range links {
		errs = append(errs, archive.WriteHeader(&tar.Header{Name: "bin/" + link, Typeflag: tar.TypeSymlink, Linkname: path}))
	}
	if err := errors.Join(append(errs, err, archive.Close())...); err != nil {
		return err
	}
	config.Env = []string{"PATH=/ko-app:/bin"}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config,
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer)); err != nil {
		return err
	}
	return crane.Push(image, Registry+"/"+repository, crane.WithContext(ctx))
}
