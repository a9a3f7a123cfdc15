package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/watch"
)

const (
	// maxOperations bounds the operations that wait for a round.
	maxOperations = 4096
	// operationBytes is where a round takes no more of them, so that they delay its commands little.
	operationBytes = 64 << 10
)

// Why an operation was refused.
var (
	ErrNotEmpty       = errors.New("it holds messages or a durable subscription")
	ErrPrepared       = errors.New("a prepared transaction has work in it")
	ErrStale          = errors.New("it has been changed since")
	ErrNoSubscription = errors.New("there is no such subscription")
	ErrInUse          = errors.New("it has a consumer")
	// ErrInvalid is wrapped by the error for a request that could never succeed.
	ErrInvalid = errors.New("invalid request")
)

// operation is a change that the leader proposes for a caller without a session. Its answer is closed if the term ends first.
type operation struct {
	state.Operation
	answer chan state.Result
}

// operate proposes an operation and waits until it is applied. After an error it may have been, or may yet be.
func (l *Leader) operate(ctx context.Context, o state.Operation) (state.Result, error) {
	op := &operation{Operation: o, answer: make(chan state.Result, 1)}
	if err := l.queueOperation(op); err != nil {
		return state.Result{}, err
	}
	select {
	case result, applied := <-op.answer:
		if !applied {
			return result, ErrNotLeader
		}
		return result, nil
	case <-ctx.Done():
		return state.Result{}, ctx.Err()
	}
}

func (l *Leader) queueOperation(op *operation) error {
	encoded := state.AppendCommand(nil, 0, op.Operation)
	if size := len(encoded); size > MaxCommandSize {
		return fmt.Errorf("%w: it takes %d bytes, and the limit is %d", ErrInvalid, size, MaxCommandSize)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, invalid := new(state.Decoder).Sanitize(encoded, l.version); {
	case l.steppedDown:
		return ErrNotLeader
	case invalid != nil:
		return fmt.Errorf("%w: %w", ErrInvalid, invalid)
	case len(l.operations) >= maxOperations:
		return errors.New("too many operations wait for the partition")
	}
	l.operations = append(l.operations, op)
	watch.Wake(l.wake)
	return nil
}

func (l *Leader) packOperations(r *round) {
	for packed := 0; len(l.operations) > 0 && packed < operationBytes; l.operations = l.operations[1:] {
		entry, token := r.entry(0), rand.Uint64()
		before := len(entry.Bytes())
		entry.Operate(token, l.operations[0].Operation)
		l.proposed[token], l.operations[0] = l.operations[0], nil
		packed += len(entry.Bytes()) - before
	}
}

// statusErrors holds the errors for the statuses that callers tell apart.
var statusErrors = map[state.Status]error{
	state.OK: nil, state.InUse: ErrInUse, state.InDoubt: ErrPrepared, state.Stale: ErrStale, state.NoSubscription: ErrNoSubscription,
}

// errorOf turns the outcome of an operation into an error, or nil.
func errorOf(result state.Result, err error) error {
	if refusal, known := statusErrors[result.Status]; err != nil || known {
		return cmp.Or(err, refusal)
	}
	return fmt.Errorf("%w: the partition answered %s", ErrInvalid, result.Status)
}

// Operator changes a partition for an operator or for the controller. Its methods need the leader, and fail with
// ErrNotLeader elsewhere. That error, or the end of ctx, leaves open whether they took effect. Each may be repeated.
type Operator struct{ m *machine }

func (o Operator) operate(ctx context.Context, op state.Operation) (state.Result, error) {
	var leader *Leader
	if err := o.m.leading(func(l *Leader) { leader = l }); err != nil {
		return state.Result{}, err
	}
	return leader.operate(ctx, op)
}

// CancelJob stops a job. What it has left in outboxes returns afterwards.
func (o Operator) CancelJob(ctx context.Context, id state.JobID) error {
	return errorOf(o.operate(ctx, &state.CancelJob{Job: id}))
}

// Configure gives a destination its settings, unless the log holds that version or a later one.
func (o Operator) Configure(ctx context.Context, c state.Configure) error {
	return errorOf(o.operate(ctx, &c))
}

// Reset clears totals or history. It fails with ErrNoSubscription.
func (o Operator) Reset(ctx context.Context, r state.Reset) error {
	return errorOf(o.operate(ctx, &r))
}

// Unsubscribe deletes the subscription with a key. It fails with ErrNoSubscription or ErrInUse.
func (o Operator) Unsubscribe(ctx context.Context, key string) error {
	return errorOf(o.operate(ctx, &state.Unsubscribe{Key: key}))
}

// Reassign gives a durable subscription to another user. It fails with ErrNoSubscription or ErrInUse.
func (o Operator) Reassign(ctx context.Context, r state.Reassign) error {
	return errorOf(o.operate(ctx, &r))
}

// Delete deletes a destination with its messages. It fails with ErrNotEmpty, ErrPrepared or ErrStale.
func (o Operator) Delete(ctx context.Context, d state.Delete) error {
	err := errorOf(o.operate(ctx, &d))
	if errors.Is(err, ErrInUse) {
		return ErrNotEmpty
	}
	return err
}
