package cli

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/kube"
	"github.com/tekton-usher/usher/internal/run"
)

const dialTimeout = 10 * time.Second

// connection holds kubectl's flags for finding a cluster and a namespace.
type connection struct {
	kubeconfig      string
	overrides       clientcmd.ConfigOverrides
	allNamespaces   bool
	tektonNamespace string
}

func (c *connection) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&c.kubeconfig, "kubeconfig", "", "path to the kubeconfig file")
	flags.StringVar(&c.overrides.CurrentContext, "context", "", "kubeconfig context to use")
	flags.StringVarP(&c.overrides.Context.Namespace, "namespace", "n", "", "namespace to use")
	flags.StringVar(&c.overrides.AuthInfo.Impersonate, "as", "", "user to impersonate")
	flags.StringVar(&c.overrides.Timeout, "request-timeout", "0", "how long to wait for one request, such as 30s; 0 is no limit")
	flags.StringVar(&c.tektonNamespace, "tekton-namespace", "tekton-pipelines", "namespace that Tekton runs in")
	// These fail only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		raw, _ := c.config().RawConfig()
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	_ = cmd.RegisterFlagCompletionFunc("namespace", c.completer(func(ctx context.Context, r queue.Reader) (names []string) {
		namespaces, _ := cluster.Namespaces.List(ctx, r.Client, "")
		for _, ns := range namespaces {
			names = append(names, ns.Name)
		}
		return names
	}))
}

func (c *connection) addAllNamespaces(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "use every namespace")
}

func (c *connection) config() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
}

// open returns a client, and the namespace to work in, which is empty for all.
func (c *connection) open() (queue.Reader, error) {
	loaded := c.config()
	config, err := loaded.ClientConfig()
	if err != nil {
		return queue.Reader{}, err
	}
	config.WarningHandler = rest.NoWarnings{}
	config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	reader := queue.Reader{TektonNamespace: c.tektonNamespace}
	if reader.Client, err = kube.NewClient(config); err == nil && !c.allNamespaces {
		reader.Namespace, _, err = loaded.Namespace()
	}
	return reader, err
}

// completer offers names from the cluster, and none if that cannot be asked.
func (c *connection) completer(names func(context.Context, queue.Reader) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		reader, err := c.open()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		return names(ctx, reader), cobra.ShellCompDirectiveNoFileComp
	}
}

func heldNames(ctx context.Context, r queue.Reader) (names []string) {
	held, _ := queue.Held(ctx, r.Client, r.Namespace)
	for _, h := range held {
		names = append(names, h.Name)
	}
	return names
}

func whoAmI(ctx context.Context, c *kube.Client) (string, error) {
	reviews := kube.Whole[authenticationv1.SelfSubjectReview]("/apis/authentication.k8s.io/v1", "selfsubjectreviews")
	review, err := reviews.Create(ctx, c, &authenticationv1.SelfSubjectReview{})
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
}

// findRun takes NAME or KIND/NAME. A bare name is a PipelineRun if there is one.
func findRun(ctx context.Context, r queue.Reader, arg string) (*run.Run, error) {
	if r.Namespace == "" {
		return nil, fmt.Errorf("a run cannot be found by name in all namespaces: give %q its namespace with -n", arg)
	}
	kinds, name := []run.Kind{run.PipelineRun, run.TaskRun}, arg
	if kind, rest, ok := strings.Cut(arg, "/"); ok {
		switch name = rest; strings.TrimSuffix(strings.ToLower(kind), ".tekton.dev") {
		case "pipelinerun", "pipelineruns", "pr":
			kinds = kinds[:1]
		case "taskrun", "taskruns", "tr":
			kinds = kinds[1:]
		default:
			return nil, fmt.Errorf("%q is not a kind of run: use pipelinerun/NAME or taskrun/NAME", kind)
		}
	}
	for _, kind := range kinds {
		if found, err := cluster.Runs(kind).Get(ctx, r.Client, r.Namespace, name); !apierrors.IsNotFound(err) {
			return found, err
		}
	}
	return nil, fmt.Errorf("there is no run %q in namespace %s", arg, r.Namespace)
}

// nameOf is a run as kubectl would print it, with its namespace if that may vary.
func nameOf(kind run.Kind, namespace, name string, withNamespace bool) string {
	if name = strings.ToLower(string(kind)) + "/" + name; withNamespace {
		return namespace + " " + name
	}
	return name
}
