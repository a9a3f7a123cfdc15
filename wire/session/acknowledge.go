package session

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

const (
	// itemsPerCommand keeps a list of ranges or fingerprints well inside one command.
	itemsPerCommand = 8192
	// rollbackWait is how long a recovered consumer waits for the XA rollback that should follow.
	rollbackWait = 2 * time.Second
)

// Ref names a delivery as clients do.
type Ref struct {
	Consumer int64
	ID       message.ID
}

func (c *Connection) consumerOf(ref Ref) *consumer {
	return cmp.Or(c.consumers[ref.Consumer], c.replaced[ref.Consumer])
}

// Acknowledge consumes messages. done hears once they can never be delivered
// again or, in a transaction, at once. ErrStale means that at least one may be.
func (c *Connection) Acknowledge(refs []Ref, transaction int64, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return
	}
	if transaction != 0 {
		done.report(c.stageAcks(refs, transaction))
		return
	}
	var err error
	var late map[*consumer][]message.ID
	consumed := make([]*holding, 0, len(refs))
	for _, ref := range refs {
		con := c.consumerOf(ref)
		if con == nil {
			err = fmt.Errorf("%w: its consumer is not known here", ErrStale)
		} else if h := con.held.unacknowledged(ref.ID); h != nil {
			con.held.noteAcknowledged(h)
			con.held.remove(h)
			consumed = append(consumed, h)
		} else if con.queue != "" || con.subscription != "" {
			if late == nil {
				late = map[*consumer][]message.ID{}
			}
			late[con] = append(late[con], ref.ID)
		}
	}
	all := newTally(done)
	c.settle(consumed, state.Consumed, 0, all)
	for con, ids := range late {
		c.acknowledgeLate(con, ids, all)
	}
	all.finish(err)
}

// acknowledgeLate consumes messages that the consumer had before a reconnect, or before it closed.
func (c *Connection) acknowledgeLate(con *consumer, ids []message.ID, all *tally) {
	con.thread.restart()
	for batch := range slices.Chunk(ids, itemsPerCommand) {
		command := &state.LateAck{Queue: con.queue, Subscription: con.subscription}
		for _, id := range batch {
			command.Fingerprints = append(command.Fingerprints, id.Fingerprint())
		}
		for _, l := range con.legs {
			count := all.expect()
			c.submit(l.partition, command, func(r state.Result) {
				c.withdraw(l.partition, command, batch)
				count(r)
			})
		}
	}
}

// withdraw forgets redeliveries to this connection that a late acknowledgement has just consumed.
func (c *Connection) withdraw(partition uint32, ack *state.LateAck, ids []message.ID) {
	gone := make(map[message.ID]bool, len(ids))
	for _, id := range ids {
		gone[id] = true
	}
	for _, con := range c.consumers {
		if con.queue != ack.Queue || con.subscription != ack.Subscription {
			continue
		}
		for _, id := range ids {
			if h := con.held.unacknowledged(id); h != nil && h.repeat && h.leg.partition == partition {
				con.held.remove(h)
				c.endIsolation(h)
			}
		}
		con.buffer = slices.DeleteFunc(con.buffer, func(a arrival) bool {
			consumed := a.leg.partition == partition && a.count > 1 && c.decoded.Decode(a.data) == nil && gone[c.decoded.ID]
			if consumed {
				c.unbuffer(a)
			}
			return consumed
		})
		c.reap(con)
		c.feed(con)
	}
}

// take removes the holdings that refs name. Taking one from a transaction dooms that.
func (c *Connection) take(refs []Ref) []*holding {
	var taken []*holding
	for _, ref := range refs {
		if con := c.consumerOf(ref); con != nil && con.held.find(ref.ID) != nil {
			h := con.held.find(ref.ID)
			if h.tx != nil {
				h.tx.doom(ErrStale)
			}
			con.held.remove(h)
			taken = append(taken, h)
		}
	}
	return taken
}

// DeadLetter sends messages that expired at the client, or that it gave up on, to the dead message queue.
func (c *Connection) DeadLetter(refs []Ref, expired bool, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return
	}
	how := state.Undeliverable
	if expired {
		how = state.Expired
	}
	all := newTally(done)
	c.settle(c.take(refs), how, 0, all)
	all.finish(nil)
}

// Redeliver puts messages back in their old places. Seen ones have failed.
func (c *Connection) Redeliver(refs []Ref, seen bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	how := state.Unseen
	if seen {
		how = state.Failed
		for _, ref := range refs {
			if con := c.consumerOf(ref); con != nil && con.xid != "" && con.held.find(ref.ID) == nil {
				// Clients recover a session before they roll back its XA transaction, and later messages would overtake that one's.
				c.holdBack(con, rollbackWait)
			}
		}
	}
	c.giveBack(c.take(refs), how)
}

// giveBack returns holdings, and with them all that waits behind them, so that they come again in order.
func (c *Connection) giveBack(list []*holding, how state.Disposition) {
	if how == state.Failed {
		c.settleAll(c.blame(list, state.FailedTogether))
		for _, h := range list { // those that had timed out
			h.leg.consumer.held.remove(h)
			c.reap(h.leg.consumer)
		}
	} else {
		c.settle(list, how, 0, nil)
	}
	for _, con := range consumersOf(list) {
		c.flush(con)
	}
}

func consumersOf(list []*holding) (consumers []*consumer) {
	for _, h := range list {
		if con := h.leg.consumer; !slices.Contains(consumers, con) {
			consumers = append(consumers, con)
		}
	}
	return consumers
}

// flush returns a consumer's deliveries that have not reached its client.
func (c *Connection) flush(con *consumer) {
	if con.closed {
		return
	}
	c.emptyBuffer(con)
	for _, l := range con.legs {
		l.returning++
		c.submit(l.partition, l.returnUnwritten(), func(state.Result) {
			l.returning--
			c.feed(con)
		})
	}
	c.feed(con)
}

// holdBack returns a consumer's waiting deliveries, and gives it no more for a time.
func (c *Connection) holdBack(con *consumer, wait time.Duration) {
	if con.heldBack != nil || con.closed {
		return
	}
	con.heldBack = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		con.stopWaiting()
		c.feed(con)
	})
	c.flush(con)
}

func (con *consumer) stopWaiting() {
	if con.heldBack != nil {
		con.heldBack.Stop()
		con.heldBack = nil
	}
}

// settle ends holdings. all, if not nil, counts the results.
func (c *Connection) settle(list []*holding, how state.Disposition, serial uint64, all *tally) {
	for _, h := range list {
		h.leg.consumer.held.remove(h)
	}
	c.endDeliveries(list, how, serial, all)
}

// endDeliveries tells the partitions, with as few commands as the deliveries' numbers allow.
func (c *Connection) endDeliveries(list []*holding, how state.Disposition, serial uint64, all *tally) {
	slices.SortFunc(list, func(a, b *holding) int {
		if a.leg == b.leg {
			return cmp.Compare(a.number, b.number)
		}
		return cmp.Or(cmp.Compare(a.leg.consumer.id, b.leg.consumer.id), cmp.Compare(a.leg.partition, b.leg.partition))
	})
	var ranges []state.Range
	for i, h := range list {
		con := h.leg.consumer
		if h.suspicion != 0 {
			c.endIsolation(h)
		}
		ranges = state.Extend(ranges, h.number)
		if i+1 < len(list) && list[i+1].leg == h.leg && len(ranges) < itemsPerCommand {
			continue
		}
		var then func(state.Result)
		if all != nil {
			then = all.expect()
		}
		c.submit(h.leg.partition, &state.Settle{Consumer: uint64(con.id), Disposition: how, Deliveries: ranges, Transaction: serial}, then)
		ranges = ranges[:0]
		c.reap(con)
	}
}
