package rule

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// CEL counts a call's cost once it has returned. By then one replace or join may have taken gigabytes, so these check first.

const maxBuiltString = 64 << 10

func boundedStrings() []cel.EnvOption {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	return []cel.EnvOption{
		cel.Function("replace",
			cel.MemberOverload("string_replace_string_string", []*cel.Type{text, text, text}, text, cel.FunctionBinding(replace)),
			cel.MemberOverload("string_replace_string_string_int", []*cel.Type{text, text, text, cel.IntType}, text, cel.FunctionBinding(replace))),
		cel.Function("join",
			cel.MemberOverload("list_join", []*cel.Type{texts}, text, cel.FunctionBinding(join)),
			cel.MemberOverload("list_join_string", []*cel.Type{texts, text}, text, cel.FunctionBinding(join))),
	}
}

func tooLong() ref.Val {
	return types.NewErr("it builds a string of more than %d KiB", maxBuiltString>>10)
}

// textOf is for arguments whose types CEL has checked.
func textOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func replace(args ...ref.Val) ref.Val {
	text, old, replacement := textOf(args[0]), textOf(args[1]), textOf(args[2])
	times := strings.Count(text, old)
	if most, given := args[len(args)-1].(types.Int); given && most >= 0 {
		times = min(times, int(most))
	}
	if len(text)+times*(len(replacement)-len(old)) > maxBuiltString {
		return tooLong()
	}
	return types.String(strings.Replace(text, old, replacement, times))
}

func join(args ...ref.Val) ref.Val {
	list, ok := args[0].(traits.Lister)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	var parts []string
	separator, length := textOf(args[len(args)-1]), 0
	for items := list.Iterator(); items.HasNext() == types.True; {
		part, ok := items.Next().(types.String)
		if !ok {
			return types.NewErr("join needs a list of strings")
		}
		parts, length = append(parts, string(part)), length+len(part)+len(separator)
		if length > maxBuiltString {
			return tooLong()
		}
	}
	return types.String(strings.Join(parts, separator))
}
