package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// Configure gives a destination its resolved settings, unless the log already holds
// that version or a later one. It creates a queue, and undoes an earlier Delete.
// Under a wildcard pattern it configures the subscriptions to exactly that pattern.
type Configure struct {
	Destination message.Destination
	Version     uint64
	Settings    settings.Settings
	// Bridge is the key that the subscription of a topic's push_to has, or would have.
	Bridge string
}

func (*Configure) operation() {}

func (c *Configure) code(f *codec.Coder) {
	if f.Fields(c.Destination.Code, &c.Version, c.Settings.Code); c.Destination.Kind == message.Topic && f.Has(format.V2) {
		f.Fields(&c.Bridge)
	}
}

func (c *Configure) apply(s *State, _ invocation) Result {
	d := c.Destination
	if s.temporaries.missing(d) {
		return Result{Status: NoDestination}
	}
	if c.Version <= s.Policies.VersionOf(d) {
		return Result{}
	}
	p := &policy{Settings: c.Settings, version: c.Version}
	// Without a duplicate_key, the keys are all senders' own IDs.
	if old := s.Policies.of(d); p.takesIDs() && (old.DuplicateKey == p.DuplicateKey || old.DuplicateKey == "") {
		p.keys = old.keys
	}
	delete(s.Policies.tombstones, d)
	if s.Queues.setPolicy(d, p); d.Kind == message.Queue {
		s.Queues.open(d.Name)
	} else if c.Bridge != "" && !d.Wildcard() && !d.Temporary() {
		c.configureBridge(s.Queues)
	}
	for _, q := range s.Queues.at(Address{Destination: d}) {
		q.policy = p
		q.trimHours(s.env.now)
		s.Consumers.resetAckTimer(q)
		s.env.observer.Deliverable(q.id)
	}
	return Result{}
}

// bridgeOwner owns a bridge's subscription, so that the topic's readers cannot join it. No user's name has a colon.
const bridgeOwner = "quorate:bridge"

// configureBridge marks the subscription through which a topic's push_to copies messages, and creates it if need be.
// It follows the settings in the log, so it collects exactly what is published while the setting stands, whether or not
// the bridge runs. The bridge deletes it once it is empty.
func (c *Configure) configureBridge(qs *Queues) {
	topic, q := c.Destination.Name, qs.byKey[c.Bridge]
	all := qs.topics.at(topic)
	if i := slices.IndexFunc(all, func(q *queue) bool { return q.subscription.bridge }); q == nil && i >= 0 {
		q = all[i]
		qs.rekey(q, c.Bridge) // a restored cluster gives its bridges new names
	}
	if q == nil && len(c.Settings.PushTo) > 0 {
		q = qs.create("", &subscription{Subscription: Subscription{Key: c.Bridge, Topic: topic, Durable: true, Shared: true}})
	}
	if q != nil && q.subscription.Topic == topic {
		q.subscription.bridge, q.subscription.Owner = true, bridgeOwner
	}
}

// Delete removes a queue, or a topic's subscriptions, with their messages, and closes
// their consumers. The destination then answers Gone until a later Configure. Delete
// answers Stale if the log holds a later version, and InDoubt if a prepared transaction has work there.
type Delete struct {
	Destination message.Destination
	Version     uint64
	// IfEmpty makes it answer InUse if there is a message, a moved one that may return, or a durable subscription.
	IfEmpty bool
}

func (*Delete) operation()            {}
func (c *Delete) code(f *codec.Coder) { f.Fields(c.Destination.Code, &c.Version, &c.IfEmpty) }

// check returns OK if the deletion can go ahead.
func (c *Delete) check(s *State) Status {
	d := c.Destination
	switch {
	case d.Temporary():
		return Malformed
	case s.Queues.gone(d):
		return OK
	case c.Version <= s.Policies.VersionOf(d):
		return Stale
	}
	queues := s.Queues.at(Address{Destination: d})
	if c.IfEmpty && slices.ContainsFunc(queues, func(q *queue) bool {
		return q.depth+q.reserved > 0 || q.subscription != nil && q.subscription.Durable
	}) {
		return InUse
	}
	if c.IfEmpty && s.env.version >= format.V2 && s.Outboxes.mayReturnTo(d) {
		return InUse
	}
	concerned := func(m queuedRecord) bool {
		q := s.Queues.byID[m.queue]
		return q != nil && !q.deleted && q.address().Destination == d
	}
	for id, tx := range s.Transactions.prepared {
		if id.Serial&WildcardSerial == 0 && (slices.ContainsFunc(tx.sends, concerned) || slices.ContainsFunc(tx.acks, concerned)) {
			return InDoubt
		}
	}
	return OK
}

func (c *Delete) apply(s *State, _ invocation) Result {
	if status := c.check(s); status != OK {
		return Result{Status: status}
	}
	d := c.Destination
	for _, q := range s.Queues.at(Address{Destination: d}) {
		s.Consumers.deleteQueue(q)
	}
	s.Policies.tombstones[d] = tombstone{version: max(c.Version, s.Policies.VersionOf(d)), at: s.env.cleanups}
	s.Queues.setPolicy(d, nil)
	return Result{}
}
