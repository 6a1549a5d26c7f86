// Package sandbox runs a cluster of real programs on loopback, with no container
// engine and no root: etcd, the Kubernetes control plane, and Tekton.
//
// The kubelets, the service proxy and the volume provisioner are stand-ins. A pod
// of usher's image runs as a local process; a task's pod only takes its time.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Options choose what a sandbox starts with.
type Options struct {
	// WithoutTekton leaves Tekton to a later InstallTekton.
	WithoutTekton bool
	// FastTekton lifts Tekton's limits on requests and workers, for scenarios that share it and whose subject is neither time nor load.
	FastTekton bool
	// Intercept, if set, stands between usher's pods and the API server, and InterceptTekton between Tekton's controller and it.
	Intercept, InterceptTekton func(apiServer http.Handler) http.Handler
	// ControllerManager, if set, is the name that kube-controller-manager runs under, and so that of its field manager.
	ControllerManager string
	// RealNodes, if set, leaves out Tekton, the kubelets and the service proxy. The caller brings them.
	RealNodes *RealNodes
}

// RealNodes is what the sandbox must know to be the control plane of real nodes.
type RealNodes struct {
	// Address is where they reach the API server. Services is the first two bytes of the Services' addresses.
	Address, Services string
	// MakeVolume creates a directory on a node, or on all if node is empty, and returns its path there.
	MakeVolume func(node, name string) (string, error)
}

// Sandbox is a running cluster.
type Sandbox struct {
	// Root is the checkout, and Dir holds this sandbox's state and logs.
	Root, Dir string
	// Kubeconfig and Config are a cluster admin's.
	Kubeconfig string
	Config     *rest.Config
	Kube       kubernetes.Interface
	Dynamic    dynamic.Interface

	options Options
	// tools holds the programs, and links to Tekton's and cert-manager's sources.
	tools string
	// network is the first two bytes of the loopback range that Services and pods get their addresses from.
	network string
	// etcd is its URL.
	etcd    string
	kubelet *kubelet
	// running ends with Stop.
	running  context.Context
	stop     context.CancelFunc
	standIns sync.WaitGroup

	mu        sync.Mutex
	processes []*Process
}

// Start returns once the cluster is ready. ctx bounds only the start.
func Start(ctx context.Context, options Options) (_ *Sandbox, err error) {
	s := &Sandbox{options: options}
	if s.network, err = freeNetwork(ctx); err != nil {
		return nil, err
	}
	if s.Root, err = Root(); err != nil {
		return nil, err
	}
	s.tools = cmp.Or(os.Getenv("USHER_TOOLS"), filepath.Join(s.Root, ".sandbox"))
	if err := s.checkPrograms(); err != nil {
		return nil, err
	}
	if s.Dir, err = os.MkdirTemp("", "usher-sandbox-"); err != nil {
		return nil, err
	}
	s.running, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			s.Stop()
			err = fmt.Errorf("%w (the logs are in %s)", err, s.Dir)
		}
	}()

	if options.RealNodes != nil {
		return s, s.startForRealNodes(ctx)
	}
	built := make(chan error, 1)
	go func() { built <- s.buildUsher(ctx) }()
	if err := s.startAPIServer(ctx); err != nil {
		return nil, err
	}
	if !options.WithoutTekton {
		if err := s.InstallTekton(ctx); err != nil {
			return nil, err
		}
	}
	// Started after Tekton's CRDs exist, the garbage collector knows them at once.
	if err := s.startControllers(ctx); err != nil {
		return nil, err
	}
	return s, errors.Join(s.startStandIns(s.running), <-built)
}

func (s *Sandbox) startForRealNodes(ctx context.Context) error {
	if err := s.startAPIServer(ctx); err != nil {
		return err
	}
	if err := s.startControllers(ctx); err != nil {
		return err
	}
	return s.runStandIns(s.running, s.startProvisioner)
}

// Stop ends every process. It keeps Dir.
func (s *Sandbox) Stop() {
	s.stop()
	s.standIns.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.Backward(s.processes) {
		p.Kill()
	}
}

// Remove stops the sandbox and deletes its state and logs.
func (s *Sandbox) Remove() error {
	s.Stop()
	return os.RemoveAll(s.Dir)
}

// Root finds the checkout from the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "charts", "usher")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("the sandbox must be started from inside usher's checkout"), err)
}

// Program is the path of a program that "make tools" provides.
func (s *Sandbox) Program(name string) string { return filepath.Join(s.tools, "bin", name) }

func (s *Sandbox) checkPrograms() error {
	var missing []string
	for _, name := range []string{
		"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm",
		"tekton-controller", "tekton-webhook", "tekton-resolvers",
	} {
		if _, err := os.Stat(s.Program(name)); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the sandbox lacks %s: run \"make tools\"", strings.Join(missing, ", "))
	}
	return nil
}

// buildUsher makes sure that no test runs an old binary. It is quick when nothing has changed.
func (s *Sandbox) buildUsher(ctx context.Context) error {
	//nolint:gosec // A path in the checkout.
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", s.Program("usher"), "./cmd/usher")
	build.Dir, build.Env = s.Root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building usher: %w\n%s", err, output)
	}
	return nil
}

// Output is what a command printed.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs kubectl, helm or usher as the admin. The error holds what a failed command said.
func (s *Sandbox) Run(ctx context.Context, stdin, program string, args ...string) (Output, error) {
	return s.run(ctx, stdin, s.Program(program), args...)
}

// Shell runs a script as the admin, with those programs on PATH. It stops at the first command that fails.
func (s *Sandbox) Shell(ctx context.Context, script string) (Output, error) {
	return s.run(ctx, "", "bash", "-euo", "pipefail", "-c", script)
}

func (s *Sandbox) run(ctx context.Context, stdin, program string, args ...string) (Output, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...) //nolint:gosec // The sandbox's own programs.
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Root, strings.NewReader(stdin), &stdout, &stderr
	cmd.Env = s.environment("KUBECONFIG="+s.Kubeconfig, "PATH="+s.Program("")+":"+os.Getenv("PATH"))
	err := cmd.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(program), strings.Join(args, " "), err, stderr.String())
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, err
}

// environment keeps the user's settings and credentials away from the sandbox's programs.
func (s *Sandbox) environment(extra ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "TMPDIR=" + s.Dir}, extra...)
}
