// Package messaging holds the commands that are JMS clients: send, receive and
// bench. They succeed only once every send or acknowledgement is confirmed.
package messaging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/cmd/quorate/internal/connect"
	"github.com/quoratemq/quorate/cmd/quorate/internal/input"
	"github.com/quoratemq/quorate/cmd/quorate/internal/output"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/client"
)

// sendWindow is how many lines may await confirmation.
const sendWindow = 4096

type sendOptions struct {
	address    connect.Flags
	lines      bool
	file       string
	properties []string
	priority   int
	ttl, delay time.Duration
	timeout    time.Duration
}

// SendCommand returns `quorate send`.
func SendCommand() *cobra.Command {
	var o sendOptions
	cmd := &cobra.Command{
		Use:   "send DEST [BODY]",
		Short: "Send messages and wait until they are confirmed",
		Long: `Send BODY, or else all of --file or standard input, as one persistent message.
With --lines, each line of the input is a message. DEST is NAME or queue:NAME for a
queue, and topic:NAME for a topic.

The exit code is 0 only when every message is confirmed. A body that is valid UTF-8
becomes a text message, and any other a bytes message.`,
		Example: `  quorate send orders 'two pints'
  quorate send orders --file order.json --property region=eu --property amount:int=250
  seq 100000 | quorate send numbers --lines`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.lines, "lines", false, "send each line of the input as a message")
	flags.StringVar(&o.file, "file", "", "read `FILE` in place of standard input")
	flags.StringArrayVar(&o.properties, "property", nil, "set a string property `K=V`, or a typed one K:TYPE=V (repeatable)")
	flags.IntVar(&o.priority, "priority", message.DefaultPriority, "priority `N`, from 0 (lowest) to 9")
	flags.DurationVar(&o.ttl, "ttl", 0, "expire after this long (default: never)")
	flags.DurationVar(&o.delay, "delay", 0, "hold back from consumers for this long")
	flags.DurationVar(&o.timeout, "timeout", connect.DefaultTimeout, "give up after this long without progress; 0 never does")
	o.address.Register(flags)
	return cmd
}

func (o *sendOptions) run(cmd *cobra.Command, args []string) error {
	destination, err := connect.ParseDestination(args)
	switch {
	case err != nil:
		return err
	case len(args) > 2:
		return command.UsageErrorf("unexpected argument %q: put a body with spaces in quotes", args[2])
	case len(args) == 2 && (o.lines || o.file != ""):
		return command.UsageErrorf("BODY cannot be combined with --lines or --file")
	case o.priority < 0 || o.priority > message.MaxPriority:
		return command.UsageErrorf("--priority must be from 0 to %d", message.MaxPriority)
	case o.ttl < 0 || o.delay < 0 || o.timeout < 0:
		return command.UsageErrorf("--ttl, --delay and --timeout must not be negative")
	}
	properties, err := parseProperties(o.properties)
	if err != nil {
		return err
	}
	in, inputName := cmd.InOrStdin(), "the input"
	if o.file != "" && o.file != "-" {
		file, err := os.Open(o.file)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // nothing was written
		in, inputName = file, o.file
	}
	next := func() ([]byte, error) { return input.ReadUpTo(in, inputName, client.MaxBodySize) }
	if o.lines {
		next = input.NewLineReader(in, client.MaxBodySize).Next
	} else if len(args) == 2 {
		next = func() ([]byte, error) { return []byte(args[1]), nil }
	}

	s := sender{next: next, single: !o.lines, properties: properties, timeout: o.timeout}
	conn, err := o.address.Open(cmd.Context(), o.timeout, func(ctx context.Context, session *client.Session) (err error) {
		s.producer, err = session.NewProducer(ctx, destination, client.WithPriority(o.priority), client.WithTTL(o.ttl), client.WithDelay(o.delay))
		return err
	}, client.WithSendWindow(sendWindow, 16<<20))
	if err != nil {
		return fmt.Errorf("nothing was sent: %w", err)
	}
	defer func() { _ = conn.Close() }() // every outcome has been waited for or reported

	confirmed, err := s.sendAll(cmd.Context())
	switch {
	case err != nil && o.lines:
		return fmt.Errorf("stopped after %s: %w", output.Counted(confirmed, "confirmed line"), err)
	case err != nil:
		return fmt.Errorf("not confirmed: %w", err)
	case output.IsTerminal(os.Stderr):
		fmt.Fprintf(os.Stderr, "%s confirmed.\n", output.Counted(confirmed, "message"))
	}
	return nil
}

// parseProperties reads flags of the form K=V or K:TYPE=V. A type is never
// guessed, since a selector tells the string "7" from the number.
func parseProperties(flags []string) (client.Properties, error) {
	properties := make(client.Properties)
	for _, flag := range flags {
		key, text, found := strings.Cut(flag, "=")
		name, kind, typed := strings.Cut(key, ":")
		if !found || name == "" {
			return nil, command.UsageErrorf("--property %q is not K=V or K:TYPE=V", flag)
		}
		if _, repeated := properties[name]; repeated {
			return nil, command.UsageErrorf("--property %q is given twice", name)
		}
		if !typed {
			kind = "string"
		}
		value, err := message.ParseValue(kind, text)
		if errors.As(err, new(*strconv.NumError)) {
			return nil, command.UsageErrorf("--property %q: %q is not a valid %s", name, text, kind)
		} else if err != nil {
			return nil, command.UsageErrorf("--property %q: the type %q is %w", name, kind, err)
		}
		properties[name] = value
	}
	return properties, nil
}

type sender struct {
	// next returns each body in turn, and then io.EOF. If single is set it is called only once.
	next       func() ([]byte, error)
	single     bool
	producer   *client.Producer
	properties client.Properties
	timeout    time.Duration
}

// sendAll returns how many bodies were confirmed before the first failure.
// Reading and confirming run side by side, so that a line is sent as soon as
// it is read, and a failure is reported while the input is idle.
func (s *sender) sendAll(ctx context.Context) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pending := make(chan *client.Confirmation, sendWindow)
	var feedErr error
	go func() { // a read cannot be cancelled, so this may end only with the process
		defer close(pending)
		feedErr = s.feed(ctx, pending)
	}()
	for confirmed := 0; ; confirmed++ {
		select {
		case confirmation, more := <-pending:
			if !more {
				return confirmed, feedErr
			}
			if err := command.Within(ctx, s.timeout, confirmation.Wait); err != nil {
				return confirmed, err
			}
		case <-ctx.Done():
			return confirmed, command.ErrInterrupted
		}
	}
}

func (s *sender) feed(ctx context.Context, pending chan<- *client.Confirmation) error {
	for more := true; more; more = !s.single {
		body, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		m := client.NewBytesMessage(body)
		if utf8.Valid(body) {
			m = client.NewTextMessage(string(body))
		}
		m.Properties = s.properties

		var confirmation *client.Confirmation
		err = command.Within(ctx, s.timeout, func(ctx context.Context) (err error) {
			confirmation, err = s.producer.SendAsync(ctx, m)
			return err
		})
		if err != nil {
			return err
		}
		select {
		case pending <- confirmation:
		case <-ctx.Done():
			return command.ErrInterrupted
		}
	}
	return nil
}
