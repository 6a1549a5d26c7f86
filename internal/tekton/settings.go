// Package tekton holds facts about Tekton that several decisions rest on: how
// it is configured, what each version can do, and how it names what it creates.
package tekton

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The ConfigMaps in Tekton's namespace that Settings come from.
const (
	InfoConfigMap  = "pipelines-info"
	FlagsConfigMap = "feature-flags"
)

// DefaultsConfigMap is beside them, and has the default resources of containers.
const DefaultsConfigMap = "config-defaults"

// From v1.20 a namespace may have flags of its own, in a ConfigMap with this name and these labels.
const (
	OwnFlagsConfigMap = "tekton-feature-flags"
	OwnFlagsSelector  = "tekton.dev/pipeline-config=true,app.kubernetes.io/part-of=tekton-pipelines"
)

// OwnFlags is what usher reads of an OwnFlagsConfigMap.
type OwnFlags struct {
	Namespace string
	// Coschedule is empty if the namespace has none, or one that Tekton refuses.
	Coschedule Coschedule
}

// ReadOwnFlags interprets the data of an OwnFlagsConfigMap.
func ReadOwnFlags(namespace string, flags map[string]string) *OwnFlags {
	own := &OwnFlags{Namespace: namespace}
	mode := Coschedule(strings.ToLower(flags[coscheduleFlag]))
	if mode.PerRun() || mode == CoscheduleWorkspaces || mode == CoscheduleDisabled {
		own.Coschedule = mode
	}
	return own
}

const coscheduleFlag = "coschedule"

// Coschedule is Tekton's feature flag that decides which affinity assistants exist.
type Coschedule string

// The values of the coschedule flag.
const (
	CoscheduleWorkspaces   Coschedule = "workspaces"
	CoschedulePipelineRuns Coschedule = "pipelineruns"
	CoscheduleIsolate      Coschedule = "isolate-pipelinerun"
	CoscheduleDisabled     Coschedule = "disabled"
)

// PerRun reports whether each run has one assistant, which also creates its template claims.
func (c Coschedule) PerRun() bool { return c == CoschedulePipelineRuns || c == CoscheduleIsolate }

// Development is the version that Tekton reports when it was built from source.
const Development = "devel"

// Settings describe one installation of Tekton.
type Settings struct {
	// Version is empty when it is not known.
	Version string
	// Coschedule is the cluster's, until In has picked a namespace.
	Coschedule Coschedule
	// ResultsBySidecar is true if each task with results has a sidecar for them.
	ResultsBySidecar bool

	// byNamespace is a pointer, so that Settings can be compared.
	byNamespace *map[string]Coschedule
}

// In returns the settings that Tekton applies to a namespace's runs.
func (s Settings) In(namespace string) Settings {
	if s.byNamespace != nil {
		s.Coschedule, s.byNamespace = cmp.Or((*s.byNamespace)[namespace], s.Coschedule), nil
	}
	return s
}

// ReadSettings interprets the data of InfoConfigMap and FlagsConfigMap. Either may be nil.
func ReadSettings(info, flags map[string]string, ofNamespaces ...*OwnFlags) Settings {
	s := Settings{Version: info["version"], ResultsBySidecar: strings.EqualFold(flags["results-from"], "sidecar-logs")}
	mode := cmp.Or(Coschedule(strings.ToLower(flags[coscheduleFlag])), CoscheduleWorkspaces)
	// Before v1.0, coschedule counts only once this older flag has turned the default assistant off.
	defaultIsOff, _ := strconv.ParseBool(flags["disable-affinity-assistant"])
	switch {
	case !s.before(v1_0):
		s.Coschedule = mode
	case !defaultIsOff:
		s.Coschedule = CoscheduleWorkspaces
	case mode.PerRun() && !s.before(v0_50):
		s.Coschedule = mode
	default:
		s.Coschedule = CoscheduleDisabled
	}
	isAllowed, _ := strconv.ParseBool(flags["per-namespace-configuration"])
	isLocked := slices.ContainsFunc(strings.Split(flags["non-overridable-fields"], ","), func(field string) bool {
		return strings.TrimSpace(field) == coscheduleFlag
	})
	if isAllowed && !isLocked && !s.before(v1_20) {
		byNamespace := map[string]Coschedule{}
		for _, own := range ofNamespaces {
			byNamespace[own.Namespace] = own.Coschedule
		}
		s.byNamespace = &byNamespace
	}
	return s
}

// A version is compared only for what the cluster does not show before it is too late to act on it.
var (
	v0_47 = version.MustParseGeneric("0.47.0")
	v0_50 = version.MustParseGeneric("0.50.0")
	v1_0  = version.MustParseGeneric("1.0.0")
	v1_11 = version.MustParseGeneric("1.11.0")
	v1_13 = version.MustParseGeneric("1.13.0")
	v1_15 = version.MustParseGeneric("1.15.0")
	v1_19 = version.MustParseGeneric("1.19.0")
	v1_20 = version.MustParseGeneric("1.20.0")

	// generateNameBackports are the first patches, on each older branch, that label an inline pipeline by generateName.
	generateNameBackports = []*version.Version{
		version.MustParseGeneric("1.3.5"),
		version.MustParseGeneric("1.6.3"),
		version.MustParseGeneric("1.9.4"),
		version.MustParseGeneric("1.12.1"),
	}
)

// HoldsTaskRuns reports whether TaskRunPending is known to exist. Guessing
// wrong would have Tekton refuse every TaskRun that usher holds.
func (s Settings) HoldsTaskRuns() bool {
	v, err := version.ParseGeneric(s.Version)
	isRecent := err == nil && v.AtLeast(v1_11)
	return s.Version == Development || isRecent
}

// AutoCleans reports whether Tekton knows the annotation tekton.dev/auto-cleanup-pvc.
func (s Settings) AutoCleans() bool { return !s.before(v1_11) }

// FailsOnDuplicateRequest reports whether "already exists" for a ResolutionRequest fails its run.
func (s Settings) FailsOnDuplicateRequest() bool { return s.before(v0_47) }

// LabelsByGenerateName reports whether an inline pipeline is named for the run's generateName.
func (s Settings) LabelsByGenerateName() bool {
	for _, first := range generateNameBackports {
		if nextBranch := version.MajorMinor(first.Major(), first.Minor()+1); !s.before(first) && s.before(nextBranch) {
			return true
		}
	}
	return !s.before(v1_13)
}

// PollsResolvingRuns reports whether a run that waits for a fetch is known to be reconciled every second.
func (s Settings) PollsResolvingRuns() bool { return s.Version != "" && !s.before(v1_15) }

// SkipsUnfetchedTasks reports whether Tekton goes on with a run's other Tasks while one is being fetched.
func (s Settings) SkipsUnfetchedTasks() bool { return !s.before(v1_19) }

// LetsOthersRelabel reports whether anyone but Tekton is known to be allowed to change a run's tekton.dev/pipeline.
func (s Settings) LetsOthersRelabel() bool { return s.before(v1_19) }

// NamesRequestsByParams reports whether a ResolutionRequest's name depends on its parameters.
func (s Settings) NamesRequestsByParams() bool { return !s.before(v0_47) }

// before is false for a version that is not known.
func (s Settings) before(limit *version.Version) bool {
	v, err := version.ParseGeneric(s.Version)
	return err == nil && v.LessThan(limit)
}
