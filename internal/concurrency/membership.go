package concurrency

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/tekton-usher/usher/internal/definition"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
)

// Membership is a run's membership of one group.
type Membership struct {
	Control *Control
	// Hash identifies the group among the control's, and is the value of its label.
	Hash   string
	Values []Value
}

// Value is what a run has for one grouping key.
type Value struct {
	Key     Key
	Text    string
	Missing bool
}

// LacksAKey reports whether the group is that of the runs without some key.
func (s Membership) LacksAKey() bool {
	return slices.ContainsFunc(s.Values, func(v Value) bool { return v.Missing })
}

func (c *Control) membership(r *run.Run, future map[string]string, inherited *definition.Definition) Membership {
	membership := Membership{Control: c, Values: make([]Value, len(c.keys))}
	// Lengths make the encoding unambiguous, whatever the values hold.
	encoded := make([]byte, 0, 256)
	for i, key := range c.keys {
		value, present := lookUp(key, r, future, inherited)
		value = run.Digest(value)
		membership.Values[i] = Value{Key: key, Text: value, Missing: !present}
		encoded = append(append(append(encoded, key.Source...), ' '), key.Name...)
		if present {
			encoded = append(append(strconv.AppendInt(append(encoded, '='), int64(len(value)), 10), ':'), value...)
		}
		encoded = append(encoded, '\n')
	}
	sum := sha256.Sum256(encoded)
	membership.Hash = hex.EncodeToString(sum[:10])
	return membership
}

func lookUp(key Key, r *run.Run, future map[string]string, inherited *definition.Definition) (value string, present bool) {
	switch key.Source {
	case FromLabel:
		value, present = future[key.Name]
	case FromAnnotation:
		if value, present = r.Annotations[key.Name]; !present {
			value, present = inherited.Annotations[key.Name]
		}
	case FromParam:
		if value, present = r.Params.Get(key.Name); !present {
			value, present = r.Defaults.Get(key.Name)
		}
		if !present {
			value, present = inherited.Defaults.Get(key.Name)
		}
	}
	return value, present
}

// Describe shows the values that the group's runs share.
func (s Membership) Describe() string {
	const maxValue = 80
	if s.Values == nil {
		return "group " + display.Printable(s.Hash)
	}
	if len(s.Values) == 0 {
		return "all runs"
	}
	parts := make([]string, len(s.Values))
	for i, v := range s.Values {
		parts[i] = v.Key.Name + "=" + display.Printable(display.Truncate(v.Text, maxValue))
		if v.Missing {
			parts[i] = "no " + v.Key.Name
		}
	}
	return strings.Join(parts, ", ")
}
