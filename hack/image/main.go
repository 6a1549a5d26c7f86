// Command image builds usher's image with no container engine: one static binary, and a user who is not root.
package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type options struct {
	architectures, ldflags, version, out, push string
}

func main() {
	var o options
	flag.StringVar(&o.architectures, "architectures", "amd64,arm64", "architectures to build for")
	flag.StringVar(&o.ldflags, "ldflags", "", "flags for Go's linker")
	flag.StringVar(&o.version, "version", "dev", "version to label the image with")
	flag.StringVar(&o.out, "out", "dist/usher-image", "directory to write the OCI layout to")
	flag.StringVar(&o.push, "push", "", "registry/name:tag to push to, with the credentials of \"docker login\"")
	flag.Parse()
	log.SetFlags(0)
	if err := o.run(context.Background()); err != nil {
		log.Fatal("error: ", err)
	}
}

func (o options) run(ctx context.Context) error {
	// Strict, so that a slip never sends the image to a default registry.
	target, err := name.NewTag(o.push, name.StrictValidation)
	if o.push != "" && err != nil {
		return fmt.Errorf("IMAGE must be registry/name:tag: %w", err)
	}
	var index v1.ImageIndex = empty.Index
	for architecture := range strings.SplitSeq(o.architectures, ",") {
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		log.Printf("==> Building for %s (about 3 minutes on 2 cores, the first time)", platform)
		image, err := o.image(ctx, platform)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	if _, err := layout.Write(o.out, index); err != nil {
		return err
	}
	if o.push == "" {
		fmt.Printf("%s@%s\n", o.out, digest)
		return nil
	}
	if err := remote.WriteIndex(target, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", target, digest)
	return nil
}

func (o options) image(ctx context.Context, platform v1.Platform) (v1.Image, error) {
	binary, err := o.compile(ctx, platform)
	if err != nil {
		return nil, err
	}
	// No time is recorded anywhere, so the same source gives the same digest.
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	headerErr := archive.WriteHeader(&tar.Header{Name: "usher", Mode: 0o555, Size: int64(len(binary))})
	_, writeErr := archive.Write(binary)
	if err := errors.Join(headerErr, writeErr, archive.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/usher"}, User: "65532:65532", Labels: map[string]string{
			"org.opencontainers.image.title": "usher", "org.opencontainers.image.version": o.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func (o options) compile(ctx context.Context, platform v1.Platform) ([]byte, error) {
	dir, err := os.MkdirTemp("", "usher-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // A temporary directory.
	path := filepath.Join(dir, "usher")
	//nolint:gosec // The caller's own flags.
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", o.ldflags, "-o", path, "./cmd/usher")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("compiling for %s: %w", platform, err)
	}
	return os.ReadFile(path) //nolint:gosec // Just written.
}
