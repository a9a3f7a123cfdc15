package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// policy is a destination's settings, as the log last gave them. A topic's subscriptions share it.
type policy struct {
	settings.Settings
	version uint64
	keys    keyring
}

// Nothing writes to these: see ownPolicy.
var (
	ordinaryPolicy = &policy{Settings: settings.Default()}
	deadPolicy     = &policy{Settings: settings.DefaultFor(settings.DeadMessageQueue)}
)

func (s *State) policyOf(d message.Destination) *policy {
	if p := s.policies[d]; p != nil {
		return p
	}
	if d == settings.DeadMessageQueue {
		return deadPolicy
	}
	return ordinaryPolicy
}

func (s *State) version(d message.Destination) uint64 {
	return max(s.policyOf(d).version, s.retired[d].version)
}

// Version is the version of the last Configure or Delete of a destination.
type Version struct {
	Number  uint64
	Deleted bool
}

// Versions says which settings the log holds, and which deletions it still remembers.
func (x *Policies) Versions() map[message.Destination]Version {
	s := (*State)(x)
	versions := make(map[message.Destination]Version, len(s.policies)+len(s.retired))
	for d, p := range s.policies {
		versions[d] = Version{Number: p.version}
	}
	for d, r := range s.retired {
		versions[d] = Version{Number: r.version, Deleted: true}
	}
	return versions
}

func (s *State) setPolicy(d message.Destination, p *policy) {
	if old := s.policies[d]; old != nil && old.pessimistic() {
		s.pessimists--
	}
	if s.noteSuspension(d, p != nil && p.Suspended); p == nil {
		delete(s.policies, d)
		return
	}
	if s.policies[d] = p; p.pessimistic() {
		s.pessimists++
	}
}

// Address names a queue; a subscription, by its key; or, with a topic and no key, all of that topic's subscriptions.
type Address struct {
	Destination  message.Destination
	Subscription string
}

func (a Address) append(dst []byte) []byte {
	return codec.AppendString(appendDestination(dst, a.Destination), a.Subscription)
}

func readAddress(r *codec.Reader) Address {
	return Address{Destination: readDestination(r), Subscription: r.Text()}
}

func (q *queue) address() Address {
	if q.subscription != nil {
		return Address{Destination: q.subscription.destination(), Subscription: q.subscription.Key}
	}
	return Address{Destination: message.Destination{Kind: message.Queue, Name: q.name}}
}

// at returns the live queues at an address, oldest first. The slice is the caller's.
func (s *State) at(a Address) []*queue {
	var q *queue
	switch d := a.Destination; {
	case a.Subscription != "":
		q = s.subscriptions[a.Subscription]
	case d.Kind == message.Queue:
		q = s.named[d.Name]
	case d.Wildcard():
		return slices.DeleteFunc(slices.Clone(s.wildcards), func(q *queue) bool { return q.subscription.Topic != d.Name })
	default:
		return slices.Clone(s.topics[d.Name])
	}
	if q == nil {
		return nil
	}
	return []*queue{q}
}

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

func (*Configure) kind() byte { return kindConfigure }
func (*Configure) operation() {}

func (c *Configure) append(dst []byte) []byte {
	dst = c.Settings.Append(codec.AppendUint(appendDestination(dst, c.Destination), c.Version))
	if c.Destination.Kind == message.Topic {
		dst = codec.AppendString(dst, c.Bridge)
	}
	return dst
}

func (c *Configure) read(r *codec.Reader) {
	c.Destination, c.Version, c.Settings = readDestination(r), r.Uint(), settings.ReadSettings(r)
	if c.Destination.Kind == message.Topic && r.Version() >= format.V2 {
		c.Bridge = r.Text()
	}
}

func (c *Configure) apply(s *State, _ invocation) Result {
	d := c.Destination
	if s.missing(d) {
		return Result{Status: NoDestination}
	}
	if c.Version <= s.version(d) {
		return Result{}
	}
	p := &policy{Settings: c.Settings, version: c.Version}
	// Without a duplicate_key, the keys are all senders' own IDs.
	if old := s.policyOf(d); p.takesIDs() && (old.DuplicateKey == p.DuplicateKey || old.DuplicateKey == "") {
		p.keys = old.keys
	}
	delete(s.retired, d)
	if s.setPolicy(d, p); d.Kind == message.Queue {
		s.namedQueue(d.Name)
	} else if c.Bridge != "" && !d.Wildcard() && !d.Temporary() {
		s.configureBridge(d, c.Bridge)
	}
	for _, q := range s.at(Address{Destination: d}) {
		q.policy = p
		q.trimHours(s.now)
		s.setAlarm(q)
		s.observer.Deliverable(q.id)
	}
	return Result{}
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

func (*Delete) kind() byte { return kindDelete }
func (*Delete) operation() {}

func (c *Delete) append(dst []byte) []byte {
	return codec.AppendBool(codec.AppendUint(appendDestination(dst, c.Destination), c.Version), c.IfEmpty)
}

func (c *Delete) read(r *codec.Reader) {
	c.Destination, c.Version, c.IfEmpty = readDestination(r), r.Uint(), r.Bool()
}

// mayDelete returns what a Delete would answer now.
func (s *State) mayDelete(c *Delete) Status {
	d := c.Destination
	switch {
	case d.Temporary():
		return Malformed
	case s.gone(d):
		return OK
	case c.Version <= s.version(d):
		return Stale
	}
	queues := s.at(Address{Destination: d})
	if c.IfEmpty && slices.ContainsFunc(queues, func(q *queue) bool {
		return q.depth+q.reserved > 0 || q.subscription != nil && q.subscription.Durable
	}) {
		return InUse
	}
	if c.IfEmpty && s.entryVersion >= format.V2 && s.mayReturnTo(d) {
		return InUse
	}
	concerned := func(m scheduled) bool { return slices.Contains(queues, s.queues[m.queue]) }
	for id, tx := range s.prepared {
		if id.Serial&WildcardSerial == 0 && (slices.ContainsFunc(tx.sends, concerned) || slices.ContainsFunc(tx.acks, concerned)) {
			return InDoubt
		}
	}
	return OK
}

func (c *Delete) apply(s *State, _ invocation) Result {
	if status := s.mayDelete(c); status != OK {
		return Result{Status: status}
	}
	d := c.Destination
	for _, q := range s.at(Address{Destination: d}) {
		s.deleteQueue(q)
	}
	s.retired[d] = retirement{version: max(c.Version, s.version(d)), at: s.sweeps}
	s.setPolicy(d, nil)
	return Result{}
}
