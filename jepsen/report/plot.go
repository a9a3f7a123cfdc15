package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/history"
)

// The layout of the plot, in pixels. The faults, the latencies and the rates lie above each other, on one axis of time.
const (
	plotLeft, plotWidth = 64, 900
	rowHeight           = 16
	latencyHeight       = 200
	rateHeight          = 110
	gap                 = 34

	decades = 5 // of latency, from a millisecond
	buckets = 60
)

type plot struct {
	Left, Right, Height             int
	LatencyTop, RateTop, RateBottom int
	Bands                           []band
	Columns, Rows                   []tick
	Dots                            map[history.Outcome]string // paths
	Confirmed, Received             string                     // points of a line
}

// Panels returns the height that a fault shades.
func (p plot) Panels() int { return p.RateBottom - p.LatencyTop }

// band is a fault.
type band struct {
	X, Width, Y  int
	Label, Title string
}

type tick struct {
	At    int
	Label string
}

func (r Run) plot() plot {
	end := max(r.End, time.Second)
	x := func(t time.Duration) int { return plotLeft + int(plotWidth*min(t, end)/end) }
	p := plot{Left: plotLeft, Right: x(end)}

	var rowEnds []int
	for _, f := range r.Faults {
		const letterWidth = 7
		b := band{X: x(f.Start), Width: max(x(f.End)-x(f.Start), 2), Label: string(f.Kind), Title: f.Text}
		row := slices.IndexFunc(rowEnds, func(taken int) bool { return taken < b.X })
		if row < 0 {
			row, rowEnds = len(rowEnds), append(rowEnds, 0)
		}
		b.Y, rowEnds[row] = row*rowHeight, b.X+max(b.Width, letterWidth*len(b.Label)+4)
		p.Bands = append(p.Bands, b)
	}
	p.LatencyTop = len(rowEnds)*rowHeight + gap
	p.RateTop = p.LatencyTop + latencyHeight + gap
	p.RateBottom = p.RateTop + rateHeight
	p.Height = p.RateBottom + gap

	step := time.Second
	for _, factor := range slices.Repeat([]float64{2, 2.5, 2}, 4) {
		if end/step > 15 {
			step = time.Duration(float64(step) * factor)
		}
	}
	for t := time.Duration(0); t <= end; t += step {
		p.Columns = append(p.Columns, tick{x(t), fmt.Sprintf("%.0f s", t.Seconds())})
	}
	p.drawLatencies(r.Ops, x)
	p.drawRates(r.Ops, end, x)
	return p
}

func (p *plot) drawLatencies(ops []history.Op, x func(time.Duration) int) {
	y := func(latency time.Duration) int {
		height := min(math.Log10(max(latency.Seconds()*1000, 1))/decades, 1)
		return p.LatencyTop + int(math.Round(latencyHeight*(1-height)))
	}
	for i, label := range [decades + 1]string{"1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"} {
		p.Rows = append(p.Rows, tick{y(time.Duration(math.Pow10(i)) * time.Millisecond), label})
	}
	dots := map[history.Outcome][]string{}
	for _, op := range ops {
		if op.Kind == history.Send || op.Kind == history.Ack {
			dots[op.Outcome] = append(dots[op.Outcome], fmt.Sprintf("M%d %dh0", x(op.Start), y(op.End-op.Start)))
		}
	}
	p.Dots = map[history.Outcome]string{}
	for outcome, moves := range dots {
		slices.Sort(moves)
		p.Dots[outcome] = strings.Join(slices.Compact(moves), "")
	}
}

func (p *plot) drawRates(ops []history.Op, end time.Duration, x func(time.Duration) int) {
	var confirmed, received [buckets]float64
	width, top := end/buckets, 10.0
	for _, op := range ops {
		switch bucket := min(op.End/width, buckets-1); {
		case op.Kind == history.Send && op.Outcome == history.OK:
			confirmed[bucket] += 1 / width.Seconds()
		case op.Kind == history.Receive:
			received[bucket] += 1 / width.Seconds()
		}
	}
	for top < max(slices.Max(confirmed[:]), slices.Max(received[:])) {
		top *= 2
	}
	y := func(rate float64) int { return p.RateBottom - int(rateHeight*rate/top) }
	for _, rate := range []float64{0, top / 2, top} {
		p.Rows = append(p.Rows, tick{y(rate), fmt.Sprintf("%.0f/s", rate)})
	}
	line := func(rates [buckets]float64) string {
		points := lo.Map(rates[:], func(rate float64, i int) string {
			return fmt.Sprintf("%d,%d", x(time.Duration(i)*width+width/2), y(rate))
		})
		return strings.Join(points, " ")
	}
	p.Confirmed, p.Received = line(confirmed), line(received)
}
