package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// sendPath takes the checked sends of all a connection's senders to the pipeline, in order.
// On the way a send may wait in its transaction, behind wildcard sends, or for a full destination.
type sendPath struct {
	pipe        *pipeline
	access      *access
	temporaries *temporaries
	resends     *resends
	blocked     *blockedSends
	wildcards   *wildcardSends
	warn        Done
}

func newSendPath(pipe *pipeline, a *access, t *temporaries, s *serials) *sendPath {
	blocked := &blockedSends{pipe: pipe, access: a, queues: map[message.Destination]*blockedQueue{}}
	return &sendPath{
		pipe: pipe, access: a, temporaries: t, blocked: blocked, warn: pipe.refusals.warn,
		resends:   &resends{pipe: pipe, access: a, byName: map[message.Destination]*sendHistory{}},
		wildcards: &wildcardSends{pipe: pipe, blocked: blocked, serials: s, patterns: map[string]int{}, topics: map[string]int{}},
	}
}

// outgoing starts a send, and treats one without a Done as unwatched. It needs no lock.
func (sp *sendPath) outgoing(s Send, done Done) outgoing {
	if done == nil {
		done, s.Unwatched = sp.warn, true
	}
	return outgoing{Send: s, done: done}
}

func (o *outgoing) numbering() state.Numbering {
	return state.Numbering{Sequence: o.Sequence, Floor: o.Floor, Producer: o.producerID}
}

// command returns what stores the message in a target, and the form of it that the target keeps.
func (o *outgoing) command(t *target, clientID string) (state.Send, *message.Message) {
	command := state.Send{Destination: t.name, DuplicateID: state.NewDuplicateID(o.DuplicateID)}
	if t.name.Kind == message.Topic {
		command.ClientID = clientID
	}
	if t.settings.Compress {
		return command, o.packed
	}
	return command, o.Message
}

// submit takes a send that named the destination to.
func (sp *sendPath) submit(o *outgoing, to message.Destination, targets []target) {
	// One copy is all or none anyway, but its resend might find other topics.
	direct := len(targets) <= 1 && o.Sequence == 0 && sp.wildcards.unanswered == 0
	switch {
	case o.Transaction == nil && to.Wildcard() && !direct:
		o.done = sp.pipe.intake.releaseAfter(&o.sendMemory, o.done)
		sp.wildcards.send(o, targets, sp.access.clientID, nil)
	case len(targets) == 1:
		sp.submitTo(&targets[0], o, to, o.done)
	default:
		all := newJoin(o.done)
		for i := range targets {
			all.waiting++
			sp.submitTo(&targets[i], o, to, all.finish)
		}
		all.finish(nil)
	}
}

// submitTo makes the command that stores a send in one target. That goes into the
// send's transaction, behind the sends that it must not overtake, or straight to the partition.
func (sp *sendPath) submitTo(t *target, o *outgoing, to message.Destination, done Done) {
	ch := sp.pipe.channel(t.partition)
	if ch == nil {
		done(sp.pipe.err())
		return
	}
	command, m := o.command(t, sp.access.clientID)
	if !to.Wildcard() {
		m.Destination = t.name
	}
	defer func() { m.Destination = to }()
	if tx := o.Transaction; tx != nil {
		tx.charged, o.charge = tx.charged+o.charge.size, charge{}
		done(tx.addSend(t, ch, command, m, o.ownsBody))
		return
	}
	command.Numbering = o.numbering()
	if command.Resent = o.ResentSince != 0; t.name != to {
		command.Numbering.Via = to.Name
	}
	// Sends that are blocked under an earlier setting must not be overtaken.
	canWait := t.blocks() || sp.blocked.any() && sp.blocked.queues[t.name] != nil
	command.Unwatched, command.CanWait = o.Unwatched, canWait
	pending := pendingSend{target: t, done: done, unwatched: o.Unwatched, resent: o.Sequence != 0}
	behindWildcards := sp.wildcards.ahead(t.name)
	if !behindWildcards && !canWait {
		// This is the hot path. The result cannot come before expect, since it needs the lock.
		if size := ch.SubmitSend(ch.onResult, &command, m); size > 0 {
			sp.pipe.expect(ch, submission{size: size + commandOverhead, send: pending, charge: o.charge})
			o.charge = charge{}
			return
		}
	}
	commands, held := ch.encodeSend(nil, command, m, o.ownsBody), pending
	held.done = sp.pipe.intake.releaseAfter(&o.sendMemory, done)
	submit := func() {
		if canWait {
			sp.blocked.send(held, commands)
		} else {
			sp.pipe.submitEncoded(t.partition, submission{send: held}, commands...)
		}
	}
	if behindWildcards {
		sp.wildcards.follow(t, o.Send, sizeOf(commands), submit)
	} else {
		submit()
	}
}

// Refuse is for a send that the front end has refused itself. Its Message needs only a destination, and
// sender may be nil. It answers as Sender.Send would, and the send's transaction cannot commit.
func (c *Connection) Refuse(sender *Sender, s Send, cause error, done Done) {
	c.pipe.mu.Lock()
	defer c.pipe.mu.Unlock()
	var targets []target
	if sender != nil {
		targets = sender.targets
	}
	if o := c.sends.outgoing(s, done); !c.pipe.over {
		c.sends.refuse(&o, targets, cause)
	}
}

// refuse is given the targets that the send would have had, as far as they are known.
func (sp *sendPath) refuse(o *outgoing, targets []target, cause error) {
	switch to := o.Message.Destination; {
	case o.Transaction != nil && o.Transaction.open:
		// Whether or not the client hears of it, a commit must not go ahead without this message.
		o.Transaction.doom(cause)
	case sp.pipe.connect.Resumed && o.Sequence != 0 && o.Floor <= o.Sequence && to.Wildcard() && to.Validate() == nil:
		sp.wildcards.send(o, targets, "", cause) // it may be the resend of one that was stored
		return
	case !o.Unwatched || errors.Is(cause, ErrRolledBack):
	case len(targets) > 0:
		sp.pipe.refusals.countCopies(targets)
	default:
		sp.pipe.node.dropped.Add(deadMessageQueue, 1)
	}
	o.done(cause)
}

// drain waits for the sends that wait at this node, and refuses those that are still blocked after timeout.
func (sp *sendPath) drain(ctx context.Context, timeout time.Duration) (refused error) {
	drained := func() bool { return !sp.blocked.any() && sp.wildcards.unanswered == 0 }
	first, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if sp.pipe.until(first, drained) == nil {
		return nil
	}
	if err := sp.pipe.until(ctx, func() bool {
		// More than once, since a wildcard send that was behind a refused one may only then be blocked.
		for name, q := range sp.blocked.queues {
			if q.refusal == nil {
				refused = fmt.Errorf("%w, and the connection is closing", fullError(name))
				sp.blocked.refuse(q, refused)
			}
		}
		return drained()
	}); err != nil {
		return sp.pipe.drop(err)
	}
	return refused
}
