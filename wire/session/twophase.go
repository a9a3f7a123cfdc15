package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// How long the steps after a decision wait to share a round with the next transaction's.
const (
	finishLinger = 5 * time.Millisecond
	forgetLinger = 50 * time.Millisecond
)

// urgency says how soon a participant must hear that its transaction has committed.
type urgency uint8

const (
	// It has only acknowledgements, and their consumers have more messages to get on with.
	withNextCommand urgency = iota
	// It has only acknowledgements, and a consumer's next delivery may depend on them.
	atOnce
	// It has sends, which must be ahead of their producer's next even if this node then dies.
	// Or it makes room in a destination with a limit, on which whoever hears of the commit may count.
	beforeAnswer
)

// urgencies must be called before the work is handed over. The partitions that it leaves out have the least.
func (tx *transaction) urgencies() map[uint32]urgency {
	urgencies := map[uint32]urgency{}
	for _, h := range tx.acks {
		switch con, partition := h.leg.consumer, h.leg.partition; {
		case con.makesRoom:
			urgencies[partition] = beforeAnswer
		case con.held.free.empty():
			urgencies[partition] = max(urgencies[partition], atOnce)
		}
	}
	for partition := range tx.sends {
		urgencies[partition] = beforeAnswer
	}
	return urgencies
}

// chooseCoordinator moves a participant to the front. Deciding finishes its share too, so the most urgent is best.
func (c *Connection) chooseCoordinator(serial uint64, participants []uint32, urgencies map[uint32]urgency) {
	merit := func(partition uint32) int {
		// A decision kept only in memory could be lost with its node.
		if c.broker.cluster.InMemory(partition) {
			return -1
		}
		return int(urgencies[partition])
	}
	// Varying the choice among equals spreads the decisions.
	turn := (serial >> serialTimeShift) % uint64(len(participants))
	participants[0], participants[turn] = participants[turn], participants[0]
	slices.SortStableFunc(participants, func(a, b uint32) int { return cmp.Compare(merit(b), merit(a)) })
}

// commitAcross is two-phase commit, with the first participant as coordinator.
func (c *Connection) commitAcross(ctx context.Context, commit state.Commit, participants []uint32, urgencies map[uint32]urgency, votes answers) error {
	coordinator, others := participants[0], participants[1:]
	if err := c.awaitPrepared(ctx, commit.Serial, participants, votes); err != nil {
		return err
	}
	if err := c.call(ctx, &state.Decide{Commit: commit, Others: others}, coordinator); err != nil {
		c.abort(commit.Serial, others)
		return err
	}
	// If this fails, the leaders finish the transaction.
	_, _ = c.collect(ctx, c.announce(c.txID(commit.Serial), coordinator, others, urgencies))
	return nil
}

// announce tells the other participants of a commit, and returns the answers that the client must wait for.
// Prepared acknowledgements need no wait: their messages are out of reach, and only the decision can free them.
func (c *Connection) announce(id state.TxID, coordinator uint32, others []uint32, urgencies map[uint32]urgency) (awaited answers) {
	c.mu.Lock()
	defer c.mu.Unlock()
	finish, unfinished := &state.Finish{Tx: id, Acks: state.Consumed}, len(others)
	finished := func(r state.Result) {
		if r.Status != state.OK {
			return
		}
		if unfinished--; unfinished == 0 {
			c.lanes[coordinator].SubmitLater(&state.Forget{Tx: id}, forgetLinger, nil)
		}
	}
	for _, partition := range others {
		switch urgencies[partition] {
		case withNextCommand:
			c.submitLater(partition, finish, finished)
		case atOnce:
			c.submit(partition, finish, finished)
		case beforeAnswer:
			answer := make(chan state.Result, 1)
			awaited = append(awaited, answer)
			c.submit(partition, finish, func(r state.Result) {
				finished(r)
				answer <- r
			})
		}
	}
	return awaited
}

// submitLater is submit for a command that may wait for the connection's next.
func (c *Connection) submitLater(partition uint32, command state.Command, then func(state.Result)) {
	if lane := c.lane(partition); lane != nil {
		lane.SubmitLater(command, finishLinger, func(r state.Result) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if !c.over {
				then(r)
			}
		})
	}
}
