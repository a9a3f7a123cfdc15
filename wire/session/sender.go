package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/fsm/state"
)

const userIDProperty = "JMSXUserID"

// Send is a request to store a message.
type Send struct {
	// Transaction is nil outside one.
	Transaction *Transaction
	// Sequence, if not zero, numbers the connection's sends to this destination,
	// so that a resend is stored once. Floor is the lowest that may still be resent.
	Sequence, Floor uint64
	// Producer, if not empty, owns Sequence in place of the connection, so a resend may come through any connection of the
	// same user. Its numbers may have gaps. The resend of one that was refused is tried anew.
	Producer string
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

// Sender checks the messages for one destination, and finds where they go.
type Sender struct {
	path    *sendPath
	session *Session
	// destination is as the client names it.
	destination message.Destination
	// opened is what that led to when it was last looked up. Its name is empty before that.
	opened target
	// producerID is for the last Send.Producer.
	producer   string
	producerID state.ProducerID

	// The rest holds for this catalog only.
	catalog *meta.Catalog
	// targets is the destination itself, or the topics that its wildcard matches. Pending sends point into it, so it is never modified.
	targets []target
	// replyTo is the last that the user was found to be allowed.
	replyTo message.Destination
}

// NewSender returns a sender, and creates its destination if that is an ordinary one.
func (s *Session) NewSender(ctx context.Context, d message.Destination) (*Sender, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	p, sender := s.conn.pipe, &Sender{path: s.conn.sends, session: s, destination: d}
	err := sender.open(ctx, false)
	if err == nil && d.Temporary() {
		err = p.probe(ctx, sender.opened)
	}
	if err == nil {
		err = p.ifAlive(s.addSender)
	}
	if err != nil {
		return nil, err
	}
	return sender, nil
}

func (s *Session) addSender() (err error) {
	if err = s.check(); err == nil {
		err = s.conn.pipe.footprint.add("producer", senderCost)
	}
	if err == nil {
		s.senders++
	}
	return err
}

// LazySender is NewSender without the wait: the first Send looks the destination up, and reports any fault.
func (s *Session) LazySender(d message.Destination) *Sender {
	s.conn.pipe.locked(func() {
		if !s.closed {
			s.senders++
			s.conn.pipe.footprint.force(senderCost)
		}
	})
	return &Sender{path: s.conn.sends, session: s, destination: d}
}

// Close must be the sender's last call. Its sends still take effect.
func (s *Sender) Close() {
	s.path.pipe.locked(func() {
		if !s.session.closed { // or it has been closed with its session
			s.session.senders--
			s.path.pipe.footprint.remove(senderCost)
			_ = s.countTargets(0) // only more can fail
		}
	})
}

func (s *Sender) open(ctx context.Context, afresh bool) error {
	p := s.path.pipe
	meant, err := s.path.temporaries.resolve(ctx, s.destination)
	if err != nil {
		return err
	}
	t, err := s.path.access.open(ctx, meant, purpose{needs: settings.Write, create: true, afresh: afresh})
	if err != nil {
		return err
	}
	if meant.Wildcard() {
		if _, err := p.node.Cluster.Refresh(ctx); err != nil {
			return fmt.Errorf("%w: listing the topics: %w", ErrUnavailable, err)
		}
	}
	p.locked(func() {
		delete(p.refusals.gone, s.opened.name)
		if s.opened, s.catalog = t, nil; !meant.Wildcard() {
			s.targets = []target{t} // where a send that is refused before findTargets counts as dropped
		}
	})
	return nil
}

// unlockedStep is work that a send needs, and that is too slow to do under the lock.
type unlockedStep func(context.Context) error

// outgoing is a send on its way through the checks.
type outgoing struct {
	Send
	sendMemory
	done Done
	// checked and opened say which steps it has been through.
	checked, opened bool
	producerID      state.ProducerID
	// packed is the message with its body compressed, if a target wants that.
	packed *message.Message
	// storedBefore says that it is a resend whose first copy was stored.
	storedBefore bool
}

// Send stores a message. done hears once a majority has synced it or, in a
// transaction, at once. If the destination is full and blocks, that may take for ever.
//
// The call itself waits only to look up the destination (if the sender is lazy, or after a deletion or
// a move) or the reply-to, for a resend whose destination has changed since its first copy, and for the node's memory.
func (s *Sender) Send(send Send, done Done) {
	o := s.path.outgoing(send, done)
	for err := error(nil); ; {
		switch step := s.try(&o, err); {
		case o.wants.size > 0:
			o.charge, err = s.path.pipe.intake.await(o.wants)
			o.wants = want{}
		case step != nil:
			ctx, cancel := bounded(s.path.pipe.alive)
			err = step(ctx)
			cancel()
		default:
			return
		}
	}
}

// try takes the lock, and submits or refuses a send. If it returns a step, or the send
// wants memory, the caller sees to that and tries again with the error.
func (s *Sender) try(o *outgoing, err error) (step unlockedStep) {
	p := s.path.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.path.access.review(); err == nil && !p.over {
		step, err = s.prepare(o)
	}
	switch {
	case step != nil || p.over || o.wants.size > 0:
		return step
	case err != nil:
		s.path.refuse(o, s.targets, err)
	case o.storedBefore:
		o.done(nil)
	default:
		s.path.submit(o, s.destination, s.targets)
	}
	p.intake.finishSend(&o.sendMemory)
	return nil
}

func (s *Sender) prepare(o *outgoing) (step unlockedStep, err error) {
	if !o.checked {
		if o.Message.ReplyTo, step = s.path.temporaries.resolveReplyTo(o.Message.ReplyTo); step != nil {
			return step, nil
		}
		if err := s.checkMessage(o); err != nil {
			return nil, err
		}
	}
	gone := s.path.pipe.refusals.gone
	if afresh := len(gone) > 0 && gone[s.opened.name]; afresh || s.catalog != s.path.access.catalog {
		if !o.opened && (afresh || s.mustOpen()) {
			o.opened = true
			return func(ctx context.Context) error { return s.open(ctx, afresh) }, nil
		}
		if err := s.findTargets(); err != nil {
			return nil, err
		}
	}
	if err := s.checkTargets(o); err != nil {
		return nil, err
	}
	s.session.early.endBeforeSend()
	if tx, err := o.Transaction.forSend(s.session); err == nil {
		if err := s.path.pipe.intake.admit(o, s.destination, s.targets, tx); err != nil {
			return nil, err
		}
	}
	if o.packed == nil && slices.ContainsFunc(s.targets, func(t target) bool { return t.settings.Compress }) {
		// Not under the lock, since a partition's deliveries to other connections would wait behind it.
		packed := new(*o.Message)
		o.packed = packed
		return func(context.Context) error { compress.Pack(packed); return nil }, nil
	}
	// A wildcard's sends are numbered where the pattern hashes to, and a temporary destination cannot move.
	if o.ResentSince != 0 && o.Sequence != 0 && s.opened.record != nil {
		if o.storedBefore, step, err = s.path.resends.storedElsewhere(o.Send, s.destination, s.opened); o.storedBefore || step != nil || err != nil {
			return step, err
		}
	}
	o.Transaction, err = o.Transaction.forSend(s.session)
	return nil, err
}

// checkMessage also puts right the properties that a client may not choose.
func (s *Sender) checkMessage(o *outgoing) error {
	m, login := o.Message, &s.path.access.login
	if !login.Internal {
		if err := checkUserID(m, login.Name); err != nil {
			return err
		}
	}
	s.path.pipe.node.deliveries.requests.noteSend(m)
	switch err := m.Validate(); {
	case errors.Is(err, message.ErrTooLarge):
		return err
	case err != nil:
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	case m.Destination != s.destination:
		return fmt.Errorf("%w: a message for %q came from a producer for %q", ErrInvalid, m.Destination, s.destination)
	case o.Floor > o.Sequence:
		return fmt.Errorf("%w: send %d is below its floor of %d", ErrInvalid, o.Sequence, o.Floor)
	}
	// A received message that is sent on still says how often it was delivered.
	m.Properties.Delete("JMSXDeliveryCount")
	if !login.Internal {
		// Or a sender could choose where a redrive takes its message.
		m.Properties.Delete(state.OriginProperty)
		m.Properties.Delete(state.SubscriptionProperty)
	}
	if o.Producer != "" && o.Sequence != 0 {
		if o.Producer != s.producer {
			s.producer, s.producerID = o.Producer, state.NewProducerID(login.Name, o.Producer, string(s.destination.Append(nil)))
		}
		o.producerID = s.producerID
	}
	o.checked = true
	return s.session.check()
}

// checkUserID corrects a false JMSXUserID, since applications send on what they have received.
// It refuses one that is in the sender's own bytes, which must not change.
func checkUserID(m *message.Message, user string) error {
	if _, has := m.Properties.Get(userIDProperty); !has {
		return nil
	}
	for _, p := range m.Properties { // a message can have it more than once
		if p.Name == userIDProperty && p.Value.Text() != user && m.Encoding != message.JMS {
			return fmt.Errorf("%w: the message's user-id is %.64q, and its sender is %q", ErrForbidden, p.Value, user)
		}
	}
	m.Properties.Delete(userIDProperty)
	m.Properties.Set(userIDProperty, message.String(user))
	return nil
}

// mustOpen reports whether the destination was never looked up, has gone, or is an alias that now leads elsewhere.
func (s *Sender) mustOpen() bool {
	a, t := s.path.access, &s.opened
	return t.name.Name == "" || t.record != nil && (!a.follow(t) || a.catalog.Lookup(s.destination) != t.record)
}

// findTargets brings the sender up to date with the catalog. A wildcard gets the topics that this node knows of.
func (s *Sender) findTargets() error {
	a := s.path.access
	if err := a.recheck(&s.opened, settings.Write); err != nil {
		return err
	}
	targets := []target{s.opened}
	if s.destination.Wildcard() {
		targets = nil
		for d := range a.catalog.Topics(s.destination.Name, 0) {
			targets = append(targets, target{name: d.Name, record: d, partition: d.Partition, settings: d.Settings})
		}
		if err := s.countTargets(len(targets)); err != nil {
			return err
		}
	}
	s.catalog, s.targets, s.replyTo = a.catalog, targets, message.Destination{}
	return nil
}

// countTargets has the budget count so many of a wildcard's topics, in place of those that the sender has.
func (s *Sender) countTargets(count int) error {
	if !s.destination.Wildcard() || s.session.closed {
		return nil
	}
	err := s.path.pipe.footprint.resize("wildcard producer", len(s.targets)*targetCost, count*targetCost)
	if err == nil {
		s.session.targets += count - len(s.targets)
	}
	return err
}

func (s *Sender) checkTargets(o *outgoing) error {
	m, a := o.Message, s.path.access
	// Every topic gets its own copy, and all are in memory at once.
	if len(s.targets) > 1 && len(s.targets) > maxCopyBytes/(m.HeadSize()+len(m.Body)) {
		return fmt.Errorf("%w: %q matches %d topics, and a message's copies may hold %d MiB",
			ErrFull, s.destination, len(s.targets), maxCopyBytes>>20)
	}
	for i := range s.targets {
		t := &s.targets[i]
		if int64(len(m.Body)) > t.settings.MaxMessageSize {
			return BodyTooLarge(t.name, len(m.Body), int(t.settings.MaxMessageSize))
		}
		if o.DuplicateID != "" && t.settings.DuplicateDetection == settings.NoDetection {
			return fmt.Errorf("%w: %q has duplicate_detection = none", ErrDuplicateIDUnused, t.name)
		}
	}
	// A user must not have a replier write where the user may not.
	if !a.admin && m.ReplyTo != s.replyTo && m.ReplyTo != (message.Destination{}) {
		if err := a.require(&target{name: m.ReplyTo}, settings.Write); err != nil {
			return fmt.Errorf("reply-to: %w", err)
		}
		s.replyTo = m.ReplyTo
	}
	return nil
}
