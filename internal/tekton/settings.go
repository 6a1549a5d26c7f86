// Package tekton holds facts about Tekton that several decisions rest on: how
// it is configured, what each version can do, and how it names what it creates.
package tekton

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The ConfigMaps in Tekton's namespace that Settings come from.
const (
	InfoConfigMap  = "pipelines-info"
	FlagsConfigMap = "feature-flags"
)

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
	Version    string
	Coschedule Coschedule
}

// ReadSettings interprets the data of InfoConfigMap and FlagsConfigMap. Either may be nil.
func ReadSettings(info, flags map[string]string) Settings {
	s := Settings{Version: info["version"]}
	mode := cmp.Or(Coschedule(strings.ToLower(flags["coschedule"])), CoscheduleWorkspaces)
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

// LetsOthersRelabel reports whether anyone but Tekton is known to be allowed to change a run's tekton.dev/pipeline.
func (s Settings) LetsOthersRelabel() bool { return s.before(v1_19) }

// NamesRequestsByParams reports whether a ResolutionRequest's name depends on its parameters.
func (s Settings) NamesRequestsByParams() bool { return !s.before(v0_47) }

// before is false for a version that is not known.
func (s Settings) before(limit *version.Version) bool {
	v, err := version.ParseGeneric(s.Version)
	return err == nil && v.LessThan(limit)
}
