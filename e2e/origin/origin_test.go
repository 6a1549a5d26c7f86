package origin_test

import (
	"net/http"
	"testing"

	"github.com/tekton-usher/usher/e2e/origin"
)

func TestOriginListensAgainRightAfterItHasClosed(t *testing.T) {
	o, err := origin.Start(t.Context(), http.NotFoundHandler())
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	for range 50 {
		o.Close()
		if err := o.Set(t.Context(), origin.Healthy); err != nil {
			t.Fatal(err)
		}
	}
}
