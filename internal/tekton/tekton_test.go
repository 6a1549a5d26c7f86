package tekton_test

import (
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/tekton"
)

func TestSettings(t *testing.T) {
	off := map[string]string{"disable-affinity-assistant": "true"}
	for version, want := range map[string]struct {
		mode              tekton.Coschedule
		holds, duplicates bool
	}{
		"v0.46.1":       {tekton.CoscheduleDisabled, false, true},
		"v0.47.0":       {tekton.CoscheduleDisabled, false, false},
		"v1.0.0":        {tekton.CoscheduleWorkspaces, false, false},
		"v1.11.0-rc.1":  {tekton.CoscheduleWorkspaces, true, false},
		"devel":         {tekton.CoscheduleWorkspaces, true, false},
		"":              {tekton.CoscheduleWorkspaces, false, false},
		"not a version": {tekton.CoscheduleWorkspaces, false, false},
	} {
		s := tekton.ReadSettings(map[string]string{"version": version}, off)
		if s.Coschedule != want.mode || s.HoldsTaskRuns() != want.holds || s.FailsOnDuplicateRequest() != want.duplicates {
			t.Errorf("%q: mode %s, holds TaskRuns %t, fails on duplicates %t", version, s.Coschedule, s.HoldsTaskRuns(), s.FailsOnDuplicateRequest())
		}
	}
}

func TestCoscheduleIsReadAsTektonReadsIt(t *testing.T) {
	for name, tc := range map[string]struct {
		version, coschedule, disableAssistant string
		want                                  tekton.Coschedule
	}{
		"in any case":                                 {"v1.16.0", "PipelineRuns", "", tekton.CoschedulePipelineRuns},
		"the older flag in any spelling of true":      {"v0.60.0", "workspaces", "True", tekton.CoscheduleDisabled},
		"before v1.0 a mode needs the older flag":     {"v0.60.0", "pipelineruns", "false", tekton.CoscheduleWorkspaces},
		"with the older flag, the mode counts":        {"v0.50.0", "Isolate-PipelineRun", "true", tekton.CoscheduleIsolate},
		"before v0.50 there is no per-run mode":       {"v0.49.0", "pipelineruns", "true", tekton.CoscheduleDisabled},
		"from v1.0 the older flag counts for nothing": {"v1.0.0", "", "true", tekton.CoscheduleWorkspaces},
	} {
		flags := map[string]string{"coschedule": tc.coschedule, "disable-affinity-assistant": tc.disableAssistant}
		if got := tekton.ReadSettings(map[string]string{"version": tc.version}, flags).Coschedule; got != tc.want {
			t.Errorf("%s: got %s; want %s", name, got, tc.want)
		}
	}
}

func TestNamespaceHasItsOwnCoscheduleWhereTektonAllowsThat(t *testing.T) {
	for name, tc := range map[string]struct {
		version, allowed, locked, own string
		want                          tekton.Coschedule
	}{
		"it is allowed":           {"v1.20.0", "true", "max-result-size", "Disabled", tekton.CoscheduleDisabled},
		"it is not":               {"v1.20.0", "", "", "disabled", tekton.CoscheduleWorkspaces},
		"the admin has locked it": {"v1.20.0", "true", "max-result-size, coschedule", "disabled", tekton.CoscheduleWorkspaces},
		"Tekton is too old":       {"v1.19.0", "true", "", "disabled", tekton.CoscheduleWorkspaces},
		"it is misspelt":          {"v1.20.0", "true", "", "off", tekton.CoscheduleWorkspaces},
	} {
		flags := map[string]string{"per-namespace-configuration": tc.allowed, "non-overridable-fields": tc.locked}
		own := tekton.ReadOwnFlags("ci", map[string]string{"coschedule": tc.own})
		s := tekton.ReadSettings(map[string]string{"version": tc.version}, flags, own)
		if s.In("ci").Coschedule != tc.want || s.In("other").Coschedule != tekton.CoscheduleWorkspaces {
			t.Errorf("%s: got %s, and %s elsewhere", name, s.In("ci").Coschedule, s.In("other").Coschedule)
		}
	}
}

func TestLabellingByGenerateNameFollowsItsBackports(t *testing.T) {
	for want, versions := range map[bool][]string{
		false: {"v0.41.0", "v1.0.0", "v1.3.4", "v1.4.0", "v1.5.9", "v1.6.2", "v1.7.0", "v1.9.3", "v1.10.2", "v1.11.1", "v1.12.0"},
		true:  {"v1.3.5", "v1.6.3", "v1.6.8", "v1.9.4", "v1.9.9", "v1.12.1", "v1.13.0", "v2.0.0", "devel", ""},
	} {
		for _, version := range versions {
			if got := (tekton.Settings{Version: version}).LabelsByGenerateName(); got != want {
				t.Errorf("%q: got %t", version, got)
			}
		}
	}
}

// A scenario checks a long name against real Tekton, whose function for this is private.
func TestLongClaimNameIsCutToAVolumeName(t *testing.T) {
	for length, want := range map[int]int{51: 62, 52: 63, 53: 63, 200: 63} {
		name := tekton.RunAssistantClaimName(strings.Repeat("x", length), "w", "run", "uid")
		if base := strings.TrimSuffix(name, "-"+tekton.RunAssistantName("run")+"-0"); len(base) != want {
			t.Errorf("a template name of %d gives %s", length, name)
		}
	}
}
