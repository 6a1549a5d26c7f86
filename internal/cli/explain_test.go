package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tekton-usher/usher/internal/cli/explain"
)

// scenario is one call of explain. What it says and does not say is looked for in all its output.
type scenario struct {
	input       []string
	args        []string
	code        int
	says, never []string
}

func (s scenario) check(t *testing.T, got result) {
	t.Helper()
	output := got.stdout + got.stderr
	if got.code != s.code {
		t.Errorf("the exit code is %d; want %d", got.code, s.code)
	}
	for _, part := range s.says {
		if !strings.Contains(output, part) {
			t.Errorf("it does not say %q", part)
		}
	}
	for _, part := range s.never {
		if strings.Contains(output, part) {
			t.Errorf("it says %q", part)
		}
	}
	if t.Failed() {
		t.Log("\n" + output)
	}
}

func play(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			s.check(t, explainInput(t, "---\n"+strings.Join(s.input, "\n---\n"), append(s.args, "--strict")...))
		})
	}
}

func object(kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: tekton.dev/v1, kind: %s, metadata: {%s}, spec: {%s}}", kind, metadata, spec)
}

func queueControl(spec string) string {
	return "{apiVersion: tekton.dev/v1alpha1, kind: ConcurrencyControl, metadata: {name: lock}, spec: {strategy: Queue, " + spec + "}}"
}

func template(metadata, spec string) string {
	return "{apiVersion: triggers.tekton.dev/v1beta1, kind: TriggerTemplate, metadata: {name: on-push}, spec: {resourcetemplates: [" +
		object("PipelineRun", "generateName: ship-, "+metadata, spec) + "]}}"
}

func twoClaims(a, b string) string {
	return "workspaces: [{name: a, persistentVolumeClaim: {claimName: '" + a + "'}}, {name: b, persistentVolumeClaim: {claimName: '" + b +
		"'}}], pipelineSpec: {tasks: [{name: t, workspaces: [{name: a}, {name: b}], taskSpec: {}}]}"
}

func TestExplainRunsOfTriggers(t *testing.T) {
	const env = "pipelineSpec: {}, params: [{name: env, value: $(tt.params.env)}]"
	embedded := "template: {spec: {resourceTemplates: [" + object("TaskRun", "name: t", "taskSpec: {}") + "]}}"
	play(t, map[string]scenario{
		"a refusal and a warning, as for any run": {
			input: []string{template("annotations: {usher.tekton.dev/pvc-cleanup: OnComplete}", twoClaims("one", "two"))}, code: 1,
			says: []string{"TriggerTemplate on-push", "task t will fail", `is "OnComplete"`, "1 run,"},
		},
		"a key that is a parameter is unknown": {
			input: []string{template("", env), queueControl("groupByParams: [env]")},
			says:  []string{"env=$(tt.params.env)", "the key is unknown", "usher.tekton.dev/lock=<unknown>"},
		},
		"until a flag gives it": {
			input: []string{template("", env), queueControl("groupByParams: [env]")}, args: []string{"--param", `env=a,"b"`},
			says: []string{`group env=a,"b"`}, never: []string{"unknown"},
		},
		"a label that is a parameter may match": {
			input: []string{template("labels: {app: shop-$(tt.params.env)}", env), queueControl("selector: {matchLabels: {app: shop-prod}}")},
			says:  []string{"May join ConcurrencyControl lock", "label app is not known"}, never: []string{"Misses", "Pending", "Remark"},
		},
		"and may not": {
			input: []string{
				template("labels: {app: $(tt.params.env)}", env),
				queueControl("selector: {matchExpressions: [{key: app, operator: NotIn, values: [a]}]}"),
			},
			says: []string{"May join"}, never: []string{"Joins", "Pending"},
		},
		"a label that no value could make match misses": {
			input: []string{template("labels: {app: shop-$(tt.params.env)}", env), queueControl("selector: {matchLabels: {app: blog}}")},
			says:  []string{"Misses"}, never: []string{"May join"},
		},
		"a cleanup, a priority and a status that are parameters are no mistakes": {
			input: []string{
				template("annotations: {usher.tekton.dev/pvc-cleanup: $(tt.params.c), usher.tekton.dev/priority: $(tt.params.p)}",
					"status: $(tt.params.s), pipelineSpec: {}, workspaces: [{name: w, volumeClaimTemplate: {}}]"),
				queueControl("queue: {order: Priority}"),
			},
			says: []string{"not known, since usher.tekton.dev/pvc-cleanup", "depend on usher.tekton.dev/priority", "PipelineRunPending"},
		},
		"a rule over an unknown parameter does not fail": {
			input: []string{template("", env), queueControl(`capacity: {cpu: 4}, requests: "{'cpu': int(params.env)}"`)},
			says:  []string{"depend on env, which is not known"},
		},
		"two claims whose names are unknown may be one": {
			input: []string{template("", twoClaims("one", "$(tt.params.b)"))}, says: []string{"unless their names turn out to be the same"},
		},
		"Triggers' own labels are there": {
			input: []string{template("", env), queueControl("groupBy: [triggers.tekton.dev/trigger]")}, says: []string{"Joins"},
		},
		"a Trigger and an EventListener embed templates": {
			input: []string{
				"{apiVersion: triggers.tekton.dev/v1beta1, kind: Trigger, metadata: {name: a}, spec: {" + embedded + "}}",
				"{apiVersion: triggers.tekton.dev/v1beta1, kind: EventListener, metadata: {name: b}, spec: {triggers: [{" + embedded + "}]}}",
			},
			says: []string{"Trigger a", "EventListener b", "2 runs"},
		},
		"a misspelt kind is a warning": {
			input: []string{strings.Replace(template("", env), "TriggerTemplate", "Triggertemplate", 1)}, code: 1, says: []string{"no kind"},
		},
		"and so is a misspelt group": {
			input: []string{strings.Replace(template("", env), "triggers.", "trigger.", 1)}, code: 1, says: []string{"no kind"},
		},
		"and a misspelt list": {
			input: []string{strings.Replace(template("", env), "resourcetemplates", "resourcetemplate", 1)}, code: 1,
			says: []string{"has no resourcetemplates"},
		},
		"a Pipeline that a parameter names may have the label": {
			input: []string{template("", "pipelineRef: {name: $(tt.params.p)}"), queueControl("selector: {matchLabels: {app: shop}}")},
			says:  []string{"May join", "may have label app"}, never: []string{"Misses", "Remark"},
		},
		"a flag for a parameter that no file has": {
			input: []string{template("", env)}, args: []string{"--param", "evn=x"},
			says: []string{"Remark: no file has a placeholder for --param evn"},
		},
		"outside a template, a placeholder is only text": {
			input: []string{object("PipelineRun", "name: r, annotations: {usher.tekton.dev/pvc-cleanup: $(tt.params.c)}", "pipelineSpec: {}")},
			code:  1, says: []string{"Refused"},
		},
	})
}

const pac = "pipelinesascode.tekton.dev/"

func pacRun(on, spec string) string {
	return object("PipelineRun", "name: shop-on-push, annotations: {"+pac+on+", "+pac+"on-target-branch: '[main]'}", spec)
}

func TestExplainRunsOfPipelinesAsCode(t *testing.T) {
	var (
		pipeline = object("Pipeline", "name: deploy, labels: {app: shop}", "params: [{name: env, default: prod}], "+
			"tasks: [{name: image, taskRef: {name: build}}]")
		task   = object("Task", "name: build, labels: {weight: heavy}", "steps: []")
		onPush = pacRun("on-event: '[push]'", "pipelineRef: {name: deploy}, params: [{name: branch, value: '{{ target_branch }}'}]")
		onBoth = pacRun("on-event: '[push, pull_request]'", "pipelineSpec: {}")
	)
	play(t, map[string]scenario{
		"the inlined Pipeline's name is lost": {
			input: []string{onPush, pipeline, queueControl("selector: {matchLabels: {tekton.dev/pipeline: deploy}}")},
			says:  []string{"shop-on-push-*", "the run has tekton.dev/pipeline=shop-on-push", "inlines Pipeline deploy"}, never: []string{"Joins"},
		},
		"and so are its labels": {
			input: []string{pipeline, onPush, queueControl("selector: {matchLabels: {app: shop}}")}, says: []string{"has no label app"},
		},
		"its defaults stay, and the branch is filled in": {
			input: []string{pipeline, onPush, queueControl("groupByParams: [env, branch]")}, says: []string{"group branch=main, env=prod"},
		},
		"an inlined Task keeps its labels, and loses its name": {
			input: []string{
				pipeline, task, onPush, queueControl("runKind: TaskRun, selector: {matchLabels: {weight: heavy}}"),
				strings.Replace(queueControl("runKind: TaskRun, selector: {matchLabels: {tekton.dev/task: build}}"), "lock", "named", 1),
			},
			says: []string{"Joins    task image: ConcurrencyControl lock", "named: it governs TaskRuns", "has no label tekton.dev/task"},
		},
		"its own labels are there, and only its branch is a warning": {
			input: []string{onPush, queueControl("selector: {matchLabels: {" + pac + "original-prname: shop-on-push}}, " +
				"groupBy: [" + pac + "repository], groupByAnnotations: [" + pac + "branch]")},
			says: []string{"branch=refs/heads/main", "repository=<unknown>", "lacks refs/heads/ in a Re-run", "1 warning"}, code: 1,
		},
		"each event makes a run": {
			input: []string{onBoth, queueControl("selector: {matchLabels: {" + pac + "event-type: push}}")},
			says:  []string{"event push", "event pull_request", "Joins", "the run has " + pac + "event-type=pull_request", "2 runs", "/retest"},
		},
		"an expression names events too": {
			input: []string{pacRun(`on-cel-expression: 'event == "push" || event=="incoming"'`, "pipelineSpec: {}")},
			says:  []string{"event push", "event incoming", "2 runs"},
		},
		"beside alternatives that do not widen it": {
			input: []string{pacRun(`on-cel-expression: 'event == "push" && ("a".pathChanged() || "b".pathChanged())'`, "pipelineSpec: {}")},
			says:  []string{"event push", "1 run,"},
		},
		"an alternative without an event may be any": {
			input: []string{pacRun(`on-cel-expression: '(event == "push" || target_branch == "main")'`, "pipelineSpec: {}")},
			says:  []string{"event push", "event <unknown>"},
		},
		"and so may a negation": {
			input: []string{pacRun(`on-cel-expression: '!(event == "push")'`, "pipelineSpec: {}")}, says: []string{"event <unknown>"},
		},
		"a flag names the one event": {
			input: []string{onBoth, queueControl("groupByAnnotations: [" + pac + "branch]")},
			args:  []string{"--label", pac + "event-type=retest-comment"},
			says:  []string{"event retest-comment", "branch=main", "1 run,"},
		},
		"a Task that it fetches may have the label": {
			input: []string{pipeline, onPush, queueControl("runKind: TaskRun, selector: {matchLabels: {weight: heavy}}")},
			says:  []string{"May join task image"}, never: []string{"Misses"},
		},
		"a push may have a pull request's number": {
			input: []string{onPush, queueControl("selector: {matchExpressions: [{key: " + pac + "pull-request, operator: Exists}]}")},
			says:  []string{"May join", "only if its commit is from a pull request"},
		},
		"flags give other labels and annotations": {
			input: []string{onPush, queueControl("selector: {matchLabels: {" + pac + "event-type: retest-comment, " + pac + "pull-request: '7'}}, " +
				"groupByAnnotations: [team]")},
			args: []string{"--label", pac + "event-type=retest-comment", "--label", pac + "pull-request=7", "--annotation", "team=a,b"},
			says: []string{"group team=a,b"},
		},
		"a run that it has already created is taken as it is": {
			input: []string{strings.Replace(onPush, "annotations:", "labels: {"+pac+"original-prname: x}, annotations:", 1)},
			says:  []string{"default/shop-on-push ("},
		},
		"a placeholder without quotes is an error, since it checks the YAML first": {
			input: []string{
				"apiVersion: tekton.dev/v1\nkind: PipelineRun\nmetadata:\n  annotations:\n    " + pac + "on-event: push\n  name: {{ a }}",
			},
			code: 2, says: []string{"<stdin>:7: {{ a }} needs quotes"},
		},
	})
}

func TestExplainTasksUnderAControl(t *testing.T) {
	pipelineRun := object("PipelineRun", "name: r, labels: {team: a}", `params: [{name: env, value: prod}], pipelineSpec: {
		tasks: [{name: amd, taskRef: {name: build}, params: [{name: to, value: $(params.env)}]},
			{name: arm, taskRef: {name: build}, params: [{name: to, value: $(params.env)}]},
			{name: each, taskRef: {name: test}, matrix: {params: [{name: to, value: [a, b]}]}}],
		finally: [{name: report, taskSpec: {params: [{name: to, default: chat}]}}]}`)
	tasks := func(spec string) []string { return []string{pipelineRun, queueControl("runKind: TaskRun, " + spec)} }
	play(t, map[string]scenario{
		"by their Task's name, with the run's parameters": {
			input: tasks("selector: {matchLabels: {tekton.dev/task: build}}, groupByParams: [to]"),
			says:  []string{"Joins    task amd, arm: ConcurrencyControl lock", "group to=prod"}, never: []string{"Misses", "Remark"},
		},
		"by the labels that they inherit": {
			input: tasks("selector: {matchLabels: {team: a, tekton.dev/memberOf: finally}}, groupByParams: [to]"),
			says:  []string{"task report: ", "group to=chat"},
		},
		"a matrix has many keys": {
			input: tasks("selector: {matchLabels: {tekton.dev/pipelineTask: each}}, groupByParams: [to]"), says: []string{"to=<unknown>"},
		},
		"none of them": {input: tasks("selector: {matchLabels: {team: b}}"), says: []string{"selects none of this run's tasks", "team=a"}},
		"those of a remote Pipeline are not known": {
			input: []string{object("PipelineRun", "name: r", "pipelineRef: {resolver: git}"), queueControl("runKind: TaskRun")},
			says:  []string{"May join ConcurrencyControl lock"}, never: []string{"Misses"},
		},
	})
}

func TestExplainRemarks(t *testing.T) {
	pipelineRun := object("PipelineRun", "generateName: deploy-", "pipelineSpec: {}, params: [{name: envs, value: [a, b]}]")
	play(t, map[string]scenario{
		"a control that selects no run": {
			input: []string{pipelineRun, queueControl("selector: {matchLabels: {a: b}}")}, says: []string{"it selects none of the given runs"},
		},
		"a control in another namespace": {
			input: []string{pipelineRun, strings.Replace(queueControl(""), "name: lock", "name: lock, namespace: ci", 1)},
			says:  []string{"it is in namespace ci and the runs are in default"}, code: 1,
		},
		"a control that a later one replaces is still checked": {
			input: []string{queueControl("limit: -1"), queueControl("")}, code: 1, says: []string{"Refused", "replaces it"},
		},
		"none where there are no runs": {input: []string{queueControl("")}, never: []string{"Remark"}},
		"a list as a key":              {input: []string{pipelineRun, queueControl("groupByParams: [envs]")}, says: []string{"which is a list"}},
		"a lock that a rerun gets past": {
			input: []string{pipelineRun, queueControl("selector: {matchLabels: {tekton.dev/pipeline: deploy}}")}, says: []string{"Dashboard"},
		},
	})
}

func TestExplainPlaceholderWithoutQuotes(t *testing.T) {
	const head = "apiVersion: tekton.dev/v1\nkind: TaskRun\nmetadata: {name: '{{ a }}'}\nspec:\n  script: |\n    {{ b }}\n"
	play(t, map[string]scenario{
		"as a value": {
			input: []string{head + "  x: {{ c }}"}, code: 2, says: []string{"<stdin>:8: {{ c }} needs quotes"}, never: []string{"map["},
		},
		"before more text": {input: []string{head + "  x:\n  - {{ c }}/d"}, code: 2, says: []string{"<stdin>:9: {{ c }} needs quotes"}},
		"in a template": {
			input: []string{head + "{{- if .Values.x }}\n  x: 1\n{{- end }}"}, code: 2, says: []string{"<stdin>:8: this is a template"},
		},
		"beside another mistake": {input: []string{head + "  x: {{ c }}\n\ty: 1"}, code: 2, says: []string{"<stdin>:9: invalid YAML"}},
	})
}

func writeFiles(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file, content := range files {
		if os.MkdirAll(filepath.Dir(file), 0o750) != nil || os.WriteFile(file, []byte(content), 0o600) != nil {
			t.Fatal("cannot write", file)
		}
	}
}

func TestExplainInlinesFromTheRunsOwnFolder(t *testing.T) {
	files := map[string]string{}
	for _, app := range []string{"a", "b"} {
		files[app+"/.tekton/run.yaml"] = object("PipelineRun", "name: r", "pipelineRef: {name: build}")
		files[app+"/.tekton/below/p.yaml"] = object("Pipeline", "name: build", "tasks: [{name: of-"+app+", taskSpec: {}}]")
	}
	writeFiles(t, files)
	scenario{says: []string{"of-a", "of-b"}}.check(t, execute(t, "usher", "", "explain", "-R", "-v", "-f", "."))
}

func TestExplainTemplateThatStartsWithADirective(t *testing.T) {
	got := explainInput(t, "{{- if .Values.x }}\nkind: TaskRun\n{{- end }}")
	scenario{code: 2, says: []string{"<stdin>:1: this is a template"}}.check(t, got)
}

func TestExplainRepository(t *testing.T) {
	repository := map[string]string{
		".tekton/push.yaml":       object("PipelineRun", "name: push", "pipelineRef: {name: build}"),
		".tekton/below/p.yaml":    object("Pipeline", "name: build", ""),
		".github/workflows/a.yml": "on: push\njobs: {}",
		"package.json":            `{"name": "shop"}`,
		"tsconfig.json":           "{ // comment\n}",
		"chart/templates/a.yaml":  "{{- if .Values.x }}\nkind: Service\n{{- end }}",
		"overlay/patch.yaml":      "- op: add\n  value:\n    apiVersion: tekton.dev/v1\n    kind: PipelineRun",
		"binary.json":             "\x00\x01",
		".git/broken.yaml":        "kind: PipelineRun",
	}
	for name, tc := range map[string]struct {
		scenario

		broken string
	}{
		"other files are passed over and counted": {scenario: scenario{says: []string{"1 run,", "passed over 6 files", "push-*"}}},
		"and listed on request":                   {scenario: scenario{args: []string{"-v"}, says: []string{"package.json was passed over"}}},
		"a Tekton file with bad YAML is an error": {
			scenario{code: 2, says: []string{"broken.yaml:3: invalid YAML"}}, "apiVersion: tekton.dev/v1\nkind: Task\n\tx: y",
		},
		"so is one that is indented":  {scenario{code: 2}, "  apiVersion: tekton.dev/v1\n  kind: Task\n\tx: y"},
		"so is one without a version": {scenario{code: 2, says: []string{"broken.yaml:1"}}, "kind: PipelineRun\nspec: {}"},
		"so is one in JSON":           {scenario{code: 2}, `{"apiVersion": "tekton.dev/v1", "Kind": "Task"}`},
		"so is one in a List":         {scenario{code: 2}, "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: tekton.dev/v1}"},
		"unless its name is excluded": {scenario{args: []string{"--exclude", "brok*"}}, "kind: PipelineRun"},
		"or its directory":            {scenario{args: []string{"--exclude", "./ci/old/"}}, "kind: PipelineRun"},
		"a bad pattern is an error":   {scenario: scenario{args: []string{"--exclude", "["}, code: 2, says: []string{"--exclude"}}},
	} {
		t.Run(name, func(t *testing.T) {
			repository["ci/old/broken.yaml"] = tc.broken
			writeFiles(t, repository)
			tc.check(t, execute(t, "usher", "", append([]string{"explain", "-R", "-f", "."}, tc.args...)...))
			scenario{never: []string{"not in the input"}}.check(t, execute(t, "usher", "", "explain", "-f", ".tekton"))
			scenario{code: 2}.check(t, execute(t, "usher", "", "explain", "-f", "package.json"))
		})
	}
}

func TestExplainIsShortUnlessAsked(t *testing.T) {
	var tasks, many []string
	for i := range 18 {
		tasks = append(tasks, fmt.Sprintf("{name: t%d, taskSpec: {}}", i))
	}
	pipelineRun := []string{object("PipelineRun", "name: r", "pipelineSpec: {tasks: ["+strings.Join(tasks, ",")+"]}")}
	play(t, map[string]scenario{
		"tasks without a claim": {input: pipelineRun, never: []string{"Tasks"}},
		"on request":            {input: pipelineRun, args: []string{"-v"}, says: []string{"t16, t17: no assistant: it binds no claim"}},
	})

	const n = 1000
	for i := range n {
		many = append(many, object("PipelineRun", fmt.Sprintf("name: r%d, labels: {app: a%[1]d}", i), "pipelineSpec: {}"),
			strings.Replace(queueControl(fmt.Sprintf("selector: {matchLabels: {app: a%d}}", i)), "lock", fmt.Sprint("c", i), 1))
	}
	input := "---\n" + strings.Join(many, "\n---\n")
	text := explainInput(t, input).stdout
	if strings.Count(text, "\n") != n+1 || !strings.Contains(text, "held; joins ConcurrencyControl c999\n") {
		t.Errorf("%d runs take %d lines:\n%.500s", n, strings.Count(text, "\n"), text)
	}
	var report explain.Report
	encoded := explainInput(t, input, "-o", "json").stdout
	if err := json.Unmarshal([]byte(encoded), &report); err != nil || len(encoded) > 2<<20 || report.Runs[0].MissCount != n-1 {
		t.Errorf("the report has %d bytes, %v", len(encoded), err)
	}
}

func TestExplainRunsOfRemoteDefinitions(t *testing.T) {
	lock := queueControl("selector: {matchLabels: {job: deploy}}, groupByParams: [env]")
	pipeline := object("Pipeline", "name: ship, labels: {job: deploy}", "params: [{name: env, default: prod}]")
	refers := func(resolver, params string) string {
		return object("PipelineRun", "name: a", "pipelineRef: {resolver: "+resolver+", params: ["+params+"]}")
	}
	const byName = "{name: kind, value: pipeline}, {name: name, value: ship}"
	play(t, map[string]scenario{
		"without the file, the answer depends on it": {
			input: []string{lock, refers("git", "{name: pathInRepo, value: ship.yaml}")},
			says:  []string{"Pending", "May join ConcurrencyControl lock", "the answer depends on its remote Pipeline"},
			never: []string{"Misses", "Joins", "Remark"},
		},
		"the cluster resolver's Pipeline is in the input": {
			input: []string{lock, pipeline, refers("cluster", byName)}, says: []string{"Joins", "group env=prod"}, never: []string{"depends"},
		},
		"but not in the namespace that it names": {
			input: []string{lock, pipeline, refers("cluster", byName+", {name: namespace, value: other}")}, says: []string{"May join"},
		},
		"a Pipeline of that name stands for a bundle's": {
			input: []string{lock, pipeline, refers("bundles", byName)}, says: []string{"group env=prod", "for the remote one"},
		},
		"a task's remote Task": {
			input: []string{
				queueControl("runKind: TaskRun, selector: {matchLabels: {heavy: 'yes'}}"),
				object("PipelineRun", "name: a", "pipelineSpec: {tasks: [{name: build, taskRef: {resolver: git}}]}"),
			},
			says: []string{"May join task build: ConcurrencyControl lock: that depends on the remote Task"}, never: []string{"Misses"},
		},
	})
}

func TestExplainTakesAFileForTheRemoteOneAtItsPath(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"ci/ship.yaml":    object("Pipeline", "name: a, labels: {job: deploy}", ""),
		"other/ship.yaml": object("Pipeline", "name: b, labels: {job: build}", ""),
		"lock.yaml":       queueControl("groupBy: [job]"),
		"run.yaml":        object("PipelineRun", "name: a", "pipelineRef: {resolver: git, params: [{name: pathInRepo, value: ci/ship.yaml}]}"),
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	scenario{says: []string{"group job=deploy", "ci/ship.yaml for the remote one"}}.check(t, explainInput(t, "", "-R", "-f", dir))
}

func TestExplainLocks(t *testing.T) {
	perRun := queueControl("runKind: TaskRun, slotPer: PipelineRun, groupByParams: [env]")
	through := func(name string, envs ...string) string {
		var tasks []string
		for i, env := range envs {
			tasks = append(tasks, fmt.Sprintf("{name: t%d, runAfter: [t%d], params: [{name: env, value: %s}], taskSpec: {}}", i+1, i, env))
		}
		return object("PipelineRun", "name: "+name, "pipelineSpec: {tasks: ["+strings.Join(tasks, ", ")+"]}")
	}
	calls := func(name, own, childs string) string {
		return object("PipelineRun", "name: "+name, "params: [{name: env, value: "+own+"}], "+
			"pipelineSpec: {tasks: [{name: ship, params: [{name: env, value: "+childs+"}], pipelineSpec: {tasks: [{name: t, taskSpec: {}}]}}]}")
	}
	const circle = "take the locks in one order"
	play(t, map[string]scenario{
		"sections in opposite orders": {
			input: []string{perRun, through("a", "x", "z", "x"), through("b", "z", "x", "z")}, code: 1,
			says: []string{"task t2 waits for ConcurrencyControl lock (env=z)", circle, "a slot per PipelineRun"},
		},
		"sections in one order":     {input: []string{perRun, through("a", "x", "z", "x", "z"), through("b", "x", "z", "z", "x")}},
		"sections that do not nest": {input: []string{perRun, through("a", "x", "z"), through("b", "z", "x")}},
		"children in opposite orders": {
			input: []string{queueControl("groupByParams: [env]"), calls("a", "x", "z"), calls("b", "z", "x")}, code: 1,
			says: []string{"task ship: ConcurrencyControl lock, which selects every run: group env=z", circle},
		},
		"a child in its root's group": {
			input: []string{queueControl("groupByParams: [env]"), calls("a", "x", "x")}, never: []string{"task ship:"},
		},
		"names, a loan and a pause": {
			input: []string{
				queueControl(`slots: [qa1, qa2], queue: {lend: true}, pauses: [{from: "2999-01-01T00:00:00Z", until: "2999-01-02T00:00:00Z"}]`),
				through("a", "x"),
			},
			says: []string{"slots qa1 qa2, lends", "paused from 2999-01-01 00:00 until 2999-01-02 00:00 UTC"},
		},
	})
}
