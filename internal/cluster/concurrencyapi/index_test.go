package concurrencyapi

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/definition"
)

func control(namespace string, uid types.UID, mode v1alpha1.ControlMode) *Control {
	r := &concurrency.Resource{}
	r.Namespace, r.Name, r.UID, r.Spec.Strategy, r.Spec.Mode = namespace, "one", uid, v1alpha1.StrategyQueue, mode
	return &Control{Control: concurrency.Compile(r, time.Time{})}
}

func modes(k *liveIndex) string {
	var all []string
	for _, c := range k.Index().All() {
		all = append(all, c.Namespace+" "+string(c.Mode))
	}
	return strings.Join(all, ", ")
}

func TestDeletedControlHoldsRunsUntilItIsBackOrItsTimeIsUp(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	k := newLiveIndex(clock, false)
	for _, c := range []*Control{control("audited", "1", "Audit"), control("deleted", "2", "Enforce"), control("replaced", "3", "Enforce")} {
		k.observe(nil, c)
		k.observe(c, nil)
	}
	if got, want := modes(k), "deleted Paused, replaced Paused"; got != want {
		t.Errorf("just after the deletions the controls are %q; want %q", got, want)
	}
	k.observe(nil, control("replaced", "4", "Enforce"))
	edits := 0
	k.OnEdit(func(string) { edits++ })
	clock.Step(concurrency.TombstoneLife)
	if got, want := modes(k), "replaced Enforce"; got != want || edits != 1 {
		t.Errorf("later the controls are %q, after %d edits; want %q", got, edits, want)
	}
}

func TestEditLeavesOtherNamespacesAsTheyWere(t *testing.T) {
	k := newLiveIndex(clocktesting.NewFakeClock(time.Now()), false)
	k.observe(nil, control("quiet", "1", "Enforce"))
	before := k.Index()
	k.observe(nil, control("busy", "2", "Enforce"))
	after := k.Index()
	if after.RevisionFor("quiet") != before.RevisionFor("quiet") || after.RevisionFor("busy") == before.RevisionFor("busy") {
		t.Error("want only the edited namespace indexed again")
	}
}

func TestLargeDefinitionIsNotCached(t *testing.T) {
	pipeline := func(params int, value string) []byte {
		return []byte(`{"spec":{"params":[` + strings.Repeat(`{"name":"p","default":"`+value+`"},`, params) + `{}]}}`)
	}
	for name, tc := range map[string]struct {
		manifest []byte
		cached   bool
	}{
		"a hundred ordinary defaults": {pipeline(100, strings.Repeat("x", 100)), true},
		"one default of a megabyte":   {pipeline(1, strings.Repeat("x", 1<<20)), true},
		"thousands of defaults":       {pipeline(3000, strings.Repeat("x", 400)), false},
	} {
		cached, err := smallOnly(Pipelines).Read(tc.manifest)
		if err != nil || cached.IsStub() == tc.cached || cached.Size() > definition.MaxCachedSize {
			t.Errorf("%s: %d bytes are kept (%v)", name, cached.Size(), err)
		}
	}
}
