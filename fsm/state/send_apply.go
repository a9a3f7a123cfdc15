package state

import (
	"cmp"
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// apply stores the message, together with the chunks that its connection sent before it. A forwarded or numbered send
// is stored once: if it comes again, it gets its first outcome.
func (c *Send) apply(s *State, call invocation) Result {
	conn := call.conn
	parts := conn.chunks
	conn.chunks = nil
	if c.CanWait && slices.Contains(conn.blocked, c.Destination) {
		// It might fit by now, but would then overtake the send that was blocked.
		return Result{Status: Blocked}
	}
	var status Status
	switch {
	case c.Forward.Position != 0:
		status = s.inbox.receive(c, func() Status { return c.store(s, call, parts) })
	case c.Numbering.Sequence != 0:
		status = s.Clients.storeOnce(conn.client, c, func() Status { return c.store(s, call, parts) })
	default:
		status = c.store(s, call, parts)
	}
	if status == Blocked {
		conn.blocked = append(conn.blocked, c.Destination)
	} else if c.Unwatched && status.CountedAsDropped() {
		c.countRefusal(s, conn)
	}
	return Result{Status: status}
}

// store puts a message in all the queues that it is for, or in none.
func (c *Send) store(s *State, call invocation, parts []Ref) Status {
	tx := call.conn.transaction(c.Transaction)
	switch refusal := s.Refusals.Of(c.Destination); {
	case len(parts) > maxChunks:
		return tx.doom(Malformed)
	case refusal != OK || c.NoSpace || lacksData(parts):
		return c.refuseForDisk(s, tx, cmp.Or(refusal, NoSpace))
	case c.TooCostly:
		return tx.doom(TooCostly)
	case s.temporaries.missing(c.Destination):
		if tx != nil {
			// As if the transaction had committed just before the destination went.
			return OK
		}
		return NoDestination
	case s.Queues.gone(c.Destination) && c.Transaction&WildcardSerial != 0:
		return OK
	case s.Queues.gone(c.Destination):
		return tx.doom(Gone)
	case c.Forward.Subscription != "" && s.env.version >= format.V2 && !s.Queues.Subscribed(c.address()):
		// The source partition then withdraws it from its outbox.
		return NoSubscription
	}
	targets, p := c.route(s, call.conn, s.targets[:0])
	s.targets = targets
	defer clear(targets)
	size := uint64(len(c.Data))
	for _, part := range parts {
		size += uint64(part.Length)
	}
	var keys sendKeys
	// A forwarded message was accepted once already, and may be returning to its own queue, so it is not checked again.
	if c.Forward.Position == 0 {
		if p.tooLarge(c.Data, size) {
			return tx.doom(TooLarge)
		}
		if keys = s.Policies.keysOf(p, c); c.Duplicate || p.seenEither(keys, s.env.now) {
			for _, q := range targets {
				q.totals.Duplicates++
			}
			return OK
		}
	}
	if tx != nil && len(targets) > manySubscriptions {
		if len(tx.sends)+len(targets) > MaxStagedCopies && s.env.version >= format.V2 {
			return tx.doom(TooCostly)
		}
		tx.crowdedTopic = targets[len(targets)/2].subscription.Topic
	}
	for _, q := range targets {
		if status := c.admittedBy(q, size, s.env.now); status == Full && c.Forward.Expendable {
			q.totals.Dropped++
			return OK
		} else if status != OK {
			return tx.doom(status)
		}
	}
	switch {
	case keys == sendKeys{}:
	case tx != nil:
		tx.keys = append(tx.keys, stagedKey{destination: c.Destination, keys: keys, first: len(tx.sends), copies: len(targets)})
	default:
		s.Queues.rememberKeys(c.Destination, keys)
	}
	r := c.record(call, parts)
	s.Bodies.noteUnread(r.Body, c.extentRead(p, size))
	c.put(s, tx, targets, r, parts)
	return OK
}

// lacksData reports whether any of a message's chunks was refused.
func lacksData(parts []Ref) bool {
	return slices.ContainsFunc(parts, func(part Ref) bool { return part.Length == 0 })
}

func (c *Send) address() Address {
	return Address{Destination: c.Destination, Subscription: c.Forward.Subscription}
}

// extentRead says how far store may look into the message: selectors, duplicate keys and size limits need its head.
func (c *Send) extentRead(p *policy, size uint64) readExtent {
	if c.Destination.Kind == message.Queue && !p.detects() && p.surelyFits(c.Data, size) {
		return readFlags
	}
	return readHeaders
}

// route appends the queues that the message is for to targets, and also returns its destination's policy.
func (c *Send) route(s *State, conn *connection, targets []*queue) ([]*queue, *policy) {
	if c.Destination.Kind == message.Queue {
		q := s.Queues.open(c.Destination.Name)
		return append(targets, q), q.policy
	}
	if c.Forward.Subscription != "" {
		return append(targets, s.Queues.at(c.address())...), s.Policies.of(c.Destination)
	}
	if c.Duplicate { // its bytes are gone, so every subscription counts it
		return slices.AppendSeq(targets, s.Queues.subscribers(c.Destination)), s.Policies.of(c.Destination)
	}
	return s.Queues.topics.route(targets, c, conn.client.id), s.Policies.of(c.Destination)
}

func (c *Send) record(call invocation, parts []Ref) Record {
	r := Record{
		SortKey: sortKeyOf(c.Priority, 0), Body: call.tail(len(c.Data)),
		Fingerprint: c.Fingerprint, Expires: max(c.Expires, 0), Group: c.Group,
	}
	if len(parts) > 0 {
		r.flags |= flagChunked
	}
	if message.Transient(c.Data) {
		r.flags |= flagTransient
	}
	return r
}

func (c *Send) put(s *State, tx *transaction, targets []*queue, r Record, parts []Ref) {
	if c.Forward.Position != 0 && len(targets) == 0 {
		// No subscription takes it, and it must not vanish.
		s.Bodies.retain(r, parts)
		s.Outboxes.post(Route{Address: Address{Destination: deadMessageQueue}}, OutboxEntry{Reason: Undeliverable, Origin: c.address(), Record: r})
	}
	c.noteTopic(s, targets, &r)
	for _, q := range targets {
		if s.Bodies.retain(r, parts); tx != nil {
			s.store.reserve(q, r)
			tx.sends = append(tx.sends, queuedRecord{due: c.Due, queue: q.id, record: r})
		} else {
			s.store.enqueue(q, r, c.Due)
		}
	}
}

// noteTopic keeps a topicNote, and flags the record, if a wildcard subscription could not tell the topic from the
// message.
func (c *Send) noteTopic(s *State, targets []*queue, r *Record) {
	if c.Destination.Kind != message.Topic || s.Queues.topics.patterns.Empty() || s.env.version < format.V2 || message.SentTo(c.Data, c.Destination) {
		return
	}
	if slices.ContainsFunc(targets, func(q *queue) bool { return q.subscription.wildcard() }) {
		r.flags |= flagNoted
		s.Bodies.topicNotes.Insert(topicNote{body: r.Body.position(), topic: c.Destination.Name, users: len(targets)})
	}
}
