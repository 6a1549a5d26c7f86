package compare_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// dimension is one thing that a case draws. Its first value is the default.
type dimension struct {
	name   string
	values []string
}

var (
	noYes      = []string{"no", "yes"}
	dimensions = []dimension{
		// These two are the whole cluster's.
		{"mode", []string{"workspaces", "pipelineruns", "isolate-pipelinerun", "disabled"}},
		{"outage", []string{"none", "webhook", "leader"}},

		{"matrix", noYes},
		{"finally", noYes},
		{"retries", noYes},
		{"when", noYes},
		{"child", noYes},
		{"remote", []string{"none", "task", "pipeline"}},
		{"storage", []string{"none", "template", "shared"}},

		{"control", []string{
			"none", "Queue", "Cancel", "GracefullyCancel", "GracefullyStop", "tasks", "capacity", "quota",
			"section", "slots", "lend", "pauses", "child", "peak",
		}},
		{"strict", noYes},

		{"event", []string{"none", "cordon", "recreate", "origin"}},
		// The second run arrives beside the first, or when there are other nodes, which are idle or full.
		{"nodes", []string{"together", "idle", "full"}},
	}
)

// testCase has a value for each dimension.
type testCase map[string]string

func (c testCase) has(feature string) bool { return c[feature] == "yes" }

// String leaves out the defaults, and is what parseCase reads.
func (c testCase) String() string {
	parts := []string{"mode=" + c["mode"]}
	for _, d := range dimensions[1:] {
		if c[d.name] != d.values[0] {
			parts = append(parts, d.name+"="+c[d.name])
		}
	}
	return strings.Join(parts, ",")
}

func parseCase(text string) (testCase, error) {
	c := testCase{}
	for _, d := range dimensions {
		c[d.name] = d.values[0]
	}
	for part := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(part, "=")
		if !slices.ContainsFunc(dimensions, func(d dimension) bool { return d.name == name && slices.Contains(d.values, value) }) {
			return nil, fmt.Errorf("a case has no %q: choose from %v", part, dimensions)
		}
		c[name] = value
	}
	return c, nil
}

// pairs are the case's values, two at a time.
func (c testCase) pairs() sets.Set[string] {
	pairs := sets.New[string]()
	for i, a := range dimensions {
		for _, b := range dimensions[i+1:] {
			pairs.Insert(a.name + "=" + c[a.name] + "," + b.name + "=" + c[b.name])
		}
	}
	return pairs
}

// coverage counts the pairs of values that the cases have, and all that there are.
func coverage(cases []testCase) (covered, all int) {
	seen := sets.New[string]()
	for _, c := range cases {
		maps.Copy(seen, c.pairs())
	}
	for i, a := range dimensions {
		for _, b := range dimensions[i+1:] {
			all += len(a.values) * len(b.values)
		}
	}
	return seen.Len(), all
}

// generate draws cases until every pair is covered. Each is the one of many candidates that adds the most.
func generate(seed uint64) (cases []testCase) {
	const candidates = 200
	random, seen := rand.New(rand.NewPCG(seed, 0)), sets.New[string]()
	for _, all := coverage(nil); seen.Len() < all; {
		var best testCase
		mostNew := 0
		for range candidates {
			c := testCase{}
			for _, d := range dimensions {
				c[d.name] = d.values[random.IntN(len(d.values))]
			}
			if n := c.pairs().Difference(seen).Len(); n > mostNew {
				best, mostNew = c, n
			}
		}
		if best != nil {
			cases = append(cases, best)
			maps.Copy(seen, best.pairs())
		}
	}
	return cases
}

func TestSeedGivesTheSameCasesAndEachCanBePlayedAgain(t *testing.T) {
	cases := generate(1)
	if covered, all := coverage(cases); covered != all || !slices.EqualFunc(cases, generate(1), maps.Equal) {
		t.Errorf("%d of %d pairs are covered, or the seed has given other cases", covered, all)
	}
	for _, c := range cases {
		if parsed, err := parseCase(c.String()); err != nil || !maps.Equal(parsed, c) {
			t.Errorf("%s reads back as %v, %v", c, parsed, err)
		}
	}
}
