package messaging

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/cmd/quorate/loadgen"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	maxBenchClients = 1000
	maxBenchWindow  = 1 << 16
)

type benchOptions struct {
	address connect.Flags
	size    string
	asJSON  bool
	loadgen.Shape
}

// BenchReport is the output of `bench --json`. A released field never changes.
type BenchReport struct {
	Queue             string            `json:"queue"`
	Messages          int64             `json:"messages"`
	Size              int               `json:"size"`
	Producers         int               `json:"producers"`
	Consumers         int               `json:"consumers"`
	Window            int               `json:"window"`
	Seconds           float64           `json:"seconds"`
	MessagesPerSecond float64           `json:"messages_per_second"`
	Confirm           loadgen.Latencies `json:"confirm_ms"`
	EndToEnd          loadgen.Latencies `json:"end_to_end_ms"`
}

// BenchCommand returns `quorate bench`.
func BenchCommand() *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure the end-to-end rate and latency",
		Long: `Send persistent messages with random bodies through a new queue, receive and
acknowledge them, and fail unless each arrived exactly once.

At full speed, latency is mostly time spent waiting behind other messages. To measure
latency, set --rate well below the full rate, or --window 1.`,
		Example: `  quorate bench
  quorate bench --duration 30s --producers 4 --consumers 4 --size 256
  quorate bench --rate 1000 --duration 10s --json`,
		Args: command.ArgumentsOfUse,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Count, "count", 100_000, "send `N` messages in all")
	flags.DurationVar(&o.Duration, "duration", 0, "send for this long, in place of --count")
	flags.StringVar(&o.size, "size", "1KiB", "`SIZE` of each body")
	flags.IntVar(&o.Producers, "producers", 1, "`N` producers, each on its own connection")
	flags.IntVar(&o.Consumers, "consumers", 1, "`N` consumers, each on its own connection")
	flags.IntVar(&o.Window, "window", 1000, "each producer keeps up to `N` sends unconfirmed")
	flags.IntVar(&o.Rate, "rate", 0, "send `N` messages a second in all (default: as fast as possible)")
	flags.DurationVar(&o.StallTimeout, "timeout", connect.DefaultTimeout, "give up after this long without progress")
	flags.BoolVar(&o.asJSON, "json", false, "print JSON")
	o.address.Register(flags)
	return cmd
}

func (o *benchOptions) run(cmd *cobra.Command, _ []string) error {
	bytes, err := input.Size(o.size)
	switch {
	case err != nil:
		return command.UsageErrorf("--size: %w", err)
	case bytes < loadgen.MinSize || bytes > client.MaxBodySize:
		return command.UsageErrorf("--size must be from %d bytes to %dMiB", loadgen.MinSize, client.MaxBodySize>>20)
	case cmd.Flags().Changed("count") && o.Duration != 0:
		return command.UsageErrorf("give --count or --duration, not both")
	case o.Count < 1 || o.StallTimeout <= 0:
		return command.UsageErrorf("--count and --timeout must be positive")
	case o.Duration < 0 || o.Rate < 0:
		return command.UsageErrorf("--duration and --rate must not be negative")
	case min(o.Producers, o.Consumers) < 1 || max(o.Producers, o.Consumers) > maxBenchClients:
		return command.UsageErrorf("--producers and --consumers must be from 1 to %d", maxBenchClients)
	case o.Window < 1 || o.Window > maxBenchWindow:
		return command.UsageErrorf("--window must be from 1 to %d", maxBenchWindow)
	}
	o.Size = int(bytes)
	return command.WithProfiles(func() error { return o.measure(cmd.Context(), cmd.OutOrStdout()) })
}

func (o *benchOptions) measure(ctx context.Context, out io.Writer) error {
	queue := client.Queue("bench_" + strings.ToLower(rand.Text()[:10]))
	dial := func(ctx context.Context, options ...client.Option) (*client.Conn, error) {
		return o.address.Open(ctx, o.StallTimeout, nil, options...)
	}
	result, err := loadgen.Run(ctx, &loadgen.Quorate{Destination: queue, Dial: dial}, o.Shape)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("on %s: %w", queue, command.ErrInterrupted)
	case err != nil:
		return fmt.Errorf("on %s, %w", queue, err)
	}
	report := BenchReport{
		Queue: queue.Name(), Messages: result.Messages, Size: o.Size, Producers: o.Producers, Consumers: o.Consumers, Window: o.Window,
		Seconds: result.Seconds, MessagesPerSecond: result.Rate(), Confirm: result.Confirm, EndToEnd: result.EndToEnd,
	}
	return output.Result(out, o.asJSON, report, report.text())
}

func (r BenchReport) text() string {
	row := func(name string, l loadgen.Latencies) string {
		return fmt.Sprintf("%-13s %8.2f %8.2f %8.2f %8.2f %8.2f\n", name, l.P50, l.P90, l.P99, l.P999, l.Max)
	}
	return fmt.Sprint(
		fmt.Sprintf("%s of %d bytes, each received once; %s with a window of %d, %s\n\n",
			output.Counted(int(r.Messages), "message"), r.Size, output.Counted(r.Producers, "producer"), r.Window, output.Counted(r.Consumers, "consumer")),
		fmt.Sprintf("%.0f messages/s end to end (%.1f MiB/s) over %.2f s\n\n",
			r.MessagesPerSecond, r.MessagesPerSecond*float64(r.Size)/(1<<20), r.Seconds),
		fmt.Sprintf("%-13s %8s %8s %8s %8s %8s\n", "latency, ms", "p50", "p90", "p99", "p99.9", "max"),
		row("confirm", r.Confirm), row("end to end", r.EndToEnd))
}
