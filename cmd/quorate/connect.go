package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

const (
	// defaultPatience outlasts a failover and the time a node takes to say that it has no quorum.
	defaultPatience = 30 * time.Second
	// closeTimeout is short because commands wait for confirmations before they close.
	closeTimeout = 2 * time.Second
)

var errInterrupted = errors.New("interrupted")

// open connects and starts a session whose messages are acknowledged one by one.
// What the user gave overrides the options.
func (a *addressFlag) open(ctx context.Context, options ...client.Option) (*client.Conn, *client.Session, error) {
	list, given, err := a.options()
	if err != nil {
		return nil, nil, err
	}
	// Commands have a --timeout of their own.
	own := []client.Option{client.WithCloseTimeout(closeTimeout), client.WithAsyncSendTimeout(math.MaxInt64)}
	conn, err := client.Dial(ctx, list, slices.Concat(own, options, given)...)
	if err != nil {
		return nil, nil, advised(err)
	}
	session, err := conn.NewSession(ctx, client.ClientAck)
	if err != nil {
		hangUp(conn)
		return nil, nil, err
	}
	return conn, session, nil
}

// hangUp closes a connection whose outcomes the caller has already waited for
// or reported, which leaves nothing new in Close's error.
func hangUp(conn *client.Conn) { _ = conn.Close() }

// within runs step for at most limit, where 0 is no limit, and puts the end of
// its context into a user's words.
func within(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	err := step(ctx)
	switch {
	case ctx.Err() == nil || !errors.Is(err, ctx.Err()):
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return rewordedError{err, ctx.Err().Error(), errInterrupted.Error()}
	}
	return rewordedError{err, ctx.Err().Error(), fmt.Sprintf("gave up after %v", limit)}
}

type rewordedError struct {
	cause    error
	old, new string
}

func (e rewordedError) Error() string { return strings.Replace(e.cause.Error(), e.old, e.new, 1) }
func (e rewordedError) Unwrap() error { return e.cause }

func parseDestination(args []string) (client.Destination, error) {
	if len(args) == 0 {
		return client.Destination{}, usageErrorf("DEST is missing: give NAME, queue:NAME or topic:NAME")
	}
	destination, err := client.ParseDestination(args[0])
	if err != nil {
		return destination, usageError{err}
	}
	return destination, nil
}
