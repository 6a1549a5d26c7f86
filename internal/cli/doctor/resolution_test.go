package doctor

import (
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/resolution"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func TestLostRunIsFoundByTheAdminsPatterns(t *testing.T) {
	requests := []*resolution.Request{{
		Owner: PipelineRun("build").AsOwner(), Labels: Pairs(v1alpha1.LabelResolverType + "=vault"),
		Condition: run.Condition{Status: "False", Message: `error getting "vault" "ci/r": sealed: https://user:s3cr3t@example.com`},
	}}
	if findings := new(Doctor).lostRuns(requests); len(findings) > 0 {
		t.Errorf("without a pattern: got %+v", findings)
	}
	settings := settingsIn([]string{"controller", `--retry-pattern={"resolver":"vault","match":"^sealed","class":"Transient"}`})
	findings := (&Doctor{patterns: settings.Retry.Classifier}).lostRuns(requests)
	if len(findings) != 1 || strings.Contains(findings[0].Problem, "s3cr3t") {
		t.Errorf("with one: got %+v", findings)
	}
}
