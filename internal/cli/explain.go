package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cluster"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/tekton"
	"github.com/tekton-usher/usher/internal/volumes"
)

const explainMemory = 640 << 20

type explainCommand struct {
	connection

	paths                         []string
	recursive, strict, useCluster bool
	format                        format
	coschedule                    tekton.Coschedule
	claims                        volumes.Policy
}

func newExplain() *cobra.Command {
	e := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain -f FILE|DIR|-",
		Short: "Show what admission would do to manifests, with no cluster",
		Long: `Show what admission would do to each run: its stamps, the groups that it joins, the controls
that miss it, each task's affinity assistant, and what becomes of each claim.

It exits 0, or 1 if admission would refuse something, or 2 for input that it cannot read.`,
		Example: `  # Check a repository's runs against its controls, and fail on a warning too
  usher explain -f .tekton/ -f controls.yaml --strict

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
	flags.BoolVar(&e.strict, "strict", false, "exit 1 on a warning too")
	flags.BoolVar(&e.useCluster, "cluster", false, "take Tekton's settings, and whatever the files lack, from the current context")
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
	var (
		reader  manifest.Reader
		objects []manifest.Object
	)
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
	total, messages := report.Total(), newScreen(cmd.ErrOrStderr())
	if err := e.print(cmd.OutOrStdout(), messages, report); err != nil {
		return err
	}
	messages.linef(plain, "%s, %s: %s, %s", run.Count(len(report.Runs), "run"), run.Count(len(report.Controls), "control"),
		run.Count(len(total.Refusals), "refusal"), run.Count(len(total.Warnings), "warning"))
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
		Claims:    e.claims,
		Scope:     config.WidestScope(),
		Now:       time.Now(),
	}
	if !e.useCluster {
		return options, nil
	}
	reader, err := e.open()
	if err != nil {
		return options, err
	}
	options.Cluster, options.Namespace = reader.Client, reader.Namespace
	options.Scope = cluster.ReadScope(cmd.Context(), reader.Client)
	// Few users may read Tekton's flags, and --coschedule is there for the others.
	settings, err := cluster.ReadTekton(cmd.Context(), reader.Client, e.tektonNamespace)
	options.Tekton.Version = cmp.Or(settings.Version, tekton.Development)
	if err == nil && !cmd.Flags().Changed("coschedule") {
		options.Tekton.Coschedule = settings.Coschedule
	}
	return options, nil
}

func (e *explainCommand) print(out io.Writer, messages screen, report *explain.Report) error {
	if e.format == asJSON {
		return e.format.write(out, report)
	}
	// YAML is the objects alone, so what there is to say about them goes to stderr.
	s := newScreen(out)
	if e.format == asYAML {
		s = messages
	}
	for _, warning := range report.Warnings {
		s.linef(yellow, "Warning: %s", warning)
	}
	for _, c := range report.Controls {
		if len(c.Refusals)+len(c.Warnings) > 0 {
			s.linef(bold, "%s %s (%s)", c.Kind, c.Name, c.Source)
			printVerdict(s, c.Findings)
			s.blank()
		}
	}
	for _, r := range report.Runs {
		if e.format == asText || len(r.Refusals)+len(r.Warnings) > 0 {
			s.linef(bold, "%s %s/%s (%s)", r.Kind, r.Namespace, cmp.Or(r.Name, r.GenerateName+"*"), r.Source)
			if e.format == asText {
				printRun(s, r)
			}
			printVerdict(s, r.Findings)
			s.blank()
		}
		if e.format == asYAML {
			fmt.Fprintln(out, "---")
			if err := e.format.write(out, jsontext.Value(r.Mutated)); err != nil {
				return err
			}
		}
	}
	return nil
}

const section = "  %-8s %s"

func printRun(s screen, r explain.Run) {
	list := func(title string, lines []string) {
		for _, line := range lines {
			s.linef(plain, section, title, line)
			title = ""
		}
	}
	list("Stamps", stampLines(r.Stamps))
	list("Joins", mapped(r.Groups, func(g explain.Group) string {
		limit := fmt.Sprint("limit ", g.Limit)
		if g.Limit == concurrency.NoLimit {
			limit = "no limit on runs"
		}
		return fmt.Sprintf("%s, which selects %s: group %s (%s, %s, %s)",
			g.Control, cmp.Or(g.Selector, "every run"), g.Key, g.Strategy, limit, g.Mode)
	}))
	ranked := slices.DeleteFunc(slices.Clone(r.Groups), func(g explain.Group) bool { return g.Demand+g.Reservation == "" })
	list("Queues", mapped(ranked, func(g explain.Group) string {
		return g.Control + ": " + strings.Trim(g.Demand+"; "+g.Reservation, "; ")
	}))
	list("Misses", mapped(r.Misses, func(m explain.Miss) string { return m.Control + ": " + m.Why }))
	list("Tasks", mapped(r.Tasks, func(t explain.Task) string {
		if t.Assistant == "" {
			return t.Name + ": " + t.Why
		}
		return t.Name + ": " + t.Assistant + ", " + t.Why
	}))
	list("Claims", mapped(r.Claims, func(c explain.Claim) string {
		return fmt.Sprintf("%s (%s): %s", c.Workspace, cmp.Or(c.Claim, "template"), c.Fate)
	}))
	list("Note", r.Notes)
}

func stampLines(stamps explain.Stamps) []string {
	var lines []string
	if stamps.Status != "" {
		lines = append(lines, fmt.Sprintf("spec.status: %s, until usher starts it", stamps.Status))
	}
	for _, key := range slices.Sorted(maps.Keys(stamps.Labels)) {
		lines = append(lines, "label "+key+"="+stamps.Labels[key])
	}
	for _, key := range slices.Sorted(maps.Keys(stamps.Annotations)) {
		value := stamps.Annotations[key]
		if key == v1alpha1.AnnotationArrived {
			value = "<time of arrival>"
		}
		lines = append(lines, "annotation "+key+"="+value)
	}
	lines = append(lines, mapped(stamps.Removed, func(key string) string { return "removes " + key })...)
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

func printVerdict(s screen, verdict explain.Findings) {
	for _, warning := range verdict.Warnings {
		s.linef(yellow, section, "Warning", warning)
	}
	for _, refusal := range verdict.Refusals {
		s.linef(red, section, "Refused", refusal)
	}
}

func mapped[T any](items []T, line func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = line(item)
	}
	return lines
}
