package rule

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
	"k8s.io/utils/ptr"

	"github.com/tekton-usher/usher/internal/apijson"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/units"
)

// Limits on what one run asks for. They bound the record on the run.
const (
	MaxRequests   = 64
	MaxNameLength = 63
)

// variables is a job's Input as CEL reads it.
type variables struct {
	*Input

	tooLarge      []string
	params, tasks ref.Val
	cost          uint64
}

// ResolveName implements interpreter.Activation.
func (in *variables) ResolveName(name string) (any, bool) {
	if slices.Contains(in.tooLarge, name) {
		return types.WrapErr(errTooLarge(name)), true
	}
	switch name {
	case "labels":
		return in.Labels, true
	case "annotations":
		return in.Annotations, true
	case "params":
		if in.params == nil {
			in.params = in.decodeAll(in.Params)
		}
		return in.params, true
	case "tasks":
		if in.tasks == nil {
			in.tasks = in.decodeTasks()
		}
		return in.tasks, true
	case "peak":
		quantities := make(map[string]string, len(in.Peak))
		for resource, amount := range in.Peak {
			quantities[resource] = amount.String()
		}
		return quantities, true
	case "namespaceName":
		return in.NamespaceName, true
	case "namespaceLabels":
		return in.NamespaceLabels, true
	default:
		return nil, false
	}
}

// Parent implements interpreter.Activation.
func (*variables) Parent() interpreter.Activation { return nil }

func (in *variables) decodeAll(params run.Params) ref.Val {
	values := make(map[ref.Val]ref.Val, len(params))
	for _, p := range params {
		values[types.String(p.Name)] = decode(p)
		in.cost += uint64(1 + len(p.Value.Text)/10)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, values)
}

func (in *variables) decodeTasks() ref.Val {
	tasks := make([]ref.Val, len(in.Tasks))
	for i, task := range in.Tasks {
		tasks[i] = types.NewRefValMap(types.DefaultTypeAdapter, map[ref.Val]ref.Val{
			types.String("name"):   types.String(task.Name),
			types.String("labels"): types.NewStringStringMap(types.DefaultTypeAdapter, task.Labels),
			types.String("params"): in.decodeAll(task.Params),
		})
	}
	return types.NewRefValList(types.DefaultTypeAdapter, tasks)
}

// decode gives an error for a value that is too long, which fails only a rule that reads it.
func decode(p run.Param) ref.Val {
	var (
		items  []string
		fields map[string]string
	)
	switch text := p.Value.Text; {
	case p.Value.Omitted || len(text) > run.MaxParamLength:
		return types.NewErr("parameter %.80q is longer than the %d bytes that a rule can read", p.Name, run.MaxParamLength)
	case !p.Value.Structured:
		return types.String(text)
	case json.Unmarshal([]byte(text), &items, apijson.Options) == nil:
		return types.NewStringList(types.DefaultTypeAdapter, items)
	case json.Unmarshal([]byte(text), &fields, apijson.Options) == nil:
		return types.NewStringStringMap(types.DefaultTypeAdapter, fields)
	default:
		return types.String(text) // Tekton does the same with a list that has more than strings.
	}
}

// carryOut has no bound on its time or its memory.
func (j job) carryOut() (a answer) {
	const maxFailure = 1024
	program, err := programFor(j.Kind, j.Source)
	if err == nil && j.Input != nil {
		a.Result, err = evaluate(program, j.Kind, &variables{Input: j.Input, tooLarge: j.TooLarge})
	}
	if err != nil {
		a.Failure = display.Truncate(err.Error(), maxFailure)
	}
	return a
}

func evaluate(program cel.Program, kind Kind, in *variables) (result Result, _ error) {
	value, details, err := program.Eval(in)
	result.Cost = in.cost + ptr.Deref(details.ActualCost(), 0)
	switch _, isCancelled := errors.AsType[interpreter.EvalCancelledError](err); {
	case isCancelled:
		result.Cost += CostLimit
		err = fmt.Errorf("it costs more than the limit of %d", CostLimit)
	case err != nil:
	case kind == Priority:
		result.Priority, err = asPriority(value)
	default:
		result.Requests = map[string]units.Amount{}
		err = addRequests(result.Requests, value)
	}
	return result, err
}

func asPriority(result ref.Val) (int64, error) {
	priority, ok := result.(types.Int)
	if !ok {
		return 0, fmt.Errorf("it gives a %s, and must give %s", result.Type().TypeName(), Priority)
	}
	return int64(priority), nil
}

// addRequests adds up what a rule gives. A name counts 1, and a list counts as its items.
func addRequests(requests map[string]units.Amount, given ref.Val) error {
	switch given := given.(type) {
	case types.String:
		return addRequest(requests, given, types.IntOne)
	case traits.Mapper:
		for keys := given.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			if err := addRequest(requests, key, given.Get(key)); err != nil {
				return err
			}
		}
	case traits.Lister:
		for items := given.Iterator(); items.HasNext() == types.True; {
			if err := addRequests(requests, items.Next()); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("it gives a %s, and must give %s", given.Type().TypeName(), Requests)
	}
	return nil
}

func addRequest(requests map[string]units.Amount, key, value ref.Val) error {
	name, ok := key.(types.String)
	if !ok {
		return fmt.Errorf("it names a resource with a %s, and not a string", key.Type().TypeName())
	}
	amount, err := amountOf(value)
	if err != nil {
		return fmt.Errorf("its request for %.80q %w", name, err)
	}
	// No capacity has such a name.
	if name != "" && len(name) <= MaxNameLength {
		requests[string(name)] = requests[string(name)].Plus(amount)
	}
	if len(requests) > MaxRequests {
		return fmt.Errorf("it asks for more resources than the limit of %d", MaxRequests)
	}
	return nil
}

func amountOf(value ref.Val) (units.Amount, error) {
	switch value := value.(type) {
	case types.Int:
		return units.ParseAmount(strconv.FormatInt(int64(value), 10))
	case types.String:
		return units.ParseAmount(string(value))
	default:
		return 0, fmt.Errorf("is a %s, and must be an integer or a quantity string", value.Type().TypeName())
	}
}
