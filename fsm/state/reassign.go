package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Reassign gives a durable subscription that has no open consumer to another user, with its messages.
// A client ID can include the user's name, so that and the key may change too. It is safe to repeat.
type Reassign struct {
	Key                     string
	NewKey, ClientID, Owner string
}

func (*Reassign) operation() {}
func (*Reassign) kind() byte { return kindReassign }

func (c *Reassign) append(dst []byte) []byte {
	for _, text := range [...]string{c.Key, c.NewKey, c.ClientID, c.Owner} {
		dst = codec.AppendString(dst, text)
	}
	return dst
}

func (c *Reassign) read(r *codec.Reader) {
	r.Require(format.V2)
	if c.Key, c.NewKey, c.ClientID, c.Owner = r.Text(), r.Text(), r.Text(), r.Text(); c.NewKey == "" {
		r.Fail("a durable subscription without a key")
	}
}

func (c *Reassign) apply(s *State, _ invocation) Result {
	q, other := s.subscriptions[c.Key], s.subscriptions[c.NewKey]
	switch {
	case q == nil && other != nil && other.subscription.Owner == c.Owner:
		return Result{} // a repeat
	case q == nil || !q.subscription.Durable:
		return Result{Status: NoSubscription}
	case q.active() || q.subscription.bridge || other != nil && other != q:
		return Result{Status: InUse}
	}
	delete(s.subscriptions, c.Key)
	s.subscriptions[c.NewKey] = q
	q.subscription.Key, q.subscription.ClientID, q.subscription.Owner = c.NewKey, c.ClientID, c.Owner
	return Result{}
}
