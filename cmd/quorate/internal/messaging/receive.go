package messaging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	// minFailoverTimeout keeps a short --timeout from cutting off a failover while
	// connecting or waiting for acknowledgements.
	minFailoverTimeout = 10 * time.Second
	maxPrefetch        = 1000
)

type receiveOptions struct {
	address  connect.Flags
	count    int
	timeout  time.Duration
	selector string
	json     bool
}

// ReceiveCommand returns `quorate receive`.
func ReceiveCommand() *cobra.Command {
	var o receiveOptions
	cmd := &cobra.Command{
		Use:   "receive DEST",
		Short: "Print messages, one a line, and acknowledge them",
		Long: `Print each message's body and a newline until --count, --timeout or Ctrl-C.
DEST is NAME or queue:NAME for a queue, and topic:NAME for a topic.

A message is acknowledged only once it has been written; the rest stay on the queue.
The exit code is 0 only when every acknowledgement is confirmed and, with --count,
that many messages came.`,
		Example: `  quorate receive orders --count 1
  quorate receive orders --timeout 2s > drained.txt
  quorate receive orders --selector "region = 'eu' AND amount > 100" --json`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.IntVar(&o.count, "count", 0, "stop after `N` messages (default: no limit)")
	flags.DurationVar(&o.timeout, "timeout", 0, "stop after this long without a message (default: never)")
	flags.StringVar(&o.selector, "selector", "", "take only messages that match this JMS `SELECTOR`")
	flags.BoolVar(&o.json, "json", false, "print each message, with its headers, as one line of JSON")
	o.address.Register(flags)
	return cmd
}

func (o *receiveOptions) run(cmd *cobra.Command, args []string) error {
	destination, err := connect.ParseDestination(args)
	switch {
	case err != nil:
		return err
	case len(args) > 1:
		return command.UsageErrorf("unexpected argument %q", args[1])
	case o.count < 1 && cmd.Flags().Changed("count"):
		return command.UsageErrorf("--count must be at least 1")
	case o.timeout < 0:
		return command.UsageErrorf("--timeout must not be negative")
	}
	// If standard output is closed, the process must live until its acknowledgements are confirmed.
	signal.Ignore(syscall.SIGPIPE)

	timeout, prefetch := connect.DefaultTimeout, min(cmp.Or(o.count, maxPrefetch), maxPrefetch)
	if o.timeout > 0 {
		timeout = max(o.timeout, minFailoverTimeout)
	}
	var consumer *client.Consumer
	conn, err := o.address.Open(cmd.Context(), timeout, func(ctx context.Context, session *client.Session) (err error) {
		consumer, err = session.NewConsumer(ctx, destination, client.WithSelector(o.selector))
		return err
	}, client.WithConsumerFlowLimit(prefetch))
	if err != nil {
		return fmt.Errorf("cannot receive: %w", err)
	}
	defer func() { _ = conn.Close() }() // Flush has reported the outcome

	err = o.print(cmd.Context(), consumer, cmd.OutOrStdout())
	if ackErr := command.Within(context.WithoutCancel(cmd.Context()), timeout, consumer.Flush); ackErr != nil {
		return errors.Join(err, fmt.Errorf("messages that were printed may come again: %w", ackErr))
	}
	return err
}

func (o *receiveOptions) print(ctx context.Context, consumer *client.Consumer, out io.Writer) error {
	appendMessage := output.AppendBody
	if o.json {
		appendMessage = output.AppendJSON
	}
	var line []byte
	for printed := 0; o.count == 0 || printed < o.count; printed++ {
		var m *client.Message
		err := command.Within(ctx, o.timeout, func(ctx context.Context) (err error) {
			m, err = consumer.Receive(ctx)
			return err
		})
		if err != nil {
			return o.ending(printed, err)
		}
		if line, err = appendMessage(line[:0], m); err != nil {
			return fmt.Errorf("cannot print %s: %w", m.ID, err)
		}
		line = append(line, '\n')
		if _, err := out.Write(line); err != nil {
			return fmt.Errorf("stopped after %s: %w", output.Counted(printed, "message"), err)
		}
		m.AckAsync() // Flush reports the outcome
	}
	return nil
}

// ending says whether the error that ended the wait for a message is a failure.
// Silence during an outage is one: it does not show that the queue is empty.
func (o *receiveOptions) ending(printed int, err error) error {
	silence := errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, client.ErrDisconnected)
	switch {
	case o.count > 0:
		return fmt.Errorf("received %d of %s: %w", printed, output.Counted(o.count, "message"), err)
	case silence || errors.Is(err, context.Canceled):
		return nil
	}
	return fmt.Errorf("stopped after %s: %w", output.Counted(printed, "message"), err)
}
