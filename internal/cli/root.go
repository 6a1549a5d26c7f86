// Package cli is usher's command line. It follows kubectl: results on stdout,
// messages on stderr, and the same flags for finding a cluster.
package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tekton-usher/usher/internal/cli/doctor"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/version"
)

// Exit codes.
const (
	// exitNo is an answer: something would be refused, was found, or could not be changed.
	exitNo = 1
	// exitTrouble is no answer: bad usage, unreadable input, or a cluster that cannot be asked.
	exitTrouble = 2
)

// errNo ends a command with exitNo, once it has said why.
var errNo = errors.New("see above")

// NewRoot builds the command tree. program is the name that usher was started under.
func NewRoot(program string, inspect doctor.InspectCertificate, servers ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:           "usher",
		Short:         "Usher queues Tekton runs, and keeps them from hanging, leaking claims or failing on a transient error",
		Version:       versionLine(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddGroup(&cobra.Group{ID: "users", Title: "Commands:"}, &cobra.Group{ID: "servers", Title: "Servers, which the chart starts:"})
	for _, cmd := range []*cobra.Command{
		newExplain(), newQueue(), newRelease(), newCancel(), newDoctor(inspect), newSimulate(), newVersion(),
	} {
		cmd.GroupID = "users"
		root.AddCommand(cmd)
	}
	for _, cmd := range servers {
		cmd.GroupID = "servers"
		root.AddCommand(cmd)
	}
	root.AddCommand(newHook())
	for _, cmd := range root.Commands() {
		completeChoices(cmd)
	}

	if host, isPlugin := strings.CutSuffix(strings.TrimSuffix(filepath.Base(program), ".exe"), "-usher"); isPlugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: host + " usher"}
		for _, cmd := range root.Commands() {
			cmd.Example = strings.ReplaceAll(cmd.Example, " usher ", " "+host+" usher ")
		}
	}
	return root
}

func completeChoices(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if choice, ok := flag.Value.(interface{ Choices() []string }); ok {
			// This fails only for a flag that does not exist.
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(choice.Choices(), cobra.ShellCompDirectiveNoFileComp))
		}
	})
}

// Execute runs the command, and returns the exit code.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
	})
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.Is(err, errNo):
		return exitNo
	default:
		fmt.Fprintln(root.ErrOrStderr(), "error:", oneLine(err))
		return exitTrouble
	}
}

func oneLine(err error) string {
	message := err.Error()
	if request, ok := errors.AsType[*url.Error](err); ok {
		if server, parseErr := url.Parse(request.URL); parseErr == nil {
			message = fmt.Sprintf("cannot reach the cluster at %s: %v", server.Host, request.Err)
		}
	}
	switch {
	case errors.Is(err, context.Canceled):
		message = "interrupted"
	case clientcmd.IsEmptyConfig(err):
		message = "no cluster is configured: set KUBECONFIG, or pass --kubeconfig"
	case apierrors.IsUnauthorized(err):
		message = "the cluster does not accept your credentials: log in again"
	}
	return display.Printable(strings.Join(strings.Fields(message), " "))
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), versionLine())
		},
	}
}

func versionLine() string {
	return fmt.Sprintf("usher %s (%s, %s/%s)", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
