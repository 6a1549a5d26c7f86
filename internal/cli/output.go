package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/config"
	"github.com/tekton-usher/usher/internal/display"
)

type format string

const (
	asText format = "text"
	asJSON format = "json"
	asYAML format = "yaml"
)

func (f *format) addFlag(cmd *cobra.Command) {
	config.ChoiceP(cmd.Flags(), f, "output", "o", "output format", asText, asJSON, asYAML)
}

// write prints value as JSON or YAML.
func (f format) write(w io.Writer, value any) error {
	data, err := json.Marshal(value, apijson.Options, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	encoded := escapeInvisible(data) + "\n"
	switch {
	case f == asYAML && bytes.ContainsFunc(data, rawInYAML):
		// JSON is YAML too.
		encoded = escape(data, func(r rune) bool { return rawInYAML(r) || isControl(r) }) + "\n"
	case f == asYAML:
		if data, err = yaml.JSONToYAML([]byte(escape(data, isControl))); err != nil {
			return err
		}
		encoded = string(data)
	}
	_, err = io.WriteString(w, encoded)
	return err
}

// escapeInvisible escapes what JSON allows raw and terminals act on, such as C1 controls and bidirectional overrides.
func escapeInvisible(data []byte) string {
	return escape(data, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
}

// isControl is what a YAML parser refuses raw. Its emitter escapes these again.
func isControl(r rune) bool { return r != '\n' && unicode.IsControl(r) }

// rawInYAML is what the YAML library would print as it is, or refuse.
func rawInYAML(r rune) bool { return unicode.Is(unicode.Bidi_Control, r) || r == 0xfffe || r == 0xffff }

func escape(data []byte, needs func(rune) bool) string {
	var out strings.Builder
	for _, r := range string(data) {
		if !needs(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// screen writes lines of text. Everything in them is made printable here, so no caller can forget to.
type screen struct {
	out    io.Writer
	colour bool
	// width is 0 unless out is a terminal.
	width int
}

func newScreen(out io.Writer) screen {
	s := screen{out: out, colour: isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
	if file, isFile := out.(*os.File); isFile {
		s.width, _, _ = term.GetSize(int(file.Fd()))
	}
	return s
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (s screen) linef(style style, format string, args ...any) {
	line := display.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " "))
	if s.colour && style != plain {
		line = "\x1b[" + string(style) + "m" + line + "\x1b[0m"
	}
	fmt.Fprintln(s.out, line)
}

// wrapped breaks a long text between its words, and indents the further lines as far as the prefix. Only a terminal has a width.
func (s screen) wrapped(style style, prefix, text string) {
	const narrowest = 30
	if s.width-len(prefix) < narrowest {
		s.linef(style, "%s%s", prefix, text)
		return
	}
	for line := range strings.Lines(wordwrap.WrapString(display.Printable(text),
		uint(s.width-len(prefix)))) {
		s.linef(style, "%s%s", prefix, strings.TrimSuffix(line, "\n"))
		prefix = strings.Repeat(" ", len(prefix))
	}
}

func (s screen) blank() { fmt.Fprintln(s.out) }

func (s screen) table(indent string, rows [][]string) { s.lines(aligned(indent, rows)) }

func (s screen) lines(lines []string) {
	for _, line := range lines {
		s.linef(plain, "%s", line)
	}
}

// fits is true of any lines, unless the screen is a terminal.
func (s screen) fits(lines []string) bool {
	return s.width == 0 || !slices.ContainsFunc(lines, func(line string) bool { return utf8.RuneCountInString(line) > s.width })
}

// aligned sets rows out as kubectl does.
func aligned(indent string, rows [][]string) (lines []string) {
	const padding = 3
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, padding, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, strings.Join(mapped(row, display.Printable), "\t"))
	}
	_ = columns.Flush() // A strings.Builder takes everything.
	for line := range strings.Lines(text.String()) {
		lines = append(lines, indent+strings.TrimRight(line, " \n"))
	}
	return lines
}
