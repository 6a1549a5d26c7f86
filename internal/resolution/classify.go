package resolution

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// Class is how likely a failure is to pass.
type Class string

// The classes.
const (
	Transient Class = "Transient"
	// Ambiguous failures read the same whether the origin is down or the file is missing.
	Ambiguous Class = "Ambiguous"
	Permanent Class = "Permanent"
)

// ReasonTimedOut is the reason that Tekton gives one minute after a request was created.
const ReasonTimedOut = "ResolutionTimedOut"

// Pattern is an admin's rule for the failures of one type of resolver.
type Pattern struct {
	Resolver string `json:"resolver"`
	// Match is tried on the resolver's own words, after Tekton's prefix.
	Match *regexp.Regexp `json:"match"`
	Class Class          `json:"class"`
}

// Validate checks a pattern that was read from configuration.
func (p Pattern) Validate() error {
	hasNoClass := p.Class != Transient && p.Class != Ambiguous && p.Class != Permanent
	if p.Resolver == "" || p.Match == nil || hasNoClass {
		return fmt.Errorf("a pattern needs a resolver, a match, and a class of %s, %s or %s", Transient, Ambiguous, Permanent)
	}
	return nil
}

// Classifier sorts failures into classes. Its patterns come before the built-in rules.
type Classifier []Pattern

// Messages embed users' URLs and servers' replies. So every expression here is
// anchored, and a message is taken apart from the outside in: text that someone
// else wrote is stepped over, and never searched.
const quoted = `"(?:[^"\\]|\\.)*"`

var (
	fetchFailed = regexp.MustCompile(`^error getting ` + quoted + ` ` + quoted + `: `)
	storeFailed = regexp.MustCompile(`^error updating resource request ` + quoted + ` with data: `)
	neverStores = regexp.MustCompile(`^(?:etcdserver: request is too large|Request entity too large|` +
		`rpc error: code = ResourceExhausted|admission webhook |\S+ ` + quoted + ` is (?:invalid|forbidden))`)
)

// maxMessage bounds the work on one message. What decides a class comes early.
const maxMessage = 16 << 10

// Classify sorts one failure. What it does not recognise is permanent, as it is without usher.
func (c Classifier) Classify(resolver, reason, message string) Class {
	classify, builtIn := resolvers[resolver]
	message = message[:min(len(message), maxMessage)]
	// Neither says anything about the origin: the request's own resolver has yet to answer.
	if reason == ReasonTimedOut || isFromAnotherResolver(resolver, message) {
		if builtIn {
			return Transient
		}
		return Ambiguous // Nothing may be serving this type.
	}
	if cause, ok := after(storeFailed, message); ok {
		return transientIf(!neverStores.MatchString(cause))
	}
	cause, fetching := after(fetchFailed, message)
	for _, p := range c {
		if p.Resolver == resolver && p.Match.MatchString(cause) {
			return p.Class
		}
	}
	switch {
	case !fetching:
		// Before Tekton v0.60, that is all that a resolver says of a fetch that outlasts its timeout.
		return transientIf(message == context.DeadlineExceeded.Error())
	case builtIn:
		return classify(cause)
	default:
		return classifyCustom(cause)
	}
}

// IsBuiltIn reports whether Tekton ships a resolver of this type.
func IsBuiltIn(resolver string) bool { return resolvers[resolver] != nil }

var resolvers = map[string]func(cause string) Class{
	"http":    classifyHTTP,
	"hub":     classifyHub,
	"git":     classifyGit,
	"bundles": classifyBundle,
	"cluster": classifyAPIServer,
}

// after returns what follows prefix in s, or s itself if it has no such prefix.
func after(prefix *regexp.Regexp, s string) (string, bool) {
	at := prefix.FindStringIndex(s)
	if at == nil {
		return s, false
	}
	return s[at[1]:], true
}

func transientIf(passing bool) Class {
	if passing {
		return Transient
	}
	return Permanent
}

var (
	goRequest = regexp.MustCompile(`^(?:Get|Head|Post) ` + quoted + `: `)
	goNetwork = regexp.MustCompile(`^(?:proxyconnect tcp: |net/http: HTTP/1\.x transport connection broken: )?(?:` +
		`(?:dial|read|write) (?:tcp|udp)[46]?(?: \S+: |: lookup |: i/o timeout)|(?:unexpected )?EOF\b|context (?:deadline exceeded|canceled)|` +
		`net/http: (?:TLS handshake timeout|timeout awaiting|request canceled)|http: server closed idle connection|` +
		`http2: (?:server sent GOAWAY|client connection|timeout awaiting)|stream error: |` + busyStatus + `$)`)
)

// busyStatus is how Go's proxy dialer and the git resolver's API mode report 408, 429 and 5xx.
const busyStatus = `(?:Internal Server Error|Bad Gateway|Service Unavailable|Gateway Timeout|Request Timeout|Too Many Requests)`

func isNetworkFault(cause string) bool {
	cause, _ = after(goRequest, cause)
	return goNetwork.MatchString(cause)
}

var apiServerBusy = regexp.MustCompile(`^(?:etcdserver: |rpc error: code = (?:Unavailable|DeadlineExceeded)|` +
	`Internal error occurred: |conversion webhook for |` +
	`the server is currently unable to handle the request|an error on the server |apiserver is shutting down)`)

func classifyAPIServer(cause string) Class {
	return transientIf(isNetworkFault(cause) || apiServerBusy.MatchString(cause))
}

var (
	readingSecret = regexp.MustCompile(`^error reading API token from secret \S+ in namespace \S+: `)
	httpTransfer  = regexp.MustCompile(`^error (?:fetching URL|reading response body): `)
)

func classifyHTTP(cause string) Class {
	if inner, ok := after(readingSecret, cause); ok {
		return classifyAPIServer(inner)
	}
	if inner, ok := after(httpTransfer, cause); ok {
		return transientIf(isNetworkFault(inner))
	}
	if strings.HasPrefix(cause, "requested URL '") {
		return Ambiguous // Any status but 200.
	}
	return Permanent
}

var (
	severalHubs = regexp.MustCompile(`^failed to (?:fetch resource|resolve version constraint) from any configured hub URL: `)
	hubFetch    = regexp.MustCompile(`^fail to fetch (?:Artifact|Tekton) Hub resource: `)
	hubTransfer = regexp.MustCompile(`^(?:(?:error )?requesting resource from Hub|error reading response body): `)
)

func classifyHub(cause string) Class {
	cause, several := after(severalHubs, cause)
	failures := []string{cause}
	if several {
		failures = strings.Split(cause, "\n")
	}
	class := Permanent
	for _, failure := range failures {
		failure, _ = after(hubFetch, failure)
		if inner, ok := after(hubTransfer, failure); ok && isNetworkFault(inner) {
			return Transient
		}
		if strings.HasPrefix(failure, "requested resource '") {
			class = Ambiguous // Any status but 200.
		}
	}
	return class
}

var (
	gitCommand = regexp.MustCompile(`^(?:error resolving repository: )?git (?:clone|fetch) error: `)
	gitAPI     = regexp.MustCompile(`^couldn't fetch (?:resource content|repository|the commit sha for the ref \S+ in the repo): `)
	// Before Tekton v1.0 the resolver uses go-git, and not the git program.
	goGit     = regexp.MustCompile(`^(?:clone|unexpected fetch) error: (?:unexpected client error: )?`)
	goGitBusy = regexp.MustCompile(`^unexpected requesting ` + quoted + ` status code: (?:408|429|5\d\d)$`)
	// Git puts "remote: " before each line from the server, so its own first complaint starts a line.
	gitComplaint = regexp.MustCompile(`(?m)^(?:fatal|error|ssh|fetch-pack|kex_exchange_identification): .*`)
	gitAccess    = regexp.MustCompile(`^fatal: unable to access '.*': `)
	curlBusy     = regexp.MustCompile(`^(?:The requested URL returned error: (?:408|429|5\d\d)|` +
		`CONNECT tunnel failed, response (?:408|429|5\d\d)|` +
		`Could not resolve (?:host|proxy)|Failed to connect to |Couldn't connect to server|Empty reply from server|(?:Recv|Send) failure: |` +
		`(?:Operation|Connection|Resolving) timed out|Operation too slow|SSL connection timeout|transfer closed with |HTTP/2 stream |` +
		`OpenSSL SSL_(?:connect|read): |GnuTLS recv error|gnutls_handshake\(\) failed: (?:The TLS connection was non-properly|Error in the pu))`)
	gitBusy = regexp.MustCompile(`^(?:error: RPC failed; (?:HTTP (?:408|429|5\d\d)|curl (?:7|18|28|52|55|56|92)\b)|` +
		`error: \d+ bytes of body are still expected|` +
		`fatal: (?:early EOF|[Tt]he remote end hung up unexpectedly|read error: Connection reset|unable to connect to |unable to look up )|` +
		`fetch-pack: unexpected disconnect|kex_exchange_identification: |ssh: (?:connect to host |Could not resolve hostname ))`)
)

func classifyGit(cause string) Class {
	if inner, ok := after(readingSecret, cause); ok {
		return classifyAPIServer(inner)
	}
	if inner, ok := after(gitAPI, cause); ok {
		if inner == "Forbidden" {
			return Ambiguous // GitHub's answer to a spent rate limit, too.
		}
		return transientIf(isNetworkFault(inner))
	}
	if inner, ok := after(goGit, cause); ok {
		return transientIf(isNetworkFault(inner) || goGitBusy.MatchString(inner))
	}
	output, ok := after(gitCommand, cause)
	if !ok {
		return Permanent
	}
	complaint := gitComplaint.FindString(output)
	if inner, ok := after(gitAccess, complaint); ok {
		return transientIf(curlBusy.MatchString(inner))
	}
	return transientIf(gitBusy.MatchString(complaint))
}

var (
	bundleStage = regexp.MustCompile(`^(?:(?:cannot retrieve the oci image|cannot get the oci digest|could not parse image manifest|` +
		`failed to read image layer|could not read image layers|could not read contents of image layer|failed to read tar bundle): )+`)
	// A registry that may be plain HTTP is tried both ways, and both errors are given.
	triedHTTPS    = regexp.MustCompile(`^Get "https://(?:[^"\\]|\\.)*": http: server gave HTTP response to HTTPS client; `)
	registryReply = regexp.MustCompile(`^(?:GET|HEAD|POST) \S+: (?:multiple errors returned: )?`)
	registryBusy  = regexp.MustCompile(`^(?:unexpected status code (?:408|429|5\d\d)\b|(?:TOOMANYREQUESTS|UNAVAILABLE|UNKNOWN): )`)
	// Where a registry answers with an error code, the message leaves out the HTTP status.
	registryFinal = regexp.MustCompile(`^(?:unexpected status code ` +
		`|(?:(?:BLOB|MANIFEST|NAME|TAG|DIGEST|SIZE)_[A-Z_]+|UNAUTHORIZED|DENIED|UNSUPPORTED|NOT_FOUND|FORBIDDEN): )`)
)

func classifyBundle(cause string) Class {
	cause, _ = after(bundleStage, cause)
	cause, _ = after(triedHTTPS, cause)
	switch reply, answered := after(registryReply, cause); {
	case !answered:
		return transientIf(isNetworkFault(cause))
	case registryBusy.MatchString(reply):
		return Transient
	case registryFinal.MatchString(reply):
		return Permanent
	default:
		return Ambiguous
	}
}

// wrapping is the plain words that a Go program puts before an error that it passes on.
var wrapping = regexp.MustCompile(`^(?:[A-Za-z][A-Za-z ]*: )+?(?:Get|Head|Post) ` + quoted + `: `)

func classifyCustom(cause string) Class {
	cause, _ = after(wrapping, cause)
	return transientIf(isNetworkFault(cause))
}
