package admin

import (
	"bufio"
	"strconv"
	"strings"

	"github.com/quoratemq/quorate/cluster"
)

const (
	expositionType = "text/plain; version=0.0.4; charset=utf-8"
)

// MetricType is how Prometheus is to read a metric.
type MetricType string

// The types of metric.
const (
	Gauge     MetricType = "gauge"
	Counter   MetricType = "counter"
	histogram MetricType = "histogram"
)

// Exposition writes Prometheus's text format as it goes. The client library would
// hold every sample in memory first, and 10,000 queues have 170,000 of them.
type Exposition struct {
	out  *bufio.Writer
	name string
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Family begins a metric, whose samples must all follow before the next one.
func (e *Exposition) Family(name string, kind MetricType, help string) {
	e.name = name
	e.write("# HELP ", name, " ", help, "\n# TYPE ", name, " ", string(kind), "\n")
}

// Sample adds a value to the current metric. labels are names and values in turn.
func (e *Exposition) Sample(value float64, labels ...string) { e.sample("", value, labels) }

func (e *Exposition) sample(suffix string, value float64, labels []string) {
	e.write(e.name, suffix)
	separator := "{"
	for ; len(labels) >= 2; labels, separator = labels[2:], "," {
		e.write(separator, labels[0], `="`, labelEscapes.Replace(strings.ToValidUTF8(labels[1], "\uFFFD")), `"`)
	}
	if separator == "," {
		e.write("}")
	}
	e.write(" ", strconv.FormatFloat(value, 'f', -1, 64), "\n")
}

func (e *Exposition) single(name string, kind MetricType, help string, value float64) {
	e.Family(name, kind, help)
	e.Sample(value)
}

func (e *Exposition) histogram(h cluster.Histogram, label, value string) {
	for i, bound := range h.Bounds {
		e.sample("_bucket", float64(h.Counts[i]), []string{label, value, "le", strconv.FormatFloat(bound.Seconds(), 'f', -1, 64)})
	}
	e.sample("_bucket", float64(h.Count), []string{label, value, "le", "+Inf"})
	e.sample("_sum", h.Sum.Seconds(), []string{label, value})
	e.sample("_count", float64(h.Count), []string{label, value})
}

func (e *Exposition) write(texts ...string) {
	for _, text := range texts {
		_, _ = e.out.WriteString(text) // fails only if the caller has gone
	}
}
