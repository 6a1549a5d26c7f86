package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/intake"
	"github.com/tekton-usher/usher/internal/run"
	"github.com/tekton-usher/usher/internal/scheduler"
	"github.com/tekton-usher/usher/internal/waiting"
)

// maxNamed keeps the report of an emergency's release to a screen or two.
const maxNamed = 20

// printPassed says what a release goes past, since an older deployment that still waits would later undo a hotfix.
func printPassed(s screen, passed []queue.Passed) {
	var older []*run.Run
	for i, p := range passed {
		if i < maxNamed {
			s.linef(plain, "  %s", describePassed(p))
		}
		// In a shared pool, the runs that were passed have nothing to do with this one.
		if isLock := p.Control.Limit == 1 || p.Control.KeepsStrictOrder() || p.Control.IsPaused(); isLock {
			older = append(older, slices.DeleteFunc(p.Older, func(r *run.Run) bool { return slices.Contains(older, r) })...)
		} else if len(p.Older) > 0 && i < maxNamed {
			s.linef(plain, "    ahead of %s", display.Count(len(p.Older), "older run"))
		}
	}
	if len(passed) > maxNamed {
		s.linef(plain, "  and %s more", display.Count(len(passed)-maxNamed, "group"))
	}
	if len(older) > 0 {
		s.linef(yellow, "Still waiting, and due to start afterwards: %s. To cancel:", display.Count(len(older), "older run"))
	}
	for _, command := range cancelCommands(older) {
		s.linef(plain, "  %s", command)
	}
}

func describePassed(p queue.Passed) string {
	c, facts := p.Control, []string(nil)
	switch {
	case c.PausedByCalendar:
		facts = append(facts, "paused "+waiting.Until(c.Pause))
	case c.IsPaused():
		facts = append(facts, "paused")
	}
	if c.Limit != scheduler.NoLimit {
		facts = append(facts, fmt.Sprintf("%d of %d running", len(p.Running), c.Limit))
	}
	if c.Limit == 1 && len(p.Running) > 0 {
		facts = append(facts, "held by "+strings.Join(mapped(p.Running, func(holder *intake.RunInfo) string {
			return nameOf(holder.Run.Kind, holder.Run.Namespace, holder.Run.Name, p.Namespace == "")
		}), " and "))
	}
	verb := "still waits in"
	if p.IsSkipped {
		if verb = "passes"; c.Slots != nil {
			facts = append(facts, "and may get no slot's name")
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%s %s: %s", verb, p.Group, strings.Join(facts, ", ")), ": ")
}

// cancelCommands has one for each namespace.
func cancelCommands(runs []*run.Run) (commands []string) {
	byNamespace := map[string][]*run.Run{}
	for _, r := range runs {
		byNamespace[r.Namespace] = append(byNamespace[r.Namespace], r)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		words := mapped(byNamespace[namespace], func(r *run.Run) string { return nameOf(r.Kind, "", r.Name, false) })
		if slices.ContainsFunc(byNamespace[namespace], func(r *run.Run) bool { return !r.Held() }) {
			words = append(words, "--started")
		}
		commands = append(commands, "usher cancel -n "+namespace+" "+strings.Join(words, " "))
	}
	return commands
}
