package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxCopyBytes bounds the copies of one wildcard send.
const maxCopyBytes = 256 << 20

type producer struct {
	session     *jmsSession
	destination message.Destination
	// targets is the destination itself, or the topics that its wildcard matches.
	targets []target
	// known is the generation of the topics that a wildcard's targets were found among.
	known int
}

type target struct {
	destination message.Destination
	partition   uint32
}

// AddProducer starts a producer, and creates its destination if that is an ordinary one.
func (c *Connection) AddProducer(ctx context.Context, session int64, d message.Destination) (int64, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	if d == deadMessageQueue {
		return 0, fmt.Errorf("%w: only the broker sends to %q", ErrForbidden, d)
	}
	partitions, err := c.locate(ctx, d, true)
	if err != nil {
		return 0, err
	}
	p := &producer{destination: d, targets: []target{{destination: d, partition: partitions[0]}}}
	if d.Wildcard() {
		if _, err := c.broker.cluster.Destinations(ctx, message.Topic); err != nil {
			return 0, fmt.Errorf("%w: listing the topics: %w", ErrUnavailable, err)
		}
	} else if d.Temporary() {
		if err := c.probe(ctx, d, partitions[0]); err != nil {
			return 0, err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if p.session, err = c.session(session); err != nil {
		return 0, err
	}
	if len(c.producers) >= maxProducers {
		return 0, tooMany("producers", maxProducers)
	}
	id := c.broker.newID()
	c.producers[id] = p
	return id, nil
}

// RemoveProducer ends a producer. Its sends still take effect.
func (c *Connection) RemoveProducer(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.producers, id)
}

// BodyLimit returns the largest body that d takes, so that a front end can refuse a larger one unread.
func (c *Connection) BodyLimit(_ message.Destination) int { return message.MaxBodySize }

// Send is a request to store a message.
type Send struct {
	Producer int64
	// Transaction is zero outside one.
	Transaction int64
	// Sequence, if not zero, numbers the connection's sends to this destination,
	// so that a resend is stored once. Floor is the lowest that may still be resent.
	Sequence, Floor uint64
	// Message may be changed by the call, and is not kept.
	Message *message.Message
}

// Send stores a message. done hears once a majority has synced it or, in a transaction, at once.
func (c *Connection) Send(s Send, done Done) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return
	}
	if done == nil {
		done = c.warnOfLoss
	}
	p, tx, err := c.checkSend(s)
	if err != nil {
		if tx := c.transactions[s.Transaction]; tx != nil {
			// Whether or not the client hears of it, a commit must not go ahead without this message.
			tx.doom(err)
		}
		done(err)
		return
	}
	// A received message that is sent on still says how often it was delivered.
	s.Message.Properties.Delete("JMSXDeliveryCount")

	var all *tally
	var answered func(state.Result)
	if len(p.targets) != 1 || tx != nil {
		all = newTally(done)
		if tx == nil {
			answered = countCopies(all, len(p.targets))
		}
		defer func() { all.finish(err) }()
	}
	for _, t := range p.targets {
		lane := c.lane(t.partition)
		if lane == nil {
			err = context.Cause(c.alive)
			return
		}
		var room [1][]byte
		commands := lane.EncodeSend(room[:0], c.sendCommand(s, p, t, tx), s.Message)
		switch {
		case tx != nil && lane.NoSpace():
			err = errNoSpace
			tx.doom(err)
		case tx != nil:
			err = errors.Join(err, c.stageSend(tx, t.partition, commands))
		case all != nil:
			all.waiting++
			c.submitEncoded(lane, answered, commands...)
		default:
			c.submitEncoded(lane, func(r state.Result) { done(refusal(r.Status)) }, commands...)
		}
	}
}

// countCopies takes the results of a wildcard send's copies. A topic that began to match
// only after the send was first made takes the resend for one that was refused, so that
// answer counts only if every topic gives it.
func countCopies(all *tally, copies int) func(state.Result) {
	return func(r state.Result) {
		if r.Status == state.RefusedBefore {
			if copies--; copies > 0 {
				r.Status = state.OK
			}
		}
		all.finish(refusal(r.Status))
	}
}

// Doom is for a send that the front end has refused itself. Its transaction, if
// it names one, must not commit without it.
func (c *Connection) Doom(transaction int64, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tx := c.transactions[transaction]; tx != nil {
		tx.doom(cause)
	}
}

func (c *Connection) checkSend(s Send) (*producer, *transaction, error) {
	p := c.producers[s.Producer]
	if p == nil {
		return nil, nil, unknownID("producer", s.Producer)
	}
	tx, err := c.transactionFor(p.session, s.Transaction)
	if err != nil {
		return nil, nil, err
	}
	switch err := s.Message.Validate(); {
	case errors.Is(err, message.ErrTooLarge):
		return nil, nil, err
	case err != nil:
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case s.Message.Destination != p.destination:
		return nil, nil, fmt.Errorf("%w: a message for %q came from a producer for %q", ErrInvalid, s.Message.Destination, p.destination)
	case s.Floor > s.Sequence:
		return nil, nil, fmt.Errorf("%w: send %d is below its floor of %d", ErrInvalid, s.Sequence, s.Floor)
	}
	if p.destination.Wildcard() {
		c.expand(p)
		// Every topic gets its own copy, and all are in memory at once.
		size := s.Message.HeadSize() + len(s.Message.Body)
		if len(p.targets) > maxCopyBytes/size {
			return nil, nil, fmt.Errorf("%w: %q matches %d topics, and a message's copies may hold %d MiB",
				ErrFull, p.destination, len(p.targets), maxCopyBytes>>20)
		}
	}
	for _, t := range p.targets {
		if err := c.broker.memory.admit(t.partition); err != nil {
			return nil, nil, err
		}
	}
	return p, tx, nil
}

// expand brings a wildcard producer's targets up to date with the topics that this node knows of.
func (c *Connection) expand(p *producer) {
	if topics, generation := c.broker.cluster.KnownTopics(p.known); generation != p.known {
		p.known, p.targets = generation, nil
		for d, partition := range topics {
			if message.MatchTopic(p.destination.Name, d.Name) {
				p.targets = append(p.targets, target{destination: d, partition: partition})
			}
		}
	}
}

func (c *Connection) sendCommand(s Send, p *producer, t target, tx *transaction) state.Send {
	command := state.Send{Destination: t.destination}
	if t.destination.Kind == message.Topic {
		command.ClientID = c.clientID
	}
	if tx != nil {
		command.Transaction = tx.serial
		return command
	}
	command.Numbering = state.Numbering{Sequence: s.Sequence, Floor: s.Floor}
	if t.destination != p.destination {
		command.Numbering.Via = p.destination.Name
	}
	return command
}

// warnOfLoss stands in for a client that asked for no answer, so that no message vanishes silently.
func (c *Connection) warnOfLoss(err error) {
	if err != nil && !c.warned {
		c.warned = true
		c.broker.log.Warn("refused a message whose sender asked for no answer; later ones of its connection are not logged",
			"reason", err)
	}
}
