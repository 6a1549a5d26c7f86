package run

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/apijson"
)

// Param is a parameter and its value.
type Param struct {
	Name  string `json:"name"`
	Value Value  `json:"value"`
}

// Params are the parameters of a run or a reference.
type Params []Param

// ParamSpecs are the parameters that a Pipeline or a Task declares.
type ParamSpecs struct{ list[paramSpec] }

type paramSpec struct {
	Name    string `json:"name"`
	Default *Value `json:"default"`
}

// Defaults has the parameters that have a default.
func (s ParamSpecs) Defaults() (defaults Params) {
	for _, p := range s.items {
		if p.Default != nil {
			defaults = append(defaults, Param{Name: p.Name, Value: *p.Default})
		}
	}
	return defaults
}

// Value is a parameter's value.
type Value struct {
	// Text is a string as it stands. An array or an object is canonical JSON.
	Text       string
	Structured bool
	// Omitted is true once a cache has put the value's Digest in its place.
	Omitted bool
}

// Items are those of an array.
func (v Value) Items() (items []string, isArray bool) {
	isArray = v.Structured && strings.HasPrefix(v.Text, "[") && json.Unmarshal([]byte(v.Text), &items, apijson.Options) == nil
	return items, isArray
}

// UnmarshalJSONFrom reads any value. As in Tekton, numbers and booleans are strings.
func (v *Value) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*v = Value{}
	kind := dec.PeekKind()
	if kind == '"' {
		token, err := dec.ReadToken()
		v.Text = token.String()
		return err
	}
	raw, err := dec.ReadValue()
	if err != nil || kind == 'n' {
		return err
	}
	if v.Structured = kind == '[' || kind == '{'; v.Structured {
		raw = raw.Clone()
		err = raw.Canonicalize(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	v.Text = string(raw)
	return err
}

// Get returns the value of the named parameter.
func (ps Params) Get(name string) (string, bool) {
	for _, p := range ps {
		if p.Name == name {
			return p.Value.Text, true
		}
	}
	return "", false
}

// longValue is the length beyond which a value is kept only as a digest.
const longValue = 512

// MaxParamLength is the longest value of a parameter that is kept while its run is unfinished, for the controls' rules to read.
const MaxParamLength = 4096

// Digest returns a short value as it is, and a long one as its hash. It is
// idempotent, so a compacted run falls into the same groups as the whole one.
func Digest(value string) string {
	if len(value) <= longValue {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return "sha256:" + hex.EncodeToString(sum[:])
}

// Compact replaces long annotations and parameters by their Digest, so that a
// cached run costs little memory however large its manifest is.
func (r *Run) Compact() {
	for key, value := range r.Annotations {
		isWaitingLine := key == v1alpha1.AnnotationWaiting && len(value) <= MaxWaitingLine
		if len(value) > longValue && !IsStampAnnotation(key) && !isWaitingLine {
			r.Annotations[key] = Digest(value)
		}
	}
	longest := MaxParamLength
	if r.Finished() {
		longest = longValue
	}
	r.Params.Compact(longest)
	r.Defaults.Compact(longest)
	if r.Ref != nil {
		r.Ref.Params.Compact(longValue)
	}
	for i := range r.Workspaces {
		r.Workspaces[i].Claim = Digest(r.Workspaces[i].Claim)
	}
}

// maxCachedParams is how many bytes of long values the controller keeps of one run.
const maxCachedParams = 8 << 10

// Abridge is for the controller's cache, after Compact. A run with many long parameters keeps only their digests,
// and is read from the API server if a rule needs them.
func (r *Run) Abridge() {
	size := 0
	for _, p := range slices.Concat(r.Params, r.Defaults) {
		if len(p.Value.Text) > longValue {
			size += len(p.Value.Text)
		}
	}
	if r.IsAbridged = size > maxCachedParams; r.IsAbridged {
		r.Params.Compact(longValue)
		r.Defaults.Compact(longValue)
	}
}

// Compact puts its Digest in place of each value that is longer than longest.
func (ps Params) Compact(longest int) {
	for i := range ps {
		ps[i].Name = Digest(ps[i].Name)
		if value := &ps[i].Value; len(value.Text) > longest {
			value.Text, value.Omitted = Digest(value.Text), true
		}
	}
}
