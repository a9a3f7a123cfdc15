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

// ErrDuplicateIDUnused refuses a send whose DuplicateID would have no effect.
var ErrDuplicateIDUnused = fmt.Errorf("%w: duplicates are not looked for", ErrInvalid)

// Send is a request to store a message.
type Send struct {
	Producer int64
	// Transaction is zero outside one.
	Transaction int64
	// Sequence, if not zero, numbers the connection's sends to this destination,
	// so that a resend is stored once. Floor is the lowest that may still be resent.
	Sequence, Floor uint64
	// ResentSince, if not zero, marks a resend. The nodes that took its earlier copies had catalogs of this revision or later.
	ResentSince uint64
	// DuplicateID, if not empty, makes the send a duplicate of any to its destination that had the same.
	DuplicateID string
	// Unwatched says that the application does not wait for the outcome, as one without a Done
	// cannot. Outside a transaction, a refusal is then counted as a dropped message.
	Unwatched bool
	// Message may be changed by the call, and is not kept.
	Message *message.Message
}

// Send stores a message. done hears once a majority has synced it or, in a
// transaction, at once. If the destination is full and blocks, that may take for ever.
//
// The call itself waits only if the producer's destination has been deleted or moved, the producer was evicted,
// the reply-to must be looked up, or this is a resend and the destination has changed since its first copy.
func (c *Connection) Send(s Send, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done == nil {
		done, s.Unwatched = c.warnOfLoss, true
	}
	s.Message.ReplyTo = c.resolveReplyTo(s.Message.ReplyTo)
	c.review()
	c.stampUser(s.Message)
	p, err := c.checkSend(s)
	var tx *transaction
	var targets []target
	var packed *message.Message
	if err == nil {
		c.makeRoomForSend(p.session)
		// A received message that is sent on still says how often it was delivered.
		s.Message.Properties.Delete("JMSXDeliveryCount")
		if !c.options.Identity.Internal {
			// Or a sender could choose where a redrive takes its message.
			s.Message.Properties.Delete(state.OriginProperty)
			s.Message.Properties.Delete(state.SubscriptionProperty)
		}
		targets = p.targets
		packed = c.pack(targets, s.Message)
	}
	if err == nil && s.ResentSince != 0 && s.Sequence != 0 {
		var stored bool
		if stored, err = c.storedElsewhere(p, s); stored {
			done(nil)
			return
		}
	}
	if err == nil {
		tx, err = c.transactionFor(p.session, s.Transaction)
	}
	if c.over {
		return
	}
	if err != nil {
		c.refuse(s, err, done)
		return
	}
	// One copy is all or none anyway, but its resend might find other topics.
	alone := len(targets) <= 1 && s.Sequence == 0 && c.wildcards.unanswered == 0
	if tx == nil && p.destination.Wildcard() && !alone {
		c.sendToWildcard(s, targets, packed, nil, done)
		return
	}
	if len(targets) == 1 {
		c.sendTo(&targets[0], s, p, tx, packed, done)
		return
	}
	all := newTally(done)
	for i := range targets {
		all.waiting++
		c.sendTo(&targets[i], s, p, tx, packed, all.finish)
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

// stored returns the form of a message that the target keeps.
func (t *target) stored(m, packed *message.Message) *message.Message {
	if t.settings.Compress {
		return packed
	}
	return m
}

// sendCommand returns what all the ways of storing a message in a target have in common.
func (c *Connection) sendCommand(s Send, t *target) state.Send {
	command := state.Send{Destination: t.name, DuplicateID: state.NewDuplicateID(s.DuplicateID)}
	if t.name.Kind == message.Topic {
		command.ClientID = c.clientID
	}
	return command
}

func (c *Connection) sendTo(t *target, s Send, p *producer, tx *transaction, packed *message.Message, done Done) {
	lane := c.lane(t.partition)
	if lane == nil {
		done(context.Cause(c.alive))
		return
	}
	m := t.stored(s.Message, packed)
	if !p.destination.Wildcard() {
		m.Destination = t.name
	}
	defer func() { m.Destination = p.destination }()
	command := c.sendCommand(s, t)
	if tx != nil {
		command.Transaction = tx.serial
		if lane.NoSpace() {
			tx.doom(errNoSpace)
			done(errNoSpace)
			return
		}
		var room [1][]byte
		done(c.stageSend(tx, t, lane.EncodeSend(room[:0], command, m)))
		return
	}
	command.Numbering = state.Numbering{Sequence: s.Sequence, Floor: s.Floor}
	if t.name != p.destination {
		command.Numbering.Via = p.destination.Name
	}
	command.Unwatched = s.Unwatched
	u := s.unwatchedAt(t)
	// Sends that wait under an earlier setting must not be overtaken.
	canWait := t.blocks() || len(c.lobbies) > 0 && c.lobbies[t.name] != nil
	command.CanWait = canWait
	behind := c.wildcards.ahead(t.name)
	if !behind && !canWait && c.submitSend(lane, &command, m, t, u, done) {
		return
	}
	commands := lane.EncodeSend(nil, command, m)
	submit := func() {
		if canWait {
			c.sendWhenRoom(*t, commands, u, done)
			return
		}
		answer := func(r state.Result) { done(c.sendRefusal(t.name, r.Status)) }
		c.forward(lane, submission{backlog: sizeOf(commands), then: answer, unwatched: u}, commands)
	}
	if behind {
		c.followWildcards(t, s, sizeOf(commands), submit)
	} else {
		submit()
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

// Refuse is for a send that the front end has refused itself, whose Message needs only its
// destination. It answers as Send would, and the send's transaction cannot commit.
func (c *Connection) Refuse(s Send, cause error, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done == nil {
		done, s.Unwatched = c.warnOfLoss, true
	}
	if !c.over {
		c.refuse(s, cause, done)
	}
}

func (c *Connection) refuse(s Send, cause error, done Done) {
	to := s.Message.Destination
	switch tx := c.transactions[s.Transaction]; {
	case tx != nil:
		// Whether or not the client hears of it, a commit must not go ahead without this message.
		tx.doom(cause)
	case c.options.Resumed && s.Sequence != 0 && s.Floor <= s.Sequence && to.Wildcard() && to.Validate() == nil:
		c.sendToWildcard(s, c.targetsOf(s), nil, cause, done)
		return
	case s.Unwatched && !errors.Is(cause, ErrRolledBack):
		c.countUnsent(s)
	}
	done(cause)
}

// targetsOf returns where a send that is being refused would have gone, as far as that is known.
func (c *Connection) targetsOf(s Send) []target {
	if p := c.producers[s.Producer]; p != nil {
		return p.targets
	}
	return nil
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
		if s.DuplicateID != "" && t.settings.DuplicateDetection == settings.NoDetection {
			return nil, fmt.Errorf("%w: %q has duplicate_detection = none", ErrDuplicateIDUnused, t.name)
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
