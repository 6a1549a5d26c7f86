package run

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tektoncd/pipeline/pkg/substitution"
)

// Param is a parameter and its value.
type Param struct {
	Name  string `json:"name"`
	Value Value  `json:"value"`
}

// Params are the parameters of a run or a reference.
type Params []Param

// Value is a parameter's value.
type Value struct {
	// Text is a string as it stands. An array or an object is canonical JSON.
	Text       string
	Structured bool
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

// Substitute replaces references such as $(params.x) in s, as Tekton does in a claimName.
func (ps Params) Substitute(s string) string {
	if !strings.Contains(s, "$(") {
		return s
	}
	return substitution.ApplyReplacements(s, ps.Variables().Strings)
}

// Variables are what may stand in $(...), by type.
type Variables struct {
	Strings map[string]string
	Arrays  map[string][]string
	Objects map[string]map[string]string
}

// Variables lists every spelling by which Tekton lets a run refer to its parameters.
func (ps Params) Variables() Variables {
	vars := Variables{Strings: map[string]string{}, Arrays: map[string][]string{}, Objects: map[string]map[string]string{}}
	for _, p := range ps {
		var (
			items  []string
			fields map[string]string
		)
		isArray := p.Value.Structured && json.Unmarshal([]byte(p.Value.Text), &items) == nil
		isObject := p.Value.Structured && json.Unmarshal([]byte(p.Value.Text), &fields) == nil
		for _, name := range []string{"params." + p.Name, fmt.Sprintf("params[%q]", p.Name), "params['" + p.Name + "']"} {
			switch {
			case isArray:
				vars.Arrays[name] = items
				for i, item := range items {
					vars.Strings[fmt.Sprintf("%s[%d]", name, i)] = item
				}
			case isObject:
				vars.Objects[name] = fields
			default:
				vars.Strings[name] = p.Value.Text
			}
		}
		for key, field := range fields {
			vars.Strings["params."+p.Name+"."+key] = field
		}
	}
	return vars
}

// longValue is the length beyond which a value is kept only as a digest.
const longValue = 512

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
		if len(value) > longValue && !IsStampAnnotation(key) {
			r.Annotations[key] = Digest(value)
		}
	}
	for _, params := range []Params{r.Params, r.Defaults} {
		for i := range params {
			params[i].Value.Text = Digest(params[i].Value.Text)
		}
	}
}
