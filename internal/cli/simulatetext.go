package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tekton-usher/usher/internal/cli/simulate"
	"github.com/tekton-usher/usher/internal/display"
	"github.com/tekton-usher/usher/internal/simulation"
	"github.com/tekton-usher/usher/internal/units"
)

// Without --verbose, a table of shares or runs is cut after maxRows.
const maxRows = 10

func (c *simulateCommand) print(out io.Writer, report *simulate.Report) error {
	if c.format != asText {
		return c.format.write(out, report)
	}
	s, first := newScreen(out), report.Plays[0]
	s.linef(bold, "%s that arrived from %s to %s UTC", display.Count(first.Overall.Runs, "run"),
		report.From.Format(time.DateTime), report.Until.Format(time.DateTime))
	s.blank()
	s.table("", sideBySide(report))
	if len(report.Plays) == 1 {
		printParts(s, "SHARE", first.Shares, c.verbose)
		printParts(s, "PRIORITY", first.Priorities, c.verbose)
		c.printRuns(s, first.Runs)
	} else {
		printPartsSideBySide(s, "SHARE", report, func(p simulate.Play) []simulation.Part[string] { return p.Shares }, c.verbose)
		printPartsSideBySide(s, "PRIORITY", report, func(p simulate.Play) []simulation.Part[int64] { return p.Priorities }, c.verbose)
	}
	s.blank()
	for _, note := range report.Notes {
		s.wrapped(plain, "Note: ", note)
	}
	return nil
}

// sideBySide has a column for each play.
func sideBySide(report *simulate.Report) (rows [][]string) {
	add := func(name string, of func(simulation.Summary) string) {
		rows = append(rows, append([]string{name}, mapped(report.Plays, func(p simulate.Play) string { return of(p.Overall) })...))
	}
	if report.Varied != "" {
		rows = append(rows, append([]string{report.Varied}, mapped(report.Plays, func(p simulate.Play) string { return p.Value })...))
	}
	add("median wait", func(s simulation.Summary) string { return rounded(s.MedianWait) })
	add("95th-percentile wait", func(s simulation.Summary) string { return rounded(s.P95Wait) })
	add("worst wait", func(s simulation.Summary) string { return rounded(s.WorstWait) })
	add("cancelled", func(s simulation.Summary) string { return strconv.Itoa(s.Cancelled) })
	add("run time saved", func(s simulation.Summary) string { return rounded(s.Saved) })
	if slices.ContainsFunc(report.Plays, func(p simulate.Play) bool { return p.Overall.Stuck > 0 }) {
		add("never started", func(s simulation.Summary) string { return strconv.Itoa(s.Stuck) })
	}
	var uses []simulation.Use
	for _, play := range report.Plays {
		uses = append(uses, play.Overall.Uses...)
	}
	isOfOneControl := !slices.ContainsFunc(uses, func(u simulation.Use) bool { return u.Control != uses[0].Control })
	for i, use := range uses {
		isSame := func(u simulation.Use) bool { return u.Control == use.Control && u.Name == use.Name }
		if slices.IndexFunc(uses, isSame) < i {
			continue
		}
		name := use.Name
		if !isOfOneControl {
			name += " in " + use.Control
		}
		add(name+": peak, mean", func(s simulation.Summary) string {
			own := append(slices.Clip(s.Uses), simulation.Use{Control: use.Control, Name: use.Name})
			found := own[slices.IndexFunc(own, isSame)]
			return roughly(found.Peak) + ", " + roughly(found.Mean)
		})
	}
	return rows
}

// rounded drops the seconds of a long time.
func rounded(s simulation.Seconds) string {
	d := s.Duration()
	if d < time.Hour {
		return d.String()
	}
	return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
}

// roughly has one decimal, and takes what is large for bytes.
func roughly(amount units.Amount) string {
	value, unit := float64(amount)/float64(units.One), ""
	if value >= 1<<30 {
		value, unit = value/(1<<30), "Gi"
	} else if value >= 1<<20 {
		value, unit = value/(1<<20), "Mi"
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + unit
}

// longestWaits puts those first, and cuts a long list.
func longestWaits[K cmp.Ordered](parts []simulation.Part[K], all bool) []simulation.Part[K] {
	parts = slices.SortedStableFunc(slices.Values(parts), func(a, b simulation.Part[K]) int { return cmp.Compare(b.P95Wait, a.P95Wait) })
	if all {
		return parts
	}
	return parts[:min(len(parts), maxRows)]
}

func printParts[K cmp.Ordered](s screen, title string, parts []simulation.Part[K], all bool) {
	if len(parts) < 2 {
		return
	}
	rows := [][]string{{title, "RUNS", "MEDIAN", "P95", "WORST", "CANCELLED", "PEAK, MEAN"}}
	for _, p := range longestWaits(parts, all) {
		uses := mapped(p.Uses, func(u simulation.Use) string {
			return fmt.Sprintf("%s %s, %s", u.Name, roughly(u.Peak), roughly(u.Mean))
		})
		if !all {
			uses = uses[:min(len(uses), 1)]
		}
		rows = append(rows, []string{
			fmt.Sprint(p.Of), strconv.Itoa(p.Runs), rounded(p.MedianWait), rounded(p.P95Wait), rounded(p.WorstWait), strconv.Itoa(p.Cancelled),
			strings.Join(uses, "; "),
		})
	}
	printCut(s, rows, len(parts))
}

func printPartsSideBySide[K cmp.Ordered](s screen, title string, report *simulate.Report, of func(simulate.Play) []simulation.Part[K],
	all bool,
) {
	first := of(report.Plays[0])
	if len(first) < 2 {
		return
	}
	rows := [][]string{append([]string{"P95 WAIT BY " + title}, mapped(report.Plays, func(p simulate.Play) string { return p.Value })...)}
	for _, part := range longestWaits(first, all) {
		rows = append(rows, append([]string{fmt.Sprint(part.Of)}, mapped(report.Plays, func(p simulate.Play) string {
			i, found := slices.BinarySearchFunc(of(p), part.Of, func(other simulation.Part[K], key K) int { return cmp.Compare(other.Of, key) })
			if !found {
				return "-"
			}
			return rounded(of(p)[i].P95Wait)
		})...))
	}
	printCut(s, rows, len(first))
}

func (c *simulateCommand) printRuns(s screen, runs []simulate.Run) {
	if len(runs) == 0 {
		return
	}
	rows := [][]string{{"RUN", "ARRIVED", "WAIT", "OUTCOME"}}
	for i, r := range runs {
		if i == maxRows && !c.verbose {
			break
		}
		wait, outcome := "-", "would never start"
		if left := cmp.Or(r.Started, r.Ended); !left.IsZero() {
			wait, outcome = rounded(simulation.Seconds(left.Sub(r.Arrived).Seconds())), "ran"
		}
		if r.Cancelled != "" {
			outcome = "cancelled: " + string(r.Cancelled)
		}
		rows = append(rows, []string{r.Namespace + "/" + r.Name, r.Arrived.Format(time.DateTime), wait, outcome})
	}
	printCut(s, rows, len(runs))
}

// printCut takes the heading and the first rows of n.
func printCut(s screen, rows [][]string, n int) {
	s.blank()
	if s.table("", rows); n >= len(rows) {
		s.linef(plain, "and %d more, which -v lists", n-len(rows)+1)
	}
}
