package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// TransactionState is what has become of a transaction.
type TransactionState uint8

// The states that can be known.
const (
	Prepared TransactionState = iota + 1
	Committed
	RolledBack
)

// commit is the work of a transaction that has gone to its partitions. The first participant is the coordinator.
type commit struct {
	pipe *pipeline
	state.Commit
	participants []uint32
	urgencies    map[uint32]urgency
	// votes are the results of Prepare or, with one participant, of Commit.
	votes calls
}

// Commit commits a local transaction on all its destinations or on none. If one is full and blocks, it first waits
// up to RequestTimeout for capacity. For a transaction that is not open, it reports what became of that.
func (tx *Transaction) Commit(ctx context.Context) error {
	if tx.session != nil {
		tx.reserve(ctx)
	}
	ctx, cancel := tx.all.pipe.bounded(ctx)
	defer cancel()
	p := tx.all.pipe
	var c commit
	err := p.ifAlive(func() (err error) {
		if err = tx.check(); err == nil {
			c = tx.startCommit()
		}
		return err
	})
	if errors.Is(err, errNotOpen) {
		if outcome, err := tx.Verify(ctx); outcome != RolledBack {
			return err
		}
	}
	if err != nil {
		return err
	}
	if len(tx.failed) > 0 { // nothing else uses the list once the transaction is closed
		defer p.locked(func() { tx.giveBack(&tx.failed) })
	}
	return c.complete(ctx)
}

// startCommit closes the transaction and prepares it in one step, or a Verify could find it neither open nor prepared.
func (tx *Transaction) startCommit() commit {
	c := commit{pipe: tx.all.pipe, Commit: state.Commit{Serial: tx.serial, Slot: uint64(tx.session.slot)}, urgencies: map[uint32]urgency{}}
	for _, d := range tx.acks {
		if r, partition := d.receiver(), d.consumer.partition; r.target.limited() {
			c.urgencies[partition] = beforeAnswer
		} else if r.unsettled.awaited == 0 {
			c.urgencies[partition] = max(c.urgencies[partition], atOnce)
		}
	}
	for partition := range tx.sends {
		c.urgencies[partition] = beforeAnswer
	}
	c.participants = tx.submitWork()
	if tx.remove(); len(c.participants) <= 1 {
		c.votes = c.pipe.start(nil, new(c.Commit), c.participants...)
	} else {
		c.chooseCoordinator()
		c.votes = c.pipe.start(nil, &state.Prepare{Serial: c.Serial, Coordinator: c.participants[0]}, c.participants...)
	}
	return c
}

// chooseCoordinator moves a participant to the front. Deciding finishes its share too, so the most urgent is best.
func (c *commit) chooseCoordinator() {
	merit := func(partition uint32) int {
		if c.pipe.node.Cluster.InMemory(partition) {
			return -1 // a decision kept only in memory could be lost with its node
		}
		return int(c.urgencies[partition])
	}
	// Varying the choice among equals spreads the decisions.
	turn := (c.Serial >> serialTimeShift) % uint64(len(c.participants))
	c.participants[0], c.participants[turn] = c.participants[turn], c.participants[0]
	slices.SortStableFunc(c.participants, func(a, b uint32) int { return cmp.Compare(merit(b), merit(a)) })
}

// complete waits for a commit in one partition, or takes the remaining steps of a two-phase commit.
func (c *commit) complete(ctx context.Context) error {
	p := c.pipe
	if len(c.participants) <= 1 {
		return firstRefusal(p.await(ctx, c.votes))
	}
	if err := c.awaitPrepared(ctx); err != nil {
		return err
	}
	others := c.participants[1:]
	if err := p.call(ctx, &state.Decide{Commit: c.Commit, Others: others}, c.participants[0]); err != nil {
		p.locked(func() { p.abort(c.Serial, others...) })
		return err
	}
	branch := state.Branch{Tx: p.txID(c.Serial), Participants: others}
	decision{
		coordinator: c.participants[0], forgetAfter: forgetLinger, branches: []state.Branch{branch}, acks: state.Consumed, urgencies: c.urgencies,
	}.finish(ctx, p)
	return nil
}

// awaitPrepared waits until every participant has prepared, or else rolls all the work back.
func (c *commit) awaitPrepared(ctx context.Context) error {
	results, err := c.pipe.collect(ctx, c.votes)
	switch {
	case c.pipe.err() != nil:
		return c.pipe.err()
	case err != nil:
		// Only this node could decide to commit, so giving up is a known outcome.
		err = fmt.Errorf("%w: %w", ErrRolledBack, err)
	default:
		err = firstRefusal(results, nil)
	}
	if err != nil {
		c.pipe.locked(func() { c.pipe.abort(c.Serial, c.participants...) })
	}
	return err
}

// Verify finds out what became of a local transaction whose commit was cut off by a reconnect, and
// rolls back one that is open. Every partition has fenced the old epoch before it answers, so
// RolledBack is final; and Committed comes only once all the work has taken effect.
func (tx *Transaction) Verify(ctx context.Context) (TransactionState, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if tx.id&serialXA != 0 {
		return 0, fmt.Errorf("%w: transaction %d is not a local one, and must be named by its XID", ErrInvalid, tx.id)
	}
	tx.Rollback()
	// The commit may have gone through a node that knows of more partitions than this one.
	p := tx.all.pipe
	partitions, err := p.node.Cluster.CurrentPartitions(ctx)
	if err != nil {
		return 0, p.drop(err)
	}
	for {
		results, err := p.callEach(ctx, &state.Verify{Serial: uint64(tx.id)}, partitions...)
		has := func(status state.Status) bool {
			return slices.ContainsFunc(results, func(r state.Result) bool { return r.Status == status })
		}
		forgotten := func(r state.Result) bool {
			return r.ForgottenBefore() > 0 && tx.id < serialAt(time.UnixMilli(r.ForgottenBefore()))
		}
		switch {
		case err != nil:
			return 0, err
		case has(state.InDoubt):
			if !clock.Sleep(ctx, retryPause) {
				return 0, p.drop(context.Cause(ctx))
			}
		case has(state.OK):
			return Committed, nil
		case tx.id < serialAt(time.Now().Add(-ResendWindow)), slices.ContainsFunc(results, forgotten):
			return 0, ErrForgotten
		case !p.connect.Resumed && tx.id < tx.all.serials.first:
			// It was another connection's, which is not fenced and whose commits are not ours to see.
			return 0, ErrForgotten
		default:
			return RolledBack, nil
		}
	}
}
