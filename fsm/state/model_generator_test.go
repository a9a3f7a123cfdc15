package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

const brokenSelector = "colour IS"

// modelSelectors are those that the generator uses. Each says what it means, given a message's colour and size.
var modelSelectors = map[string]func(red bool, size float64) bool{
	"colour = 'red'":                func(red bool, _ float64) bool { return red },
	"colour IN ('red', 'blue')":     func(red bool, _ float64) bool { return red },
	"colour LIKE 'r%'":              func(red bool, _ float64) bool { return red },
	"size = 1":                      func(_ bool, size float64) bool { return size == 1 },
	"size = 2 OR size = 2.5":        func(_ bool, size float64) bool { return size >= 2 },
	"colour = 'red' AND size = 1.0": func(red bool, size float64) bool { return red && size == 1 },
	"colour = 'red' OR size > 1":    func(red bool, size float64) bool { return red || size > 1 },
}

// generator makes commands that mostly fit the model's state, so that runs go deep, and sometimes do not.
type generator struct {
	*rand.Rand
	m *model
	// weights differ from run to run, so that each leans on other features.
	weights  []int
	counter  uint64
	commands []func(*modelConn) Command
}

func pick[T any](g *generator, choices ...T) (choice T) {
	if len(choices) == 0 {
		return choice
	}
	return choices[g.IntN(len(choices))]
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) fresh() uint64 {
	g.counter++
	return g.counter
}

func newGenerator(m *model, seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), m: m}
	add := func(weight int, command func(*modelConn) Command) {
		g.commands = append(g.commands, command)
		for range weight * pick(g, 1, 1, 2, 6) {
			g.weights = append(g.weights, len(g.commands)-1)
		}
	}
	add(24, g.send)
	add(16, g.settle)
	add(5, g.subscribe)
	add(5, g.lateAck)
	add(5, g.temporary)
	add(6, g.local)
	add(6, g.twoPhase)
	add(6, g.xa)
	add(5, func(*modelConn) Command { return &Consume{Consumer: g.newConsumer(), Queue: g.queue().Name} })
	add(2, func(l *modelConn) Command { return &CloseConsumer{Consumer: g.consumer(l).key.ID} })
	add(2, func(*modelConn) Command { return &Chunk{Data: fmt.Append(nil, "part ", g.fresh())} })
	add(2, g.decideSend)
	add(1, func(*modelConn) Command { return pick[Command](g, &Postpone{}, &Resume{}, &Resume{}) })
	add(1, func(l *modelConn) Command { return &Demote{Consumer: g.consumer(l).key.ID} })
	add(1, func(*modelConn) Command { return &CountDropped{Destination: g.queue(), Messages: 2} })
	add(1, func(*modelConn) Command { return &Unsubscribe{Key: g.key()} })
	add(1, func(*modelConn) Command { return &Disconnect{Final: g.oneIn(3)} })
	add(2, func(*modelConn) Command { return &Claim{Name: g.key(), Shared: g.oneIn(2)} })
	add(1, func(*modelConn) Command { return &Release{Name: g.key()} })
	if !g.oneIn(4) { // some runs keep to the defaults
		add(3, g.configure)
		add(3, g.operation)
	}
	return g
}

// command returns a session's next command and its handle. A nil command stands for bytes that cannot be decoded.
func (g *generator) command(sess *modelSession) (uint64, Command) {
	l := pick(g, where(g.m.conns, func(l *modelConn) bool { return l.session == sess })...)
	if l == nil || g.oneIn(40) {
		c := &Connect{Connection: g.Uint64N(4), Epoch: 1}
		if known := find(g.m.clients, func(x *modelClient) bool { return x.id == c.Connection }); known != nil {
			c.Epoch = known.epoch + pick[uint64](g, 0, 1, 1, 1, 2)
		}
		c.Resumed = c.Epoch > 1
		return g.fresh(), c
	}
	switch command := g.commands[pick(g, g.weights...)](l); g.IntN(300) {
	case 0:
		return l.handle, nil
	case 1:
		return l.handle, &Connect{Connection: l.client.id, Epoch: l.client.epoch + 1}
	case 2, 3, 4:
		return l.handle + 1<<32, command
	default:
		return l.handle, command
	}
}

func (g *generator) key() string { return pick(g, "k1", "k2") }

func (g *generator) queue() message.Destination {
	return queueNamed(pick(g, "q", "q", "q", "q", "r", DeadMessageQueue, message.TemporaryPrefix+"x"))
}

func (g *generator) topic() message.Destination {
	return topicNamed(pick(g, "t.a", "t.a", "t.b", "q", message.TemporaryPrefix+"x"))
}

func (g *generator) newConsumer() uint64 {
	if other := pick(g, g.m.consumers...); other != nil && g.oneIn(20) {
		return other.key.ID
	}
	return g.fresh()
}

func (g *generator) consumer(l *modelConn) *modelConsumer {
	own := where(g.m.consumers, func(c *modelConsumer) bool { return c.conn == l })
	unacked := where(own, func(c *modelConsumer) bool { return len(g.m.heldBy(c)) > 0 })
	if c := pick(g, pick(g, unacked, unacked, unacked, unacked, unacked, own, g.m.consumers)...); c != nil {
		return c
	}
	return &modelConsumer{}
}

// serial names one of a connection's transactions that is or is not prepared, or now and then any.
func (g *generator) serial(l *modelConn, prepared bool) uint64 {
	tx := pick(g, where(g.m.transactions, func(tx *modelTx) bool { return tx.id.Connection == l.client.id && tx.prepared == prepared })...)
	if tx == nil || g.oneIn(6) {
		return 1 + g.Uint64N(8)
	}
	return tx.id.Serial
}

func (g *generator) moment() int64 {
	if g.oneIn(5) {
		return g.m.now + g.Int64N(40) - 5
	}
	return 0
}

func (g *generator) send(l *modelConn) Command {
	c := &Send{
		Destination: pick(g, g.queue(), g.queue(), g.topic()), Priority: pick[uint8](g, 4, 4, 4, 0, 9),
		Fingerprint: pick(g, g.fresh(), g.fresh(), 0), Group: pick[uint32](g, 0, 0, 1, 2),
		Expires: g.moment(), Due: g.moment(), ClientID: pick(g, "", "shop"),
	}
	m := message.Message{Destination: c.Destination, BodyKind: message.TextBody, Body: fmt.Append(nil, g.fresh())}
	if g.oneIn(2) {
		m.Properties.Set("colour", message.String("red"))
	}
	if g.oneIn(2) {
		m.Properties.Set("size", pick(g, message.Int(1), message.Double(1), message.Long(2), message.Float(2.5)))
	}
	if m.Persistent = g.oneIn(2); g.oneIn(2) {
		m.Properties.Set("id", message.String(pick(g, "a", "b", "c")))
	}
	if c.Data = m.Append(nil); g.oneIn(30) {
		c.Data = m.Body
	}
	switch g.IntN(10) {
	case 0, 1:
		c.Transaction = g.serial(l, false)
	case 2, 3, 4:
		c.Numbering = g.numbering(l, c.Destination, pick(g, "", "", "", "t.*"))
	case 5:
		c.Destination = queueNamed(pick(g, DeadMessageQueue, "r", "q"))
		from := ForwardSource{Partition: g.Uint32N(2), Route: Route{Address: Address{Destination: c.Destination}, Expendable: g.oneIn(2)}}
		c.Forward = Forward{
			Source: from.Partition, Position: max(1, g.m.received[from]+g.Uint64N(3)), First: g.oneIn(4), Expendable: from.Route.Expendable,
		}
	}
	if c.Transaction == 0 && c.Forward.Position == 0 {
		c.CanWait, c.Unwatched = g.oneIn(2), g.oneIn(2)
	}
	return c
}

// numbering, like a client's, never goes below its floor.
func (g *generator) numbering(l *modelConn, d message.Destination, via string) Numbering {
	n := Numbering{Floor: 1, Sequence: 1, Via: via}
	if w := l.client.window(d, via); w != nil {
		n.Floor = min(w.floor+pick[uint64](g, 0, 0, 0, 1, 3), w.last+2)
		n.Sequence = max(n.Floor, pick(g, w.last+1, w.last+1, w.last+3, w.last, g.Uint64N(w.last+1)))
	}
	return n
}

func (g *generator) decideSend(l *modelConn) Command {
	c := &DecideSend{Serial: g.serial(l, true), Others: g.participants(), Refused: g.oneIn(4)}
	if !g.oneIn(4) {
		c.Pattern, c.Numbering = "t.*", g.numbering(l, topicNamed("t.*"), "")
	}
	return c
}

func (g *generator) settle(l *modelConn) Command {
	target := g.consumer(l)
	c := &Settle{Consumer: target.key.ID, Disposition: pick(g, Consumed, Consumed, Consumed, Unseen, Interrupted, Failed, Failed, Expired, Undeliverable)}
	if g.oneIn(4) {
		c.Disposition = pick(g, Suspected, Accused, Cleared, FailedTogether)
	}
	if c.Disposition == Consumed && g.oneIn(2) {
		c.Transaction = g.serial(l, false)
	}
	for _, x := range g.m.heldBy(target) {
		if g.oneIn(2) {
			c.Deliveries = Extend(c.Deliveries, x.number)
		}
	}
	if n := g.Uint64N(target.Number + 2); g.oneIn(8) {
		c.Deliveries = append(c.Deliveries, pick(g, Onwards(n), Range{First: n, Last: n}))
	}
	return c
}

func (g *generator) lateAck(*modelConn) Command {
	x := pick(g, where(g.m.messages, func(x *modelMessage) bool { return x.count > 0 })...)
	if x == nil {
		return &LateAck{Queue: "q", Fingerprints: []uint64{0}}
	}
	return &LateAck{Queue: x.queue.name, Subscription: x.queue.sub.Key, Fingerprints: []uint64{x.Fingerprint, pick(g, 0, g.counter)}}
}

func (g *generator) subscribe(*modelConn) Command {
	sub := Subscription{
		Topic:    pick(g, g.topic().Name, g.topic().Name, "t.*", ">", pick(g, "*.a", "**.b", "t>", "q>", "t.>", "**")),
		Selector: pick(g, "", "", pick(g, slices.Sorted(maps.Keys(modelSelectors))...)),
		NoLocal:  g.oneIn(4), ClientID: pick(g, "shop", "bank"), Durable: g.oneIn(30),
	}
	if g.oneIn(2) {
		sub.Key, sub.Durable, sub.Shared = g.key(), !g.oneIn(3), g.oneIn(2)
		if q := g.m.queueKeyed(sub.Key); q != nil && !g.oneIn(3) {
			sub = q.sub
		}
	}
	if g.oneIn(30) {
		sub.Selector = brokenSelector
	}
	return &Subscribe{Consumer: g.newConsumer(), Subscription: sub, DryRun: g.oneIn(10)}
}

func (g *generator) temporary(*modelConn) Command {
	name := message.TemporaryPrefix + "x"
	if g.oneIn(20) {
		name = "q"
	}
	t := Target{pick(g, queueNamed(name), topicNamed(name))}
	return pick[Command](g, &CreateTemporary{t}, &CreateTemporary{t}, &CreateTemporary{t}, &DestroyTemporary{t}, &Probe{t})
}

func (g *generator) local(l *modelConn) Command {
	commit := &Commit{Serial: g.serial(l, false), Slot: g.Uint64N(2)}
	return pick[Command](g, commit, commit, &Verify{Serial: 1 + g.Uint64N(8)})
}

func (g *generator) participants() []uint32 { return pick(g, nil, []uint32{1}, []uint32{2, 3}) }

func (g *generator) twoPhase(l *modelConn) Command {
	id := TxID{Connection: g.Uint64N(4), Serial: 1 + g.Uint64N(8)}
	if tx := pick(g, g.m.transactions...); tx != nil && !g.oneIn(3) {
		id = tx.id
	} else if len(g.m.decisions) > 0 && g.oneIn(2) {
		id = pick(g, g.m.decisions...).Tx
	}
	prepare := &Prepare{Serial: g.serial(l, false), Coordinator: g.Uint32N(3)}
	return pick[Command](g, prepare, prepare, prepare,
		&Decide{Commit: Commit{Serial: g.serial(l, true), Slot: g.Uint64N(2)}, Others: g.participants()},
		&Finish{Tx: id, Acks: Consumed}, &Finish{Tx: id, Acks: pick(g, Interrupted, Failed)}, &Forget{Tx: id}, &Resolve{Tx: id})
}

func (g *generator) xa(l *modelConn) Command {
	xid := pick(g, "x", "y")
	enlist := &Enlist{XID: xid, Serial: g.serial(l, true), Participants: g.participants(), RollbackOnly: g.oneIn(8)}
	step := &Conclude{XID: xid, Step: pick(g, StepCheck, StepPrepare, StepPrepare, StepCommit, StepCommitOnePhase, StepRollback, StepVerify)}
	return pick[Command](g, enlist, enlist, enlist, step, step, step, &ListPrepared{})
}

func (g *generator) grants() (QueueID, []Grant) {
	first := pick(g, where(g.m.consumers, func(c *modelConsumer) bool { return !c.closed })...)
	if first == nil {
		return QueueID(g.Uint64N(3)), []Grant{{Limit: Position{Number: 9, Bytes: 999}}}
	}
	var grants []Grant
	for _, i := range g.Perm(len(g.m.consumers)) {
		c := g.m.consumers[i]
		if c != first && (c.queue == first.queue) == g.oneIn(5) {
			continue
		}
		grant := Grant{Consumer: c.key, Limit: Position{Number: c.Number + g.Uint64N(5), Bytes: c.Bytes + pick[uint64](g, 0, 1, 100, 1e6, 1e6, 1e6)}}
		if g.oneIn(4) {
			for _, x := range where(g.m.messages, func(*modelMessage) bool { return g.oneIn(2) }) {
				grant.SortKeys = append(grant.SortKeys, x.sortKey())
			}
		}
		grants = append(grants, grant)
	}
	return first.queue.id, grants
}
