package state

import (
	"fmt"
	"iter"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
)

// Subscription defines which of a topic's messages a queue of references gets.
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
}

// DurableKey returns the key of a durable subscription, shared or not. Keys are stored, so their form is fixed.
func DurableKey(clientID, name string) string { return fmt.Sprintf("durable %+q %+q", clientID, name) }

func (d Subscription) destination() message.Destination {
	return message.Destination{Kind: message.Topic, Name: d.Topic}
}

func (d Subscription) wildcard() bool { return d.destination().Wildcard() }

func (d Subscription) append(dst []byte) []byte {
	for _, text := range [...]string{d.Key, d.Topic, d.Selector, d.ClientID} {
		dst = codec.AppendString(dst, text)
	}
	return codec.AppendBool(codec.AppendBool(codec.AppendBool(dst, d.NoLocal), d.Durable), d.Shared)
}

func readSubscription(r *codec.Reader) Subscription {
	return Subscription{
		Key: r.Text(), Topic: r.Text(), Selector: r.Text(), ClientID: r.Text(),
		NoLocal: r.Bool(), Durable: r.Bool(), Shared: r.Bool(),
	}
}

type subscription struct {
	Subscription
	selector   *selector.Selector
	connection uint64 // the one that created it
	bridge     bool   // it is that of its topic's push_to
}

// publication is a message on its way to subscriptions. It is decoded only if a selector asks.
type publication struct {
	data       []byte
	connection uint64
	clientID   string
	decoded    *message.Message
}

func (sub *subscription) selects(p *publication) bool {
	if sub.NoLocal && (sub.Key == "" && sub.connection == p.connection || sub.Key != "" && sub.ClientID == p.clientID) {
		return false
	}
	if sub.selector == nil {
		return true
	}
	if p.decoded == nil {
		p.decoded = new(message.Message)
		if p.decoded.Decode(p.data) != nil {
			*p.decoded = message.Message{}
		}
	}
	return sub.selector.Matches(p.decoded)
}

// subscribers yields the subscriptions that cover a topic.
func (s *State) subscribers(topic message.Destination) iter.Seq[*queue] {
	return func(yield func(*queue) bool) {
		for _, q := range s.topics[topic.Name] {
			if !q.draining() && !yield(q) {
				return
			}
		}
		if topic.Temporary() {
			return
		}
		for _, q := range s.wildcards {
			if message.MatchTopic(q.subscription.Topic, topic.Name) && !yield(q) {
				return
			}
		}
	}
}

// Subscribe adds a consumer to a subscription, which it creates if need be. One
// with the same key and another definition is replaced, unless it is in use.
type Subscribe struct {
	Consumer     uint64
	Subscription Subscription
	// DryRun only answers, so that a node can ask every partition before it changes any.
	DryRun bool
}

func (*Subscribe) kind() byte { return kindSubscribe }

func (c *Subscribe) append(dst []byte) []byte {
	return codec.AppendBool(c.Subscription.append(codec.AppendUint(dst, c.Consumer)), c.DryRun)
}

func (c *Subscribe) read(r *codec.Reader) {
	c.Consumer, c.Subscription, c.DryRun = r.Uint(), readSubscription(r), r.Bool()
}

func (c *Subscribe) apply(s *State, call invocation) Result {
	want := c.Subscription
	compiled, err := selector.Compile(want.Selector)
	if err != nil || call.session.consumers[c.Consumer] != nil || want.Durable && want.Key == "" {
		return Result{Status: Malformed}
	}
	if status := s.mayConsume(call.conn, want.destination()); status != OK {
		return Result{Status: status}
	}
	q := s.subscriptions[want.Key]
	same := q != nil && q.subscription.Subscription == want
	if q != nil && (q.subscription.Shared != want.Shared || q.active() && (!same || !want.Shared)) {
		return Result{Status: InUse}
	}
	if c.DryRun {
		return Result{}
	}
	if !same {
		if q != nil {
			s.deleteQueue(q)
		}
		q = s.createQueue("", &subscription{Subscription: want, selector: compiled, connection: call.conn.client.id})
	}
	s.addConsumer(call.conn, q, &consumer{id: c.Consumer})
	return Result{}
}

// Unsubscribe deletes the subscription with a key, unless it has an open consumer or a bridge needs it.
type Unsubscribe struct{ Key string }

func (*Unsubscribe) operation()                 {}
func (*Unsubscribe) kind() byte                 { return kindUnsubscribe }
func (c *Unsubscribe) append(dst []byte) []byte { return codec.AppendString(dst, c.Key) }
func (c *Unsubscribe) read(r *codec.Reader)     { c.Key = r.Text() }

func (c *Unsubscribe) apply(s *State, _ invocation) Result {
	q := s.subscriptions[c.Key]
	switch {
	case q == nil:
		return Result{Status: NoSubscription}
	case q.active() || q.neededByBridge():
		return Result{Status: InUse}
	}
	s.deleteQueue(q)
	return Result{}
}

// LookUp asks for the definition of the subscription with a key, and changes nothing.
type LookUp struct{ Key string }

func (*LookUp) kind() byte                 { return kindLookUp }
func (c *LookUp) append(dst []byte) []byte { return codec.AppendString(dst, c.Key) }
func (c *LookUp) read(r *codec.Reader)     { c.Key = r.Text() }

func (c *LookUp) apply(s *State, _ invocation) Result {
	q := s.subscriptions[c.Key]
	if q == nil {
		return Result{Status: NoSubscription}
	}
	return Result{Data: q.subscription.append(nil)}
}

// Subscription decodes the data of a LookUp's result.
func (r Result) Subscription() Subscription { return readSubscription(codec.NewReader(r.Data)) }
