package explain

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/cli/manifest"
)

// Limits on the objects that are explained. With those of package manifest, they keep the command within 1 GiB.
const (
	// maxObjectBytes is the API server's own limit on a request.
	maxObjectBytes  = 3 << 20
	maxObjectDepth  = 100
	maxObjectValues = 200_000
	maxValues       = 4_000_000
	// maxCreatedBytes is needed since each run gets its own copy of what is inlined, for each event.
	maxCreatedBytes = 64 << 20
	// maxReportBytes is needed since every run is set against every control, and against every task of its Pipeline.
	maxReportBytes = 64 << 20
	lineBytes      = 100
)

// checkSize counts an object towards the limits, before it is decoded.
func (in *input) checkSize(o manifest.Object) error {
	if len(o.JSON) > maxObjectBytes {
		return o.Errorf("", "the %s is larger than the API server's limit of %d MiB", o.Kind, maxObjectBytes>>20)
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(o.JSON), apijson.Options)
	for values := 0; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil //nolint:nilerr // The end: it was read as JSON before.
		}
		if token.Kind() == ']' || token.Kind() == '}' {
			continue
		}
		values++
		in.values++
		switch {
		case decoder.StackDepth() > maxObjectDepth:
			return o.Errorf("", "the %s is nested deeper than the limit of %d levels", o.Kind, maxObjectDepth)
		case values > maxObjectValues:
			return o.Errorf("", "the %s has more keys and values than the limit of %d", o.Kind, maxObjectValues)
		case in.values > maxValues:
			return o.Errorf("", "the input has more keys and values than the limit of %d: explain fewer files at a time", maxValues)
		}
	}
}

// countCreated counts bytes that are added to the input on behalf of a run.
func (in *input) countCreated(o manifest.Object, size int) error {
	if in.createdBytes += size; in.createdBytes > maxCreatedBytes {
		return o.Errorf("", "the runs as they are created are larger than the limit of %d MiB: explain fewer files at a time",
			maxCreatedBytes>>20)
	}
	return nil
}

// reportSize is an estimate of the report's bytes.
type reportSize int

var errReportTooLarge = fmt.Errorf("the report would be larger than the limit of %d MiB: explain fewer runs or controls at a time",
	maxReportBytes>>20)

// addLine counts one line, as large as any format would write it.
func (s *reportSize) addLine(texts ...string) {
	*s += lineBytes
	for _, text := range texts {
		*s += reportSize(len(strconv.QuoteToASCII(text)))
	}
}

func (s reportSize) isPastLimit() bool { return s > maxReportBytes }
