package resolution

import (
	"regexp"
	"strings"
)

const (
	busyCode = `(?:408|429|5\d\d)\b`
	// finalCode is tried after busyCode.
	finalCode = `[34]\d\d\b`
	// busyText is how Go's proxy dialer and most forges' clients report a busyCode.
	busyText = `(?:Internal Server Error|Bad Gateway|Service Unavailable|Gateway Timeout|Request Timeout|Too Many Requests)$`
)

var (
	goRequest = regexp.MustCompile(`^(?:Get|Head|Post) ` + quoted + `: `)
	goLayer   = regexp.MustCompile(`^(?:proxyconnect tcp: |net/http: HTTP/1\.x transport connection broken: )`)
	goWording = newWording(
		`dial tcp[46]?: lookup `,
		`(?:dial|read|write) (?:tcp|udp)[46]?(?: \S+: |: i/o timeout)|(?:unexpected )?EOF\b|context (?:deadline exceeded|canceled)|`+
			`net/http: (?:TLS handshake timeout|timeout awaiting|request canceled)|http: server closed idle connection|`+
			`http2: (?:server sent GOAWAY|client connection|timeout awaiting)|stream error: |`+busyText,
		`x509: |tls: (?:failed to verify|first record does not look)|http: (?:server gave HTTP response|no Host)|`+
			`remote error: tls: (?:bad certificate|certificate|unknown certificate|handshake failure|protocol version)|`+
			`unsupported protocol scheme|dial tcp: address |stopped after \d+ redirects|parse "|net/http: invalid header|`+
			`Proxy Authentication Required$|Forbidden$`)
)

// diagnoseGo is for an error that can only have come from Go's HTTP client.
func diagnoseGo(cause string) diagnosis {
	cause, _ = after(goRequest, cause)
	cause, _ = after(goLayer, cause)
	return goWording.diagnose(cause)
}

// diagnoseOther is for an error that may have come from anywhere.
func diagnoseOther(cause string) diagnosis {
	if found := diagnoseGo(cause); found != ambiguous || goRequest.MatchString(cause) {
		return found
	}
	return permanent
}

var apiServerBusy = regexp.MustCompile(`^(?:etcdserver: |rpc error: code = (?:Unavailable|DeadlineExceeded)|` +
	`Internal error occurred: |conversion webhook for |(?:unexpected|stream) error when reading response body|` +
	`the server is currently unable to handle the request|an error on the server |apiserver is shutting down)`)

func diagnoseAPIServer(cause string) diagnosis {
	if apiServerBusy.MatchString(cause) {
		return transient
	}
	return diagnoseOther(cause)
}

var (
	readingSecret = regexp.MustCompile(`^error reading API token from secret \S+ in namespace \S+: `)
	noSecret      = regexp.MustCompile(`^cannot get API token, secret (?:\S+ not found|not accessible) in namespace `)
)

func diagnoseToken(cause string) diagnosis {
	if inner, ok := after(readingSecret, cause); ok {
		return diagnoseAPIServer(inner)
	}
	if noSecret.MatchString(cause) {
		return missingSecret
	}
	return permanent
}

var httpTransfer = regexp.MustCompile(`^error (?:fetching URL|reading response body): `)

func diagnoseHTTP(cause string) diagnosis {
	if inner, ok := after(httpTransfer, cause); ok {
		return diagnoseGo(inner)
	}
	if strings.HasPrefix(cause, "requested URL '") {
		return ambiguous // Any status but 200.
	}
	return diagnoseToken(cause)
}

var (
	severalHubs = regexp.MustCompile(`^failed to (?:fetch resource|resolve version constraint) from any configured hub URL: `)
	hubFetch    = regexp.MustCompile(`^fail to fetch (?:Artifact|Tekton) Hub resource: `)
	hubTransfer = regexp.MustCompile(`^(?:(?:error )?requesting resource from Hub|error reading response body): `)
	// The first is any status but 200, and the second an answer that stops short or a proxy's page.
	hubAnswer = regexp.MustCompile(`^(?:requested resource '|error unmarshalling json response: )`)
)

// diagnoseHub takes the most hopeful of several hubs' failures.
func diagnoseHub(cause string) diagnosis {
	cause, several := after(severalHubs, cause)
	failures := []string{cause}
	if several {
		failures = strings.Split(cause, "\n")
	}
	best := permanent
	for _, failure := range failures {
		failure, _ = after(hubFetch, failure)
		found := permanent
		if inner, ok := after(hubTransfer, failure); ok {
			found = diagnoseGo(inner)
		} else if hubAnswer.MatchString(failure) {
			found = ambiguous
		}
		if best == permanent || found == transient {
			best = found
		}
	}
	return best
}

var (
	bundleStage = regexp.MustCompile(`^(?:(?:cannot retrieve the oci image|cannot get the oci digest|could not parse image manifest|` +
		`failed to read image layer|could not read image layers|could not read contents of image layer|failed to read tar bundle): )+`)
	// A registry that may be plain HTTP is tried both ways, and both errors are given.
	triedHTTPS    = regexp.MustCompile(`^Get "https://(?:[^"\\]|\\.)*": http: server gave HTTP response to HTTPS client; `)
	registryReply = regexp.MustCompile(`^(?:GET|HEAD|POST) \S+: (?:multiple errors returned: )?`)
	registryBusy  = regexp.MustCompile(`^(?:unexpected status code ` + busyCode + `|(?:TOOMANYREQUESTS|UNAVAILABLE|UNKNOWN): )`)
	// Where a registry answers with an error code, the message leaves out the HTTP status.
	registryFinal = regexp.MustCompile(`^(?:unexpected status code ` +
		`|(?:(?:BLOB|MANIFEST|NAME|TAG|DIGEST|SIZE)_[A-Z_]+|UNAUTHORIZED|DENIED|UNSUPPORTED|NOT_FOUND|FORBIDDEN): )`)
	badBundle = regexp.MustCompile(`^(?:\S+ is an unparseable image reference|error getting credentials|unsupported MediaType)`)
)

func diagnoseBundle(cause string) diagnosis {
	if strings.HasPrefix(cause, "resolved resource validation error: resolved data is not of a supported type") {
		return ambiguous // The resolver drops the error of a layer that it cannot download, and goes on with no data.
	}
	cause, isFetching := after(bundleStage, cause)
	cause, _ = after(triedHTTPS, cause)
	switch reply, answered := after(registryReply, cause); {
	case !isFetching && !answered:
		return diagnoseAPIServer(cause)
	case !answered && !badBundle.MatchString(cause):
		return diagnoseGo(cause)
	case registryBusy.MatchString(reply):
		return transient
	case !answered, registryFinal.MatchString(reply):
		return permanent
	default:
		return ambiguous
	}
}

// wrapping is the plain words that a Go program puts before an error that it passes on.
var wrapping = regexp.MustCompile(`^(?:[A-Za-z][A-Za-z ]*: )+?(?:Get|Head|Post) ` + quoted + `: `)

func diagnoseCustom(cause string) diagnosis {
	if inner, ok := after(wrapping, cause); ok {
		return diagnoseGo(inner)
	}
	return diagnoseOther(cause)
}
