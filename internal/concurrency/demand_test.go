package concurrency_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	. "github.com/tekton-usher/usher/internal/concurrency/concurrencytest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
	. "github.com/tekton-usher/usher/internal/run/runtest"
)

func withRules(requests, priority string) *concurrency.Control {
	r := Resource("q", "strategy: Queue, capacity: {cpu: 4}, queue: {order: Priority}")
	r.Spec.Requests, r.Spec.Queue.Priority = requests, priority
	return concurrency.Compile(r, At(0))
}

func TestBadRuleIsRefusedWithItsPosition(t *testing.T) {
	for name, tc := range map[string]struct{ requests, priority, want string }{
		"a syntax error": {priority: "1 +\n  * 2", want: "spec.queue.priority: Invalid value: line 2, column 3: Syntax error"},
		"an unknown variable": {
			requests: "{'cpu': lables.size}", want: "spec.requests: Invalid value: line 1, column 9: undeclared reference",
		},
		"a priority that is text":  {priority: "labels.kind", want: "line 1, column 7: it gives string, and must give an integer"},
		"requests that are a list": {requests: "[1]", want: "it gives list(int), and must give a map"},
		"requests with fractions":  {requests: "{'cpu': 0.5}", want: "it gives map(string, double)"},
		"a bad regular expression": {priority: "namespaceName.matches('(') ? 1 : 0", want: "line 1, column 23"},
		"three nested loops":       {priority: "size(params.a.map(x, params.a.map(y, params.a.map(z, z))))", want: "it can cost"},
		"types that double": {
			priority: "size([1]" + strings.Repeat(".map(x, {x: x})", 60) + ")", want: "than the limit of",
		},
		"a regular expression that explodes": {
			priority: "''.matches('(?:" + strings.Repeat("a", 3000) + "){1000}') ? 1 : 0", want: "than the limit of",
		},
		"a very long rule": {priority: strings.Repeat("1 + ", 1024) + "1", want: "the limit is 4096"},
	} {
		if problem := withRules(tc.requests, tc.priority).Problem; !strings.Contains(fmt.Sprint(problem), tc.want) {
			t.Errorf("%s: got %v; want %q", name, problem, tc.want)
		}
	}
}

func TestStoredRuleIsNotCompiledUntilARunNeedsIt(t *testing.T) {
	control := concurrency.CompileStored(Resource("q", "strategy: Queue, queue: {order: Priority, priority: '1 +'}"), At(0))
	if failures := control.Evaluate(PipelineRun("a").Run, Current).RuleFailures; control.Problem != nil || len(failures) != 1 {
		t.Errorf("its problem is %v, and the run's failures are %q", control.Problem, failures)
	}
}

func TestBadCapacityOrShareIsRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"capacity: {cpu: -1}":                               "spec.capacity[cpu]: Invalid value: \"-1\": must not be negative",
		"capacity: {cpu: lots}":                             "must be a quantity",
		"capacity: {cpu: '1e-999999999'}":                   "must be a quantity",
		"capacity: {disk: 2Pi}":                             "at most 1Pi",
		`capacity: {"\e[2J": 1}`:                            "must be printable",
		"capacity: {}":                                      "at least one resource",
		"requests: '{}'":                                    "needs a capacity",
		"queue: {priority: '1'}":                            "needs order Priority",
		"queue: {fairShare: {weights: {a: 0}}}":             "spec.queue.fairShare.weights[a]: Invalid value: 0: must be at least 1",
		"queue: {fairShare: {label: a, namespaceLabel: b}}": "either label or namespaceLabel",
		"queue: {fairShare: {label: 'a b'}}":                "spec.queue.fairShare.label",
	} {
		if problem := concurrency.Compile(Resource("q", "strategy: Queue, "+spec), At(0)).Problem; !strings.Contains(fmt.Sprint(problem), want) {
			t.Errorf("%s: got %v; want %q", spec, problem, want)
		}
	}
}

func TestEvaluate(t *testing.T) {
	const platforms, request = "params.platforms.transformMapEntry(i, p, {p: 1})", v1alpha1.AnnotationRequestPrefix
	structured := func(name, value string) run.Param {
		return run.Param{Name: name, Value: run.Value{Text: value, Structured: true}}
	}
	listOf := func(n int) string { return "[" + strings.Repeat(`"a",`, n-1) + `"a"]` }
	pipeline := &definition.Definition{
		Labels: Pairs("tier=7"), Annotations: Pairs(request+"cpu=2", request+"memory=1Gi"),
		Defaults: run.Params{structured("platforms", `["linux/arm64","linux/s390x"]`), structured("size", `{"cpu":"500m"}`)},
	}
	for name, tc := range map[string]struct {
		requests, priority string
		annotations        []string
		params             run.Params
		want, complaint    string
	}{
		"the run's annotation replaces its Pipeline's": {annotations: []string{request + "cpu= 3 "}, want: "cpu=3 memory=1Gi, priority 0"},
		"an unreadable annotation asks for none": {
			annotations: []string{request + "cpu=two"}, want: "memory=1Gi, priority 0", complaint: "must be a quantity",
		},
		"a negative annotation asks for none": {
			annotations: []string{request + "cpu=-1"}, want: "memory=1Gi, priority 0", complaint: "not be negative",
		},
		"a rule replaces the annotations, and sees defaults": {requests: platforms, want: "linux/arm64=1 linux/s390x=1, priority 0"},
		"a parameter replaces its default": {
			requests: platforms, params: run.Params{structured("platforms", `["x"]`)}, want: "x=1, priority 0",
		},
		"integers and quantities mix": {
			requests: "{'cpu': params.size.cpu, 'pods': 2}", want: "cpu=500m pods=2, priority 0",
		},
		"names and maps add up": {
			requests: "['a', params.platforms, {'a': '500m'}, [params.size, params.size]]",
			want:     "a=1500m cpu=1 linux/arm64=1 linux/s390x=1, priority 0",
		},
		"bind and the list functions are there": {
			requests: "cel.bind(p, params.platforms + params.platforms, p.sort().slice(0, 2).distinct())", want: "linux/arm64=1, priority 0",
		},
		"a list of numbers":                      {requests: "[dyn(1)]", want: "nothing, priority 0", complaint: "it gives a int"},
		"a parameter that is an object is a map": {requests: "params.size", want: "cpu=500m, priority 0"},
		"the string functions are there": {
			requests: "params.platforms.transformMapEntry(i, p, {p.replace('/', '-').split('-').join('.'): 1})",
			want:     "linux.arm64=1 linux.s390x=1, priority 0",
		},
		"a loop may count within a loop": {
			requests: "{'arm': size(params.platforms.filter(p, params.platforms.exists(q, q == p) && p.endsWith('64')))}", want: "arm=1, priority 0",
		},
		"a priority reads labels and the namespace": {
			requests: "{}", priority: "int(labels.tier) + (namespaceName == 'ci' && namespaceLabels.team == 'a' ? 100 : 0)",
			want: "nothing, priority 107",
		},
		"a string where a list was expected": {
			requests: platforms, params: run.Params{{Name: "platforms", Value: run.Value{Text: "x"}}},
			want: "nothing, priority 0", complaint: "asks for nothing",
		},
		"a missing label": {
			requests: "{}", priority: "int(labels.absent)", want: "nothing, priority 0", complaint: "no such key: absent",
		},
		"a priority that turns out to be text": {
			requests: "{}", priority: "params.size.cpu", want: "nothing, priority 0", complaint: "gives a string",
		},
		"a rule that asks for less than nothing": {requests: "{'cpu': -1}", want: "nothing, priority 0", complaint: "must not be negative"},
		"a parameter that is too long to read": {
			requests: platforms, params: run.Params{structured("platforms", listOf(2000))},
			want: "nothing, priority 0", complaint: "longer than the 4096 bytes",
		},
		"a long parameter that the rule does not read": {
			requests: "params.size", params: run.Params{structured("script", listOf(2000))}, want: "cpu=500m, priority 0",
		},
		"a list that is longer than the estimate assumed": {
			requests: "{'n': size(params.l.map(a, params.l.map(b, b)))}", params: run.Params{structured("l", listOf(900))},
			want: "nothing, priority 0", complaint: "costs more than the limit",
		},
		"a string that multiplies": {
			requests: "{'n': size(params.s.replace('', params.s" + strings.Repeat(" + params.s", 7) + "))}", params: run.Params{
				{Name: "s", Value: run.Value{Text: strings.Repeat("x", 4000)}},
			},
			want: "nothing, priority 0", complaint: "than the limit of",
		},
		"a comparison that never ends": {
			requests: "{}", priority: "[[1]]" + strings.Repeat(".map(a,[a,a,a,a,a,a,a,a,a,a])", 9) + ".all(a, a == a) ? 1 : 0",
			want: "nothing, priority 0", complaint: "takes longer than the limit of 1s",
		},
		"more parameters than a rule can read": {
			requests: "{'n': size(params)}", params: make(run.Params, 1001), want: "nothing, priority 0", complaint: "more than the 1000 entries",
		},
		"and a rule that does not read them": {requests: "{'n': 1}", params: make(run.Params, 1001), want: "n=1, priority 0"},
	} {
		t.Run(name, func(t *testing.T) {
			control := withRules(tc.requests, tc.priority)
			if control.Problem != nil {
				t.Fatal(control.Problem)
			}
			r := PipelineRun("a").Annotate(tc.annotations...).With(func(r *run.Run) { r.Ref, r.Params = &run.Ref{Name: "build"}, tc.params }).Run
			// usher explain has the run whole, and the controller as its cache keeps it.
			for range 2 {
				got := control.Evaluate(r, concurrency.Facts{Definition: definition.Found(pipeline), NamespaceLabels: Pairs("team=a")})
				complaints := strings.Join(append(got.RuleFailures, got.BadRequests...), "; ")
				if got.Describe() != "requests "+tc.want || !strings.Contains(complaints, tc.complaint) || (complaints == "") != (tc.complaint == "") {
					t.Errorf("got %q, with the complaints %q", got.Describe(), complaints)
				}
				r.Compact()
			}
		})
	}
}

func TestAdmissionWarnsOfABadRequestAndAdmitsTheRun(t *testing.T) {
	r := PipelineRun("a").Annotate(v1alpha1.AnnotationRequestPrefix + "cpu=-2").Run
	got := concurrency.Admit(r, Current, Controls("q: strategy: Queue, capacity: {cpu: 4}"), At(0))
	if got.Refusal != "" || len(got.Warnings) != 1 || !strings.Contains(got.Warnings[0], `cpu is "-2", and must not be negative`) {
		t.Errorf("got %+v", got)
	}
}

func FuzzRule(f *testing.F) {
	f.Add("params.p.transformMapEntry(i, p, {p: 1})", `["a"]`)
	f.Add("{labels[?'k'].orValue('cpu'): params.p.replace('a', '1')}", "a")
	f.Fuzz(func(t *testing.T, source, param string) {
		r := PipelineRun("a").Run
		r.Params = run.Params{{Name: "p", Value: run.Value{Text: param, Structured: strings.HasPrefix(param, "[")}}}
		if control := withRules(source, ""); control.Problem == nil {
			for _, need := range control.Evaluate(r, Current).Needs {
				if need.Amount <= 0 {
					t.Errorf("it needs %s", need.Amount)
				}
			}
		}
	})
}
