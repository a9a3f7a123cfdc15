package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

var (
	dispositionNames = []string{
		"", "consumed", "unseen", "interrupted", "failed", "expired", "undeliverable",
		"overflowed", "shed", "purged", "moved", "redriven", "suspected", "accused", "cleared", "failed-together",
	}
	stepNames = []string{"", "check", "prepare", "commit", "commit-one-phase", "rollback", "verify"}
)

// request runs a line that begins with a connection's name.
func (s *script) request(who, verb string) {
	if _, known := s.conns[who]; !known {
		s.conns[who] = scriptConn{session: SessionID(cmp.Or(s.amount("session"), 1)), handle: uint64(len(s.conns) + 1)}
	}
	conn := s.conns[who]
	switch verb {
	case "send":
		s.send(conn)
	case "fill":
		s.fill(conn)
	case "redeliver":
		s.redeliver(conn)
	default:
		command := s.command(who, verb)
		result, applied := s.submit(conn, AppendCommand(nil, conn.handle, command))
		s.report("", command, result, applied)
	}
}

// submit proposes commands and returns the result of the last.
func (s *script) submit(conn scriptConn, commands ...[]byte) (result Result, applied bool) {
	last, _, _ := s.main.Clients.Progress(conn.session)
	first, confirmed := cmp.Or(s.amount("at"), last+1), s.amount("confirmed")
	s.propose(func(e *Entry) { e.Commands(conn.session, first, confirmed, sanitized(commands)) })
	if n := len(s.main.results); n > 0 {
		return s.main.results[n-1].Result, true
	}
	return Result{}, false
}

func (s *script) report(label string, command Command, result Result, applied bool) {
	text := label + result.Status.String()
	switch command.(type) {
	case *LookUpSends:
		text = "stored:"
		for _, h := range result.Histories() {
			for n := range h.last {
				if h.Stored(n + 1) {
					text += fmt.Sprintf(" %d in %s", n+1, h.Destination.Name)
				}
			}
		}
	case *Conclude, *DecideSend:
		if _, decides := command.(*DecideSend); decides && result.Repeat() {
			text = "repeat"
		}
		for _, b := range result.Branches() {
			text += fmt.Sprintf(", finish %s in %v", txName(b.Tx), b.Participants)
		}
	case *ListPrepared:
		text = fmt.Sprint(result.XIDs())
	case *CheckCapacity:
		if result.Status == OK {
			text = fmt.Sprint("capacity for ", result.Capacity())
		}
	case *CloseStuck:
		text = fmt.Sprint(result.Count(), " dropped")
	case *Seal:
		if result.Status == OK {
			text = fmt.Sprint("took ", result.Position())
		}
	case *LookUp:
		text = strings.TrimSpace(text + " " + result.Subscription().Topic)
	case *Verify, *Resolve, *Commit, *Decide, *LateAck:
	default:
		if applied && result.Plain() {
			return
		}
	}
	if result.Cause() != OK {
		text += ", " + result.Cause().String()
	}
	if result.Cause().ForDisk() {
		text += " at " + result.RefusedBy().Name
	}
	if !applied {
		text = label + "ignored"
	}
	s.say("%s", text)
}

func (s *script) destination() message.Destination {
	name, topic := strings.CutPrefix(strings.Replace(s.word(), "~", message.TemporaryPrefix, 1), "topic:")
	if topic {
		return topicNamed(name)
	}
	return queueNamed(name)
}

// idOf gives names that differ only in trailing primes the same ID.
func idOf(name string) (id message.ID) {
	copy(id[:], strings.TrimRight(name, "'"))
	return id
}

func (s *script) send(conn scriptConn) {
	send := Send{
		Destination: s.destination(), Transaction: s.amount("tx"), ClientID: s.option("client"),
		Numbering: Numbering{Sequence: s.amount("number"), Floor: s.amount("floor"), Via: s.option("via")},
		Forward: Forward{
			Source: uint32(s.amount("from")), Incarnation: s.amount("incarnation"), Position: s.amount("position"),
			TargetEpoch: s.amount("epoch"), Alias: s.option("alias"),
			First: s.has("is-first"), Subscription: s.option("key"), Expendable: s.has("expendable"),
		},
		CanWait: s.has("can-wait"), Unwatched: s.has("unwatched"),
	}
	m := message.Message{
		Destination: send.Destination, Priority: uint8(s.number(cmp.Or(s.option("priority"), "4"))),
		Expiration: int64(s.amount("expires")), DeliveryTime: int64(s.amount("due")),
		BodyKind: message.BytesBody, Body: make([]byte, s.amount("size")), Persistent: !s.has("transient"),
	}
	if pattern := s.option("sent-to"); pattern != "" {
		m.Destination = topicNamed(pattern)
	}
	for i := range m.Body {
		m.Body[i] = byte(i % 251)
	}
	if group := s.option("group"); group != "" {
		m.Properties.Set(groupProperty, message.String(group))
	}
	if colour := s.option("colour"); colour != "" {
		m.Properties.Set("colour", message.String(colour))
	}
	if number := s.option("shade"); number != "" {
		m.Properties.Set("colour", message.Long(int64(s.number(number))))
	}
	unfinished := s.has("unfinished")
	for _, name := range s.rest() {
		m.ID, m.CorrelationID = idOf(name), name
		s.sent[name] = m.Append(nil)
		commands := AppendSend(nil, conn.handle, send, &m)
		if unfinished {
			commands = commands[:len(commands)-1]
		}
		result, applied := s.submit(conn, commands...)
		s.report(name+": ", &send, result, applied)
		if send.Numbering.Sequence != 0 {
			send.Numbering.Sequence++
		}
	}
}

// fill brings a queue to exactly its max_bytes with 16 messages that cannot be read.
// Their lengths are raised in place, since a gigabyte of log would only slow the test.
func (s *script) fill(conn scriptConn) {
	send := &Send{Destination: s.destination()}
	s.submit(conn, slices.Repeat([][]byte{AppendCommand(nil, conn.handle, send)}, 16)...)
	for _, r := range []*replica{s.main, s.twin} {
		q := r.Queues.byName[send.Destination.Name]
		for _, filler := range slices.Collect(r.Queues.Ready(q.id, sortKeyOf(0, 0))) {
			filler.Body.Length = uint32(min(message.MaxBodySize, uint64(q.policy.MaxBytes)-q.bytes))
			q.ready.Insert(filler)
			q.bytes += uint64(filler.Body.Length)
		}
	}
}

// redeliver delivers one message to a consumer and returns it, again and again.
func (s *script) redeliver(conn scriptConn) {
	consumer, how := s.consumers[s.number(s.word())], s.disposition()
	for range s.amount("times") {
		view, _ := s.main.Consumers.View(consumer)
		limit := Position{Number: view.Delivered.Number + 1, Bytes: 1 << 40}
		s.propose(func(e *Entry) { e.Deliver(view.Queue, []Grant{{Consumer: consumer, Limit: limit}}) })
		s.submit(conn, AppendCommand(nil, conn.handle, &Settle{Consumer: consumer.ID, Disposition: how, Deliveries: everything}))
	}
}

func (s *script) oneOf(names []string) int {
	i := slices.Index(names, s.word())
	if i < 0 {
		s.Fatalf("expected one of %v", names)
	}
	return i
}

func (s *script) disposition() Disposition { return Disposition(s.oneOf(dispositionNames)) }

func (s *script) ranges() (ranges []Range) {
	for _, word := range s.rest() {
		first, last, span := strings.Cut(strings.TrimPrefix(word, "#"), "-")
		g := Range{First: s.number(first), Last: s.number(cmp.Or(last, first))}
		if span && last == "" {
			g = Onwards(g.First)
		}
		ranges = append(ranges, g)
	}
	return ranges
}

func (s *script) partitions(option string) (ids []uint32) {
	for id := range strings.FieldsFuncSeq(s.option(option), func(r rune) bool { return r == ',' }) {
		ids = append(ids, uint32(s.number(id)))
	}
	return ids
}

func (s *script) txID() TxID {
	who, serial, _ := strings.Cut(s.word(), "/")
	return TxID{Connection: uint64(who[0]), Serial: s.number(serial)}
}

func (s *script) newConsumer(who string) uint64 {
	id := s.number(s.word())
	s.consumers[id] = ConsumerKey{Session: s.conns[who].session, ID: id}
	return id
}

func (s *script) command(who, verb string) Command {
	switch verb {
	case "connect":
		epoch := cmp.Or(s.number(strings.TrimRight(who[1:], "'")), 1)
		return &Connect{Connection: uint64(who[0]), Epoch: epoch, Resumed: epoch > 1}
	case "disconnect":
		return &Disconnect{Final: s.has("final")}
	case "consume":
		return &Consume{Consumer: s.newConsumer(who), Queue: s.destination().Name}
	case "subscribe":
		return &Subscribe{Consumer: s.newConsumer(who), DryRun: s.has("dry-run"), Subscription: Subscription{
			Topic: s.destination().Name, Key: s.option("key"), Selector: s.option("selector"), ClientID: s.option("client"),
			NoLocal: s.has("no-local"), Durable: s.has("durable"), Shared: s.has("shared"),
		}}
	case "close":
		return &CloseConsumer{Consumer: s.number(s.word())}
	case "ack":
		return &Settle{Consumer: s.number(s.word()), Disposition: Consumed, Deliveries: s.ranges(), Transaction: s.amount("tx")}
	case "return":
		return &Settle{Consumer: s.number(s.word()), Disposition: s.disposition(), Deliveries: s.ranges()}
	case "late-ack":
		ack := &LateAck{Queue: s.option("queue"), Subscription: s.option("key")}
		for _, name := range s.rest() {
			ack.Fingerprints = append(ack.Fingerprints, idOf(name).Fingerprint())
		}
		return ack
	case "unsubscribe":
		return &Unsubscribe{Key: s.word()}
	case "create":
		return &CreateTemporary{Target{s.destination()}}
	case "destroy":
		return &DestroyTemporary{Target{s.destination()}}
	case "probe":
		return &Probe{Target{s.destination()}}
	case "capacity":
		return &CheckCapacity{Destination: s.destination(), Messages: cmp.Or(s.amount("messages"), 1), Bytes: s.amount("bytes")}
	case "seal":
		return &Seal{Source: uint32(s.amount("from")), Incarnation: s.amount("incarnation"), TargetEpoch: s.amount("epoch"), Route: s.route()}
	case "retarget":
		return &Retarget{Route: s.route(), Ends: s.amount("ends"), Position: s.amount("position"), Partition: uint32(s.amount("partition"))}
	case "close-stuck":
		return &CloseStuck{Consumer: s.number(s.word())}
	case "demote":
		return &Demote{Consumer: s.number(s.word())}
	case "dropped":
		return &CountDropped{Destination: s.destination(), Messages: s.amount("messages")}
	case "look-up-sends":
		return &LookUpSends{Target{s.destination()}}
	case "look-up":
		return &LookUp{Key: s.word()}
	case "claim":
		return &Claim{Name: s.word(), Shared: s.has("shared")}
	case "release":
		return &Release{Name: s.word()}
	}
	return s.transactionCommand(verb)
}

func (s *script) transactionCommand(verb string) Command {
	switch verb {
	case "commit":
		return &Commit{Serial: s.number(s.word()), Slot: s.amount("slot")}
	case "verify":
		return &Verify{Serial: s.number(s.word())}
	case "prepare":
		return &Prepare{Serial: s.number(s.word()), Coordinator: uint32(s.amount("coordinator"))}
	case "decide":
		return &Decide{Commit: Commit{Serial: s.number(s.word())}, Others: s.partitions("others")}
	case "decide-send":
		return &DecideSend{
			Serial: s.number(s.word()), Others: s.partitions("others"), Refused: s.has("refused"),
			Pattern: s.option("via"), Numbering: Numbering{Sequence: s.amount("number"), Floor: s.amount("floor")},
		}
	case "finish":
		return &Finish{Tx: s.txID(), Acks: s.disposition()}
	case "forget":
		return &Forget{Tx: s.txID()}
	case "resolve":
		return &Resolve{Tx: s.txID()}
	case "enlist":
		return &Enlist{XID: s.word(), Serial: s.number(s.word()), Participants: s.partitions("in"), RollbackOnly: s.has("failed")}
	case "xa":
		return &Conclude{Step: Step(s.oneOf(stepNames)), XID: s.word()}
	case "recover":
		return &ListPrepared{}
	}
	s.Fatalf("unknown verb")
	return nil
}
