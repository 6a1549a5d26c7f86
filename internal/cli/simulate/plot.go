package simulate

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tekton-usher/usher/internal/simulation"
	"github.com/tekton-usher/usher/internal/units"
)

// These three can be told apart with any kind of colour vision.
var (
	blue   = color.RGBA{G: 114, B: 178, A: 255}
	orange = color.RGBA{R: 213, G: 94, A: 255}
	green  = color.RGBA{G: 158, B: 115, A: 255}
)

// CheckPlotFile tells of a mistake before the work is done.
func CheckPlotFile(file string) error {
	if !slices.Contains([]string{".svg", ".png", ".pdf"}, strings.ToLower(filepath.Ext(file))) {
		return fmt.Errorf("--plot %s: the name must end in .svg, .png or .pdf", file)
	}
	return nil
}

// Plot draws the waits against the varied value, or else the runs over time.
func (r *Report) Plot(file string) (err error) {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p, grid := plot.New(), plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	p.Legend.Top, p.Legend.Padding = true, vg.Millimeter
	if len(r.Plays) > 1 {
		err = r.plotWaits(p)
	} else {
		err = plotRuns(p, r.Plays[0].Outcomes)
	}
	if err != nil {
		return err
	}
	p.Y.Min, p.Y.Max = 0, max(p.Y.Max, 1)*1.2 // The legend needs the room.
	p.Y.Tick.Marker = plot.TickerFunc(plainTicks)
	return save(p, file)
}

// plainTicks are the library's, without its "250.00".
func plainTicks(from, until float64) []plot.Tick {
	ticks := plot.DefaultTicks{}.Ticks(from, until)
	for i, tick := range ticks {
		if tick.Label != "" {
			ticks[i].Label = strconv.FormatFloat(tick.Value, 'g', 6, 64)
		}
	}
	return ticks
}

// save is Plot.Save with a margin.
func save(p *plot.Plot, file string) error {
	const margin = 4 * vg.Millimeter
	image, err := draw.NewFormattedCanvas(22*vg.Centimeter, 11*vg.Centimeter, strings.ToLower(filepath.Ext(file))[1:])
	if err != nil {
		return err
	}
	canvas, whole := draw.New(image), plot.New()
	whole.HideAxes()
	whole.Draw(canvas) // Its background, which an SVG would otherwise lack.
	p.Draw(draw.Crop(canvas, margin, -margin, margin, -margin))
	var drawn bytes.Buffer
	if _, err := image.WriteTo(&drawn); err != nil {
		return err
	}
	return os.WriteFile(file, drawn.Bytes(), 0o644) //nolint:gosec // A picture, for others to see.
}

func plotRuns(p *plot.Plot, outcomes []*simulation.Outcome) error {
	const steps = 600
	from, until := simulation.Span(outcomes)
	running, waiting := simulation.Timeline(outcomes, steps)
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = "Running and waiting runs", "time (UTC)", "runs"
	p.X.Tick.Marker = timeTicks{}
	for _, series := range []struct {
		name   string
		counts []int
		color  color.Color
	}{{"running", running, blue}, {"waiting", waiting, orange}} {
		points := make(plotter.XYs, steps)
		for i, count := range series.counts {
			points[i] = plotter.XY{X: float64(from.Unix()) + until.Sub(from).Seconds()*float64(i)/steps, Y: float64(count)}
		}
		line, err := plotter.NewLine(points)
		if err != nil {
			return err
		}
		line.Color = series.color
		p.Add(line)
		p.Legend.Add(series.name, line)
	}
	return nil
}

// timeTicks fall on whole days, hours or minutes. The library's own fall on round numbers of seconds.
type timeTicks struct{}

func (timeTicks) Ticks(from, until float64) (ticks []plot.Tick) {
	const most, day = 8, 24 * time.Hour
	length, step, format := time.Duration(until-from)*time.Second, time.Duration(0), "Jan 2"
	for _, step = range []time.Duration{
		10 * time.Second, time.Minute, 10 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, length / most,
	} {
		if length <= most*step {
			break
		}
	}
	if step < day {
		format = "Jan 2\n15:04:05"
	}
	for at := time.Unix(int64(from), 0).UTC().Truncate(step); float64(at.Unix()) <= until; at = at.Add(step) {
		ticks = append(ticks, plot.Tick{Value: float64(at.Unix()), Label: at.Format(format)})
	}
	return ticks
}

func (r *Report) plotWaits(p *plot.Plot) error {
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = "Wait by "+r.Varied, r.Varied, "wait in minutes"
	valueOf := func(play Play) float64 {
		amount, _ := units.ParseAmount(play.Value) // The control was valid with it.
		return float64(amount)
	}
	plays := slices.SortedFunc(slices.Values(r.Plays), func(a, b Play) int { return int(valueOf(a) - valueOf(b)) })
	var ticks plot.ConstantTicks
	worst, p95, median := make(plotter.XYs, len(plays)), make(plotter.XYs, len(plays)), make(plotter.XYs, len(plays))
	for i, play := range plays {
		at := func(wait simulation.Seconds) plotter.XY { return plotter.XY{X: valueOf(play), Y: float64(wait) / 60} }
		worst[i], p95[i], median[i] = at(play.Overall.WorstWait), at(play.Overall.P95Wait), at(play.Overall.MedianWait)
		ticks = append(ticks, plot.Tick{Value: valueOf(play), Label: play.Value})
	}
	p.X.Tick.Marker = ticks
	for _, series := range []struct {
		name   string
		points plotter.XYs
		color  color.Color
	}{{"worst", worst, orange}, {"95th percentile", p95, blue}, {"median", median, green}} {
		line, dots, err := plotter.NewLinePoints(series.points)
		if err != nil {
			return err
		}
		line.Color, line.Width, dots.Color, dots.Shape = series.color, vg.Points(1.5), series.color, draw.CircleGlyph{}
		p.Add(line, dots)
		p.Legend.Add(series.name, line, dots)
	}
	return nil
}
