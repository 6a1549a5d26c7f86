package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// What Pipelines-as-Code does to a run is taken from the source of v0.50, with GitHub's names for the events.

const (
	pac            = "pipelinesascode.tekton.dev/"
	pacEventType   = pac + "event-type"
	pacBranch      = pac + "branch"
	pacPullRequest = pac + "pull-request"

	eventPush, eventIncoming = "push", "incoming"
)

// isForPipelinesAsCode is false of a copy of a run that it has already created.
func isForPipelinesAsCode(written runInput) bool {
	r := written.run
	if _, isCreated := r.Labels[pac+"original-prname"]; isCreated || r.Kind != run.PipelineRun {
		return false
	}
	namesAnEvent := slices.ContainsFunc([]string{"on-event", "on-cel-expression", "on-comment"},
		func(key string) bool { return r.Annotations[pac+key] != "" })
	return namesAnEvent || written.TektonDirectory() != ""
}

func (in *input) addEvents(written runInput, options Options) error {
	inlined, notes, err := in.inline(written)
	if err != nil {
		return err
	}
	events := eventsOf(written.run.Annotations)
	if given := options.Labels[pacEventType]; given != "" {
		events = []string{given}
	}
	for _, event := range events {
		by := creatorFor(written.run, event)
		by.notes = notes
		created, err := in.create(inlined, by, options)
		if err != nil {
			return err
		}
		created.run.Namespace = cmp.Or(created.run.Annotations[pac+"target-namespace"], created.run.Namespace)
		in.runs = append(in.runs, created)
	}
	return nil
}

// branchOf is the run's target branch, if it names just one.
func branchOf(annotations map[string]string) string {
	const maxBranch = 255
	branches := listIn(annotations[pac+"on-target-branch"])
	isOne := len(branches) == 1 && len(branches[0]) <= maxBranch && !strings.ContainsAny(branches[0], "*?{")
	if !isOne || annotations[pac+"on-cel-expression"] != "" {
		return unknown
	}
	return strings.TrimPrefix(branches[0], "refs/heads/")
}

func creatorFor(r *run.Run, event string) *creator {
	name := cmp.Or(r.Name, r.GenerateName)
	by := &creator{
		name: "Pipelines-as-Code, event " + event, event: event, values: map[string]string{},
		labels: map[string]string{
			"app.kubernetes.io/managed-by": strings.TrimSuffix(pac, "/"), "app.kubernetes.io/version": unknown,
			pac + "original-prname": strings.Trim(name, "-._"),
		},
		annotations: map[string]string{pac + "original-prname": name},
	}
	both := map[string]string{pacEventType: event, pac + "state": "started"}
	for _, key := range []string{"url-org", "url-repository", "sha", "repository"} {
		both[pac+key] = unknown
	}
	for _, key := range []string{"sha-title", "sha-url", "repo-url", "source-repo-url", "sender", "git-provider", "branch", "source-branch"} {
		by.annotations[pac+key] = unknown
	}
	if value, found := r.Annotations[pac+"cancel-in-progress"]; found {
		by.labels[pac+"cancel-in-progress"] = value
	}
	if event != eventIncoming {
		both[pacPullRequest] = unknown
	}
	// The push of a merged commit has its pull request's number too.
	if event != eventIncoming && !strings.HasPrefix(event, "pull_request") {
		by.optionalLabel = pacPullRequest
	}
	if event != unknown {
		by.values["event_type"] = event
	}
	if branch := branchOf(r.Annotations); branch != unknown && event != "on-comment" {
		by.addBranch(branch)
	}
	by.labels, by.annotations = definition.Merged(by.labels, both), definition.Merged(by.annotations, both)
	return by
}

func (c *creator) addBranch(branch string) {
	c.values["target_branch"], c.annotations[pacBranch] = branch, branch
	if c.event == eventPush && !strings.HasPrefix(branch, "refs/") {
		c.annotations[pacBranch] = "refs/heads/" + branch
	}
	if c.event == eventPush || c.event == eventIncoming {
		c.values["source_branch"], c.annotations[pac+"source-branch"] = branch, c.annotations[pacBranch]
	}
}

// rawSpec is a Pipeline's spec, with whatever else it has kept as it is.
type rawSpec struct {
	Tasks   []jsontext.Value `json:"tasks,omitempty"`
	Finally []jsontext.Value `json:"finally,omitempty"`
	Rest    jsontext.Value   `json:",embed"` //nolint:staticcheck // This library knows the option.
}

// inline puts the Pipeline and its Tasks into the run, and turns its name into a generateName. The Pipeline's own metadata is lost.
func (in *input) inline(written runInput) (_ runInput, notes []string, err error) {
	var own struct {
		Spec struct {
			Pipeline *rawSpec `json:"pipelineSpec"`
		} `json:"spec"`
	}
	if err := written.Decode(&own); err != nil {
		return written, nil, err
	}
	var change struct {
		Metadata struct {
			Name         jsontext.Value `json:"name,omitzero"`
			GenerateName string         `json:"generateName,omitempty"`
		} `json:"metadata"`
		Spec struct {
			Ref      jsontext.Value `json:"pipelineRef,omitzero"`
			Pipeline *rawSpec       `json:"pipelineSpec,omitzero"`
		} `json:"spec"`
	}
	r, spec := written.run, own.Spec.Pipeline
	if r.GenerateName == "" {
		change.Metadata.Name, change.Metadata.GenerateName = remove, r.Name+"-"
	}
	if r.Ref != nil && r.Ref.Resolver == "" {
		var pipeline struct {
			Spec rawSpec `json:"spec"`
		}
		change.Spec.Ref, spec = remove, &pipeline.Spec
		notes = append(notes, fmt.Sprintf("Pipelines-as-Code inlines Pipeline %s, so the run gets neither its labels nor its name", r.Ref.Name))
		d := in.inlinableFor(written, run.PipelineRun, r.Ref.Name)
		if written.lacksPipeline = d == nil; d != nil {
			err = cmp.Or(in.countCreated(written.Object, len(d.manifest)), written.Locate(json.Unmarshal(d.manifest, &pipeline, apijson.Options)))
		}
	}
	if spec != nil && err == nil {
		change.Spec.Pipeline, err = spec, cmp.Or(in.inlineTasks(written, spec.Tasks), in.inlineTasks(written, spec.Finally))
	}
	if err != nil {
		return written, nil, err
	}
	written.JSON, err = mergePatch(written.JSON, change)
	return written, notes, written.Locate(err)
}

// inlinableFor looks in the run's own .tekton directory, and then outside any, where an annotation may point.
func (in *input) inlinableFor(written runInput, kind run.Kind, name string) *writtenDefinition {
	return cmp.Or(in.inlinable[definitionKey{kind, written.TektonDirectory(), name}], in.inlinable[definitionKey{kind, "", name}])
}

// remove takes a member out in a merge patch.
var remove = jsontext.Value("null")

// inlineTasks keeps a Task's labels and annotations. One that is not in the input comes from an annotation's URL, and gets an empty spec.
func (in *input) inlineTasks(written runInput, tasks []jsontext.Value) error {
	for i, raw := range tasks {
		var task definition.Task
		if err := json.Unmarshal(raw, &task, apijson.Options); err != nil || task.LocalName() == "" {
			continue // A mistake has been reported where the task was written.
		}
		var stored struct {
			Metadata definition.Metadata `json:"metadata"`
			Spec     jsontext.Value      `json:"spec"`
		}
		var err error
		if d := in.inlinableFor(written, run.TaskRun, task.LocalName()); d != nil {
			err = cmp.Or(in.countCreated(written.Object, len(d.manifest)), written.Locate(json.Unmarshal(d.manifest, &stored, apijson.Options)))
		}
		if err != nil {
			return err
		}
		var change struct {
			Ref  jsontext.Value `json:"taskRef"`
			Spec struct {
				Metadata definition.Metadata `json:"metadata"`
				Rest     jsontext.Value      `json:",embed"` //nolint:staticcheck // This library knows the option.
			} `json:"taskSpec"`
		}
		change.Ref, change.Spec.Metadata = remove, stored.Metadata
		if stored.Spec.Kind() == '{' {
			change.Spec.Rest = stored.Spec
		}
		if tasks[i], err = mergePatch(raw, change); err != nil {
			return written.Locate(err)
		}
	}
	return nil
}
