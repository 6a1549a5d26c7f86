package resolution

import "regexp"

// credentials are the places in a resolver's message that can hold one, with what is kept of each.
var credentials = []struct {
	where *regexp.Regexp
	kept  string
}{
	// Gitea's client appends the request, in some versions with its headers, and the server's reply.
	{regexp.MustCompile(`(?s)\nRequest: '.*`), ""},
	// A password that is not escaped can have a slash.
	{regexp.MustCompile(`://(?:[^/\s:]*:\S*|[^/\s]*)@`), "://***@"},
	{regexp.MustCompile(`(://[^\s?]*\?)[^\s'"]+`), "$1***"},
	{regexp.MustCompile(`(?i)\b(authorization|private-token|x-api-key|cookie)"?[:=].*`), "$1: ***"},
	{regexp.MustCompile(`\b(Bearer|Basic) [\w+/=.~-]{8,}`), "$1 ***"},
}

// Redact returns a resolver's message without URLs' users, passwords and queries, and without headers that authenticate.
func Redact(message string) string {
	for _, c := range credentials {
		message = c.where.ReplaceAllString(message, c.kept)
	}
	return message
}
