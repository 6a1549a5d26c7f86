package manifest

import (
	"bytes"
	"regexp"
)

// Text that was copied from a web page or a chat often has these where YAML needs a space.
var (
	oddIndent = regexp.MustCompile("^(?: |- )*[\t\u00a0]|^[ \\w./-]+:\u00a0")
	// oddKey is a key, in the converted JSON, that YAML has taken a no-break space to be part of.
	oddKey = regexp.MustCompile("[{,]\"\u00a0[^\"]*\":")
)

// oddSpace names the first tab or no-break space that stands for a space, from some line on. It is nil if there is none.
func (d *document) oddSpace(from int) error {
	number := d.line - 1
	for line := range bytes.Lines(d.source) {
		if number++; number < from || !oddIndent.Match(line) {
			continue
		}
		name := "a no-break space (U+00A0)"
		if bytes.HasSuffix(oddIndent.Find(line), []byte("\t")) {
			name = "a tab"
		}
		return &Error{d.file, number, "invalid YAML: this line has " + name + " where YAML needs plain spaces"}
	}
	return nil
}
