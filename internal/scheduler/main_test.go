package scheduler_test

import (
	"testing"

	"github.com/tekton-usher/usher/internal/run/runtest"
)

func TestMain(m *testing.M) { runtest.SeededMain(m, 150, 150) }
