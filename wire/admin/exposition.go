package admin

import (
	"io"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

// MetricType is how Prometheus is to read a metric.
type MetricType = dto.MetricType

// The types of metric.
const (
	Gauge   = dto.MetricType_GAUGE
	Counter = dto.MetricType_COUNTER
)

// Exposition collects one metric family at a time, and writes it when the next begins. A
// prometheus.Registry would hold the whole scrape in memory, and 10,000 queues have 170,000 samples.
type Exposition struct {
	out    io.Writer
	family *dto.MetricFamily
}

// Family begins a metric, whose samples must all follow before the next one.
func (e *Exposition) Family(name string, kind MetricType, help string) {
	e.begin(&dto.MetricFamily{Name: &name, Type: &kind, Help: &help})
}

// Sample adds a value to the current metric. labels are names and values in turn.
func (e *Exposition) Sample(value float64, labels ...string) {
	if e.family.GetType() == Counter {
		e.add(&dto.Metric{Counter: &dto.Counter{Value: &value}}, labels...)
	} else {
		e.add(&dto.Metric{Gauge: &dto.Gauge{Value: &value}}, labels...)
	}
}

func (e *Exposition) add(m *dto.Metric, labels ...string) {
	for pair := range slices.Chunk(labels, 2) {
		m.Label = append(m.Label, &dto.LabelPair{Name: &pair[0], Value: new(strings.ToValidUTF8(pair[1], "\uFFFD"))})
	}
	e.family.Metric = append(e.family.Metric, m)
}

func (e *Exposition) gauge(name, help string, value float64) {
	e.Family(name, Gauge, help)
	e.Sample(value)
}

// begin writes the current family, and goes on to the next, which is nil at the end.
func (e *Exposition) begin(next *dto.MetricFamily) {
	if len(e.family.GetMetric()) > 0 {
		_, _ = expfmt.MetricFamilyToText(e.out, e.family) // fails only if the caller has gone
	}
	e.family = next
}
