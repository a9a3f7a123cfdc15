package disk

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A backlog of this many messages is about 3 MB, and its snapshot 0.1 MB.
const backlog, backlogBytes = 3000, 3_000_000

func (r *group) first(name string) uint64 {
	first, _ := r.replica(name).store.Log.FirstIndex()
	return first
}

// leaveBehind stops a follower, and sends until the others' logs no longer reach back to it.
func (r *group) leaveBehind(c *client, count int) (absent string) {
	absent = r.follower()
	r.awaitCaughtUp(absent)
	last := r.replica(absent).Group().Status().LastIndex
	r.stop(absent)
	c.sendAll(kept, count)
	wait.For(r.t, "the log to move on", func() bool {
		c.sendAll(passing, 8)
		return r.first(after(absent)) > last+10 && r.first(after(after(absent))) > last+10
	})
	return absent
}

func (r *group) awaitCaughtUp(name string) {
	r.t.Helper()
	goal := r.replica(r.leader()).Group().Status().Applied
	wait.For(r.t, name+" to catch up", func() bool { return r.replica(name).Group().Status().Applied >= goal })
}

func TestCatchUpSendsOnlyTheMissingBodies(t *testing.T) {
	t.Parallel()
	r, h := newGroup(t, small()), newHistory()
	c := h.connect(r)
	c.consume()
	c.sendAll(kept, backlog)
	absent := r.leaveBehind(c, 100)
	harness.Check(t, r.start(nil, absent))
	r.awaitCaughtUp(absent)
	// After a restart it cannot tell which entries beyond its own snapshot were committed, so those may come again.
	if got := r.replica(absent).received.Load(); got > backlogBytes/3 {
		t.Errorf("the follower was sent %d bytes, and had a backlog of %d already", got, backlogBytes)
	}
	c.session.Close()
	r.auditEach(h)
}

func TestCatchUpResumesAfterPowerCutsAndFromAnotherLeader(t *testing.T) {
	t.Parallel()
	s := small()
	s.partition.ElectionTimeout = time.Second // a leader that the test did not choose may have an older snapshot
	r, h := newGroup(t, s), newHistory()
	c := h.connect(r)
	c.consume()
	absent := r.leaveBehind(c, backlog)
	var total int64
	// No run gets a third of the backlog, so starting over would never end.
	for runs := 1; ; runs++ {
		afterCut := make(chan *vfs.Mem, 1)
		cutPower := sync.OnceFunc(func() { afterCut <- r.cutPower(rand.New(rand.NewPCG(1, uint64(runs))), absent)[absent] })
		harness.Check(t, r.start(func(received int64) {
			if received > backlogBytes/4 {
				cutPower()
			}
		}, absent))
		goal := r.replica(r.leader()).Group().Status().Applied
		wait.For(t, "progress", func() bool { return len(afterCut) > 0 || r.replica(absent).Group().Status().Applied >= goal })
		if total += r.replica(absent).received.Load(); len(afterCut) == 0 {
			t.Logf("caught up in %d runs and %d bytes", runs, total)
			break
		}
		if total > 2*backlogBytes {
			t.Fatalf("%d bytes were sent for a backlog of %d", total, backlogBytes)
		}
		r.stop(absent)
		r.disks[absent] = <-afterCut
		// The next sender is another node, with a later snapshot.
		sent, _ := r.replica(r.leader()).store.Snapshots.Newest()
		next := r.follower()
		if next == absent {
			next = after(absent)
		}
		wait.For(t, "a later snapshot", func() bool {
			c.sendAll(passing, 8)
			index, _ := r.replica(next).store.Snapshots.Newest()
			return index > sent
		})
		r.moveLeader(next)
	}
	r.stop(absent)
	harness.Check(t, r.start(nil, absent))
	c.session.Close()
	r.auditEach(h)
}

func TestCatchUpEndsUnderLoadWithOneSnapshot(t *testing.T) {
	t.Parallel()
	s := small()
	s.partition.ElectionTimeout = time.Second // a new leader would start another transfer
	r, h := newGroup(t, s), newHistory()
	c := h.connect(r)
	c.consume()
	absent := r.leaveBehind(c, backlog)
	leader := r.replica(r.leader())

	// The transfer stands still while the leader confirms far more than its trailing log, and takes snapshots.
	reached, proceed := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(proceed) })
	defer release()
	r.disks[absent].SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpCreate && strings.HasSuffix(path, ".pack") {
			arrive()
			<-proceed
		}
		return nil
	})
	harness.Check(t, r.start(nil, absent))
	<-reached
	sent, _ := leader.store.Snapshots.Newest()
	for range 2 {
		before, _ := leader.store.Snapshots.Newest()
		wait.For(t, "a snapshot", func() bool {
			c.sendAll(passing, 32)
			now, _ := leader.store.Snapshots.Newest()
			return now > before
		})
	}
	if first := r.first(r.leader()); first > sent {
		t.Fatalf("the log starts at %d, past the snapshot at %d that is being sent", first, sent)
	}
	release()
	goal := leader.Group().Status().Applied
	wait.For(t, "the follower to catch up", func() bool { c.topUp(); return r.replica(absent).Group().Status().Applied >= goal })
	wait.For(t, "the log to be let go", func() bool { c.topUp(); return r.first(r.leader()) > goal })
	c.session.Close()
	r.auditEach(h)
}

func TestDrainedBacklogIsFreedWithoutFurtherTraffic(t *testing.T) {
	t.Parallel()
	s := small()
	s.partition.SnapshotBytes = 512 << 10 // far more than the acknowledgements add to the log
	r, h := newGroup(t, s), newHistory()
	c := h.connect(r)
	c.sendAll(passing, backlog)
	c.consume()
	wait.For(t, "every disk to empty", func() bool {
		return max(r.disks["a"].Used(), r.disks["b"].Used(), r.disks["c"].Used()) < backlogBytes/3
	})
}

func TestScrubStopsAReplicaWhoseBodiesHaveRotted(t *testing.T) {
	t.Parallel()
	s := small()
	s.storage.ScrubInterval = 50 * time.Millisecond
	r, h := newGroup(t, s), newHistory()
	c := h.connect(r)
	c.sendAll(kept, 300)
	victim := r.follower()
	r.awaitCaughtUp(victim)
	harness.Check(t, r.failure())

	entries, err := r.disks[victim].List(replicaDir)
	harness.Check(t, err)
	for _, e := range entries {
		// Every file of bodies, since some are about to be freed.
		if f, err := r.disks[victim].Open(filepath.Join(replicaDir, e.Name)); err == nil && strings.HasSuffix(e.Name, ".seg") {
			harness.Check(t, errors.Join(f.Write(5000, []byte("rot")), f.Close()))
		}
	}
	wait.For(t, "the replica to stop", func() bool { return r.replica(victim).Err() != nil })
	if err := r.replica(victim).Err(); !errors.Is(err, storage.ErrCorrupt) {
		t.Fatalf("the replica stopped with %v", err)
	}
	r.stop(victim)
	c.sendAll(kept, 10)
	harness.Check(t, h.audit(r))
}
