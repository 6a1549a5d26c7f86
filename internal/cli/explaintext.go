package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tekton-usher/usher/api/v1alpha1"
	"github.com/tekton-usher/usher/internal/cli/explain"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/scheduler"
)

// Without --verbose, each of more runs than maxFullRuns gets one line, and a list is cut after maxListed.
const maxFullRuns, maxListed = 20, 5

func (e *explainCommand) print(out io.Writer, messages screen, report *explain.Report) error {
	if e.format == asJSON {
		return e.format.write(out, report)
	}
	// YAML is the objects alone, so what there is to say about them goes to stderr.
	s := newScreen(out)
	if e.format == asYAML {
		s = messages
	}
	for _, warning := range report.Warnings {
		s.linef(yellow, "Warning: %s", warning)
	}
	for _, c := range report.Controls {
		if len(c.Refusals)+len(c.Warnings) > 0 {
			s.linef(bold, "%s %s (%s)", c.Kind, c.Name, c.Source)
			printVerdict(s, c.Findings)
			s.blank()
		}
	}
	for _, r := range report.Runs {
		switch hasFindings := len(r.Refusals)+len(r.Warnings) > 0; {
		case e.format == asText && (e.verbose || len(report.Runs) <= maxFullRuns):
			s.linef(bold, "%s", titleOf(r))
			e.printRun(s, r)
			printVerdict(s, r.Findings)
			s.blank()
		case e.format == asText || hasFindings:
			s.linef(plain, "%s: %s", titleOf(r), e.summaryOf(r))
			printVerdict(s, r.Findings)
		}
		if e.format == asYAML {
			fmt.Fprintln(out, "---")
			if err := e.format.write(out, jsontext.Value(r.Mutated)); err != nil {
				return err
			}
		}
	}
	e.printRemarks(s, report)
	return nil
}

func (e *explainCommand) printRemarks(s screen, report *explain.Report) {
	var unused []string
	for _, c := range report.Controls {
		if c.Remark != "" {
			unused = append(unused, fmt.Sprintf("%s %s (%s): %s", c.Kind, c.Name, c.Source, c.Remark))
		}
	}
	remarks := slices.Concat(e.shortened(report.Remarks), e.shortened(unused))
	if e.verbose {
		remarks = append(remarks, mapped(report.PassedOver, func(file string) string { return file + " was passed over" })...)
	}
	if !e.verbose && e.format == asText && len(report.Runs) > maxFullRuns {
		remarks = append(remarks, "with this many runs, each has one line; -v lists them in full")
	}
	for _, remark := range remarks {
		s.linef(plain, "Remark: %s", remark)
	}
}

func (e *explainCommand) shortened(items []string) []string {
	if e.verbose || len(items) <= maxListed+1 {
		return items
	}
	return append(items[:maxListed:maxListed], fmt.Sprintf("and %d more, which -v lists", len(items)-maxListed))
}

func titleOf(r explain.Run) string {
	source := r.Source
	if r.CreatedBy != "" {
		source += "; " + r.CreatedBy
	}
	return fmt.Sprintf("%s %s/%s (%s)", r.Kind, r.Namespace, cmp.Or(r.Name, r.GenerateName+"*"), source)
}

func (e *explainCommand) summaryOf(r explain.Run) string {
	parts := []string{"not held"}
	if r.Held {
		parts[0] = "held"
	}
	if len(r.Groups) > 0 {
		parts = append(parts, "joins "+strings.Join(e.shortened(mapped(r.Groups, func(g explain.Group) string { return g.Control })), ", "))
	}
	if len(r.MayJoin) > 0 {
		parts = append(parts, "may join "+display.Count(len(r.MayJoin), "control"))
	}
	if slices.ContainsFunc(r.Tasks, func(t explain.Task) bool { return len(t.Groups)+len(t.MayJoin) > 0 }) {
		parts = append(parts, "has tasks under a control")
	}
	if len(r.Notes) > 0 {
		parts = append(parts, display.Count(len(r.Notes), "note"))
	}
	return strings.Join(parts, "; ")
}

const section = "  %-8s %s"

func (e *explainCommand) printRun(s screen, r explain.Run) {
	list := func(title string, lines []string) {
		for _, line := range lines {
			s.wrapped(plain, fmt.Sprintf(section, title, ""), line)
			title = ""
		}
	}
	list("Stamps", stampLines(r.Stamps))
	list("Joins", slices.Concat(mapped(r.Groups, joinLine),
		e.byTask(r.Tasks, func(t explain.Task) []string { return mapped(t.Groups, joinLine) }, "task")))
	list("May join", e.shortened(slices.Concat(mapped(r.MayJoin, missLine),
		e.byTask(r.Tasks, func(t explain.Task) []string { return mapped(t.MayJoin, missLine) }, "task"))))
	list("Queues", slices.Concat(queueLines(r.Groups),
		e.byTask(r.Tasks, func(t explain.Task) []string { return queueLines(t.Groups) }, "task")))
	list("Peak", mapped(r.Peak, func(p explain.Peak) string {
		makers := e.shortened(p.Tasks)
		if p.Assistants > 0 {
			makers = append(slices.Clip(makers), display.Count(p.Assistants, "affinity assistant"))
		}
		return fmt.Sprintf("%s %s: %s", p.Resource, p.Amount, cmp.Or(strings.Join(makers, ", "), "no task asks for any"))
	}))
	list("Misses", mapped(r.Misses, missLine))
	if r.MissCount > len(r.Misses) {
		list("Misses", []string{display.Count(r.MissCount, "control") + "; -v says why"})
	}
	list("Tasks", e.byTask(r.Tasks, func(t explain.Task) []string {
		if !t.BindsClaim && !e.verbose {
			return nil
		}
		return []string{strings.TrimPrefix(t.Assistant+", "+t.Why, ", ")}
	}, ""))
	list("Claims", mapped(r.Claims, func(c explain.Claim) string {
		return fmt.Sprintf("%s (%s): %s", c.Workspace, cmp.Or(c.Claim, "template"), c.Fate)
	}))
	list("Note", r.Notes)
}

// byTask says each line once, after the names of the tasks that it is true of.
func (e *explainCommand) byTask(tasks []explain.Task, linesOf func(explain.Task) []string, noun string) []string {
	var lines []string
	names := map[string][]string{}
	for _, task := range tasks {
		for _, line := range linesOf(task) {
			if names[line] == nil {
				lines = append(lines, line)
			}
			names[line] = append(names[line], task.Name)
		}
	}
	return mapped(lines, func(line string) string {
		return strings.TrimPrefix(noun+" ", " ") + strings.Join(e.shortened(names[line]), ", ") + ": " + line
	})
}

func joinLine(g explain.Group) string {
	limit := fmt.Sprint("limit ", g.Limit)
	switch {
	case g.Slots != nil:
		limit = "slots " + display.Truncate(strings.Join(g.Slots, " "), 80)
	case g.Limit == scheduler.NoLimit:
		limit = "no limit on runs"
	}
	limit = strings.Join(append([]string{limit}, sharingTraits(g.SlotPer, g.Lend)...), ", ")
	line := fmt.Sprintf("%s, which selects %s: group %s (%s, %s, %s)",
		g.Control, cmp.Or(g.Selector, "every run"), g.Key, g.Strategy, limit, g.Mode)
	if !g.Pause.Until.IsZero() {
		line += "; paused " + describePause(g.Pause, time.Now())
	}
	if g.HasUnknownKey() {
		line += "; the key is unknown until the run is created"
	}
	return line
}

func missLine(m explain.Miss) string { return m.Control + ": " + m.Why }

func queueLines(groups []explain.Group) []string {
	ranked := slices.DeleteFunc(slices.Clone(groups), func(g explain.Group) bool { return g.Demand+g.Reservation == "" })
	return mapped(ranked, func(g explain.Group) string {
		return g.Control + ": " + strings.Trim(g.Demand+"; "+g.Reservation, "; ")
	})
}

func stampLines(stamps explain.Stamps) []string {
	var lines []string
	if stamps.Status != "" {
		lines = append(lines, fmt.Sprintf("spec.status: %s, until usher starts it", stamps.Status))
	}
	for _, key := range slices.Sorted(maps.Keys(stamps.Labels)) {
		lines = append(lines, "label "+key+"="+stamps.Labels[key])
	}
	for _, key := range slices.Sorted(maps.Keys(stamps.Annotations)) {
		value := stamps.Annotations[key]
		if key == v1alpha1.AnnotationArrived {
			value = "<time of arrival>"
		}
		lines = append(lines, "annotation "+key+"="+value)
	}
	lines = append(lines, mapped(stamps.Removed, func(key string) string { return "removes " + key })...)
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

func printVerdict(s screen, verdict explain.Findings) {
	for _, warning := range verdict.Warnings {
		s.wrapped(yellow, fmt.Sprintf(section, "Warning", ""), warning)
	}
	for _, refusal := range verdict.Refusals {
		s.wrapped(red, fmt.Sprintf(section, "Refused", ""), refusal)
	}
}

func mapped[T any](items []T, line func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = line(item)
	}
	return lines
}
