// Package loadgen drives a broker with numbered messages and measures it. It knows
// brokers only as a Target, so that all of them get the same load and the same clock.
//
// Invariants:
//
//   - A run succeeds only if every message was confirmed, arrived exactly once
//     wherever it was due, and had its acknowledgement confirmed.
//   - A paced message's latency counts from when it was due, so a stall is not hidden.
package loadgen

import (
	"context"
	"time"
)

// Shape describes a load.
type Shape struct {
	// Count is the messages to send in all, unless Duration says how long to send.
	Count    int
	Duration time.Duration
	// Size is the bytes of each body, at least MinSize.
	Size int
	// Fill writes a body's content, for several producers at once. The default is random bytes, which cannot be compressed.
	Fill func(content []byte)

	Producers, Consumers int
	// Window is the most sends that a producer keeps unconfirmed.
	Window int
	// Rate is the messages a second of all producers together; 0 is as fast as possible.
	Rate int
	// FanOut says that every consumer gets every message, rather than a share.
	FanOut bool

	// StallTimeout is how long the run may go without progress.
	StallTimeout time.Duration
}

// Target is one destination of a broker. Each client has its own connection.
type Target interface {
	NewProducer(ctx context.Context, shape Shape, index int) (Producer, error)
	NewConsumer(ctx context.Context, shape Shape, index int) (Consumer, error)
}

// Producer sends persistent messages.
type Producer interface {
	// Send does not wait for the broker, and does not keep body.
	Send(ctx context.Context, body []byte) (Confirmation, error)
	// Flush is called after the last Send, for a producer that holds sends back.
	Flush(ctx context.Context) error
	Close()
}

// Confirmation is the outcome of a send.
type Confirmation interface {
	Wait(ctx context.Context) error
}

// Consumer receives messages and acknowledges each.
type Consumer interface {
	// Consume passes each body to take and then acknowledges it, until ctx ends or something fails.
	Consume(ctx context.Context, take func(body []byte) error) error
	// Flush waits until the broker has the acknowledgements.
	Flush(ctx context.Context) error
	Close()
}

// Result is what a run measured.
type Result struct {
	Messages int64
	// Seconds runs from the first send until every acknowledgement is confirmed.
	Seconds float64
	// Confirm is from a send to its confirmation, and EndToEnd from a send to its receipt.
	Confirm, EndToEnd Latencies
}

// Rate returns the messages sent a second.
func (r Result) Rate() float64 { return float64(r.Messages) / r.Seconds }
