package disk

import (
	"errors"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

const reserve = 2 << 20

func withReserve() settings {
	s := small()
	s.partition.DiskReserve, s.partition.SnapshotBytes, s.partition.TrailingBytes = reserve, 4<<20, 4<<20
	s.storage.SegmentBytes = 64 << 10
	return s
}

func (c *client) awaitRefusal(refusing bool) {
	c.group.t.Helper()
	wait.For(c.group.t, "the answer to sends to change", func() bool {
		before := c.count(refused)
		c.sendAll(passing, 1)
		return c.count(refused) > before == refusing && c.channel.NoSpace() == refusing
	})
}

func TestFullDiskRefusesSendsUntilAcknowledgementsFreeIt(t *testing.T) {
	for _, which := range []string{"all", "the leader", "a follower"} {
		t.Run(which, func(t *testing.T) {
			t.Parallel()
			r, h := newGroup(t, withReserve()), newHistory()
			low := map[string][]string{"all": names, "the leader": {r.leader()}, "a follower": {r.follower()}}[which]
			c := h.connect(r)
			c.sendAll(kept, 20)
			c.sendAll(passing, 1000)
			for _, name := range low {
				r.disks[name].SetCapacity(reserve + 1<<20)
			}
			c.awaitRefusal(true)
			// Twice the reserve, from a client that will not take no for an answer.
			c.sendAll(passing, 4000)
			harness.Check(t, r.failure())

			c.consume()
			wait.For(t, "the queue to drain", func() bool { return h.count(stored) == 20 && c.unanswered() == 0 })
			c.awaitRefusal(false)
			wait.For(t, "the space to be freed", func() bool { return r.disks[low[0]].Used() < 1<<20 })
			c.session.Close()
			r.auditEach(h)
		})
	}
}

func TestRefusalKeepsNumberingTransactionsAndLargeMessagesRight(t *testing.T) {
	r, h := newGroup(t, withReserve()), newHistory()
	c := h.connect(r)
	encode := func(send state.Send, bodySize int) [][]byte {
		m := messageOf("other", 1)
		send.Destination, m.Body = m.Destination, make([]byte, bodySize)
		return c.channel.EncodeSend(nil, send, m)
	}
	numbered := func(n uint64) [][]byte {
		return encode(state.Send{Numbering: state.Numbering{Sequence: n, Floor: 1}}, 10)
	}
	want := func(what string, status state.Status, commands ...[]byte) {
		t.Helper()
		if got := c.call(commands...); got != status {
			t.Fatalf("%s gave %v, want %v", what, got, status)
		}
	}
	want("a send", state.OK, numbered(1)...)
	want("a send in a transaction", state.OK, encode(state.Send{Transaction: 7}, 10)...)

	disk := r.disks[r.follower()]
	disk.SetCapacity(reserve)
	c.awaitRefusal(true)
	want("a resend of what was stored", state.OK, numbered(1)...)
	want("a new send", state.NoSpace, numbered(2)...)
	want("a commit of work that is on disk", state.OK, c.channel.Encode(&state.Commit{Serial: 7}))
	want("a send in a transaction", state.NoSpace, encode(state.Send{Transaction: 8}, 10)...)
	large := encode(state.Send{}, 2*state.ChunkSize)
	want("the start of a large message", state.OK, large[0])

	r.moveLeader(r.follower())
	disk.SetCapacity(0)
	wait.For(t, "the refusal to end", func() bool { return c.call(c.channel.Encode(&state.Release{})) == state.OK && !c.channel.NoSpace() })
	want("the rest of the large message", state.NoSpace, large[1:]...)
	c.awaitRefusal(false)
	want("a resend of what was refused", state.RefusedBefore, numbered(2)...)
	want("the next send", state.OK, numbered(3)...)
	want("the commit", state.RolledBack, c.channel.Encode(&state.Commit{Serial: 8}))
	c.session.Close()
	r.auditEach(h)
	if q := r.replica("a").Queries.Stats().Queues[0]; q.Ready != 3 {
		t.Errorf("%s holds %d messages, want two numbered and one committed", q.Name, q.Ready)
	}
}

func TestReplicaWithoutAnySpaceStandsAside(t *testing.T) {
	for _, which := range []string{"the leader", "a follower"} {
		t.Run(which, func(t *testing.T) {
			t.Parallel()
			r, h := newGroup(t, withReserve()), newHistory()
			c := h.connect(r)
			c.sendAll(kept, 10)
			full := map[string]string{"the leader": r.leader(), "a follower": r.follower()}[which]
			r.disks[full].SetCapacity(r.disks[full].Used() + reserve/16) // another program took the rest
			wait.For(t, "the leader to hear of it", func() bool {
				for _, peer := range r.replica(r.leader()).Group().Status().Peers {
					if peer.Node == full && peer.DiskState == consensus.Exhausted {
						return true
					}
				}
				return false
			})
			wait.For(t, "the others to store more than it could", func() bool { c.sendAll(kept, 32); return h.count(stored) > 500 })
			harness.Check(t, r.failure())
			r.disks[full].SetCapacity(0)
			c.session.Close()
			r.auditEach(h)
		})
	}
}

func TestLeaderWithABadDiskGivesWay(t *testing.T) {
	for _, fault := range []string{"failed sync", "failed write", "stall"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			r, h := newGroup(t, small()), newHistory()
			c := h.connect(r)
			c.sendAll(kept, 10)
			bad, stalled := r.leader(), make(chan struct{})
			mend := sync.OnceFunc(func() { close(stalled) })
			defer mend()
			r.disks[bad].SetHook(func(op vfs.Op, path string) error {
				switch {
				case !strings.HasSuffix(path, ".seg"):
				case fault == "stall" && op == vfs.OpSync:
					<-stalled
				case fault == "failed sync" && op == vfs.OpSync:
					return syscall.EIO
				case fault == "failed write" && op == vfs.OpWrite:
					return syscall.ENOSPC
				}
				return nil
			})
			c.sendAll(kept, 100)
			if h.count(stored) != 110 || r.replica(bad).Group().Status().Leading {
				t.Fatalf("%d messages are confirmed, and %s leads", h.count(stored), r.leader())
			}
			mend()
			r.disks[bad].SetHook(nil)
			if fault != "stall" {
				wait.For(t, "the replica to stop", func() bool { return r.replica(bad).Err() != nil })
				if err := r.replica(bad).Err(); !errors.Is(err, storage.ErrFailed) || errors.Is(err, storage.ErrCorrupt) {
					t.Fatalf("the replica stopped with %v", err)
				}
				r.stop(bad)
				harness.Check(t, r.start(nil, bad))
			}
			c.session.Close()
			r.auditEach(h)
		})
	}
}
