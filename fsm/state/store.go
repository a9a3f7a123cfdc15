package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

func (c *Send) apply(s *State, call invocation) Result {
	conn := call.conn
	parts := conn.chunks
	conn.chunks = nil
	if c.CanWait && slices.Contains(conn.blocked, c.Destination) {
		// It might fit by now, and would overtake the send that did not.
		return Result{Status: Blocked}
	}
	var status Status
	switch {
	case c.Forward.Position != 0:
		status = s.receiveTransfer(c, func() Status { return c.store(s, call, parts) })
	case c.Numbering.Sequence != 0:
		status = s.storeOnce(conn.client, c, func() Status { return c.store(s, call, parts) })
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
	switch {
	case len(parts) > maxChunks:
		return tx.doom(Malformed)
	case c.NoSpace || lacksData(parts):
		return tx.doom(NoSpace)
	case s.missing(c.Destination):
		if tx != nil {
			// As if the transaction had committed just before the destination went.
			return OK
		}
		return NoDestination
	case s.gone(c.Destination) && c.Transaction&WildcardSerial != 0:
		return OK
	case s.gone(c.Destination):
		return tx.doom(Gone)
	case c.Forward.Subscription != "" && s.entryVersion >= format.V2 && !s.Queues.Subscribed(c.address()):
		// Its source takes it back, as it was.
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
	// A transferred message was accepted once already, and may well be coming back.
	if c.Forward.Position == 0 {
		if p.tooLarge(c.Data, size) {
			return tx.doom(TooLarge)
		}
		if keys = s.keysOf(p, c); c.Duplicate || p.seenEither(keys, s.now) {
			for _, q := range targets {
				q.totals.Duplicates++
			}
			return OK
		}
	}
	for _, q := range targets {
		if status := s.admits(q, c, size); status == Full && c.Forward.Expendable {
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
		s.rememberKeys(c.Destination, keys)
	}
	r := c.record(call, parts)
	s.noteUnread(r.Body, c.extentRead(p, size))
	c.put(s, tx, targets, r, parts)
	return OK
}

// extentRead says how far store may look into the message: selectors, duplicate keys and size limits need its head.
func (c *Send) extentRead(p *policy, size uint64) readExtent {
	if c.Destination.Kind == message.Queue && !p.detects() && p.plainlyFits(c.Data, size) {
		return readFlags
	}
	return readHead
}

// route appends the queues that the message is for, and returns its destination's policy.
func (c *Send) route(s *State, conn *connection, targets []*queue) ([]*queue, *policy) {
	if c.Destination.Kind == message.Queue {
		q := s.namedQueue(c.Destination.Name)
		return append(targets, q), q.policy
	}
	if c.Forward.Subscription != "" {
		return append(targets, s.at(c.address())...), s.policyOf(c.Destination)
	}
	published := publication{data: c.Data, connection: conn.client.id, clientID: c.ClientID}
	for q := range s.subscribers(c.Destination) {
		if q.subscription.selects(&published) || c.Duplicate {
			targets = append(targets, q)
		}
	}
	return targets, s.policyOf(c.Destination)
}

func (c *Send) record(call invocation, parts []Ref) Record {
	r := Record{
		SortKey: placeOf(c.Priority, 0), Body: call.tail(len(c.Data)),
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
		s.retain(r, parts)
		s.post(Route{Address: Address{Destination: deadMessageQueue}}, OutboxEntry{Reason: Undeliverable, Origin: c.address(), Record: r})
	}
	s.noteTopic(c, targets, &r)
	for _, q := range targets {
		if s.retain(r, parts); tx != nil {
			s.reserve(q, r)
			tx.sends = append(tx.sends, scheduled{due: c.Due, queue: q.id, record: r})
		} else {
			s.enqueue(q, r, c.Due)
		}
	}
}
