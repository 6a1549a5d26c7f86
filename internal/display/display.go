// Package display makes text fit for a message, an annotation or a terminal.
package display

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable escapes whatever a terminal would act on instead of showing.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(s, "\uFFFD") {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
	}
	return out.String()
}

// Truncate shortens s to at most limit bytes, on a rune boundary, and marks the cut.
func Truncate(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	end := max(limit-len(mark), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// Count is "1 run" or "2 runs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
