package run

import (
	"bytes"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/api/v1alpha1"
)

// MaxListLength bounds each list that usher reads. An entry of three bytes, {}, takes forty or more in memory.
const MaxListLength = 10_000

// list is a JSON array of which only the first MaxListLength entries are kept.
type list[T any] struct {
	items  []T
	length int
}

func (l *list[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*l = list[T]{}
	if dec.PeekKind() != '[' {
		return json.UnmarshalDecode(dec, &l.items) // Null, or an error that says what was expected.
	}
	_, err := dec.ReadToken()
	for err == nil && dec.PeekKind() != ']' {
		if l.length++; l.length > MaxListLength {
			err = dec.SkipValue()
			continue
		}
		var zero T
		l.items = append(l.items, zero)
		err = json.UnmarshalDecode(dec, &l.items[len(l.items)-1])
	}
	if err == nil {
		_, err = dec.ReadToken()
	}
	return err
}

func (l *list[T]) excess(name string) error {
	if l.length <= MaxListLength {
		return nil
	}
	return fmt.Errorf("there are %d entries in %s, and the limit is %d", l.length, name, MaxListLength)
}

// timestamp is parsed as Kubernetes parses one. The JSON library's own is stricter, and a run that usher cannot read is not held.
type timestamp struct{ time.Time }

func (t *timestamp) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var text *string
	err := json.UnmarshalDecode(dec, &text)
	if t.Time = (time.Time{}); err == nil && text != nil {
		t.Time, err = time.Parse(time.RFC3339, *text)
	}
	return err
}

// bulk is a large part of a manifest that usher does not read. The decoder
// checks a whole value faster than it skips an unknown one token by token.
type bulk struct{}

func (*bulk) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	_, err := dec.ReadValue()
	return err
}

// hasEntries is true of a list or an object that has an entry.
func hasEntries(value jsontext.Value) bool {
	return value.Kind() != 'n' && len(bytes.Trim(value, "[]{} \t\r\n")) > 0
}

// arrivalOwner is true of managedFields in which some client owns the arrival annotation. What a webhook adds has no owner.
type arrivalOwner bool

func (o *arrivalOwner) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	*o = arrivalOwner(bytes.Contains(value, []byte(`"f:`+v1alpha1.AnnotationArrived+`"`)))
	return err
}

// duration is 0 where it cannot be read, which is Tekton's to report.
type duration time.Duration

func (d *duration) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	parsed, _ := time.ParseDuration(string(bytes.Trim(value, `"`)))
	*d = duration(parsed)
	return err
}

// shortest leaves out 0, which is no timeout.
func shortest(timeouts ...duration) (least time.Duration) {
	for _, timeout := range timeouts {
		if timeout > 0 && (least == 0 || time.Duration(timeout) < least) {
			least = time.Duration(timeout)
		}
	}
	return least
}
