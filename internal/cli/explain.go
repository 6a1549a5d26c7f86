package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

const explainMemory = 640 << 20

type explainCommand struct {
	connection

	paths, exclude                         []string
	labels, annotations, params            assignments
	recursive, strict, useCluster, verbose bool
	format                                 format
	coschedule                             tekton.Coschedule
	claims                                 volumes.Policy
}

func newExplain() *cobra.Command {
	e := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain -f FILE|DIR|-",
		Short: "Show what admission would do to manifests, with no cluster",
		Long: `Show what admission would do to each run: its stamps, the groups that it joins, the controls
that miss it, each task's affinity assistant and groups, and what becomes of each claim.
A run in a TriggerTemplate, or for Pipelines-as-Code, is shown as those will create it.

It exits 0, or 1 if admission would refuse something, or 2 for input that it cannot read.`,
		Example: `  # Check a repository's runs against its controls, and fail on a warning too
  usher explain -f .tekton/ -f controls.yaml --strict

  # A whole repository, with the labels of a /retest
  usher explain -R -f . --exclude charts --label pipelinesascode.tekton.dev/event-type=retest-comment

  # Use the controls and Pipelines of the current context
  usher explain -f run.yaml --cluster -n ci

  # Print the runs as admission would leave them
  kustomize build | usher explain -f - -o yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return e.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&e.paths, "filename", "f", nil, "file or directory to read, or - for stdin; repeatable")
	flags.BoolVarP(&e.recursive, "recursive", "R", false, "also read the directories below a directory")
	flags.StringArrayVar(&e.exclude, "exclude", nil, "`pattern` for the names or paths to leave out of a directory; repeatable")
	flags.Var(&e.labels, "label", "label to give every run; repeatable")
	flags.Var(&e.annotations, "annotation", "annotation to give every run; repeatable")
	flags.Var(&e.params, "param", "value for $(tt.params.KEY) or {{ KEY }}; repeatable")
	flags.BoolVarP(&e.verbose, "verbose", "v", false, "list every run in full, with every task and every control that misses it")
	flags.BoolVar(&e.strict, "strict", false, "exit 1 on a warning too")
	flags.BoolVar(&e.useCluster, "cluster", false, "take Tekton's and usher's settings, and whatever the files lack, from the current context")
	config.Choice(flags, &e.coschedule, "coschedule", "Tekton's mode", tekton.CoscheduleWorkspaces,
		tekton.CoschedulePipelineRuns, tekton.CoscheduleIsolate, tekton.CoscheduleDisabled)
	config.Choice(flags, &e.claims.Cleanup, "pvc-cleanup", "the chart's volumes.cleanup", volumes.AsTekton,
		volumes.OnCompletion, volumes.OnSuccess, volumes.Never)
	flags.DurationVar(&e.claims.Retention, "pvc-retention", 0, "the chart's volumes.retention")
	e.format.addFlag(cmd)
	e.addFlags(cmd)
	return cmd
}

func (e *explainCommand) run(cmd *cobra.Command) error {
	if len(e.paths) == 0 {
		return errors.New("name a file or a directory with -f, or stdin with -f -")
	}
	// The limits on input keep what is live below this. The collector must not let garbage double it.
	debug.SetMemoryLimit(explainMemory)
	for _, pattern := range e.exclude {
		if _, err := filepath.Match(pattern, ""); err != nil {
			return fmt.Errorf("--exclude %q: %w", pattern, err)
		}
	}
	reader := manifest.Reader{Exclude: e.exclude}
	var objects []manifest.Object
	for _, path := range e.paths {
		found, err := reader.ReadPath(path, e.recursive, cmd.InOrStdin())
		if err != nil {
			return err
		}
		objects = append(objects, found...)
	}
	// Whatever was piped in has probably failed.
	if len(objects) == 0 {
		return fmt.Errorf("%s: there is no object in it", strings.Join(mapped(e.paths, manifest.Name), ", "))
	}
	options, err := e.options(cmd)
	if err != nil {
		return err
	}
	report, err := explain.Explain(cmd.Context(), objects, options)
	if err != nil {
		return err
	}
	report.Remarks, report.PassedOver = explain.UnusedParams(objects, e.params), reader.PassedOver
	for _, file := range reader.Empty {
		report.Warnings = append(report.Warnings, file+" is empty")
	}
	total, messages := report.Total(), newScreen(cmd.ErrOrStderr())
	if err := e.print(cmd.OutOrStdout(), messages, report); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s, %s: %s, %s", display.Count(len(report.Runs), "run"),
		display.Count(len(report.Controls)+report.ControlsInCluster, "control"),
		display.Count(len(total.Refusals), "refusal"), display.Count(len(total.Warnings), "warning"))
	if n := len(report.PassedOver); n > 0 {
		summary += fmt.Sprintf("; passed over %s without Kubernetes objects", display.Count(n, "file"))
	}
	messages.linef(plain, "%s", summary)
	failsStrict := e.strict && len(total.Warnings) > 0
	if len(total.Refusals) > 0 || failsStrict {
		return errNo
	}
	return nil
}

func (e *explainCommand) options(cmd *cobra.Command) (explain.Options, error) {
	options := explain.Options{
		Namespace: cmp.Or(e.overrides.Context.Namespace, metav1.NamespaceDefault),
		Tekton:    tekton.Settings{Version: tekton.Development, Coschedule: e.coschedule},
		Chart:     config.Assumed(),
		Now:       time.Now(),
		Labels:    e.labels, Annotations: e.annotations, Params: e.params,
	}
	switch {
	case e.verbose:
		options.Misses = explain.ListAll
	case e.format != asJSON:
		options.Misses = explain.ListFew
	}
	if e.useCluster {
		if err := e.readCluster(cmd, &options); err != nil {
			return options, err
		}
	}
	if cmd.Flags().Changed("pvc-cleanup") {
		options.Chart.Claims.Cleanup = e.claims.Cleanup
	}
	if cmd.Flags().Changed("pvc-retention") {
		options.Chart.Claims.Retention = e.claims.Retention
	}
	return options, nil
}

func (e *explainCommand) readCluster(cmd *cobra.Command, options *explain.Options) error {
	reader, err := e.open()
	if err != nil {
		return err
	}
	options.Cluster, options.Namespace = reader.Client, reader.Namespace
	var chart *config.Config
	if chart, options.ChartErr = cluster.ReadSettings(cmd.Context(), reader.Client); options.ChartErr == nil {
		options.Chart = chart
	}
	// Few users may read Tekton's flags, and --coschedule is there for the others.
	settings, err := cluster.ReadTekton(cmd.Context(), reader.Client, e.tektonNamespace)
	options.Tekton.Version = cmp.Or(settings.Version, tekton.Development)
	if err == nil && !cmd.Flags().Changed("coschedule") {
		options.Tekton.Coschedule = settings.In(reader.Namespace).Coschedule
	}
	return nil
}

// assignments is a repeatable flag. Unlike pflag's own, it leaves commas and quotes in a value alone.
type assignments map[string]string

func (*assignments) String() string { return "" }
func (*assignments) Type() string   { return "KEY=VALUE" }

func (a *assignments) Set(assignment string) error {
	key, value, found := strings.Cut(assignment, "=")
	if !found || key == "" {
		return errors.New("must be KEY=VALUE")
	}
	if *a == nil {
		*a = assignments{}
	}
	(*a)[key] = value
	return nil
}
