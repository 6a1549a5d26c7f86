package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// Limits on each variable that a rule reads.
const (
	maxEntries       = 1000
	maxVariableBytes = 256 << 10
)

// Input is what a rule may read about one run.
type Input struct {
	Labels, Annotations map[string]string
	// Params has the defaults first, since a later one replaces an earlier of the same name.
	Params          run.Params
	NamespaceName   string
	NamespaceLabels map[string]string
	Tasks           []Task
	Peak            map[string]units.Amount
}

// Task is one of the run's pipeline.
type Task struct {
	Name   string
	Labels map[string]string
	Params run.Params
}

// Result is what a rule gives: Requests or a Priority, by its Kind.
type Result struct {
	Requests map[string]units.Amount
	Priority int64
	// IsTransient is true of a failure that lies with neither the rule nor the run.
	IsTransient bool
	// Cost is in CEL's units. Took is how long the process that evaluates rules was busy with this one.
	Cost uint64
	Took time.Duration
}

// job and answer are what the two processes exchange.
type (
	job struct {
		Kind   Kind
		Source string
		// Input is nil if the rule is only to be checked. TooLarge names the variables that were left out of it for their size.
		Input    *Input
		TooLarge []string
	}
	answer struct {
		Result

		Failure string
	}
)

// Check says what is wrong with a rule, mostly with the line and the column.
func Check(kind Kind, source string) error {
	_, err := do(job{Kind: kind, Source: source})
	return err
}

// Evaluate compiles a rule if need be, and applies it to a run.
func Evaluate(kind Kind, source string, in Input) (Result, error) {
	j := job{Kind: kind, Source: source, Input: &in}
	for name, variable := range map[string]*map[string]string{
		"labels": &in.Labels, "annotations": &in.Annotations, "namespaceLabels": &in.NamespaceLabels,
	} {
		if !j.takes(name, len(*variable), sizeOfPairs(*variable)) {
			*variable = nil
		}
	}
	if !j.takes("params", len(in.Params), sizeOfParams(in.Params)) {
		in.Params = nil
	}
	size := 0
	for _, task := range in.Tasks {
		size += len(task.Name) + sizeOfPairs(task.Labels) + sizeOfParams(task.Params)
	}
	if !j.takes("tasks", len(in.Tasks), size) {
		in.Tasks = nil
	}
	return do(j)
}

func sizeOfPairs(pairs map[string]string) (size int) {
	for key, value := range pairs {
		size += len(key) + len(value)
	}
	return size
}

func sizeOfParams(params run.Params) (size int) {
	for _, p := range params {
		size += len(p.Name) + min(len(p.Value.Text), run.MaxParamLength)
	}
	return size
}

// word is a name that stands by itself, or a quoted text.
var word = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"|//.*|[.\w]+`)

// Names is a stricter Reads, for a variable that takes requests to the API server: params.tasks and 'peak-hours' name none.
func Names(source, variable string) bool {
	return slices.ContainsFunc(word.FindAllString(source, -1), func(found string) bool {
		first, _, _ := strings.Cut(found, ".")
		return first == variable
	})
}

// Reads reports whether a rule may read a variable.
func Reads(source, variable string) bool { return strings.Contains(source, variable) }

func (j *job) takes(variable string, entries, size int) bool {
	if entries > maxEntries || size > maxVariableBytes {
		j.TooLarge = append(j.TooLarge, variable)
		return false
	}
	return Reads(j.Source, variable)
}

func errTooLarge(variable string) error {
	return fmt.Errorf("%s has more than the %d entries or %d KiB that a rule can read", variable, maxEntries, maxVariableBytes>>10)
}

func do(j job) (Result, error) {
	var a answer
	if isolated != nil {
		a = isolated.do(j)
	} else {
		a = j.carryOut()
	}
	if a.Failure != "" {
		return Result{IsTransient: a.IsTransient, Cost: a.Cost, Took: a.Took}, errors.New(a.Failure)
	}
	return a.Result, nil
}
