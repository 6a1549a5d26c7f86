package explain

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/concurrency"
	"github.com/tekton-usher/usher/internal/run"
)

// subject is a run, or the TaskRun that Tekton will make for a pipeline's task.
type subject struct {
	*run.Run
	doubts

	facts concurrency.Facts
	// lacksDefinition is true if a Pipeline or Task that is not in the input may give it more defaults, or labels to group by.
	lacksDefinition bool
	// label starts each note and warning about a task.
	label string
}

// indexFor leaves out the controls that may or may not select the subject, and lists those.
func (e *explainer) indexFor(s subject) (*concurrency.Index, []Miss) {
	if (!s.hasPlaceholders && !s.lacksLabels) || !concurrency.Governable(s.Run, s.facts) {
		return e.index, nil
	}
	var (
		future  = concurrency.FutureLabels(s.Run, s.facts)
		mayJoin []Miss
		certain []*concurrency.Control
	)
	for _, c := range e.controlsFor(s.Namespace) {
		key := ""
		if c.Kind == s.Kind && c.SelectsNamespace(s.facts.NamespaceLabels) {
			key = s.labelInDoubt(c, future)
		}
		if key == "" {
			certain = append(certain, c)
			continue
		}
		e.matched.Insert(c)
		doubt := "label " + key + " is not known yet"
		if _, hasLabel := future[key]; key == s.optionalLabel {
			doubt = "the run has label " + key + " only if its commit is from a pull request"
		} else if !hasLabel {
			doubt = "a definition that is not in the input may have label " + key
		}
		mayJoin = append(mayJoin, Miss{Control: c.String(), Why: fmt.Sprintf("it needs %s, and %s", c.Selector(), doubt)})
		e.size.addLine(c.Name, c.Selector(), key)
	}
	if len(mayJoin) == 0 {
		return e.index, nil
	}
	return concurrency.NewIndex(certain...), mayJoin
}

// undecided lists the controls under which the subject's group depends on a remote definition that is not in the input.
func (e *explainer) undecided(s subject, assignment concurrency.Assignment) (mayJoin []Miss) {
	for _, membership := range assignment.Undecided {
		c := membership.Control
		e.matched.Insert(c)
		why := fmt.Sprintf("that depends on the remote %s, so usher holds the run until it is fetched", definitionKind(s.Run))
		mayJoin = append(mayJoin, Miss{Control: c.String(), Why: why})
		e.size.addLine(c.Name, why)
	}
	return mayJoin
}

func definitionKind(r *run.Run) string { return strings.TrimSuffix(string(r.Kind), "Run") }

// join describes the groups of the subject. What there is to say about them goes to out.
func (e *explainer) join(out *Run, s subject, assignment concurrency.Assignment) (groups []Group) {
	for _, membership := range assignment.Memberships {
		c := membership.Control
		e.matched.Insert(c)
		group := Group{
			Control: c.String(), Selector: c.Selector(), Key: membership.Describe(), Hash: membership.Hash,
			Strategy: c.Strategy, Limit: c.Limit, Mode: c.Mode, Slots: c.Slots, SlotPer: c.SlotPer(), Lend: c.Lends, Pause: c.PauseAt(e.Now),
		}
		for _, value := range membership.Values {
			e.checkKey(out, s, c, value)
			if s.isUnknown(value.Text) {
				group.Hash = unknown
			}
		}
		e.demand(out, &group, s, c)
		groups = append(groups, group)
		if e.size.addLine(group.Control, group.Selector, group.Key); e.size.isPastLimit() {
			break
		}
	}
	return groups
}

func (e *explainer) checkKey(out *Run, s subject, c *concurrency.Control, value concurrency.Value) {
	groupsBy := fmt.Sprintf("%s%s groups by %s", s.label, c, value.Key)
	switch {
	case value.Missing && s.lacksDefinition:
		e.note(out, groupsBy+", which this run lacks unless the definition that is not in the input has it")
	case value.Missing:
		e.warn(out, groupsBy+", which this run lacks: it shares a group with every other run that lacks it")
	case value.Key.Source == concurrency.FromParam && s.isStructured(value.Key.Name):
		e.note(out, groupsBy+", which is a list or an object. The whole value is the key, so [a, b] shares no group with [a] or [b, a]. "+
			"To lock each entry, use capacity and requests")
	}
}

func (s subject) isStructured(name string) bool {
	all := slices.Concat(s.Params, s.Defaults)
	if d := s.facts.Definition.Definition; d != nil {
		all = append(all, d.Defaults...)
	}
	i := slices.IndexFunc(all, func(p run.Param) bool { return p.Name == name })
	return i >= 0 && all[i].Value.Structured
}

// misses counts the controls that neither the run nor any of its tasks joins, and says why unless there are too many.
func (e *explainer) misses(out *Run, s subject) {
	joined := sets.New[string]()
	add := func(groups []Group, mayJoin []Miss) {
		for _, g := range groups {
			joined.Insert(g.Control)
		}
		for _, m := range mayJoin {
			joined.Insert(m.Control)
		}
	}
	add(out.Groups, out.MayJoin)
	for _, task := range out.Tasks {
		add(task.Groups, task.MayJoin)
	}
	controls := e.controlsFor(s.Namespace)
	if out.MissCount = len(controls) - joined.Len(); out.MissCount > e.maxMisses {
		return
	}
	future := concurrency.FutureLabels(s.Run, s.facts)
	for _, c := range controls {
		if e.size.isPastLimit() {
			return
		}
		if joined.Has(c.String()) {
			continue
		}
		miss := Miss{Control: c.String(), Why: c.WhyNot(s.Run, s.facts, future)}
		if c.Kind == run.TaskRun && s.Kind == run.PipelineRun && !s.IsChild() {
			miss.Why = "it governs TaskRuns, and selects none of this run's tasks"
			if why := out.taskMisses[c]; why != "" {
				miss.Why += ". For " + why
			}
		}
		out.Misses = append(out.Misses, miss)
		e.size.addLine(miss.Control, miss.Why)
	}
}

// checkReruns notes the other ways to start this run that would take it out of a group.
func (e *explainer) checkReruns(out *Run, s subject, by *creator, assignment concurrency.Assignment) {
	for _, membership := range assignment.Memberships {
		c := membership.Control
		if s.Kind == run.PipelineRun && s.Ref == nil && c.UsesPipelineName() {
			e.note(out, fmt.Sprintf("%s goes by %s, which an inline pipeline takes from its run's name. "+
				"A rerun from the Dashboard has another name, and gets past it: use a label of your own", c, v1alpha1.LabelPipeline))
		}
		if by == nil || by.event == "" || c.Cancels() {
			continue
		}
		if strings.Contains(c.Selector(), pacEventType) {
			e.note(out, fmt.Sprintf("%s selects by %s, which is retest-comment for /retest, and incoming for an incoming webhook", c, pacEventType))
		}
		if by.event == eventPush && slices.Contains(c.Keys(), concurrency.Key{Source: concurrency.FromAnnotation, Name: pacBranch}) {
			e.warn(out, fmt.Sprintf("%s groups by %s, which lacks refs/heads/ in a Re-run or a /retest, so those get past it. "+
				`Group by an annotation of your own that is "{{ target_branch }}"`, c, pacBranch))
		}
	}
}
