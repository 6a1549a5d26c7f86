// Package rule compiles and evaluates the CEL rules of a control, which give a run's requests and its priority.
//
// As in Kubernetes, a rule's cost is estimated when it is compiled, and counted while it runs. That catches mistakes, but bounds
// neither time nor memory. So the work is done in a process of its own, which ends when it takes too much of either: see Isolate.
package rule

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	"k8s.io/utils/lru"
)

const (
	// MaxLength is in characters.
	MaxLength = 4096
	// CostLimit is in CEL's units, of which a million take about a tenth of a second.
	CostLimit = 250_000
	// assumedSize is the length of any list, map or string of a run's in the estimate of a rule's cost.
	assumedSize = 64
)

// Kind is what a rule gives.
type Kind string

// The kinds of rule.
const (
	Requests Kind = "a map of integers or quantity strings, or a list of names and such maps"
	Priority Kind = "an integer"
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	stringMap := cel.MapType(cel.StringType, cel.StringType)
	return cel.NewEnv(
		cel.Variable("labels", stringMap), cel.Variable("annotations", stringMap),
		cel.Variable("params", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("namespaceName", cel.StringType), cel.Variable("namespaceLabels", stringMap),
		cel.Variable("tasks", cel.ListType(cel.MapType(cel.StringType, cel.DynType))), cel.Variable("peak", stringMap),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.ASTValidators(cel.ValidateRegexLiterals()),
		// The first version that counts the cost of these functions. A later one must not change a stored rule unasked.
		ext.Strings(ext.StringsVersion(5)), ext.TwoVarComprehensions(), ext.Lists(ext.ListsVersion(3)), ext.Bindings(ext.BindingsVersion(0)),
	)
})

type cacheKey struct {
	kind   Kind
	source string
}

// compiled has the programs that were used last. The longest rules take half a MiB each.
var compiled = lru.New(16)

func programFor(kind Kind, source string) (cel.Program, error) {
	key := cacheKey{kind, source}
	cached, _ := compiled.Get(key)
	if program, ok := cached.(cel.Program); ok {
		return program, nil
	}
	program, err := compile(kind, source)
	if err == nil {
		compiled.Add(key, program)
	}
	return program, err
}

// compile's error starts with the line and the column of the mistake.
func compile(kind Kind, source string) (cel.Program, error) {
	if n := utf8.RuneCountInString(source); n > MaxLength {
		return nil, fmt.Errorf("it has %d characters, and the limit is %d", n, MaxLength)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, firstOf(issues)
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, firstOf(issues)
	}
	whole := checked.NativeRep().Expr()
	// The checker guesses the items' type where a list function is applied to a parameter.
	isGuess := kind == Requests && checked.OutputType().Kind() == types.ListKind && whole.Kind() != ast.ListKind
	if !isGuess && !kind.mayBe(checked.OutputType()) {
		return nil, errorAt(checked, whole, "it gives %.80s, and must give %s", checked.OutputType(), kind)
	}
	cost, err := env.EstimateCost(checked, sizes{})
	if err != nil {
		return nil, err
	}
	if cost.Max > CostLimit {
		return nil, errorAt(checked, whole, "it can cost %d with lists and strings of length %d, and the limit is %d: use fewer nested loops",
			cost.Max, assumedSize, CostLimit)
	}
	return env.Program(checked, cel.CostLimit(CostLimit))
}

// mayBe is true of dyn, which is the type of whatever comes from params.
func (k Kind) mayBe(t *cel.Type) bool {
	isOneOf := func(t *cel.Type, kinds ...types.Kind) bool {
		return t.Kind() == types.DynKind || slices.Contains(kinds, t.Kind())
	}
	switch {
	case k == Priority:
		return isOneOf(t, types.IntKind)
	case t.Kind() == types.MapKind:
		return isOneOf(t.Parameters()[0], types.StringKind) && isOneOf(t.Parameters()[1], types.IntKind, types.StringKind)
	case t.Kind() == types.ListKind:
		return t.Parameters()[0].Kind() == types.StringKind || k.mayBe(t.Parameters()[0])
	default:
		return isOneOf(t)
	}
}

func firstOf(issues *cel.Issues) error {
	first := issues.Errors()[0]
	if first.Location.Line() < 1 {
		return errors.New(first.Message)
	}
	return fmt.Errorf("line %d, column %d: %s", first.Location.Line(), first.Location.Column()+1, first.Message)
}

func errorAt(rule *cel.Ast, e ast.Expr, format string, args ...any) error {
	at := rule.NativeRep().SourceInfo().GetStartLocation(e.ID())
	return fmt.Errorf("line %d, column %d: %s", max(at.Line(), 1), max(at.Column(), 0)+1, fmt.Sprintf(format, args...))
}

// sizes gives every input the assumedSize.
type sizes struct{}

func (sizes) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

func (sizes) EstimateCallCost(_, _ string, _ *checker.AstNode, _ []checker.AstNode) *checker.CallEstimate {
	return nil
}
