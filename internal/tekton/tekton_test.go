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

// A scenario checks a long name against real Tekton, whose function for this is private.
func TestLongClaimNameIsCutToAVolumeName(t *testing.T) {
	for length, want := range map[int]int{51: 62, 52: 63, 53: 63, 200: 63} {
		name := tekton.RunAssistantClaimName(strings.Repeat("x", length), "w", "run", "uid")
		if base := strings.TrimSuffix(name, "-"+tekton.RunAssistantName("run")+"-0"); len(base) != want {
			t.Errorf("a template name of %d gives %s", length, name)
		}
	}
}
