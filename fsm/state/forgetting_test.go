package state

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

func (b *bulk) cleanups(n int) {
	for range n {
		b.now += CleanupMillis
		b.propose((*Entry).Cleanup)
	}
}

func TestWhatIsForgottenEarlyIsNotGuessedAt(t *testing.T) {
	b := newBulk(t)
	b.now = 1 << 40
	numbered := func(sequence uint64, resent bool) *Send {
		send := seventh()
		send.Numbering, send.Resent = Numbering{Sequence: sequence, Floor: 1}, resent
		return send
	}
	committedAt := b.now
	b.want(OK, numbered(1, false), &Commit{Serial: 5})
	b.cleanups(10)
	b.want(OK, &Verify{Serial: 5})

	// Applying and auditing so many real sends would take too long.
	flood := newClient(2)
	flood.leftAt, b.Clients.byID[2] = b.env.cleanups, flood
	for i := range uint64(maxRemembered) {
		flood.commits[slotKey{epoch: i}] = commitMark{at: b.env.cleanups}
	}
	for range minRememberedCleanups {
		if b.Clients.byID[2] == nil {
			t.Fatal("a client that has just left is forgotten")
		}
		b.env.now += CleanupMillis
		b.cleanup()
	}
	if b.now = b.env.now; len(b.Clients.byID) != 1 || len(b.Clients.byID[1].windows) > 0 {
		t.Fatal("more is remembered than the limit")
	}
	if restored := checkRestores(t, b.State); restored.Clients.forgot != b.Clients.forgot {
		t.Errorf("a snapshot has %v", restored.Clients.forgot)
	}

	b.want(Forgotten, numbered(1, true))
	b.want(OK, numbered(2, false), numbered(2, true))
	b.want(Forgotten, numbered(1, true))
	b.want(OK, numbered(3, true))
	b.want(Forgotten, &LookUpSends{Target{queueNamed("q")}})
	b.want(Forgotten, &DecideSend{Serial: 7, Pattern: "*", Numbering: Numbering{Sequence: 1}, Resent: true})
	if before := b.run(&Verify{Serial: 5}).ForgottenBefore(); before <= committedAt || before >= b.now {
		t.Errorf("commits are in doubt up to %d, and this one was at %d", before, committedAt)
	}
	b.cleanups(RememberedCleanups)
	b.want(OK, numbered(1, true))
}

func TestManyTemporariesAreDeletedInSteps(t *testing.T) {
	const count = 3*temporariesPerEntry + 1
	for _, reconnects := range []bool{false, true} {
		b := newBulk(t)
		b.want(OK, series(count, func(i uint64) Command {
			return &CreateTemporary{Target{queueNamed(fmt.Sprint(message.TemporaryPrefix, i))}}
		})...)
		b.want(OK, &Disconnect{Final: true})
		restored := checkRestores(t, b.State)
		if _, due := restored.NextDue(); !due || len(b.temporaries.owners) != temporariesPerEntry+1 {
			t.Fatalf("%d are left, and more entries are due: %v", len(b.temporaries.owners), due)
		}
		if reconnects {
			b.want(OK, &Connect{Connection: 1, Epoch: 2})
		} else {
			b.propose(func(*Entry) {})
			if err := restored.Apply(1, NewEntry(b.now, 0).Bytes()); err != nil || restored.Snapshot().Digest() != b.Snapshot().Digest() {
				t.Fatalf("a restored replica takes another step: %v", err)
			}
			b.propose(func(*Entry) {})
		}
		if _, due := b.NextDue(); due || len(b.temporaries.owners) > 0 {
			t.Errorf("%d are left in the end", len(b.temporaries.owners))
		}
	}
}
