package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/cli/simulate"
	"github.com/tekton-usher/usher/internal/concurrency"
)

const defaultSince = 7 * 24 * time.Hour

type simulateCommand struct {
	connection

	paths, histories []string
	since            time.Duration
	vary             simulate.Vary
	plot             string
	verbose          bool
	format           format
}

func newSimulate() *cobra.Command {
	s := &simulateCommand{}
	cmd := &cobra.Command{
		Use:   "simulate -f CONTROLS",
		Short: "Show how long past runs would have waited under other controls",
		Long: `Play finished runs, with their real arrivals and durations, through usher's scheduler under the
given controls. A control in Audit mode is played as enforced.

It changes nothing, and needs no usher in the cluster.`,
		Example: `  # The last week of the cluster's stored runs
  usher simulate -f control.yaml --since 168h

  # Compare three limits on a saved history
  kubectl get pipelineruns,namespaces -A -o json > runs.json
  usher simulate -f control.yaml --history runs.json --vary limit=200,250,300 --plot waits.svg`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&s.paths, "filename", "f", nil, "file or directory with the controls, or - for stdin; repeatable")
	flags.StringArrayVar(&s.histories, "history", nil, "`file` that kubectl get -o json or yaml wrote, or - for stdin; repeatable")
	flags.DurationVar(&s.since, "since", 0, "how far to go back: by default a week in a cluster, and all of a history")
	flags.Var(&s.vary, "vary", "values of the limit, or of one capacity, to compare")
	flags.StringVar(&s.plot, "plot", "", "`file` to draw in: .svg, .png or .pdf")
	flags.BoolVarP(&s.verbose, "verbose", "v", false, "list every share and every run")
	s.format.addFlag(cmd)
	s.addFlags(cmd)
	return cmd
}

func (s *simulateCommand) run(cmd *cobra.Command) error {
	switch {
	case len(s.paths) == 0:
		return errors.New("name the file with the controls with -f")
	case s.since < 0:
		return errors.New("--since must not be negative")
	case s.plot != "":
		if err := simulate.CheckPlotFile(s.plot); err != nil {
			return err
		}
	}
	// Nearly all that is live is the history, which the collector must not let garbage double.
	defer debug.SetGCPercent(debug.SetGCPercent(50))
	meter := newMeter(cmd.ErrOrStderr())
	defer meter.clear()
	controls, history, err := s.read(cmd, meter)
	if err != nil {
		return err
	}
	report, err := simulate.Simulate(cmd.Context(), history, simulate.Options{
		Controls: controls, Vary: s.vary, ListsAll: s.verbose, Progress: func(part float64) { meter.show("Playing: %.0f%%", 100*part) },
	})
	if meter.clear(); err != nil {
		return err
	}
	// The plot comes first, in case the output goes to a program that stops reading.
	if s.plot != "" {
		err = report.Plot(s.plot)
	}
	return cmp.Or(s.print(cmd.OutOrStdout(), report), err)
}

func (s *simulateCommand) read(cmd *cobra.Command, meter *meter) ([]*concurrency.Resource, *simulate.History, error) {
	controls, others, err := s.readControls(cmd)
	if err != nil {
		return nil, nil, err
	}
	index, err := s.compile(controls, cmp.Or(s.overrides.Context.Namespace, metav1.NamespaceDefault))
	if err != nil {
		return nil, nil, err
	}
	history := simulate.NewHistory(index)
	added := func() { meter.show("Reading: %d runs", history.Len()) }
	add := func(o manifest.Object) error {
		added()
		return cmp.Or(history.Add(o), cmd.Context().Err())
	}
	for _, o := range others {
		err = cmp.Or(err, add(o))
	}
	for _, path := range s.histories {
		err = cmp.Or(err, readHistory(cmd, path, add))
	}
	namespace := cmp.Or(s.overrides.Context.Namespace, history.OnlyNamespace(), metav1.NamespaceDefault)
	if err == nil && len(s.histories) == 0 {
		namespace, err = s.readCluster(cmd, controls, history, added)
	} else if s.since > 0 {
		history.Since(s.since, time.Time{})
	}
	return inNamespace(controls, namespace), history, err
}

// compile tries each value, so that a mistake shows before the history is read.
func (s *simulateCommand) compile(controls []*concurrency.Resource, namespace string) (index *concurrency.Index, err error) {
	for _, value := range append([]string{""}, s.vary.Values...) {
		if index, err = s.vary.Compile(inNamespace(controls, namespace), value); err != nil {
			return nil, err
		}
	}
	return index, nil
}

// inNamespace places the controls that name none.
func inNamespace(controls []*concurrency.Resource, namespace string) []*concurrency.Resource {
	placed := make([]*concurrency.Resource, len(controls))
	for i, written := range controls {
		if placed[i] = new(*written); !written.IsCluster() {
			placed[i].Namespace = cmp.Or(written.Namespace, namespace)
		}
	}
	return placed
}

func (s *simulateCommand) readControls(cmd *cobra.Command) (controls []*concurrency.Resource, others []manifest.Object, _ error) {
	var reader manifest.Reader
	for _, path := range s.paths {
		objects, err := reader.ReadPath(path, false, cmd.InOrStdin())
		if err != nil {
			return nil, nil, err
		}
		for _, o := range objects {
			if o.Kind != v1alpha1.KindConcurrencyControl && o.Kind != v1alpha1.KindClusterConcurrencyControl {
				others = append(others, o)
				continue
			}
			control, mistakes, err := explain.DecodeControl(o)
			if err = cmp.Or(err, o.Locate(errors.Join(mistakes...))); err != nil {
				return nil, nil, err
			}
			controls = append(controls, control)
		}
	}
	if len(controls) == 0 {
		return nil, nil, fmt.Errorf("%s has no ConcurrencyControl or ClusterConcurrencyControl", manifest.Name(s.paths[0]))
	}
	return controls, others, nil
}

func readHistory(cmd *cobra.Command, path string, add func(manifest.Object) error) error {
	if path == "-" {
		return manifest.Stream(manifest.Name(path), cmd.InOrStdin(), add)
	}
	file, err := os.Open(path) //nolint:gosec // Its user has named it.
	if err != nil {
		return err
	}
	defer file.Close()
	return manifest.Stream(path, file, add)
}

func (s *simulateCommand) readCluster(
	cmd *cobra.Command, controls []*concurrency.Resource, history *simulate.History, added func(),
) (namespace string, _ error) {
	reader, err := s.open()
	if err != nil {
		return "", err
	}
	index, err := s.compile(controls, reader.Namespace)
	if err == nil {
		err = history.ReadCluster(cmd.Context(), reader.Client, index, s.tektonNamespace, added)
	}
	history.Since(cmp.Or(s.since, defaultSince), time.Now())
	return reader.Namespace, err
}
