// Package config holds the settings that the chart passes to usher's servers.
package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/volumes"
)

// WebhookConfiguration names both of usher's. It sorts after Tekton's
// webhook.pipeline.tekton.dev, so usher sees Tekton's defaults and has the last word.
const WebhookConfiguration = "webhook.usher.tekton.dev"

// The names of the gate's admission policies, and of their bindings.
const (
	// ClosedGatePolicy refuses the tasks of a run whose gate the controller has closed.
	ClosedGatePolicy = "usher-gate"
	// ControlsGatePolicy and ClusterControlsGatePolicy refuse those of a run that usher has not seen, if a control of that kind selects it.
	ControlsGatePolicy        = "usher-gate-controls"
	ClusterControlsGatePolicy = "usher-gate-cluster-controls"
	// ControlsTaskGatePolicy and ClusterControlsTaskGatePolicy refuse a TaskRun that usher has not seen, if a lock of that kind selects it.
	ControlsTaskGatePolicy        = "usher-task-gate-controls"
	ClusterControlsTaskGatePolicy = "usher-task-gate-cluster-controls"
)

// Name prefixes the objects that the chart installs. A cluster has one usher.
const Name = "usher"

// Mode says how far one concern acts.
type Mode string

// The modes.
const (
	Enforce  Mode = "Enforce"
	Audit    Mode = "Audit"
	Disabled Mode = "Disabled"
)

// Absorb says when a second create of a ResolutionRequest is made to succeed.
type Absorb string

// The values of --absorb-duplicates.
const (
	AbsorbAuto   Absorb = "Auto"
	AbsorbAlways Absorb = "Always"
	AbsorbNever  Absorb = "Never"
)

// Config is shared by the webhook and the controller, so that they cannot disagree.
type Config struct {
	Namespace                             string
	TektonNamespace, TektonServiceAccount string

	Affinity, Concurrency, Volumes, Resolution Mode

	Scope          Scope
	MoveAssistants bool
	// GateMissedRuns is true if the chart installs the policies that hold a run while the webhook is down.
	GateMissedRuns bool
	Claims         volumes.Policy
	DeleteOrphans  bool
	Retry          resolution.Policy
	Duplicates     Absorb

	BindAddress      string
	MetricsPort      int
	MaxControlSeries int
	TLSSecret        string
}

// AddFlags binds the settings to flags.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Namespace, "namespace", "usher", "namespace that usher runs in")
	flags.StringVar(&c.TektonNamespace, "tekton-namespace", "tekton-pipelines", "namespace that Tekton runs in")
	flags.StringVar(&c.TektonServiceAccount, "tekton-service-account", "tekton-pipelines-controller", "service account of Tekton's controller")
	for name, mode := range map[string]*Mode{
		"affinity": &c.Affinity, "concurrency": &c.Concurrency, "volumes": &c.Volumes, "resolution": &c.Resolution,
	} {
		Choice(flags, mode, name, "mode of this concern", Enforce, Audit, Disabled)
	}
	flags.Func("scope", "the webhook rules' namespace and object selectors, as `JSON`", c.Scope.parse)
	flags.BoolVar(&c.GateMissedRuns, "gate-missed-runs", true,
		"queue the runs that the webhook has missed, whose tasks the chart's policies refuse")
	flags.BoolVar(&c.MoveAssistants, "move-assistants", true, "move an affinity assistant to a node on which its waiting task can run")

	Choice(flags, &c.Claims.Cleanup, "pvc-cleanup", "default for usher.tekton.dev/pvc-cleanup",
		volumes.AsTekton, volumes.OnCompletion, volumes.OnSuccess, volumes.Never)
	flags.DurationVar(&c.Claims.Retention, "pvc-retention", 0, "default for usher.tekton.dev/pvc-retention")
	flags.BoolVar(&c.DeleteOrphans, "delete-orphans", false,
		"delete claims that look leaked, though their run is gone and nothing can prove it")

	flags.DurationVar(&c.Retry.Budget, "retry-budget", 10*time.Minute, "how long a transient resolution failure is retried")
	flags.DurationVar(&c.Retry.AmbiguousBudget, "retry-ambiguous-budget", 30*time.Second,
		"how long an ambiguous resolution failure is retried")
	flags.DurationVar(&c.Retry.InitialBackoff, "retry-initial-backoff", 3*time.Second, "wait before the first retry; it doubles from there")
	flags.DurationVar(&c.Retry.MaxBackoff, "retry-max-backoff", 20*time.Second, "longest wait between the probes of an origin, before jitter")
	flags.DurationVar(&c.Retry.FetchTimeout, "retry-fetch-timeout", time.Minute, "the longest fetch-timeout of Tekton's resolvers")
	flags.Func("retry-pattern", "extra rule as `JSON` with resolver, match and class; repeatable", c.addPattern)
	Choice(flags, &c.Duplicates, "absorb-duplicates", "let a second create of a run's ResolutionRequest succeed",
		AbsorbAuto, AbsorbAlways, AbsorbNever)

	flags.StringVar(&c.BindAddress, "bind-address", "", "address to listen on; empty is all")
	flags.IntVar(&c.MetricsPort, "metrics-port", 9402, "port for /metrics, /healthz and /readyz")
	flags.IntVar(&c.MaxControlSeries, "max-control-series", 0, "how many series of metrics by control to export at most")
	flags.StringVar(&c.TLSSecret, "tls-secret", "usher-tls", "Secret that holds the serving certificate")
}

// FromArgs reads the settings from a server's command line, and passes over the flags that are not settings.
func FromArgs(args []string) (*Config, error) {
	c, flags := new(Config), pflag.NewFlagSet("server", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	c.AddFlags(flags)
	return c, flags.Parse(args)
}

func (c *Config) addPattern(value string) error {
	var pattern resolution.Pattern
	if err := json.Unmarshal([]byte(value), &pattern, json.RejectUnknownMembers(true)); err != nil {
		return err
	}
	c.Retry.Classifier = append(c.Retry.Classifier, pattern)
	return pattern.Validate()
}

// Validate checks what the flags' types cannot.
func (c *Config) Validate() error {
	switch {
	case c.Claims.Retention < 0 || c.Retry.Budget < 0 || c.Retry.AmbiguousBudget < 0:
		return errors.New("--pvc-retention, --retry-budget and --retry-ambiguous-budget must not be negative")
	case c.Retry.InitialBackoff <= 0 || c.Retry.MaxBackoff < c.Retry.InitialBackoff:
		return errors.New("--retry-initial-backoff must be positive, and no longer than --retry-max-backoff")
	case c.Retry.FetchTimeout <= 0:
		return errors.New("--retry-fetch-timeout must be positive")
	}
	return nil
}

// PoliciesOfControls are all that act without usher's having seen the run.
func PoliciesOfControls() []string {
	return []string{ControlsGatePolicy, ClusterControlsGatePolicy, ControlsTaskGatePolicy, ClusterControlsTaskGatePolicy}
}

// GatesMissedRuns reports whether the chart's policies keep the runs that the webhook has missed at their gates.
func (c *Config) GatesMissedRuns() bool {
	return c.GateMissedRuns && c.Concurrency == Enforce && !c.Scope.PipelineRuns.Disabled
}

// GatesMissedRunsIn is GatesMissedRuns for a namespace with these labels.
func (c *Config) GatesMissedRunsIn(namespaceLabels map[string]string) bool {
	return c.GatesMissedRuns() && c.Scope.PipelineRuns.CoversNamespace(namespaceLabels)
}

// TektonUser is the name under which Tekton's controller makes requests.
func (c *Config) TektonUser() string {
	return "system:serviceaccount:" + c.TektonNamespace + ":" + c.TektonServiceAccount
}

// Identity names this process among its replicas.
func Identity() (string, error) {
	if pod := os.Getenv("POD_NAME"); pod != "" {
		return pod, nil
	}
	return os.Hostname()
}

// Choice adds a flag that takes one of a few values. The first is its default.
func Choice[T ~string](flags *pflag.FlagSet, target *T, name, usage string, accepted ...T) {
	ChoiceP(flags, target, name, "", usage, accepted...)
}

// ChoiceP is Choice with a shorthand.
func ChoiceP[T ~string](flags *pflag.FlagSet, target *T, name, shorthand, usage string, accepted ...T) {
	*target = accepted[0]
	value := choice[T]{target, accepted}
	flags.VarP(value, name, shorthand, usage+": "+value.list())
}

type choice[T ~string] struct {
	target   *T
	accepted []T
}

func (c choice[T]) String() string { return string(*c.target) }
func (choice[T]) Type() string     { return "string" }

func (c choice[T]) Set(value string) error {
	if !slices.Contains(c.accepted, T(value)) {
		return fmt.Errorf("must be one of %s", c.list())
	}
	*c.target = T(value)
	return nil
}

// Choices lists the values, for shell completion.
func (c choice[T]) Choices() []string {
	var names []string
	for _, value := range c.accepted {
		if value != "" {
			names = append(names, string(value))
		}
	}
	return names
}

func (c choice[T]) list() string { return strings.Join(c.Choices(), ", ") }
