package yamljson_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/yamljson"
)

var limits = yamljson.Limits{Bytes: 1 << 20, Entries: 1000}

func TestConvert(t *testing.T) {
	laughs := "l0: &l0 [a, a]\n"
	for i := 1; i < 70; i++ {
		laughs += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i, i-1)
	}
	for name, tc := range map[string]struct{ source, want string }{
		"an alias and a merge":       {"a: &a {k: v}\nb: {<<: *a}", `{"a":{"k":"v"},"b":{"k":"v"}}`},
		"a script with both symbols": {"s: ls * && true", `{"s":"ls * \u0026\u0026 true"}`},
		"one string aliased often": {
			"s: &s " + strings.Repeat("x", 100<<10) + "\nl: [" + strings.Repeat("*s,", 500) + "]",
			"larger after its aliases than the limit of 1 MiB",
		},
		"aliases of aliases":          {laughs, "more keys and list items after its aliases than the limit of 1000"},
		"an anchor that holds itself": {"a: &a [*a]", "contains itself"},
		"many short items":            {"[" + strings.Repeat("a,", 1000) + "]", "more keys and list items than the limit of 1000"},
		"many empty items":            {strings.Repeat("-\u0085", 1001), "more keys and list items than the limit of 1000"},
		"a long document":             {strings.Repeat("x", 1<<20+1), "larger than the limit of 1 MiB"},
	} {
		got, err := yamljson.Convert([]byte(tc.source), limits)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), tc.want) {
			t.Errorf("%s: got %.200s; want %s", name, got, tc.want)
		}
	}
}

// Whatever is converted is within the limits, allowing for JSON's escapes and punctuation.
func FuzzConvert(f *testing.F) {
	f.Add("a: &a [x, y]\nb: &b [*a, *a]\nc: {<<: {k: *b}, ? *a : !!binary eA==}")
	small := yamljson.Limits{Bytes: 200, Entries: 30}
	f.Fuzz(func(t *testing.T, source string) {
		converted, err := yamljson.Convert([]byte(source), small)
		if errors.As(err, new(yamljson.LimitError)) {
			return
		}
		if len(converted) > 6*small.Bytes+32*small.Entries {
			t.Fatalf("%q became %d bytes", source, len(converted))
		}
	})
}
