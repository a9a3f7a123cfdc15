package partition

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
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

// operation is one that the leader proposes for a caller. Its answer is closed if the term ends first.
type operation struct {
	state.Operation
	answer chan state.Result
}

// leading runs f under the partition's mutex, or fails with ErrNotLeader.
func (p *Partition) leading(f func(l *Leader)) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil {
		return ErrNotLeader
	}
	f(p.leader)
	return nil
}

// operate proposes an operation and waits until it is applied. After an error it may have been, or may yet be.
func (p *Partition) operate(ctx context.Context, o state.Operation) (state.Result, error) {
	encoded := state.AppendCommand(nil, 0, o)
	if size := len(encoded); size > MaxCommandSize {
		return state.Result{}, fmt.Errorf("%w: it takes %d bytes, and the limit is %d", ErrInvalid, size, MaxCommandSize)
	}
	op, queued := &operation{Operation: o, answer: make(chan state.Result, 1)}, false
	var invalid error
	err := p.leading(func(l *Leader) {
		if _, invalid = new(state.Decoder).Sanitize(encoded, l.version); invalid != nil {
			return
		}
		if queued = len(l.operations) < maxOperations; queued {
			l.operations = append(l.operations, op)
			signal(l.wake)
		}
	})
	switch {
	case err != nil:
		return state.Result{}, err
	case invalid != nil:
		return state.Result{}, fmt.Errorf("%w: %w", ErrInvalid, invalid)
	case !queued:
		return state.Result{}, errors.New("too many operations wait for the partition")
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

func (l *Leader) packOperations(r *round) {
	for packed := 0; len(l.operations) > 0 && packed < operationBytes; l.operations = l.operations[1:] {
		entry, token := r.entry(0), rand.Uint64()
		before := len(entry.Bytes())
		entry.Operate(token, l.operations[0].Operation)
		l.proposed[token], l.operations[0] = l.operations[0], nil
		packed += len(entry.Bytes()) - before
	}
}

func (l *Leader) abandonOperations() {
	for _, op := range l.operations {
		close(op.answer)
	}
	for _, op := range l.proposed {
		close(op.answer)
	}
	l.operations, l.proposed = nil, nil
}

// perform is operate for a caller that needs only to know why not. inUse is what that status means for the operation.
func (p *Partition) perform(ctx context.Context, o state.Operation, inUse error) error {
	result, err := p.operate(ctx, o)
	if err != nil {
		return err
	}
	return refusal(result.Status, inUse)
}

func refusal(status state.Status, inUse error) error {
	switch status {
	case state.OK:
		return nil
	case state.InUse:
		return inUse
	case state.InDoubt:
		return ErrPrepared
	case state.Stale:
		return ErrStale
	case state.NoSubscription:
		return ErrNoSubscription
	default:
		return fmt.Errorf("%w: the partition answered %s", ErrInvalid, status)
	}
}

// The operations below are for the leader, and fail with ErrNotLeader elsewhere. That error, or the
// end of ctx, leaves open whether they took effect. Each may be repeated.

// Configure gives a destination its settings, unless the log holds that version or a later one.
func (p *Partition) Configure(ctx context.Context, c state.Configure) error {
	return p.perform(ctx, &c, ErrInUse)
}

// Versions says which settings and deletions this replica has applied.
func (p *Partition) Versions() map[message.Destination]state.Version {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.Policies.Versions()
}

// Retirements is state.State.Retirements, as far as this replica has applied.
func (p *Partition) Retirements() (some bool, lapsed uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.Policies.Tombstones()
}

// Reset clears totals or history. It fails with ErrNoSubscription.
func (p *Partition) Reset(ctx context.Context, r state.Reset) error {
	return p.perform(ctx, &r, ErrInUse)
}

// Unsubscribe deletes the subscription with a key. It fails with ErrNoSubscription or ErrInUse.
func (p *Partition) Unsubscribe(ctx context.Context, key string) error {
	return p.perform(ctx, &state.Unsubscribe{Key: key}, ErrInUse)
}

// Reassign gives a durable subscription to another user. It fails with ErrNoSubscription or ErrInUse.
func (p *Partition) Reassign(ctx context.Context, r state.Reassign) error {
	return p.perform(ctx, &r, ErrInUse)
}

// Delete deletes a destination with its messages. It fails with ErrNotEmpty, ErrPrepared or ErrStale.
func (p *Partition) Delete(ctx context.Context, d state.Delete) error {
	return p.perform(ctx, &d, ErrNotEmpty)
}
