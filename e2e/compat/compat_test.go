// Package compat_test shows each reported fault on the version that it was reported on, first on plain
// Tekton and then gone with usher. "make test-compat" gives each test its stack, and a sandbox of its own.
package compat_test

import (
	"strings"
	"testing"

	. "github.com/tekton-usher/usher/e2e/harness"
	"github.com/tekton-usher/usher/e2e/sandbox"
)

// start fails on any other Tekton, where the fault would not show.
func start(t *testing.T, release string, options sandbox.Options) *Cluster {
	t.Helper()
	env := Own(t, options)
	if _, installed, _ := env.Module("tekton"); !strings.HasPrefix(installed, release+".") {
		t.Fatalf("this needs Tekton %s, and the sandbox has %s: run \"make test-compat STACKS=%[1]s\"", release, installed)
	}
	return env
}
