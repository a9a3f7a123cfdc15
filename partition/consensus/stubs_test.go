package consensus

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
)

var largeCommand = strings.Repeat("x", 2*memory.Small)

func TestRaftHoldsNoDataForASlowMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.machine.applies.hang()
		b.accept(appendOf(2, 1, 1, 4, "1", "2", "3"))
		wait.For(t, "the Machine has the first", b.machine.applies.reached)
		// This shows in the Machine only if raft queued the entry without its data.
		must(t, b.disk.StoreLog(&raft.Log{Index: 4, Term: 2, Data: []byte("read late")}))
		b.machine.applies.clear()
		b.awaitItems("1", "2", "read late")
	})
}

func TestEntriesForAnAbsentPeerTakeNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := startTrio(t, steady)
		c.kill()
		commands := slices.Repeat([]string{largeCommand}, 20)
		a.propose(commands...)
		b.awaitItems(commands...)
		if synctest.Wait(); a.memory.Used(memory.Proposals) != 0 || b.memory.Used(memory.Replication) != 0 {
			t.Errorf("the leader holds %d bytes, and the follower %d", a.memory.Used(memory.Proposals), b.memory.Used(memory.Replication))
		}
		c.start().awaitItems(commands...)
	})
}

func TestFollowerReadsNoAppendBeforeItHasTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		others := b.memory.Holder(memory.Replication)
		others.Force(int(b.memory.Cap(memory.Replication)))
		peerConn := b.connect()
		stored := background(func() error {
			_, err := peerConn.exchange(appendOf(2, 1, 1, 2, largeCommand), timeout)
			return err
		})
		if synctest.Wait(); b.memory.Waiting(memory.Replication) != 1 || b.Status().LastIndex != 1 {
			t.Fatal("the append did not wait")
		}
		b.accept(&message{kind: kindHeartbeat, from: "a", term: 2})
		others.Release(others.Held())
		must(t, result(t, stored))
		b.awaitItems(largeCommand)
	})
}

func TestAppendsAreShortWhileMemoryIsTight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sender := startLoner(startFollower(t).cluster, "a")
		sender.memory.Holder(memory.Proposals).Force(int(sender.memory.Cap(memory.Proposals)))
		req, err := sender.sendToB(appendOf(2, 1, 1, 0, largeCommand, largeCommand))
		if must(t, err); len(req.Entries) != 1 {
			t.Errorf("the append had %d entries", len(req.Entries))
		}
	})
}

func TestStubsFollowTruncationAndCompaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := startFollower(t)
		b.accept(appendOf(2, 1, 1, 0, "1", "old", "old"))
		b.accept(appendOf(3, 2, 2, 3, "new"))
		b.awaitItems("1", "new")
		log, entry := b.instance.Load().log, new(raft.Log)
		wantError(t, log.GetLog(4, entry), raft.ErrLogNotFound)
		b.accept(appendOf(3, 3, 3, 4, "last"))
		b.awaitItems("1", "new", "last")
		must(t, b.Snapshot(t.Context(), 1))
		wantError(t, log.GetLog(3, entry), raft.ErrLogNotFound)
		if must(t, log.GetLog(4, entry)); entry.Term != 3 {
			t.Errorf("the last entry has term %d", entry.Term)
		}
	})
}
