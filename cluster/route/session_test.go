package route

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
)

func TestChangesOfLeaderAreInvisible(t *testing.T) {
	// One node is sometimes the leader itself; the other has no replica to tell it who leads.
	for _, node := range []string{"a", "outsider"} {
		t.Run(node, func(t *testing.T) {
			r := newRig(t, partition.Config{SessionLease: timeout})
			c := connect(t, r.open(node), 1)
			c.consume(unlimited)
			const batch = 500
			faults := []func(){
				func() { r.moveLeader("b") },
				r.cutSockets,
				func() { r.stop("b") },
				func() { r.start("b"); r.moveLeader("a") },
				func() { r.moveLeader("c") },
				r.cutSockets,
			}
			for i, fault := range faults {
				for n := range batch {
					c.send(i*batch+n, make([]byte, 2048))
				}
				c.awaitConfirmed(i*batch + 1)
				fault()
			}
			total := len(faults) * batch
			c.awaitConfirmed(total)
			c.expect(total, 1)
			c.call(&state.Settle{Consumer: 1, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: uint64(total)}}})
			wait.For(t, "an empty queue", func() bool { q := r.queue(); return q.Ready+q.Held == 0 && q.Totals.Enqueued == uint64(total) })
			if _, _, lost := c.counts(); lost != nil {
				t.Errorf("the channel was lost: %v", lost)
			}
		})
	}
}

func TestRefusalSurvivesChangeOfLeader(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	c := connect(t, r.open("outsider"), 1)
	c.call(&state.Claim{Name: "taken"})
	var answers []Pending
	for round := range 20 {
		for range 50 {
			answers = append(answers, c.ch.Start(&state.Claim{Name: "taken"}), c.ch.Start(&state.Release{Name: "free"}))
		}
		if r.cutSockets(); round%5 == 0 {
			r.moveLeader(r.names[round%3])
		}
	}
	for i, answer := range answers {
		want := []state.Status{state.InUse, state.OK}[i%2]
		if got := must(answer.Wait(t.Context())); got.Status != want {
			t.Fatalf("command %d gave %v, want %v", i, got.Status, want)
		}
	}
}

func TestMinorityConfirmsNothing(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	r.moveLeader("a")
	s := r.open("a")
	c := connect(t, s, 1)
	c.consume(unlimited)
	r.stop("b")
	r.stop("c")
	c.send(0, nil)
	wait.For(t, "the lone leader to step down", func() bool { attached, _ := s.Attached(); return !attached })
	if confirmed, received, _ := c.counts(); confirmed+received > 0 {
		t.Fatalf("one replica of three confirmed %d and delivered %d", confirmed, received)
	}
	r.start("b")
	c.awaitConfirmed(1)
	c.expect(1, 1)
}

func TestLapsedLeaseReturnsUnackedMessages(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: 2 * time.Second})
	outsider := r.open("outsider")
	gone := connect(t, outsider, 1)
	gone.consume(unlimited)
	for n := range 10 {
		gone.send(n, nil)
	}
	gone.expect(10, 1)

	r.blockOutsider(true)
	heir := connect(t, r.open("a"), 2)
	heir.consume(unlimited)
	heir.expect(10, 2)

	// The old holder's acknowledgement must neither be confirmed nor take effect.
	ack := gone.ch.Start(&state.Settle{Consumer: 1, Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: 10}}})
	r.blockOutsider(false)
	wait.For(t, "the channel to be lost", func() bool { _, _, lost := gone.counts(); return errors.Is(lost, partition.ErrSessionLost) })
	connect(t, outsider, 3).call(&state.Claim{Name: "the session works again"})
	if q := r.queue(); len(ack) > 0 || q.Totals.Acknowledged > 0 {
		t.Errorf("the stale acknowledgement got %d answers, and the queue is %+v", len(ack), q)
	}
}

func TestRestartedNodeFreesItsUnackedMessagesAtOnce(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: time.Hour})
	before := r.open("outsider")
	c := connect(t, before, 1)
	c.consume(unlimited)
	c.send(0, nil)
	c.expect(1, 1)
	before.Close()

	after := connect(t, r.open("outsider"), 2)
	after.consume(unlimited)
	after.expect(1, 2)
}

func TestCreditHoldsAcrossLeaders(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	c := connect(t, r.open("outsider"), 1)
	c.consume(state.Position{Number: 3, Bytes: 1 << 60})
	for n := range 20 {
		c.send(n, make([]byte, 1000))
	}
	c.awaitConfirmed(20)
	c.expect(3, 1)
	r.moveLeader("b")
	r.moveLeader("c")
	c.call(&state.Release{})
	c.expect(3, 1)

	// Four messages pass 4,000 bytes, since each has a head as well.
	c.ch.Credit(1, state.Position{Number: 20, Bytes: 4000})
	c.expect(4, 1)
	c.call(&state.Release{})
	c.expect(4, 1)
	c.ch.Credit(1, unlimited)
	c.expect(20, 1)
}

func TestLaggingReplicaGetsBodiesWithItsSnapshot(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout, SnapshotBytes: 256 << 10, TrailingBytes: 64 << 10})
	r.moveLeader("a")
	c := connect(t, r.open("outsider"), 1)
	c.call(&state.Release{})
	missedFrom := r.replica("a").Group().Status().LastIndex + 1
	r.stop("c")

	random := rand.NewChaCha8([32]byte{})
	var bodies [][]byte
	compacted := func(name string) bool { return must(r.replica(name).store.Log.FirstIndex()) > missedFrom+1 }
	wait.For(t, "both logs to be compacted", func() bool {
		// Every fourth is in several chunks.
		body := make([]byte, 50_000+len(bodies)%4/3*700_000)
		_, _ = random.Read(body)
		c.send(len(bodies), body)
		bodies = append(bodies, body)
		c.awaitConfirmed(len(bodies))
		return len(bodies) > 8 && compacted("a") && compacted("b")
	})

	r.start("c")
	r.moveLeader("c")
	wait.For(t, "equal digests", func() bool {
		want := r.replica("c").Queries.Digest()
		return r.replica("a").Queries.Digest() == want && r.replica("b").Queries.Digest() == want
	})
	// What it serves after a restart can only come from its own disk.
	r.stop("c")
	r.start("c")
	r.moveLeader("c")
	c.consume(unlimited)
	for i, m := range c.expect(len(bodies), 1) {
		if !bytes.Equal(m.Body, bodies[i]) {
			t.Fatalf("message %d has another body", i)
		}
	}
}

func TestChannelsTakeTurns(t *testing.T) {
	r := newRig(t, partition.Config{SessionLease: timeout})
	r.blockOutsider(true)
	s := r.open("outsider")
	large, small := connect(t, s, 1), connect(t, s, 2)
	large.send(1, make([]byte, 3*partition.Window))
	small.send(0, nil)
	r.blockOutsider(false)
	small.consume(unlimited)
	small.expect(2, 1)
}
