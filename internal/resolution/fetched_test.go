package resolution_test

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/resolution"
)

func TestFetchedPipelineIsReadWithinLimits(t *testing.T) {
	aliased := "metadata: {name: p}\ns: &s " + strings.Repeat("x", 100<<10) + "\nl: [" + strings.Repeat("*s,", 2000) + "]"
	request := resolution.Request{Data: base64.StdEncoding.EncodeToString([]byte(aliased))}
	if _, err := request.Definition(); err == nil || !strings.Contains(err.Error(), "after its aliases") {
		t.Errorf("got %v; want it past the limit", err)
	}
}
