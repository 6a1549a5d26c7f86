package resolution

import (
	"context"
	"fmt"
	"regexp"
)

// Class is how likely a failure is to pass.
type Class string

// The classes.
const (
	Transient Class = "Transient"
	// Ambiguous failures read the same whether the origin is down or the reference is wrong.
	Ambiguous Class = "Ambiguous"
	Permanent Class = "Permanent"
)

// Symptom marks the failures whose budget has a rule of its own.
type Symptom string

// The symptoms.
const (
	// Timeout may be an origin that hangs, or a fetch that always takes too long.
	Timeout Symptom = "Timeout"
	// UnknownHost may be an outage of DNS, or a mistyped name.
	UnknownHost Symptom = "UnknownHost"
	// MissingSecret passes within moments, or not at all.
	MissingSecret Symptom = "MissingSecret"
)

type diagnosis struct {
	class   Class
	symptom Symptom
}

var (
	transient     = diagnosis{class: Transient}
	ambiguous     = diagnosis{class: Ambiguous}
	permanent     = diagnosis{class: Permanent}
	timedOut      = diagnosis{Transient, Timeout}
	unknownHost   = diagnosis{Ambiguous, UnknownHost}
	missingSecret = diagnosis{Ambiguous, MissingSecret}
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

// Messages embed users' URLs and servers' replies. So every expression that classifies is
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

// Classify sorts one failure. One in talking to the origin is permanent only if it is known to be. Any other is, as it is without usher.
func (c Classifier) Classify(resolver, reason, message string) Class {
	return c.diagnose(resolver, reason, message).class
}

func (c Classifier) diagnose(resolver, reason, message string) diagnosis {
	diagnose, builtIn := resolvers[resolver]
	message = message[:min(len(message), maxMessage)]
	// Neither says anything about the origin: the request's own resolver has yet to answer.
	switch isUnanswered := reason == ReasonTimedOut || isFromAnotherResolver(resolver, message); {
	case isUnanswered && !builtIn:
		return ambiguous // Nothing may be serving this type.
	case reason == ReasonTimedOut:
		return timedOut
	case isUnanswered:
		return transient
	}
	if cause, ok := after(storeFailed, message); ok {
		return transientIf(!neverStores.MatchString(cause))
	}
	cause, fetching := after(fetchFailed, message)
	for _, p := range c {
		if p.Resolver == resolver && p.Match.MatchString(cause) {
			return diagnosis{class: p.Class}
		}
	}
	switch {
	case cause == context.DeadlineExceeded.Error():
		return timedOut // Before Tekton v0.60, that is all that a resolver says of a fetch that outlasts its timeout.
	case !fetching:
		return permanent
	case builtIn:
		return diagnose(cause)
	default:
		return diagnoseCustom(cause)
	}
}

// IsBuiltIn reports whether Tekton ships a resolver of this type.
func IsBuiltIn(resolver string) bool { return resolvers[resolver] != nil }

var resolvers = map[string]func(cause string) diagnosis{
	"http":    diagnoseHTTP,
	"hub":     diagnoseHub,
	"git":     diagnoseGit,
	"bundles": diagnoseBundle,
	"cluster": diagnoseAPIServer,
}

// after returns what follows prefix in s, or s itself if it has no such prefix.
func after(prefix *regexp.Regexp, s string) (string, bool) {
	at := prefix.FindStringIndex(s)
	if at == nil {
		return s, false
	}
	return s[at[1]:], true
}

func transientIf(passing bool) diagnosis {
	if passing {
		return transient
	}
	return permanent
}

// wording is what one program is known to say when it cannot get something from an origin.
type wording struct{ unknownHost, transient, permanent *regexp.Regexp }

func newWording(unknownHost, transient, permanent string) wording {
	anchored := func(alternatives string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + alternatives + `)`) }
	return wording{anchored(unknownHost), anchored(transient), anchored(permanent)}
}

func (w wording) diagnose(cause string) diagnosis {
	switch {
	case w.unknownHost.MatchString(cause):
		return unknownHost
	case w.transient.MatchString(cause):
		return transient
	case w.permanent.MatchString(cause):
		return permanent
	default:
		return ambiguous
	}
}
