package doctor

import (
	"testing"
	"time"

	"github.com/tekton-usher/usher/internal/volumes"
)

func TestChartsPolicyIsReadFromAServersArguments(t *testing.T) {
	want := volumes.Policy{Cleanup: volumes.OnSuccess, Retention: 48 * time.Hour}
	if got := settingsIn([]string{"controller", "--of-a-later-release=1", "--pvc-cleanup=OnSuccess", "--pvc-retention=48h"}); got == nil ||
		got.Claims != want {
		t.Errorf("got %v; want %v", got, want)
	}
	if got := settingsIn([]string{"controller", "--pvc-cleanup=OfALaterRelease"}); got != nil {
		t.Errorf("got %v from a value that this release does not know", got)
	}
}
