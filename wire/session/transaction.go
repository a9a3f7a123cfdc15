package session

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
)

// A serial is its start time in milliseconds, a counter, a mark if it is of
// XA, and the low bits of its epoch. So it is unique across a connection's
// nodes whatever their clocks say, and tells how long ago it began.
const (
	serialTimeShift = 21
	serialStep      = 1 << 12
	serialXA        = 1 << 11
	serialEpochMask = serialXA - 1
)

// serials numbers the transactions of one epoch. None has a number below first.
type serials struct{ epoch, first, last int64 }

func newSerials(epoch uint64) *serials {
	s := &serials{epoch: int64(epoch & serialEpochMask), first: serialAt(time.Now())}
	s.last = s.first | s.epoch
	return s
}

// serialAt returns the lowest serial of a time.
func serialAt(t time.Time) int64 { return clock.Wall(t).UnixMilli() << serialTimeShift }

func (s *serials) next(xa bool) int64 {
	if s.last = max(serialAt(time.Now())|s.epoch, s.last+serialStep); xa {
		return s.last | serialXA
	}
	return s.last
}

// foreign reports whether this epoch cannot have given a serial out.
func (s *serials) foreign(serial int64) bool {
	return serial < s.first || serial&serialEpochMask != s.epoch
}

// transactions are the open ones of a connection.
type transactions struct {
	pipe       *pipeline
	access     *access
	blocked    *blockedSends
	dispatcher *dispatcher
	serials    *serials

	byID  map[int64]*Transaction
	byXID map[XID]*Transaction
	slots []bool // which are taken by transacted sessions
}

// Transaction is work that waits at this node: a local one for its Commit, and a branch of an XA transaction for XA.End.
type Transaction struct {
	all     *transactions
	id      int64
	session *Session // nil for a branch
	xid     XID      // empty for a local one
	began   time.Time

	open bool
	// serial names the work in the partitions. It is id, except for the later parts of a joined branch.
	serial uint64
	starts int // the calls of XA.Start that have had no End
	// doomed, once set, is why it cannot commit.
	doomed error
	// failed are the deliveries that go back when it ends, either way.
	failed []*delivery
	work
}

// work is what a transaction would commit.
type work struct {
	sends map[uint32][][]byte // encoded commands, by partition
	ahead map[uint32]int      // how many of them are in their partitions already; see reserve
	loads map[message.Destination]*load
	acks  []*delivery

	size, messages int
	charged        int         // of the connection's memory for transactions
	timeout        *time.Timer // runs from its first send or acknowledgement
}

// load is a transaction's sends to one destination.
type load struct {
	target
	messages, bytes uint64
}

// Begin starts a transaction of a transacted session. Several may be open at once.
func (s *Session) Begin() (tx *Transaction, _ error) {
	err := s.conn.pipe.ifAlive(func() (err error) {
		if err = s.check(); err == nil && s.mode != Transacted {
			err = fmt.Errorf("%w: the session is not transacted", ErrInvalid)
		} else if err == nil {
			tx, err = s.conn.transactions.begin(s, "")
		}
		return err
	})
	return tx, err
}

// Transaction returns the transaction with an ID. It need not be open:
// one from before a reconnect refuses work, but Verify and Commit report what became of it.
func (c *Connection) Transaction(id int64) *Transaction {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	if tx := c.transactions.byID[id]; tx != nil {
		return tx
	}
	return &Transaction{all: c.transactions, id: id}
}

func (all *transactions) begin(s *Session, xid XID) (*Transaction, error) {
	if len(all.byID) >= maxTransactions {
		return nil, tooMany("open transactions", maxTransactions)
	} else if err := all.pipe.footprint.add("transaction", transactionCost); err != nil {
		return nil, err
	}
	id := all.serials.next(s == nil)
	tx := &Transaction{all: all, id: id, serial: uint64(id), session: s, xid: xid, began: time.Now(), open: true}
	if all.byID[id] = tx; s == nil {
		all.byXID[xid] = tx
	}
	return tx, nil
}

// review dooms the transactions with sends to a destination that has gone, or may no longer be written to.
func (all *transactions) review() {
	for _, tx := range all.byID {
		for _, l := range tx.loads {
			if err := all.access.recheck(&l.target, settings.Write); err != nil {
				tx.doom(err)
			}
		}
	}
}

// ID returns the number by which a client can name the transaction, even after a reconnect.
func (tx *Transaction) ID() int64 { return tx.id }

// XID returns the XID of a branch, and is empty for any other transaction.
func (tx *Transaction) XID() XID { return tx.xid }

func (tx *Transaction) doom(cause error) {
	if tx.doomed == nil {
		tx.doomed = fmt.Errorf("%w: %s", ErrRolledBack, cause.Error())
	}
}

// forSend returns the transaction of a session's send that names tx, which may be nil.
// With an error it returns tx itself, for the refusal to doom.
func (tx *Transaction) forSend(s *Session) (*Transaction, error) {
	if tx != nil && tx.open && (tx.session == s || tx.session == nil) {
		return tx, nil
	}
	// A client's message object may still name the transaction that it was last sent in.
	// Only after a reconnect can one that is not open be an XA branch that was lost.
	lost := tx != nil && tx.id&serialXA != 0 && tx.all.pipe.connect.Resumed && tx.all.serials.foreign(tx.id)
	if s.mode == Transacted || lost {
		return tx, fmt.Errorf("%w: the message names no open transaction of its session", ErrRolledBack)
	}
	return nil, nil
}

// addSend dooms the transaction if it returns an error.
func (tx *Transaction) addSend(t *target, ch *channel, command state.Send, m *message.Message, inPlace bool) error {
	tx.startTimeout() // even a send that is refused here has left its memory with the transaction
	if ch.NoSpace() && !t.blocks() {
		err := diskError(t.name, state.NoSpace)
		tx.doom(err)
		return err
	}
	command.Transaction = tx.serial
	var one [1][]byte
	commands := ch.encodeSend(one[:0], command, m, inPlace)
	size := sizeOf(commands)
	if limit := tx.all.pipe.node.TransactionMaxBytes; int64(tx.size+size) > limit {
		tx.doom(transactionSizeError(limit))
		return transactionSizeError(limit)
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
	tx.sends[t.partition], tx.size, tx.messages = append(tx.sends[t.partition], commands...), tx.size+size, tx.messages+1
	return nil
}

func (tx *Transaction) addSettlement(tags []Tag, outcome Outcome) error {
	if !tx.open {
		return fmt.Errorf("%w: the acknowledgement names no open transaction", ErrRolledBack)
	} else if outcome != Accepted && (outcome != Failed || tx.session == nil) {
		return fmt.Errorf("%w: the transaction does not take this outcome", ErrInvalid)
	}
	for _, tag := range tags {
		switch d := tag.awaited(); {
		case d == nil:
			if outcome == Accepted {
				tx.doom(ErrStale)
			}
		case outcome == Accepted:
			tag.Receiver.unsettled.accept(d, inTransaction)
			d.tx, tx.acks = tx, append(tx.acks, d)
			tx.startTimeout()
		default:
			tag.Receiver.unsettled.advance(d, inTransaction)
			tx.failed = append(tx.failed, d)
		}
	}
	return nil
}

// startTimeout is for a transaction that takes work. Clients begin one as soon as
// the last has ended, so its age says nothing.
func (tx *Transaction) startTimeout() {
	if tx.timeout != nil {
		return
	}
	limit := tx.all.pipe.node.TransactionTimeout
	var timer *time.Timer
	timer = tx.all.pipe.after(limit, func() {
		if tx.timeout == timer {
			tx.doom(fmt.Errorf("it held work for longer than the transaction_timeout of %v", limit))
			tx.discardWork()
		}
	})
	tx.timeout = timer
}

// submitWork sends the work to its partitions, where it waits for the commit, and returns those in order.
func (tx *Transaction) submitWork() []uint32 {
	p, participants := tx.all.pipe, map[uint32]bool{}
	for _, d := range tx.acks {
		participants[d.consumer.partition], d.receiver().xid = true, tx.xid
		d.receiver().unsettled.advance(d, settled)
	}
	tx.all.dispatcher.report(tx.acks, state.Settle{Disposition: state.Consumed, Transaction: tx.serial}, nil)
	for partition, commands := range tx.sends {
		participants[partition] = true
		commands = commands[tx.ahead[partition]:]
		// They count until the partition has them.
		kept := charge{p.intake.transactions, min(sizeOf(commands), tx.charged)}
		tx.charged -= kept.size
		p.submitEncoded(partition, submission{charge: kept}, commands...)
	}
	// Sends to a temporary destination that has ended are dropped and do not fail the commit, so nobody hears of them.
	for name, l := range tx.loads {
		if name.Temporary() {
			p.submit(l.partition, probeOf(name), func(r state.Result) {
				if r.Status == state.NoDestination {
					p.node.dropped.Add(deadMessageQueue, l.messages)
				}
			})
		}
	}
	tx.clearWork()
	return slices.Sorted(maps.Keys(participants))
}

// discardWork drops the sends and gives back what was accepted.
func (tx *Transaction) discardWork() {
	tx.giveBack(&tx.acks)
	for partition := range tx.ahead {
		// This frees the capacity that was reserved. A partition rolls back only what is prepared.
		tx.all.pipe.submit(partition, &state.Prepare{Serial: tx.serial, Coordinator: partition}, nil)
		tx.all.pipe.abort(tx.serial, partition)
	}
	tx.clearWork()
}

// giveBack empties a list of deliveries, and fails those that have not been settled in another way meanwhile.
func (tx *Transaction) giveBack(list *[]*delivery) {
	if left := slices.DeleteFunc(*list, (*delivery).isSettled); len(left) > 0 {
		tx.all.dispatcher.giveBack(left, state.Failed)
	}
	*list = nil
}

func (tx *Transaction) clearWork() {
	in := &tx.all.pipe.intake
	in.release(charge{in.transactions, tx.charged})
	if tx.timeout != nil {
		tx.timeout.Stop()
	}
	tx.work = work{}
}

func (tx *Transaction) remove() {
	if tx.open {
		delete(tx.all.byID, tx.id)
		delete(tx.all.byXID, tx.xid)
		tx.all.pipe.footprint.remove(transactionCost)
	}
	tx.open = false
	tx.clearWork()
}

func (tx *Transaction) rollBack() {
	tx.discardWork()
	tx.giveBack(&tx.failed)
	tx.remove()
}

func (tx *Transaction) openLocal() bool { return tx.open && tx.session != nil }

// Rollback ends a local transaction. What it accepted comes again, unless Settle has sent that back already.
func (tx *Transaction) Rollback() {
	tx.all.pipe.mu.Lock()
	defer tx.all.pipe.mu.Unlock()
	if tx.openLocal() {
		tx.rollBack()
	}
}

// Check says whether a local transaction can still commit. If not, it is over.
func (tx *Transaction) Check() error { return tx.all.pipe.ifAlive(tx.check) }

func (tx *Transaction) check() error {
	if !tx.openLocal() {
		return errNotOpen
	} else if tx.doomed != nil {
		tx.rollBack()
	}
	return tx.doomed
}
