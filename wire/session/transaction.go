package session

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// The defaults of Config's limits on transactions.
const (
	DefaultTransactionMaxBytes = 256 << 20
	DefaultTransactionMemory   = 1 << 30
	DefaultTransactionTimeout  = 5 * time.Minute
)

const (
	maxTransactions = 2 * maxSessions

	// A serial is its start time in milliseconds, a counter, a mark if it is of
	// XA, and the low bits of its epoch. So it is unique across a connection's
	// nodes whatever their clocks say, and tells how long ago it began.
	serialTimeShift = 21
	serialStep      = 1 << 12
	serialXA        = 1 << 11
	serialEpochMask = serialXA - 1
)

// serialAt returns the lowest serial of a time.
func serialAt(t time.Time) int64 { return clock.Wall(t).UnixMilli() << serialTimeShift }

func (c *Connection) epochTag() int64 { return int64(c.options.Epoch & serialEpochMask) }

func (c *Connection) newSerial(xa bool) int64 {
	c.lastSerial = max(serialAt(time.Now())|c.epochTag(), c.lastSerial+serialStep)
	if xa {
		return c.lastSerial | serialXA
	}
	return c.lastSerial
}

// foreign reports whether this epoch cannot have given a serial out.
func (c *Connection) foreign(serial int64) bool {
	return serial < c.firstSerial || serial&serialEpochMask != c.epochTag()
}

// transaction is work that waits at this node for its commit, or for its XA end.
type transaction struct {
	id      int64
	session *jmsSession // nil for XA
	// serial names the work in the partitions. It is id, but for the later parts of a joined XA branch.
	serial uint64
	xid    XID
	starts int // the XA starts that have had no end
	began  time.Time

	sends    map[uint32][][]byte // encoded commands, by partition
	ahead    map[uint32]int      // how many of them are in their partitions already; see awaitRoom
	loads    map[message.Destination]*load
	acks     []*holding
	size     int
	messages int
	doomed   error
	timeout  *time.Timer // runs while it holds work
}

// load is a transaction's sends to one destination.
type load struct {
	target
	messages, bytes uint64
}

func (tx *transaction) doom(cause error) {
	if tx.doomed == nil {
		tx.doomed = fmt.Errorf("%w: %s", ErrRolledBack, cause.Error())
	}
}

// Begin starts a transacted session's next transaction.
func (c *Connection) Begin(session int64) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := c.session(session)
	if err != nil {
		return 0, err
	}
	if s.mode != Transacted {
		return 0, fmt.Errorf("%w: the session is not transacted", ErrInvalid)
	}
	tx, err := c.addTransaction(false)
	if err != nil {
		return 0, err
	}
	tx.session = s
	return tx.id, nil
}

func (c *Connection) addTransaction(xa bool) (*transaction, error) {
	if len(c.transactions) >= maxTransactions {
		return nil, tooMany("open transactions", maxTransactions)
	}
	id := c.newSerial(xa)
	tx := &transaction{id: id, serial: uint64(id), began: time.Now()}
	c.transactions[id] = tx
	return tx, nil
}

func (c *Connection) removeTransaction(tx *transaction) {
	delete(c.transactions, tx.id)
	delete(c.branches, tx.xid)
	c.clearWork(tx)
}

func (c *Connection) clearWork(tx *transaction) {
	c.broker.transactionBytes.Add(-int64(tx.size))
	tx.sends, tx.ahead, tx.loads, tx.acks, tx.size, tx.messages = nil, nil, nil, nil, 0, 0
	if tx.timeout != nil {
		tx.timeout.Stop()
		tx.timeout = nil
	}
}

// startClock is for a transaction that takes work. Clients begin one as soon as
// the last has ended, so its age says nothing.
func (c *Connection) startClock(tx *transaction) {
	if tx.timeout != nil {
		return
	}
	limit := c.broker.config.TransactionTimeout
	var timer *time.Timer
	timer = time.AfterFunc(limit, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if tx.timeout == timer {
			tx.doom(fmt.Errorf("it held work for longer than the transaction_timeout of %v", limit))
			c.discardWork(tx)
		}
	})
	tx.timeout = timer
}

// transactionFor finds the transaction that a send names, or nil if it is outside any.
func (c *Connection) transactionFor(s *jmsSession, id int64) (*transaction, error) {
	tx := c.transactions[id]
	// A message object keeps the ID of the transaction that it was last sent in.
	// Only after a reconnect can an unknown one be an XA branch that was lost.
	lost := id&serialXA != 0 && c.options.Resumed && c.foreign(id)
	switch {
	case tx != nil && (tx.session == s || tx.session == nil):
		return tx, nil
	case s.mode == Transacted || lost:
		return nil, fmt.Errorf("%w: the message names no open transaction of its session", ErrRolledBack)
	}
	return nil, nil
}

func (c *Connection) stageSend(tx *transaction, t *target, commands [][]byte) error {
	size := sizeOf(commands)
	var err error
	limits := &c.broker.config
	if total := c.broker.transactionBytes.Add(int64(size)); int64(tx.size+size) > limits.TransactionMaxBytes {
		err = fmt.Errorf("%w: a transaction may hold %s (transaction_max_bytes)", ErrFull, settings.FormatSize(limits.TransactionMaxBytes))
	} else if total > limits.TransactionMemory {
		err = fmt.Errorf("%w: a node's open transactions may hold %s (transaction_memory)", ErrFull, settings.FormatSize(limits.TransactionMemory))
	}
	if err != nil {
		c.broker.transactionBytes.Add(-int64(size))
		tx.doom(err)
		return err
	}
	if tx.sends == nil {
		tx.sends, tx.loads = map[uint32][][]byte{}, map[message.Destination]*load{}
	}
	l := tx.loads[t.name]
	if l == nil {
		l = &load{target: *t}
		tx.loads[t.name] = l
	}
	l.messages, l.bytes = l.messages+1, l.bytes+dataSize(commands)
	c.startClock(tx)
	tx.messages++
	tx.sends[t.partition], tx.size = append(tx.sends[t.partition], commands...), tx.size+size
	return nil
}

// stageAcks adds acknowledgements to a transaction. A stale one is accepted, and fails the commit.
func (c *Connection) stageAcks(refs []Ref, id int64) error {
	tx := c.transactions[id]
	if tx == nil {
		return fmt.Errorf("%w: the acknowledgement names no open transaction", ErrRolledBack)
	}
	for _, ref := range refs {
		con := c.consumerOf(ref)
		if con == nil || con.held.unacknowledged(ref.ID) == nil {
			tx.doom(ErrStale)
			continue
		}
		h := con.held.unacknowledged(ref.ID)
		con.held.noteAcknowledged(h)
		con.held.stage(h, tx)
		c.startClock(tx)
	}
	return nil
}

// hand submits a transaction's work and returns the partitions that have some, in order.
func (c *Connection) hand(tx *transaction) []uint32 {
	participants := map[uint32]bool{}
	for _, h := range tx.acks {
		participants[h.leg.partition] = true
		h.leg.consumer.xid = tx.xid
	}
	c.settle(tx.acks, state.Consumed, tx.serial, nil)
	for partition, commands := range tx.sends {
		if participants[partition] = true; !c.over {
			c.submitEncoded(c.lanes[partition], nil, commands[tx.ahead[partition]:]...)
		}
	}
	c.countLateReplies(tx)
	c.clearWork(tx)
	return slices.Sorted(maps.Keys(participants))
}

// discardWork drops a transaction's sends and gives back what it consumed.
func (c *Connection) discardWork(tx *transaction) {
	c.giveBack(slices.DeleteFunc(tx.acks, func(h *holding) bool { return h.settled }), state.Failed)
	c.recall(tx)
	c.clearWork(tx)
}

func (c *Connection) rollBack(tx *transaction) {
	c.discardWork(tx)
	c.removeTransaction(tx)
}

// Rollback ends a local transaction. What it consumed comes again, unless Redeliver has seen to that.
func (c *Connection) Rollback(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tx := c.transactions[id]; tx != nil && tx.session != nil {
		c.rollBack(tx)
	}
}

// Check says whether a local transaction can still commit. If not, it is over.
func (c *Connection) Check(id int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	tx := c.transactions[id]
	switch {
	case c.over:
		return context.Cause(c.alive)
	case tx == nil || tx.session == nil:
		return fmt.Errorf("%w: it is not open on this connection", ErrRolledBack)
	case tx.doomed != nil:
		c.rollBack(tx)
	}
	return tx.doomed
}
