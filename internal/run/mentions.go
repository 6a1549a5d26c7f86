package run

import (
	"bytes"
	"slices"
	"strings"
)

const (
	hashLength = 10
	// maxMentions bounds what a cached run keeps. One with more counts as mentioning every claim.
	maxMentions = 1000
)

// nameHash is the ten hex digits that Tekton puts after a dash in the names of template claims.
type nameHash [hashLength]byte

// Mentions tells which template claims a manifest may name anywhere: in a pod template, a task's own
// volumes, a parameter or a script. It keeps only what looks like the hashes in such names.
type Mentions struct {
	hashes []nameHash
	all    bool
}

// MentionsIn scans a manifest.
func MentionsIn(manifest []byte) Mentions {
	var m Mentions
	for {
		_, rest, found := bytes.Cut(manifest, []byte("-"))
		if !found || len(rest) < hashLength {
			return m
		}
		manifest = rest
		isOther := func(b byte) bool { return strings.IndexByte("0123456789abcdef", b) < 0 }
		if slices.ContainsFunc(rest[:hashLength], isOther) || slices.Contains(m.hashes, nameHash(rest)) {
			continue
		}
		if len(m.hashes) == maxMentions {
			return Mentions{all: true}
		}
		m.hashes = append(m.hashes, nameHash(rest))
	}
}

// MentionSet is the Mentions of several runs together. The zero value is empty.
type MentionSet struct {
	hashes map[nameHash]bool
	all    bool
}

// Add adds one run's.
func (s *MentionSet) Add(m Mentions) {
	if s.hashes == nil {
		s.hashes = map[nameHash]bool{}
	}
	s.all = s.all || m.all
	for _, hash := range m.hashes {
		s.hashes[hash] = true
	}
}

// Has reports whether the runs may name a template claim. It errs on the side of yes.
func (s *MentionSet) Has(claimName string) bool {
	hashes := MentionsIn([]byte(claimName)).hashes
	hasAllHashes := len(hashes) > 0 && !slices.ContainsFunc(hashes, func(hash nameHash) bool { return !s.hashes[hash] })
	return s.all || hasAllHashes
}
