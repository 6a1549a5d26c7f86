// Package nodes gives the sandbox real nodes: a kubelet, kube-proxy, containerd and runc each. Tekton and usher run on them as pods.
//
// Its tests run under isolate.sh, so the whole cluster has a network, mounts and cgroups
// of its own. Each node is isolated once more inside that. Nothing has a route out.
package nodes

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"

	"github.com/tekton-usher/usher/e2e/sandbox"
)

// The addresses, all of which exist only inside the isolation.
const (
	cluster      = "10.0.0.0/8"
	controlPlane = "10.99.0.1"
	services     = "10.96"
	// Registry has every image that the nodes can pull.
	Registry = controlPlane + ":5000"
)

// Names are the nodes.
var Names = []string{"node-1", "node-2"}

func addressOf(i int) string { return fmt.Sprint("10.99.0.", 11+i) }
func podsOf(i int) string    { return fmt.Sprintf("10.244.%d.0/24", i) }

// dirOf is where a machine keeps its files, its /var/lib among them.
func dirOf(name string) string { return filepath.Join(os.Getenv("ISOLATED"), name) }

// Prepare lays out the network, and returns the options for a sandbox to Join.
func Prepare(ctx context.Context) (sandbox.Options, error) {
	links, err := net.Interfaces()
	if err != nil || os.Getenv("ISOLATED") == "" || len(links) != 1 {
		return sandbox.Options{}, errors.Join(errors.New(`real nodes start only in isolation: run "make test-nodes"`), err)
	}
	options := sandbox.Options{RealNodes: &sandbox.RealNodes{Address: controlPlane, Services: services, MakeVolume: makeVolume}}
	return options, connect(ctx)
}

func makeVolume(node, name string) (string, error) {
	if node == "" {
		// Each node has a /var/lib of its own, and sees the rest of this machine's directory as it is.
		path := filepath.Join(dirOf("volumes"), name)
		return path, os.MkdirAll(path, 0o750)
	}
	path := filepath.Join("/var/lib/volumes", name)
	return path, os.MkdirAll(filepath.Join(dirOf(node), path), 0o750)
}

// Join starts the nodes, and returns once they are ready.
func Join(ctx context.Context, s *sandbox.Sandbox) error {
	env, err := environment(s)
	if err != nil {
		return err
	}
	// The API server reaches webhooks through their Services.
	const control = "control-plane"
	if err := errors.Join(configure(s, control, ""),
		s.Spawn("kube-proxy", s.Program("kube-proxy"), env, "--config", dirOf(control)+"/kube-proxy.yaml")); err != nil {
		return err
	}
	scripts := filepath.Join(s.Root, "e2e", "nodes")
	for i, name := range Names {
		if err := configure(s, name, podsOf(i)); err != nil {
			return err
		}
		err := s.Spawn(name, "nsenter", env, "--net=/run/netns/"+name, scripts+"/isolate.sh",
			"--node", dirOf(name), scripts+"/node.sh", name, addressOf(i))
		if err != nil {
			return err
		}
	}
	for _, name := range Names {
		if err := s.Await(ctx, name+", whose logs are in "+dirOf(name), func(ctx context.Context) error {
			_, err := s.Run(ctx, "", "kubectl", "wait", "--for=condition=Ready", "--timeout=5s", "node/"+name)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// packagesOf is where "make test-nodes" has unpacked the distribution's packages.
func packagesOf(s *sandbox.Sandbox) string { return filepath.Join(s.Program(""), "..", "node") }

// environment puts the unpacked programs on PATH.
func environment(s *sandbox.Sandbox) ([]string, error) {
	packages, wrappers := packagesOf(s), dirOf("wrappers")
	libraries, _ := filepath.Glob(packages + "/usr/lib/*-linux-gnu") // The pattern is sound.
	if len(libraries) == 0 {
		return nil, errors.New(`the nodes' programs are missing: run "make test-nodes"`)
	}
	// The nodes' programs get no modprobe. The kernel may still load its own modules for bridges and netfilter.
	scripts := map[string]string{"modprobe": "exit 1"}
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		scripts[name] = fmt.Sprintf(`LD_LIBRARY_PATH=%[1]s XTABLES_LIBDIR=%[1]s/xtables exec %s/usr/sbin/xtables-nft-multi %s "$@"`, libraries[0],
			packages, name)
	}
	for name, script := range scripts {
		if err := writeFile(filepath.Join(wrappers, name), "#!/bin/sh\n"+script+"\n"); err != nil {
			return nil, err
		}
	}
	path := fmt.Sprintf("PATH=%s:%[2]s/usr/bin:%[2]s/usr/sbin:%s:%s", wrappers, packages, s.Program(""), os.Getenv("PATH"))
	return []string{path, "KUBECONFIG=" + s.Kubeconfig, "XDG_RUNTIME_DIR=/run", "ISOLATED=" + os.Getenv("ISOLATED")}, nil
}

//go:embed settings
var settings embed.FS

// configure writes a machine's settings into its directory.
func configure(s *sandbox.Sandbox, name, pods string) error {
	var openFiles syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &openFiles); err != nil {
		return err
	}
	values := struct {
		Name, Dir, Pods, Cluster, Registry, Packages, Kubeconfig string
		OpenFiles                                                uint64
	}{name, dirOf(name), pods, cluster, Registry, packagesOf(s), s.Kubeconfig, openFiles.Max}
	for _, file := range template.Must(template.ParseFS(settings, "settings/*")).Templates() {
		var content strings.Builder
		if err := errors.Join(file.Execute(&content, values), writeFile(filepath.Join(values.Dir, file.Name()), content.String())); err != nil {
			return err
		}
	}
	// The cases ask for plain "busybox", so the registry also stands in for the default one.
	for _, host := range []string{Registry, "docker.io"} {
		if err := writeFile(filepath.Join(values.Dir, "registries", host, "hosts.toml"),
			fmt.Sprintf("server = \"http://%s\"\n[host.\"http://%[1]s\"]\n", Registry)); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o700) //nolint:gosec // Some are scripts.
}
