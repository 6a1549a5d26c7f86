package cli

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tekton-usher/usher/internal/cli/queue"
	"github.com/tekton-usher/usher/internal/concurrency"
)

// column is one of the table's. An optional one is left out where no run has a value for it.
type column struct {
	title      string
	isOptional bool
	valueOf    func(queue.Entry) string
}

func humanSeconds(seconds int64) string {
	return duration.HumanDuration(time.Duration(seconds) * time.Second)
}

var queueColumns = []column{
	{"NAMESPACE", false, func(e queue.Entry) string { return e.Namespace }},
	{"RUN", false, func(e queue.Entry) string { return nameOf(e.Kind, "", e.Name, false) }},
	{"TASK", true, func(e queue.Entry) string { return e.Task }},
	{"STATE", false, func(e queue.Entry) string { return string(e.State) }},
	{"SLOT", true, func(e queue.Entry) string { return e.Slot }},
	{"POSITION", false, func(e queue.Entry) string {
		switch {
		case e.Position > 0:
			return strconv.Itoa(e.Position)
		case e.PositionRange.From > 0:
			return e.PositionRange.String()
		default:
			return "-"
		}
	}},
	{"WAIT", false, func(e queue.Entry) string { return humanSeconds(e.WaitSeconds) }},
	{"RUNNING FOR", true, func(e queue.Entry) string {
		if e.Started.IsZero() {
			return ""
		}
		return humanSeconds(e.AgeSeconds)
	}},
	{"LIKELY START", true, func(e queue.Entry) string {
		if e.LikelyStart.From.IsZero() {
			return ""
		}
		return e.LikelyStart.From.Format("15:04") + "-" + e.LikelyStart.To.Format("15:04 MST")
	}},
	{"PRIORITY", true, func(e queue.Entry) string {
		if e.Priority == nil {
			return ""
		}
		return strconv.FormatInt(*e.Priority, 10)
	}},
	{"SHARE", true, func(e queue.Entry) string { return e.Share }},
	{"REQUESTS", true, func(e queue.Entry) string { return concurrency.DescribeRequests(e.Requests) }},
}

// briefIdle is the seconds between two tasks, which are not worth a word.
const briefIdle = 10

func whyOf(e queue.Entry) string {
	why := cmp.Or(e.WaitingFor, e.Reason)
	switch {
	case e.State == queue.Stopping:
		why = e.WaitingFor
	case e.IdleSeconds >= briefIdle && e.WaitingFor == "":
		why = "no running pod for " + humanSeconds(e.IdleSeconds) + ": " + why
	case why == string(e.State):
		why = ""
	}
	return strings.TrimSuffix(why+"; "+e.Reservation, "; ")
}

// printEntries has the causes as its last column. Where a terminal is too narrow for that, each goes below the first run that has it.
func (q *queueCommand) printEntries(s screen, entries []queue.Entry) {
	const indent = "  "
	columns := queueColumns
	if !q.allNamespaces {
		columns = columns[1:]
	}
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return c.isOptional && !slices.ContainsFunc(entries, func(e queue.Entry) bool { return c.valueOf(e) != "" })
	})
	linesOf := func(columns []column) []string {
		rows := [][]string{mapped(columns, func(c column) string { return c.title })}
		for _, e := range entries {
			rows = append(rows, mapped(columns, func(c column) string { return c.valueOf(e) }))
		}
		return aligned(indent, rows)
	}
	if lines := linesOf(append(slices.Clip(columns), column{"WHY", false, whyOf})); s.fits(lines) {
		s.lines(lines)
		return
	}
	for len(columns) > 0 && columns[len(columns)-1].isOptional && !s.fits(linesOf(columns)) {
		columns = columns[:len(columns)-1]
	}
	for i, line := range linesOf(columns) {
		if s.linef(plain, "%s", line); i > 0 && whyOf(entries[i-1]) != "" && (i == 1 || whyOf(entries[i-1]) != whyOf(entries[i-2])) {
			s.wrapped(plain, indent+indent, whyOf(entries[i-1]))
		}
	}
}
