package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxCopyBytes bounds the copies of one wildcard send.
const maxCopyBytes = 256 << 20

// Send is a request to store a message.
type Send struct {
	Producer int64
	// Transaction is zero outside one.
	Transaction int64
	// Sequence, if not zero, numbers the connection's sends to this destination,
	// so that a resend is stored once. Floor is the lowest that may still be resent.
	Sequence, Floor uint64
	// DuplicateID, if not empty, makes the send a duplicate of any to its destination that had the same.
	DuplicateID string
	// Message may be changed by the call, and is not kept.
	Message *message.Message
}

// Send stores a message. done hears once a majority has synced it or, in a
// transaction, at once. If the destination is full and blocks, that may take for ever.
//
// The call itself waits only if the producer's destination has been deleted or moved, or the producer was evicted.
func (c *Connection) Send(s Send, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done == nil {
		done = c.warnOfLoss
	}
	c.review()
	p, err := c.checkSend(s)
	var tx *transaction
	var targets []target
	var packed *message.Message
	if err == nil {
		// A received message that is sent on still says how often it was delivered.
		s.Message.Properties.Delete("JMSXDeliveryCount")
		if !c.options.Identity.Internal {
			// Or a sender could choose where a redrive takes its message.
			s.Message.Properties.Delete(state.OriginProperty)
			s.Message.Properties.Delete(state.SubscriptionProperty)
		}
		targets = p.targets
		packed = c.pack(targets, s.Message)
		tx, err = c.transactionFor(p.session, s.Transaction)
	}
	if c.over {
		return
	}
	if err != nil {
		c.refuse(s.Transaction, err, done)
		return
	}
	if len(targets) == 1 {
		c.sendTo(&targets[0], s, p, tx, packed, done)
		return
	}
	all := newTally(done)
	copied := countCopies(all, len(targets))
	for i := range targets {
		all.waiting++
		c.sendTo(&targets[i], s, p, tx, packed, copied)
	}
	all.finish(nil)
}

// pack returns m with its body packed, if a target wants that. It lets go of the
// lock meanwhile, since a partition's deliveries to other connections wait behind it.
func (c *Connection) pack(targets []target, m *message.Message) *message.Message {
	for i := range targets {
		if targets[i].settings.Compress {
			c.mu.Unlock()
			defer c.mu.Lock()
			packed := new(*m)
			compress.Pack(packed)
			return packed
		}
	}
	return nil
}

func (c *Connection) sendTo(t *target, s Send, p *producer, tx *transaction, packed *message.Message, done Done) {
	lane := c.lane(t.partition)
	if lane == nil {
		done(context.Cause(c.alive))
		return
	}
	m := s.Message
	if t.settings.Compress {
		m = packed
	}
	if !p.destination.Wildcard() {
		m.Destination = t.name
	}
	command := state.Send{Destination: t.name}
	if t.name.Kind == message.Topic {
		command.ClientID = c.clientID
	}
	if tx != nil {
		command.Transaction = tx.serial
	} else {
		command.Numbering = state.Numbering{Sequence: s.Sequence, Floor: s.Floor}
		if t.name != p.destination {
			command.Numbering.Via = p.destination.Name
		}
		// Sends that wait under an earlier setting must not be overtaken.
		command.CanWait = t.blocks() || len(c.lobbies) > 0 && c.lobbies[t.name] != nil
	}
	defer func() { m.Destination = p.destination }()
	if tx == nil && !command.CanWait && c.submitSend(lane, &command, m, t, done) {
		return
	}
	var room [1][]byte
	commands := lane.EncodeSend(room[:0], command, m)
	switch {
	case tx != nil && lane.NoSpace():
		tx.doom(errNoSpace)
		done(errNoSpace)
	case tx != nil:
		done(c.stageSend(tx, t, commands))
	case command.CanWait:
		c.sendWhenRoom(*t, commands, done)
	default:
		c.submitEncoded(lane, func(r state.Result) { done(c.sendRefusal(t.name, r.Status)) }, commands...)
	}
}

// sendRefusal turns a partition's answer to a send into an error, or nil.
func (c *Connection) sendRefusal(d message.Destination, status state.Status) error {
	switch status {
	case state.Full:
		return fullError(d)
	case state.TooLarge:
		return fmt.Errorf("%w: %q would never take it (max_message_size or max_bytes)", message.ErrTooLarge, d)
	case state.Gone:
		c.noteGone(d)
		return about(d.String(), errDeleted)
	}
	return refusal(status)
}

// countCopies takes the results of a wildcard send's copies. A topic that began to match
// only after the send was first made takes the resend for one that was refused, so that
// answer counts only if every topic gives it.
func countCopies(all *tally, copies int) Done {
	return func(err error) {
		if errors.Is(err, errRefusedBefore) {
			if copies--; copies > 0 {
				err = nil
			}
		}
		all.finish(err)
	}
}

// Doom is for a send that the front end has refused itself. Its transaction, if
// it names one, must not commit without it.
func (c *Connection) Doom(transaction int64, cause error) {
	c.Refuse(transaction, cause, func(error) {})
}

// Refuse is Doom that also answers the send as Send would.
func (c *Connection) Refuse(transaction int64, cause error, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done == nil {
		done = c.warnOfLoss
	}
	c.refuse(transaction, cause, done)
}

func (c *Connection) refuse(transaction int64, cause error, done Done) {
	// Whether or not the client hears of it, a commit must not go ahead without this message.
	if tx := c.transactions[transaction]; tx != nil {
		tx.doom(cause)
	}
	done(cause)
}

// checkSend may let go of the lock, as aim does.
func (c *Connection) checkSend(s Send) (*producer, error) {
	p, m := c.producers[s.Producer], s.Message
	if p == nil {
		var err error
		if p, err = c.restoreProducer(s.Producer, m.Destination); err != nil {
			return nil, err
		}
	}
	switch err := m.Validate(); {
	case errors.Is(err, message.ErrTooLarge):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case m.Destination != p.destination:
		return nil, fmt.Errorf("%w: a message for %q came from a producer for %q", ErrInvalid, m.Destination, p.destination)
	case s.Floor > s.Sequence:
		return nil, fmt.Errorf("%w: send %d is below its floor of %d", ErrInvalid, s.Sequence, s.Floor)
	}
	if p.catalog != c.catalog {
		if err := c.aim(p); err != nil {
			return nil, err
		}
	}
	// Every topic gets its own copy, and all are in memory at once.
	if len(p.targets) > 1 && len(p.targets) > maxCopyBytes/(m.HeadSize()+len(m.Body)) {
		return nil, fmt.Errorf("%w: %q matches %d topics, and a message's copies may hold %d MiB",
			ErrFull, p.destination, len(p.targets), maxCopyBytes>>20)
	}
	for i := range p.targets {
		t := &p.targets[i]
		if int64(len(m.Body)) > t.settings.MaxMessageSize {
			return nil, BodyTooLarge(t.name, len(m.Body), int(t.settings.MaxMessageSize))
		}
		if err := c.broker.memory.admit(t.partition); err != nil {
			return nil, err
		}
	}
	return p, c.checkReplyTo(p, m.ReplyTo)
}

// BodyTooLarge returns the error for a body that passes BodyLimit.
func BodyTooLarge(d message.Destination, size, limit int) error {
	return fmt.Errorf("%w: a body of %d bytes, and the max_message_size of %q is %s",
		message.ErrTooLarge, size, d, settings.FormatSize(int64(limit)))
}

// warnOfLoss stands in for a client that asked for no answer, so that no message vanishes silently.
func (c *Connection) warnOfLoss(err error) {
	if err != nil && !c.warned {
		c.warned = true
		c.broker.log.Warn("refused a message whose sender asked for no answer; later ones of its connection are not logged",
			"reason", err)
	}
}
