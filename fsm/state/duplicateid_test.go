package state

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func (b *bulk) wantStored(messages int64) {
	b.t.Helper()
	audit(b.t, b.State)
	b.restart(b.t)
	if got, _ := b.Usage(); got != messages {
		b.t.Fatalf("%d messages are stored, want %d", got, messages)
	}
}

func sendWithID(d message.Destination, id string, transaction uint64) *Send {
	return &Send{Destination: d, DuplicateID: NewDuplicateID(id), Transaction: transaction, Data: new(message.Message).Append(nil)}
}

func TestDuplicateIDNeedsNoSetting(t *testing.T) {
	b, q := newBulk(t), queueNamed("q")
	b.run(sendWithID(q, "a", 0), sendWithID(q, "a", 0), sendWithID(q, "b", 0), sendWithID(q, "", 0), sendWithID(q, "", 0))
	b.wantStored(4)
	b.run(sendWithID(queueNamed("other"), "a", 0))
	b.wantStored(5)

	b.run(&Configure{Destination: q, Version: 1, Settings: set("duplicate_window=1s")}, sendWithID(q, "a", 0))
	b.wantStored(5)
	b.now = 1000
	b.run(sendWithID(q, "a", 0))
	b.wantStored(6)
}

func TestDuplicateIDCountsFromTheCommit(t *testing.T) {
	b, q := newBulk(t), queueNamed("q")
	b.run(sendWithID(q, "a", 1), sendWithID(q, "a", 2), sendWithID(q, "b", 2))
	b.restart(t)
	b.want(OK, &Commit{Serial: 2}, &Commit{Serial: 1})
	b.wantStored(2)
}

func TestEitherKeyMakesADuplicate(t *testing.T) {
	for _, transaction := range []uint64{0, 1} {
		b, q := newBulk(t), queueNamed("q")
		b.run(&Configure{Destination: q, Version: 1, Settings: set("duplicate_key=JMSMessageID")})
		for _, keys := range []string{"1a", "1b", "2a", "3c"} {
			send := sendWithID(q, keys[1:], transaction)
			send.Data = (&message.Message{ID: message.ID{0: keys[0]}}).Append(nil)
			b.run(send)
		}
		if transaction != 0 {
			b.want(OK, &Commit{Serial: transaction})
		}
		b.wantStored(2)
	}
}

func TestDeletedTemporaryQueuesLeaveNothingBehind(t *testing.T) {
	b := newBulk(t)
	numbered := func(d message.Destination) *Send {
		send := sendWithID(d, "a", 0)
		send.Numbering = Numbering{Sequence: 1, Floor: 1}
		return send
	}
	lasting := queueNamed(message.TemporaryPrefix + "queue/lasting")
	b.run(&CreateTemporary{Target{lasting}}, numbered(lasting))
	for i := range uint64(100) {
		d := queueNamed(fmt.Sprint(message.TemporaryPrefix, "queue/", i))
		b.want(OK, &CreateTemporary{Target{d}}, numbered(d), sendWithID(d, "b", i+1), &DestroyTemporary{Target{d}}, &Commit{Serial: i + 1})
	}
	b.propose((*Entry).Cleanup)
	if windows := len(b.Clients.byID[1].windows); windows != 1 || len(b.Policies.byDestination) != 1 || len(b.Queues.byID) != 2 {
		t.Errorf("%d windows, %d policies and %d queues are left", windows, len(b.Policies.byDestination), len(b.Queues.byID))
	}
	b.wantStored(1)
}
