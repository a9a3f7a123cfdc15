package consensus

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Term is the right to propose, for one unbroken period of leadership. Its methods are safe for concurrent use.
//
// It uses none of raft's futures, which can hang at shutdown. Instead each entry carries the Term's tag as far
// as the log store, where admit learns its index. The applier then reports when that index is applied.
type Term struct {
	instance *instance
	number   uint64 // the Raft term; two Terms in a row share it if a transfer failed or a stalled disk recovered
	tag      []byte
	ctx      context.Context
	end      context.CancelFunc
	leading  atomic.Bool // past the first barrier

	agreedClock   atomic.Int64 // the majority's, or zero; see clockAtEpoch
	clockReported atomic.Bool

	submitting ctxMutex
	// queued has one element for each entry in raft's apply queue. It fills before raft's queue does, so a caller
	// blocks here, where a context can end the wait, and never inside raft.
	queued chan *proposal

	mu     sync.Mutex
	logged []*proposal // wholly in the log and not yet applied, by index
}

// proposal is one call to Propose. Term.mu guards its counts.
type proposal struct {
	entries int
	logged  int
	index   uint64 // of the last entry logged
	applied chan struct{}
}

// barrier is an empty command. Unlike raft's own barrier entry, it reaches the applier.
var barrier = [][]byte{nil}

func newTerm(in *instance, number, serial uint64) *Term {
	t := &Term{
		instance:   in,
		number:     number,
		tag:        codec.AppendUint(nil, serial),
		submitting: newCtxMutex(),
		queued:     make(chan *proposal, batchEntries),
	}
	t.ctx, t.end = context.WithCancel(in.ctx)
	return t
}

// Propose appends the entries to the log, in order with no other proposal
// between them, and returns nil once this node's Machine has applied them all.
// It keeps the slices: never change them.
//
// After ErrNotLeader or ErrEntrySize none of them is ever committed. After
// ErrUnknown any prefix may be. If ctx was the cause, its error is wrapped too.
func (t *Term) Propose(ctx context.Context, entries ...[]byte) error {
	size := 0
	for _, entry := range entries {
		size += len(entry)
		if len(entry) == 0 || len(entry) > MaxEntrySize {
			return fmt.Errorf("%w: %d bytes, not 1 to %d", ErrEntrySize, len(entry), MaxEntrySize)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	t.instance.transport.outgoing.Force(diskCopies * size)
	defer t.instance.transport.outgoing.Release(diskCopies * size)
	start := time.Now()
	err := t.commit(ctx, entries)
	if observe := t.instance.group.config.Observe.Commit; observe != nil && err == nil {
		observe(time.Since(start))
	}
	return err
}

// Barrier commits an empty entry. Nil proves that this node led after the call
// began, and that its Machine has applied everything proposed before. The
// errors are those of Propose.
func (t *Term) Barrier(ctx context.Context) error { return t.commit(ctx, barrier) }

func (t *Term) commit(ctx context.Context, entries [][]byte) error {
	if err := t.pause(ctx); err != nil {
		return err
	}
	p, err := t.submit(ctx, entries)
	t.resume()
	if err != nil {
		return err
	}
	return t.await(ctx, p)
}

// pause keeps other proposals waiting until resume.
func (t *Term) pause(ctx context.Context) error {
	if t.ctx.Err() == nil && ctx.Err() == nil {
		select {
		case t.submitting <- struct{}{}:
			return nil
		case <-t.ctx.Done():
		case <-ctx.Done():
		}
	}
	return because(ctx, ErrNotLeader)
}

func (t *Term) resume() { t.submitting.unlock() }

// drain pauses the Term, and waits until all earlier proposals are applied. After nil, the caller must resume it.
func (t *Term) drain(ctx context.Context) error {
	if err := t.pause(ctx); err != nil {
		return err
	}
	last, err := t.submit(ctx, barrier)
	if err == nil {
		err = t.await(ctx, last)
	}
	if err != nil {
		t.resume()
	}
	return err
}

// submit hands entries to raft. The caller has paused the Term.
func (t *Term) submit(ctx context.Context, entries [][]byte) (*proposal, error) {
	p := &proposal{entries: len(entries), applied: make(chan struct{})}
	for i, entry := range entries {
		select {
		case t.queued <- p:
			t.instance.raft.ApplyLog(raft.Log{Data: entry, Extensions: t.tag}, 0)
			continue
		case <-t.ctx.Done():
		case <-ctx.Done():
		}
		if i == 0 {
			return nil, because(ctx, ErrNotLeader)
		}
		return nil, t.outcome(ctx, p)
	}
	return p, nil
}

func (t *Term) await(ctx context.Context, p *proposal) error {
	select {
	case <-p.applied:
		return nil
	case <-t.ctx.Done():
	case <-ctx.Done():
	}
	return t.outcome(ctx, p)
}

// outcome says what is known of a proposal that its caller stopped waiting for.
func (t *Term) outcome(ctx context.Context, p *proposal) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-p.applied:
		return nil
	default:
	}
	if p.logged == 0 && t.ctx.Err() != nil {
		return because(ctx, ErrNotLeader) // admit lets nothing in any more
	}
	return because(ctx, ErrUnknown)
}

// because adds the error of ctx, if it has ended, to an outcome.
func because(ctx context.Context, outcome error) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", outcome, err)
	}
	return outcome
}

// admit reports whether a tagged entry, to which raft has just given an index
// and a term, may enter the log.
func (t *Term) admit(entry *raft.Log) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || entry.Term != t.number || !bytes.Equal(entry.Extensions, t.tag) {
		return false
	}
	p := <-t.queued // never waits: submit queued it before raft saw the entry
	p.logged++
	p.index = entry.Index
	if p.logged == p.entries {
		t.logged = append(t.logged, p)
	}
	return true
}

// appliedUpTo completes the proposals that the Machine has applied.
func (t *Term) appliedUpTo(index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return // another leader may have filled those indexes
	}
	for len(t.logged) > 0 && t.logged[0].index <= index {
		close(t.logged[0].applied)
		t.logged = t.logged[1:]
	}
}
