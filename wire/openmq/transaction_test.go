package openmq

import (
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func (c *client) begin(session int64) int64 {
	c.t.Helper()
	return c.ok(inSession(packet.StartTransaction, session)).Int(packet.JMQTransactionID)
}

func local(kind packet.Type, transaction int64) *packet.Packet {
	return packet.New(kind).SetLong(packet.JMQTransactionID, transaction)
}

func within(transaction int64, p *packet.Packet) *packet.Packet {
	p.TransactionID = transaction
	return p
}

func (c *client) verify(request *packet.Packet, want int64) {
	c.t.Helper()
	table, err := javaser.DecodeMap(c.ok(request).Body)
	if state := javaser.ToMap(table)[packet.StateKey]; err != nil || state.Kind() != message.IntKind || state.Int() != want {
		c.t.Fatalf("state is %v, %v; want %d", state, err, want)
	}
}

func TestTransactionMovesAMessageOrDoesNothing(t *testing.T) {
	c := connect(t)
	source, targets := newQueue(), []message.Destination{newQueue(), newQueue(), newQueue()}
	c.producer(source).send("m")
	session := c.session(0)
	k := c.subscribe(addConsumer(session, source))
	move := func(count int32, text string) (int64, *packet.Packet) {
		transaction := c.begin(session)
		received := k.receive("m", count)
		c.ok(within(transaction, ack(received)))
		for _, target := range targets {
			c.ok(within(transaction, c.producerIn(session, target).message(text)))
		}
		return transaction, received
	}

	transaction, received := move(1, "rolled back")
	c.ok(inSession(packet.Stop, session))
	c.post(within(transaction, listing(packet.Redeliver, received).SetBool(packet.JMQSetRedelivered, true)))
	c.post(inSession(packet.Start, session))
	c.post(local(packet.RollbackTransaction, transaction))

	transaction, _ = move(2, "rolled back on close")
	c.post(local(packet.RollbackTransaction, transaction).SetBool(packet.JMQUpdateConsumed, true))

	transaction, _ = move(3, "committed")
	c.ok(local(packet.EndTransaction, transaction).SetInt(packet.JMQXAFlags, packet.XASuccess))
	c.ok(local(packet.PrepareTransaction, transaction))
	c.ok(local(packet.CommitTransaction, transaction))
	k.receivesNothing(source)
	c.leave()

	c = c.front.connect()
	c.holdsOnly(source)
	for _, target := range targets {
		c.holdsOnly(target, "committed")
	}
}

// After any other status the Java client would go on using the dead transaction.
func TestRolledBackCommitHasTheStatusThatTheClientKnows(t *testing.T) {
	t.Parallel()
	for disableHA, want := range map[bool]packet.Status{false: packet.StatusTimeout, true: packet.StatusConflict} {
		c := start(t, Config{DisableHA: disableHA}).connect()
		transaction := c.begin(c.session(0))
		c.post(local(packet.RollbackTransaction, transaction))
		c.call(local(packet.CommitTransaction, transaction), want)
	}
}

func TestCommitInDoubtIsResolved(t *testing.T) {
	old := connect(t)
	queue := newQueue()
	var transactions []int64
	for _, text := range []string{"committed", "open", "also open"} {
		session := old.session(0)
		transactions = append(transactions, old.begin(session))
		old.ok(within(transactions[len(transactions)-1], old.producerIn(session, queue).message(text)))
	}
	old.ok(local(packet.CommitTransaction, transactions[0]))
	old.socket.Close()

	c := old.reconnect(hello()).start()
	c.verify(local(packet.VerifyTransaction, transactions[0]), packet.StateCommitted)
	c.verify(local(packet.VerifyTransaction, transactions[1]), packet.StateRolledBack)
	// A commit that began during the reconnect.
	c.ok(local(packet.EndTransaction, transactions[2]))
	c.call(local(packet.PrepareTransaction, transactions[2]), packet.StatusTimeout)
	c.holdsOnly(queue, "committed")

	// 404 would be read as "committed".
	const forgotten = 1
	c.call(local(packet.VerifyTransaction, forgotten), packet.StatusError)
	c.inbox = nil
	c.awaitCloseAfter(local(packet.CommitTransaction, forgotten))
}

func TestStaleTransactionIDOnAPlainSendIsIgnored(t *testing.T) {
	c := connect(t)
	queue, transaction := newQueue(), c.begin(c.session(0))
	c.ok(local(packet.CommitTransaction, transaction))
	c.ok(within(transaction, c.producer(queue).message("plain")))
	c.holdsOnly(queue, "plain")
}

type branch packet.XID

func newBranch() branch { return branch{Format: 7, Global: uniqueName(), Branch: "\x00\xff"} }

func (b branch) request(kind packet.Type, flags int32) *packet.Packet {
	p := packet.New(kind).SetInt(packet.JMQXAFlags, flags)
	p.Body, _ = packet.XID(b).Append(nil)
	return p
}

// work starts a branch and sends text in it.
func (b branch) work(p *producer, text string) int64 {
	p.c.t.Helper()
	transaction := p.c.ok(b.request(packet.StartTransaction, 0)).Int(packet.JMQTransactionID)
	p.c.ok(within(transaction, p.message(text)))
	return transaction
}

func (c *client) recovers(b branch, flags int32) bool {
	c.t.Helper()
	reply := c.ok(packet.New(packet.RecoverTransaction).SetInt(packet.JMQXAFlags, flags))
	xids, err := packet.ParseXIDs(reply.Body)
	if err != nil || !reply.Has(packet.JMQQuantity) || int(reply.Int(packet.JMQQuantity)) != len(xids) {
		c.t.Fatalf("reply has %v and %d XIDs, %v", reply.Properties, len(xids), err)
	}
	return slices.Contains(xids, packet.XID(b))
}

func TestPreparedBranchIsRecoveredThroughAnotherConnection(t *testing.T) {
	first := connect(t)
	queue, kept, undone := newQueue(), newBranch(), newBranch()
	p := first.producer(queue)
	for text, b := range map[string]branch{"kept": kept, "undone": undone} {
		b.work(p, text)
		first.ok(b.request(packet.EndTransaction, packet.XASuccess))
		first.ok(b.request(packet.PrepareTransaction, 0))
	}
	first.socket.Close()

	c := first.front.connect()
	if !c.recovers(kept, packet.XAStartScan) || !c.recovers(undone, packet.XAStartScan|packet.XAEndScan) || c.recovers(kept, packet.XAEndScan) {
		t.Fatal("a scan must list the prepared branches once")
	}
	c.holdsOnly(queue)
	c.verify(kept.request(packet.VerifyTransaction, 0), packet.StatePrepared)
	commit := kept.request(packet.CommitTransaction, 0)
	commit.Body[len(commit.Body)-1] = 0xEE // padding is no part of the XID
	c.ok(commit)
	c.ok(undone.request(packet.RollbackTransaction, 0))
	c.verify(kept.request(packet.VerifyTransaction, 0), packet.StateCommitted)
	c.holdsOnly(queue, "kept")
	if c.recovers(kept, packet.XAStartScan) || c.recovers(undone, packet.XAStartScan) {
		t.Error("a finished branch is still listed")
	}
	c.call(newBranch().request(packet.CommitTransaction, 0), packet.StatusNotFound)
}

func TestOnePhaseCommitAndJoin(t *testing.T) {
	c := connect(t)
	queue := newQueue()
	p := c.producer(queue)

	b := newBranch()
	transaction := b.work(p, "first")
	// 409 would make the Java client try again without end.
	c.call(inSession(packet.StartTransaction, c.session(packet.AckModeAuto)), packet.StatusBadRequest)
	if joined := c.ok(b.request(packet.StartTransaction, packet.XAJoin)).Int(packet.JMQTransactionID); joined != transaction {
		t.Fatalf("joined %d, not %d", joined, transaction)
	}
	c.ok(b.request(packet.EndTransaction, packet.XASuccess).SetBool(packet.JMQNoOp, true))
	c.ok(within(transaction, p.message("joined")))
	c.ok(local(packet.EndTransaction, transaction).SetInt(packet.JMQXAFlags, packet.XASuccess))
	c.ok(b.request(packet.CommitTransaction, packet.XAOnePhase))

	b = newBranch()
	b.work(p, "with HA")
	c.ok(b.request(packet.EndTransaction, packet.XASuccess))
	c.ok(b.request(packet.PrepareTransaction, 0).SetBool(packet.JMQXAOnePhase, true))
	c.ok(b.request(packet.CommitTransaction, 0).SetBool(packet.JMQXAOnePhase, true))

	b = newBranch()
	b.work(p, "failed")
	c.ok(b.request(packet.EndTransaction, packet.XAFail))
	c.ok(b.request(packet.RollbackTransaction, 0))
	c.holdsOnly(queue, "first", "joined", "with HA")
}
