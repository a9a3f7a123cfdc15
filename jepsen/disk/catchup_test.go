package disk

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A backlog of this many messages is about 3 MB, and its snapshot 0.1 MB.
const backlog, backlogBytes = 3000, 3_000_000

func (r *rig) first(name string) uint64 {
	first, _ := r.life(name).store.Log.FirstIndex()
	return first
}

// leaveBehind stops a follower, and sends until the others' logs no longer reach back to it.
func (r *rig) leaveBehind(c *client, count int) (absent string) {
	absent = r.follower()
	r.awaitCaughtUp(absent)
	last := r.life(absent).Group().Status().LastIndex
	r.stop(absent)
	c.sendAll(kept, count)
	wait.For(r.t, "the log to move on", func() bool {
		c.sendAll(passing, 8)
		return r.first(after(absent)) > last+10 && r.first(after(after(absent))) > last+10
	})
	return absent
}

func (r *rig) awaitCaughtUp(name string) {
	r.t.Helper()
	goal := r.life(r.leader()).Group().Status().Applied
	wait.For(r.t, name+" to catch up", func() bool { return r.life(name).Group().Status().Applied >= goal })
}

func TestCatchUpSendsOnlyTheMissingBodies(t *testing.T) {
	t.Parallel()
	r, h := newRig(t, small()), newHistory()
	c := h.connect(r)
	c.consume()
	c.sendAll(kept, backlog)
	absent := r.leaveBehind(c, 100)
	check(t, r.start(nil, absent))
	r.awaitCaughtUp(absent)
	// After a restart it cannot tell which entries beyond its own snapshot were committed, so those may come again.
	if got := r.life(absent).received.Load(); got > backlogBytes/3 {
		t.Errorf("the follower was sent %d bytes, and had a backlog of %d already", got, backlogBytes)
	}
	c.link.Close()
	r.auditEach(h)
}

func TestCatchUpResumesAfterPowerCutsAndFromAnotherLeader(t *testing.T) {
	t.Parallel()
	r, h := newRig(t, small()), newHistory()
	c := h.connect(r)
	c.consume()
	absent := r.leaveBehind(c, backlog)
	var total int64
	// No life gets a third of the backlog, so starting over would never end.
	for lives := 1; ; lives++ {
		struck := make(chan *vfs.Mem, 1)
		strike := sync.OnceFunc(func() { struck <- r.cutPower(rand.New(rand.NewPCG(1, uint64(lives))), absent)[absent] })
		check(t, r.start(func(received int64) {
			if received > backlogBytes/4 {
				strike()
			}
		}, absent))
		goal := r.life(r.leader()).Group().Status().Applied
		wait.For(t, "progress", func() bool { return len(struck) > 0 || r.life(absent).Group().Status().Applied >= goal })
		if total += r.life(absent).received.Load(); len(struck) == 0 {
			t.Logf("caught up in %d lives and %d bytes", lives, total)
			break
		}
		if total > 2*backlogBytes {
			t.Fatalf("%d bytes were sent for a backlog of %d", total, backlogBytes)
		}
		r.stop(absent)
		r.disks[absent] = <-struck
		// The next sender is another node, with a later snapshot.
		sent, _ := r.life(r.leader()).store.Snapshots.Newest()
		next := r.follower()
		if next == absent {
			next = after(absent)
		}
		wait.For(t, "a later snapshot", func() bool {
			c.sendAll(passing, 8)
			index, _ := r.life(next).store.Snapshots.Newest()
			return index > sent
		})
		r.moveLeader(next)
	}
	r.stop(absent)
	check(t, r.start(nil, absent))
	c.link.Close()
	r.auditEach(h)
}

func TestCatchUpEndsUnderLoadWithOneSnapshot(t *testing.T) {
	t.Parallel()
	s := small()
	s.partition.ElectionTimeout = time.Second // a new leader would start another transfer
	r, h := newRig(t, s), newHistory()
	c := h.connect(r)
	c.consume()
	absent := r.leaveBehind(c, backlog)
	leader := r.life(r.leader())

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
	check(t, r.start(nil, absent))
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
	wait.For(t, "the follower to catch up", func() bool { c.topUp(); return r.life(absent).Group().Status().Applied >= goal })
	wait.For(t, "the log to be let go", func() bool { c.topUp(); return r.first(r.leader()) > goal })
	c.link.Close()
	r.auditEach(h)
}

func TestDrainedBacklogIsFreedWithoutFurtherTraffic(t *testing.T) {
	t.Parallel()
	s := small()
	s.partition.SnapshotBytes = 512 << 10 // far more than the acknowledgements add to the log
	r, h := newRig(t, s), newHistory()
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
	r, h := newRig(t, s), newHistory()
	c := h.connect(r)
	c.sendAll(kept, 300)
	victim := r.follower()
	r.awaitCaughtUp(victim)
	check(t, r.failure())

	entries, err := r.disks[victim].List(replicaDir)
	check(t, err)
	for _, e := range entries {
		// Every file of bodies, since some are about to be freed.
		if f, err := r.disks[victim].Open(filepath.Join(replicaDir, e.Name)); err == nil && strings.HasSuffix(e.Name, ".seg") {
			check(t, errors.Join(f.Write(5000, []byte("rot")), f.Close()))
		}
	}
	wait.For(t, "the replica to stop", func() bool { return r.life(victim).Err() != nil })
	if err := r.life(victim).Err(); !errors.Is(err, storage.ErrCorrupt) {
		t.Fatalf("the replica stopped with %v", err)
	}
	r.stop(victim)
	c.sendAll(kept, 10)
	check(t, h.audit(r))
}
