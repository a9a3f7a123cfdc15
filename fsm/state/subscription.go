package state

import (
	"fmt"
	"strings"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
)

// Subscription defines which of a topic's messages a subscriber's queue gets.
type Subscription struct {
	// Key identifies a durable or shared subscription. Without one it is private to its consumer.
	Key string
	// Topic is a name or a wildcard pattern.
	Topic    string
	Selector string
	// NoLocal leaves out what was published under ClientID if the subscription
	// has a key, and else what the consumer's own connection published.
	NoLocal  bool
	ClientID string
	Durable  bool
	Shared   bool
	// Owner, unless empty, is the user whom it is kept for. The nodes check that, like every right.
	Owner string
}

// PerUser begins a client ID that a node completes with the user's name.
const PerUser = "${u}"

// Resumes reports whether d takes over the messages of old, as opposed to replacing it.
// The owner may change, and so may a client ID that version 1 stored without completing it.
func (d Subscription) Resumes(old Subscription) bool {
	if old.Owner = d.Owner; strings.HasPrefix(old.ClientID, PerUser) {
		old.ClientID = d.ClientID
	}
	return d == old
}

// DurableKey returns the key of a durable subscription, shared or not. Keys are stored, so their form is fixed.
func DurableKey(clientID, name string) string { return fmt.Sprintf("durable %+q %+q", clientID, name) }

func (d Subscription) destination() message.Destination {
	return message.Destination{Kind: message.Topic, Name: d.Topic}
}

func (d Subscription) wildcard() bool { return d.destination().Wildcard() }

func (d *Subscription) code(f *codec.Coder) {
	if d.codeVersion1(f); f.Has(format.V2) {
		f.Fields(&d.Owner)
	}
}

func (d *Subscription) codeVersion1(f *codec.Coder) {
	f.Fields(&d.Key, &d.Topic, &d.Selector, &d.ClientID, &d.NoLocal, &d.Durable, &d.Shared)
}

type subscription struct {
	Subscription
	selector   *selector.Selector
	connection uint64 // the one that created it
	bridge     bool   // it is that of its topic's push_to
	// These belong to topics.
	indexed *selector.Entry[*queue]
	rank    uint64 // orders the subscriptions that get one message
}

// Subscribe adds a consumer to a subscription, which it creates if need be. One
// with the same key and another definition is replaced, unless it is in use.
type Subscribe struct {
	Consumer     uint64
	Subscription Subscription
	// DryRun only answers, so that a node can ask every partition before it changes any.
	DryRun bool
}

// The flags of a Subscribe are stored.
const (
	subscribeDryRun byte = 1 << iota
	subscribeOwned
)

func (c *Subscribe) code(f *codec.Coder) {
	flags := codec.FlagIf(c.DryRun, subscribeDryRun) | codec.FlagIf(c.Subscription.Owner != "", subscribeOwned)
	f.Fields(&c.Consumer, c.Subscription.codeVersion1, &flags)
	if f.Check(flags <= subscribeDryRun|subscribeOwned, "unknown flags"); f.Reading() {
		c.DryRun = flags&subscribeDryRun != 0
	}
	if flags&subscribeOwned != 0 {
		f.Require(format.V2)
		f.Fields(&c.Subscription.Owner)
		f.Check(c.Subscription.Owner != "", "an owner without a name")
	}
}

func (c *Subscribe) apply(s *State, call invocation) Result {
	want := c.Subscription
	compiled, err := selector.Compile(want.Selector)
	if err != nil || s.Consumers.byKey[ConsumerKey{call.session.id, c.Consumer}] != nil || want.Durable && want.Key == "" {
		return Result{Status: Malformed}
	}
	// A dry run also goes to partitions that the topic is not in, and they must say whether the key is in use.
	status := s.Clients.mayConsume(call.conn, want.destination())
	if status != OK && (status != Gone || !c.DryRun || s.env.version < format.V2) {
		return Result{Status: status}
	}
	q := s.Queues.byKey[want.Key]
	same := q != nil && (q.subscription.Subscription == want || s.env.version >= format.V2 && want.Resumes(q.subscription.Subscription))
	if q != nil && (q.subscription.Shared != want.Shared || q.active() && (!same || !want.Shared)) {
		return Result{Status: InUse}
	}
	sub := &subscription{Subscription: want, selector: compiled, connection: call.conn.client.id}
	if !same && s.env.version >= format.V2 && !s.Queues.topics.admits(sub) {
		return Result{Status: TooManySelectors}
	}
	if c.DryRun {
		return Result{Status: status}
	}
	if !same {
		if q != nil {
			s.Consumers.deleteQueue(q)
		}
		q = s.Queues.create("", sub)
	}
	q.subscription.Subscription = want
	s.Consumers.add(call.conn, q, c.Consumer, "")
	return Result{}
}

// Unsubscribe deletes the subscription with a key, unless it has an open consumer or a bridge needs it.
type Unsubscribe struct{ Key string }

func (*Unsubscribe) operation()            {}
func (c *Unsubscribe) code(f *codec.Coder) { f.Fields(&c.Key) }

func (c *Unsubscribe) apply(s *State, _ invocation) Result {
	q := s.Queues.byKey[c.Key]
	switch {
	case q == nil:
		return Result{Status: NoSubscription}
	case q.active() || q.neededByBridge():
		return Result{Status: InUse}
	}
	s.Consumers.deleteQueue(q)
	return Result{}
}

// LookUp asks for the definition of the subscription with a key, and changes nothing.
type LookUp struct{ Key string }

func (c *LookUp) code(f *codec.Coder) { f.Fields(&c.Key) }

func (c *LookUp) apply(s *State, _ invocation) Result {
	q := s.Queues.byKey[c.Key]
	if q == nil {
		return Result{Status: NoSubscription}
	}
	// Snapshots keep results, so an old entry must give the bytes that it gave then.
	return Result{Data: codec.AppendAs(s.env.version, nil, q.subscription.code)}
}

// Subscription decodes the data of a LookUp's result.
func (r Result) Subscription() (d Subscription) {
	codec.NewReader(r.Data).Fields(d.code)
	return d
}

// Reassign gives a durable subscription that has no open consumer to another user, with its messages.
// A client ID can include the user's name, so that and the key may change too. It is safe to repeat.
type Reassign struct {
	Key                     string
	NewKey, ClientID, Owner string
}

func (*Reassign) operation() {}

func (c *Reassign) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.Key, &c.NewKey, &c.ClientID, &c.Owner)
	f.Check(c.NewKey != "", "a durable subscription without a key")
}

func (c *Reassign) apply(s *State, _ invocation) Result {
	q, other := s.Queues.byKey[c.Key], s.Queues.byKey[c.NewKey]
	switch {
	case q == nil && other != nil && other.subscription.Owner == c.Owner:
		return Result{} // a repeat
	case q == nil || !q.subscription.Durable:
		return Result{Status: NoSubscription}
	case q.active() || q.subscription.bridge || other != nil && other != q:
		return Result{Status: InUse}
	}
	s.Queues.rekey(q, c.NewKey)
	q.subscription.ClientID, q.subscription.Owner = c.ClientID, c.Owner
	return Result{}
}
