// Package apijson has the options under which usher reads and writes JSON as the API server does.
package apijson

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Options allow what the API server's decoder allows. Checking names would also cost an allocation for every object that is skipped.
var Options = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
