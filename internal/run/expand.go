package run

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tekton-usher/usher/internal/apijson"
)

// MaxExpansion is how many bytes of parameters may be put into a run's claim names and the parameters of its reference.
// Without it, one long value that is referred to many times makes gigabytes of a small manifest.
const MaxExpansion = 256 << 10

// ErrExpansion means that a run is past MaxExpansion.
var ErrExpansion = fmt.Errorf("the parameters that this run's claimNames and resolver parameters refer to add up to more than the "+
	"limit of %d KiB", MaxExpansion>>10)

// reference matches $(params.x), $(params["x"]) and $(params['x']), each with an optional [3] or [*].
var reference = regexp.MustCompile(`\$\((params(?:\.([^$()\[\]]+)|\["([^$()"]*)"\]|\['([^$()']*)'\]))(?:\[(0|[1-9]\d*|\*)\])?\)`)

// Variables are what may stand in $(...), by type, as Tekton's own functions take them.
type Variables struct {
	Strings map[string]string
	Arrays  map[string][]string
	Objects map[string]map[string]string
}

// Expander replaces references to parameters as Tekton does. It decodes only the values that are referred to, each once.
type Expander struct {
	params Params
	byName map[string]*variable
	// inserted counts towards MaxExpansion, over all calls.
	inserted int
}

type variable struct {
	Value

	decoded bool
	// items is nil unless it is an array of strings, and fields unless it is an object of strings.
	items  []string
	fields map[string]string
}

// Expander returns an expander of these parameters.
func (ps Params) Expander() *Expander { return &Expander{params: ps} }

// Err is ErrExpansion once the limit has been passed.
func (e *Expander) Err() error {
	if e.inserted > MaxExpansion {
		return ErrExpansion
	}
	return nil
}

// Expand replaces the references in s that stand for strings. Past the limit it returns s as it is.
func (e *Expander) Expand(s string) string {
	if !strings.Contains(s, "$(") {
		return s
	}
	expanded := reference.ReplaceAllStringFunc(s, func(match string) string {
		value, isString := e.stringFor(parseReference(match))
		if e.inserted += len(value); !isString || e.Err() != nil {
			return match
		}
		return value
	})
	if e.Err() != nil {
		return s
	}
	return expanded
}

// Variables returns those that s refers to, arrays and objects too. It counts them as if they had been inserted.
func (e *Expander) Variables(s string) Variables {
	vars := Variables{Strings: map[string]string{}, Arrays: map[string][]string{}, Objects: map[string]map[string]string{}}
	for _, match := range reference.FindAllString(s, -1) {
		ref := parseReference(match)
		if value, isString := e.stringFor(ref); isString {
			vars.Strings[match[len("$("):len(match)-len(")")]] = value
			e.inserted += len(value)
			continue
		}
		v := e.variable(ref.name)
		switch {
		case v == nil:
			continue
		case v.items != nil:
			vars.Arrays[ref.spelling] = v.items
		case v.fields != nil:
			vars.Objects[ref.spelling] = v.fields
		}
		e.inserted += len(v.Text)
	}
	return vars
}

type parsedReference struct {
	// spelling is the reference without its brackets and its index, such as params.x.
	spelling, name, index string
	dotted                bool
}

func parseReference(match string) parsedReference {
	parts := reference.FindStringSubmatch(match)
	return parsedReference{spelling: parts[1], name: parts[2] + parts[3] + parts[4], index: parts[5], dotted: parts[2] != ""}
}

func (e *Expander) stringFor(ref parsedReference) (value string, found bool) {
	v := e.variable(ref.name)
	switch {
	case ref.index != "":
		i, err := strconv.Atoi(ref.index)
		if v != nil && err == nil && i < len(v.items) {
			return v.items[i], true
		}
	case v != nil && v.items == nil && v.fields == nil:
		return v.Text, true
	case ref.dotted:
		// Tekton allows no dot in an object's name.
		name, key, hasKey := strings.Cut(ref.name, ".")
		if object := e.variable(name); object != nil && hasKey {
			value, found = object.fields[key]
		}
	}
	return value, found
}

func (e *Expander) variable(name string) *variable {
	if e.byName == nil {
		e.byName = make(map[string]*variable, len(e.params))
		for _, p := range e.params {
			e.byName[p.Name] = &variable{Value: p.Value}
		}
	}
	v := e.byName[name]
	if v == nil || v.decoded || !v.Structured {
		return v
	}
	v.decoded = true
	if json.Unmarshal([]byte(v.Text), &v.items) != nil {
		v.items = nil
	}
	if json.Unmarshal([]byte(v.Text), &v.fields) != nil {
		v.fields = nil
	}
	return v
}

// expand puts the parameters into the claim names, and checks that those and the reference's stay within the limit.
func (r *Run) expand() error {
	expander := r.Params.Expander()
	for i := range r.Workspaces {
		r.Workspaces[i].Claim = expander.Expand(r.Workspaces[i].Claim)
	}
	if r.Ref != nil {
		for _, p := range r.Ref.Params {
			if strings.Contains(p.Value.Text, "$(") {
				expander.Variables(p.Value.Text)
			}
		}
	}
	return expander.Err()
}

// IsWholeArray reports whether the text is one reference that stands for all the items of an array.
func IsWholeArray(text string) bool {
	return strings.HasPrefix(text, "$(") && strings.HasSuffix(text, "[*])")
}

// ExpandValue is Expand for a value of any type. A reference to a whole array gives its items.
func (e *Expander) ExpandValue(value Value) Value {
	items, isArray := value.Items()
	switch {
	case !strings.Contains(value.Text, "$("):
		return value
	case !value.Structured:
		if whole := e.whole(value.Text); whole != nil {
			return whole.Value
		}
		return Value{Text: e.Expand(value.Text)}
	case !isArray:
		return value
	}
	expanded := make([]string, 0, len(items))
	for _, item := range items {
		if whole := e.whole(item); whole != nil && whole.items != nil {
			expanded = append(expanded, whole.items...)
		} else {
			expanded = append(expanded, e.Expand(item))
		}
	}
	text, _ := json.Marshal(expanded, apijson.Options) // Strings always encode.
	return Value{Text: string(text), Structured: true}
}

// whole returns the array or the object that the text is just a reference to, or nil.
func (e *Expander) whole(text string) *variable {
	if text == "" || reference.FindString(text) != text {
		return nil
	}
	ref := parseReference(text)
	v := e.variable(ref.name)
	if v == nil || !v.Structured || ref.index != "" && ref.index != "*" {
		return nil
	}
	if e.inserted += len(v.Text); e.Err() != nil {
		return nil
	}
	return v
}
