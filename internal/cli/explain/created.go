package explain

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/cli/manifest"
	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/run"
)

// Few runs in git are created as they are written. This file, with triggers.go and pac.go, makes each into what the API server will get.

// writtenRun is a run as a file has it.
type writtenRun struct {
	manifest.Object

	// namespace is for a run that names none.
	namespace string
	// trigger is set for a run that Triggers creates.
	trigger *creator
}

// creator is a program that changes a run before it creates it.
type creator struct {
	name string
	// event is set for Pipelines-as-Code.
	event               string
	labels, annotations map[string]string
	// values are those of the placeholders that are known.
	values map[string]string
	// optionalLabel is one that the run may or may not get.
	optionalLabel string
	notes         []string
}

// runInput is a run as it is created.
type runInput struct {
	manifest.Object

	run *run.Run
	// creator is nil for a run that is created as it is written.
	creator *creator
	// tasks are those of an inline pipelineSpec. lacksPipeline is true where that is inlined from a file that is not in the input.
	tasks         []definition.Task
	lacksPipeline bool
	settings      taskSettings
}

// tasksOf is empty where the run's Pipeline is not known.
func (in *input) tasksOf(r runInput) []definition.Task {
	if d := in.definitionOf(r.run); d != nil {
		return d.Tasks
	}
	return r.tasks
}

// addRuns adds one run for each way in which a written one is created.
func (in *input) addRuns(written writtenRun, options Options) error {
	// Its mistakes are found first, while their lines are still known.
	asWritten, err := readRun(written.Object, written.namespace)
	if err != nil {
		return err
	}
	if written.trigger == nil && isForPipelinesAsCode(asWritten) {
		return in.addEvents(asWritten, options)
	}
	if written.trigger == nil && len(options.Labels)+len(options.Annotations) == 0 {
		in.runs = append(in.runs, asWritten)
		return nil
	}
	created, err := in.create(asWritten, written.trigger, options)
	if err == nil && written.trigger != nil && isUnknown(created.run.Namespace) {
		note := "its namespace is not known, so this takes it to be " + written.namespace
		created.run.Namespace, created.creator = written.namespace, created.creator.withNote(note)
	}
	in.runs = append(in.runs, created)
	return err
}

func (c *creator) withNote(note string) *creator {
	noted := *c
	noted.notes = slices.Concat(c.notes, []string{note})
	return &noted
}

func readRun(o manifest.Object, namespace string) (runInput, error) {
	r := new(run.Run)
	var inline struct {
		Spec *struct {
			PipelineSpec definition.PipelineSpec `json:"pipelineSpec"`
			taskSettings
		} `json:"spec"`
	}
	if err := cmp.Or(o.Decode(r), o.Decode(&inline)); err != nil {
		return runInput{}, err
	}
	switch {
	case r.Name == "" && r.GenerateName == "":
		return runInput{}, o.Errorf("/metadata", "the %s has neither a name nor a generateName", o.Kind)
	case inline.Spec == nil:
		return runInput{}, o.Errorf("", "the %s has no spec", o.Kind)
	}
	r.Kind = run.Kind(o.Kind)
	r.AsCreated(cmp.Or(r.Namespace, namespace), run.ByUser)
	return runInput{Object: o, run: r, tasks: inline.Spec.PipelineSpec.AllTasks(), settings: inline.Spec.taskSettings}, nil
}

// create adds the creator's labels and annotations and then the user's, and fills in the placeholders that are known.
func (in *input) create(written runInput, by *creator, options Options) (runInput, error) {
	var change struct {
		Metadata struct {
			Labels      map[string]string `json:"labels,omitempty"`
			Annotations map[string]string `json:"annotations,omitempty"`
		} `json:"metadata"`
	}
	own := cmp.Or(by, &creator{})
	change.Metadata.Labels = definition.Merged(own.labels, options.Labels)
	change.Metadata.Annotations = definition.Merged(own.annotations, options.Annotations)
	o := written.Object
	var err error
	if o.JSON, err = mergePatch(o.JSON, change); err != nil {
		return runInput{}, o.Locate(err)
	}
	if by != nil {
		o.JSON = fillIn(o.JSON, by.placeholders(), definition.Merged(by.values, options.Params))
	}
	if err := cmp.Or(in.countCreated(o, len(o.JSON)), in.checkSize(o)); err != nil {
		return runInput{}, err
	}
	namespace := written.run.Namespace
	created, err := readRun(o, namespace)
	if _, isGiven := options.Labels[own.optionalLabel]; isGiven && by != nil {
		certain := *by
		certain.optionalLabel, by = "", &certain
	}
	created.creator, created.lacksPipeline = by, written.lacksPipeline
	return created, err
}

// Each has the placeholder's name as its group.
var (
	triggersPlaceholder = regexp.MustCompile(`\$\(tt\.params\.([^)"]+)\)`)
	pacPlaceholder      = regexp.MustCompile(`\{\{([^}"]{2,})\}\}`)
)

func (c *creator) placeholders() *regexp.Regexp {
	if c.event != "" {
		return pacPlaceholder
	}
	return triggersPlaceholder
}

func fillIn(manifest []byte, placeholders *regexp.Regexp, values map[string]string) []byte {
	return placeholders.ReplaceAllFunc(manifest, func(found []byte) []byte {
		value, isKnown := values[strings.TrimSpace(string(placeholders.FindSubmatch(found)[1]))]
		if !isKnown {
			return found
		}
		quoted, _ := jsontext.AppendQuote(nil, value) // It replaces what is not UTF-8.
		return quoted[1 : len(quoted)-1]
	})
}

func mergePatch[T any](manifest []byte, change T) ([]byte, error) {
	encoded, err := json.Marshal(change, apijson.Options)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(manifest, encoded)
}
