package concurrency_test

import (
	"testing"

	"github.com/tekton-usher/usher/internal/concurrency/rule"
	"github.com/tekton-usher/usher/internal/run/runtest"
)

func TestMain(m *testing.M) {
	rule.Isolate()
	runtest.SeededMain(m, 400, 120)
}
