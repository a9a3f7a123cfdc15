package client_test

import (
	"context"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func (p *peer) answerState(question received, state int32) {
	reply := packet.NewReply(question.Type, question.CID, packet.StatusOK)
	reply.Body = javaser.AppendHashtable(nil, []javaser.Entry{{Key: packet.StateKey, Value: message.Int(state)}})
	p.write(reply)
}

// beginCommit sends one message and returns once the COMMIT has arrived.
func beginCommit(ctx context.Context, m *mock) (*peer, received, <-chan error) {
	session, p := m.session(client.Transacted)
	sendAsync(m.t, must(session.NewProducer(ctx, queue)), "a")
	result := background(func() error { return session.Commit(ctx) })
	sent := p.expectText("a")
	equal(m.t, "sequence", sent.Sequence, 0)
	p.answer(sent, packet.StatusOK)
	commit := p.expect(packet.CommitTransaction)
	equal(m.t, "transaction", commit.Int(packet.JMQTransactionID), sent.TransactionID)
	return p, commit, result
}

func TestCommitInDoubtIsResolved(t *testing.T) {
	for state, want := range map[int32]error{
		packet.StateCommitted: nil, packet.StateRolledBack: client.ErrRolledBack, 0: client.ErrOutcomeUnknown,
	} {
		m := newMock(t)
		p, commit, result := beginCommit(testContext(t), m)
		p.cut()
		p = m.accept()
		p.expect(packet.VerifyTransaction)
		p.cut()
		p = m.accept()
		question := p.expect(packet.VerifyTransaction)
		equal(t, "transaction", question.Int(packet.JMQTransactionID), commit.Int(packet.JMQTransactionID))
		if state == 0 {
			p.answer(question, packet.StatusError)
		} else {
			p.answerState(question, state)
		}
		wantError(t, <-result, want)
	}
}

func TestCommitOutcomes(t *testing.T) {
	t.Run("refused", func(t *testing.T) {
		p, commit, result := beginCommit(testContext(t), newMock(t))
		p.answer(commit, packet.StatusTimeout)
		wantError(t, <-result, client.ErrRolledBack)
	})
	t.Run("context ends", func(t *testing.T) {
		ctx, cancel := context.WithCancel(testContext(t))
		p, commit, result := beginCommit(ctx, newMock(t))
		cancel()
		wantError(t, <-result, client.ErrOutcomeUnknown, context.Canceled)
		p.answer(commit, packet.StatusOK)
	})
	t.Run("lost by OpenMQ", func(t *testing.T) {
		m := newMock(t)
		m.actAsOpenMQ()
		p, _, result := beginCommit(testContext(t), m)
		p.cut()
		wantError(t, <-result, client.ErrOutcomeUnknown, client.ErrDisconnected)
	})
}

func TestRefusedSendDoomsItsTransaction(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.Transacted)
	sendAsync(t, must(session.NewProducer(ctx, queue)), "a")
	result := background(func() error { return session.Commit(ctx) })
	p.answer(p.expectText("a"), packet.StatusResourceFull)
	wantError(t, <-result, client.ErrRolledBack, client.ErrFull)
	p.expect(packet.RollbackTransaction)
}

func TestReconnectRollsBackAndSaysSo(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, consumer, p, id := m.consumer(client.Transacted, queue)
	producer := must(session.NewProducer(ctx, queue))
	p.deliver(id, "a", 0)
	wantError(t, receive(t, consumer, "a").Ack(ctx), client.ErrInvalid)
	oldTransaction := p.expectPairs(packet.Acknowledge, id, "a").TransactionID
	sent := sendAsync(t, producer, "x")
	p.expectText("x")
	p.cut()

	p = m.accept()
	id = p.consumerID()
	p.expect(packet.Start)
	p.deliver(id, "a", packet.FlagRedelivered)
	wantError(t, sent.Wait(ctx), client.ErrRolledBack)
	wantError(t, <-sendInBackground(ctx, producer, "y"), client.ErrRolledBack)
	_, err := consumer.Receive(ctx)
	wantError(t, err, client.ErrRolledBack)
	wantError(t, session.Commit(ctx), client.ErrRolledBack, client.ErrDisconnected)

	receive(t, consumer, "a")
	ack := p.expectPairs(packet.Acknowledge, id, "a")
	if ack.TransactionID == oldTransaction || ack.TransactionID == 0 {
		t.Errorf("acknowledged in transaction %d after %d", ack.TransactionID, oldTransaction)
	}
	p.answer(ack, packet.StatusOK)
}

func TestXACommitInDoubtIsRepeatedOnlyIfStillPrepared(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	result := background(func() error { return session.XA().Commit(ctx, client.XID{GlobalID: "g"}, false) })
	for _, state := range []int32{packet.StatePrepared, packet.StateCommitted} {
		commit := p.expect(packet.CommitTransaction)
		p.cut()
		p = m.accept()
		question := p.expect(packet.VerifyTransaction)
		equal(t, "XID", string(question.Body), string(commit.Body))
		p.answerState(question, state)
	}
	check(<-result)
}

func TestReconnectDoomsASuspendedBranch(t *testing.T) {
	m, ctx := newMock(t), testContext(t)
	session, p := m.session(client.AutoAck)
	xa, xid := session.XA(), client.XID{GlobalID: "g"}
	check(xa.Start(ctx, xid, client.XANew))
	check(xa.End(ctx, xid, client.XASuspend))
	p.cut()
	m.accept()
	check(xa.Start(ctx, xid, client.XAResume))
	_, err := session.Send(ctx, queue, new(client.Message))
	wantError(t, err, client.ErrRolledBack)
	wantError(t, xa.End(ctx, xid, client.XASuccess), client.ErrRolledBack)
}
