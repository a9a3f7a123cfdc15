// Package history records what clients asked of a cluster and what they were told.
//
// Every operation ends as OK, Failed or Unknown, and all times come from one
// monotonic clock, so an operation that ended before another started came first.
package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/wire/client"
)

// Kind says what an operation did.
type Kind string

// The kinds. A transaction is recorded as its sends and acknowledgements, each with the commit's times and outcome.
const (
	Send    Kind = "send"
	Receive Kind = "receive"
	Ack     Kind = "ack"
	// Reject gives a message back as failed.
	Reject Kind = "reject"
	// ClientError is something that a client must never see, such as a corrupt body, or an error that no fault
	// explains.
	ClientError Kind = "client-error"
)

// Outcome is what a client was told.
type Outcome string

// An operation that Failed never takes effect. An Unknown one may, at any time after its start.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
)

// Op is one operation on one message.
type Op struct {
	Workload, Process string
	Kind              Kind
	Outcome           Outcome
	Start, End        time.Duration
	// Message is unique within the workload. Several sends of one message must store it once.
	Message int
	// Transaction is zero outside one.
	Transaction int    `json:",omitempty"`
	Error       string `json:",omitempty"`

	// To names the sources, such as queues and subscriptions, from each of which a sent message must be consumed.
	To []string `json:",omitempty"`
	// OrderingKey, if set, groups messages that must be consumed in the order of their numbers, by one consumer at a
	// time.
	OrderingKey string `json:",omitempty"`
	// Due is the time before which a sent message must not arrive.
	Due time.Duration `json:",omitempty"`
	// Amount is the money that the message stands for, in the bank workloads.
	Amount int `json:",omitempty"`

	// From is the source of a message that is received or acknowledged.
	From        string `json:",omitempty"`
	Priority    int    `json:",omitempty"`
	Deliveries  int    `json:",omitempty"`
	Redelivered bool   `json:",omitempty"`
}

// Complete records how the operation ended, from an error of the Go client.
func (o *Op) Complete(end time.Duration, err error) {
	o.End = end
	switch {
	case err == nil:
		o.Outcome = OK
	case errors.Is(err, client.ErrOutcomeUnknown):
		o.Outcome, o.Error = Unknown, err.Error()
	default:
		o.Outcome, o.Error = Failed, err.Error()
	}
}

// Details describes the optional fields that are set.
func (o Op) Details() string {
	var parts []string
	add := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	add(len(o.To) > 0, "to "+strings.Join(o.To, " and "))
	add(o.From != "", "from "+o.From)
	add(o.OrderingKey != "", "ordering key "+o.OrderingKey)
	add(o.Due != 0, fmt.Sprintf("due at %.3f", o.Due.Seconds()))
	add(o.Amount != 0, fmt.Sprint("amount ", o.Amount))
	add(o.Transaction != 0, fmt.Sprint("transaction ", o.Transaction))
	add(o.Kind == Receive, fmt.Sprint("delivery ", o.Deliveries))
	add(o.Redelivered, "redelivered")
	add(o.Error != "", o.Error)
	return strings.Join(parts, ", ")
}

func (o Op) String() string {
	return fmt.Sprintf("%.3f to %.3f %s %s #%d %s: %s", o.Start.Seconds(), o.End.Seconds(), o.Process, o.Kind, o.Message, o.Outcome, o.Details())
}

// Recorder collects operations. It is safe for concurrent use.
type Recorder struct {
	origin time.Time

	mu  sync.Mutex
	ops []Op
}

// NewRecorder starts the clock.
func NewRecorder() *Recorder { return &Recorder{origin: time.Now()} }

// Now returns the time since the recorder was made.
func (r *Recorder) Now() time.Duration { return time.Since(r.origin) }

// Add records operations that have ended. Each process adds its receipts in their order.
func (r *Recorder) Add(ops ...Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ops = append(r.ops, ops...)
}

// Ops returns the operations so far, in the order added. They are read-only.
func (r *Recorder) Ops() []Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.ops)
}

// Of returns one workload's operations.
func Of(ops []Op, workload string) []Op {
	return lo.Filter(ops, func(op Op, _ int) bool { return op.Workload == workload })
}
