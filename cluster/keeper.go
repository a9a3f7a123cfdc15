package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/storage"
)

const (
	firstReopenPause, maxReopenPause = 250 * time.Millisecond, 15 * time.Second
	keeperRetryPause                 = time.Second
)

// berth is a seat that this node holds, and the state of its replica.
type berth struct {
	seat    meta.ReplicaID
	replica *replica // nil unless running
	fault   error    // why it is not
	pause   time.Duration
	since   time.Time // of the last opening or failure
}

// lost reports whether the replica must never run again.
func (b berth) lost() bool {
	return errors.Is(b.fault, storage.ErrCorrupt) || errors.Is(b.fault, errFilesGone)
}

// keeper makes the data directory and the running replicas follow the layout.
// One goroutine runs it, and it alone writes the record of a member.
//
// The record says whose files a directory holds: those of this node's seat in
// the record's layout, unless the group is listed as unbuilt. So an old seat's
// files go before the record names a new one, the new files come after that,
// and the replica runs only once the record says that they are there.
type keeper struct {
	member  *member
	saved   record
	wake    chan struct{}
	built   map[uint32]meta.ReplicaID // by this process
	tidied  bool                      // the directory holds no strays
	trouble watched[string]           // why the directory cannot follow the layout, for any goroutine to read
}

// start opens the replicas that the record lists. Only data from a newer release is an error.
func (k *keeper) start() error {
	k.berthSaved()
	k.openDue()
	berths, _ := k.member.berths.get()
	for id, b := range berths {
		if errors.Is(b.fault, storage.ErrNewerFormat) {
			return fmt.Errorf("%s: %w", groupName(id), b.fault)
		}
	}
	return nil
}

func (k *keeper) run(ctx context.Context) {
	m := k.member
	for {
		l, amended := m.known.get()
		peers, gossiped := m.gossip.Members()
		k.closeFailed()
		err := k.follow(l, peers)
		if old, _ := k.trouble.get(); err == nil {
			k.trouble.set("")
		} else if k.trouble.set(err.Error()); old == "" {
			m.logger.Error("cannot update the data directory; trying again", "error", err)
		}
		if k.saved.layout.HasRemoved(m.node.ID()) {
			m.node.fail(ErrRemoved)
			return
		}
		var retry <-chan time.Time
		if waiting := k.openDue(); waiting {
			retry = time.After(firstReopenPause)
		} else if err != nil {
			retry = time.After(keeperRetryPause)
		}
		select {
		case <-ctx.Done():
			return
		case <-amended:
		case <-gossiped:
		case <-k.wake:
		case <-retry:
		}
	}
}

// follow gives up the seats that the layout has taken away, and builds those that it has given.
func (k *keeper) follow(l *meta.Layout, peers []gossip.Member) error {
	m := k.member
	self := m.node.ID()
	berths, _ := m.berths.get()
	for id, b := range berths {
		if r, _ := l.Groups[id].On(self); r.ReplicaID != b.seat {
			if err := k.vacate(&l.Groups[id], b); err != nil {
				return err
			}
		}
	}
	berths, _ = m.berths.get()
	if _, admitted := l.Member(self); admitted && !k.tidied {
		if err := k.setStraysAside(l, berths); err != nil {
			return err
		}
	}

	next := k.saved
	next.layout, next.unbuilt, next.state.Peers = l, nil, peers
	for i := range peers {
		peers[i].Alive = false
	}
	for _, g := range l.Groups {
		if r, holds := g.On(self); holds && berths[g.ID].seat != r.ReplicaID {
			next.unbuilt = append(next.unbuilt, g.ID)
		}
	}
	if err := k.save(next); err != nil || len(next.unbuilt) == 0 {
		return err
	}
	// A directory that is missing for one partition must not hold up the others.
	var errs []error
	next.unbuilt = slices.DeleteFunc(slices.Clone(next.unbuilt), func(id uint32) bool {
		err := k.build(&l.Groups[id])
		errs = append(errs, err)
		return err == nil
	})
	errs = append(errs, k.save(next))
	k.berthSaved()
	return errors.Join(errs...)
}

// build creates the files of this node's seat in a group, unless it has already.
func (k *keeper) build(g *meta.Group) error {
	r, _ := g.On(k.member.node.ID())
	if k.built[g.ID] == r.ReplicaID || g.InMemory {
		return nil
	}
	var first []meta.ReplicaID
	if slices.Contains(g.First, r.ReplicaID) {
		first = g.First
	}
	n := k.member.node
	home := homeOf(g, n.config.DataDir, n.ID())
	err := k.setAside(n.config.DataDir, groupName(g.ID))
	if err == nil && g.Directory != "" {
		err = errors.Join(makeHome(home), k.setAside(home, groupName(g.ID)))
	}
	if err == nil {
		err = build(home, g.ID, r.ReplicaID, first)
	}
	if err == nil {
		k.built[g.ID] = r.ReplicaID
	}
	return err
}

func (k *keeper) save(next record) error {
	if next.layout == k.saved.layout && slices.Equal(next.unbuilt, k.saved.unbuilt) && slices.Equal(next.state.Peers, k.saved.state.Peers) {
		return nil
	}
	err := next.write(k.member.node.config.DataDir)
	if err == nil {
		k.saved = next
	}
	return err
}

// berthSaved makes a berth for each seat whose files the record vouches for.
func (k *keeper) berthSaved() {
	k.update(func(berths map[uint32]berth) {
		for _, g := range k.saved.layout.Groups {
			r, holds := g.On(k.member.node.ID())
			if _, berthed := berths[g.ID]; holds && !berthed && !slices.Contains(k.saved.unbuilt, g.ID) {
				berths[g.ID] = berth{seat: r.ReplicaID}
			}
		}
	})
}

func (k *keeper) update(change func(map[uint32]berth)) {
	old, _ := k.member.berths.get()
	berths := make(map[uint32]berth, len(old))
	maps.Copy(berths, old)
	change(berths)
	k.member.berths.set(berths)
}

// vacate deletes a sound replica that its group has removed. It keeps the files of any other.
func (k *keeper) vacate(g *meta.Group, b berth) error {
	m := k.member
	dir, name := whereIs(g, m.node.config.DataDir, m.node.ID()), groupName(g.ID)
	sound := b.replica != nil && !g.Lists(b.seat)
	if b.replica != nil {
		k.update(func(berths map[uint32]berth) { berths[g.ID] = berth{seat: b.seat, fault: errFilesGone} })
		sound = b.replica.close() == nil && b.replica.running().Err() == nil && sound
	}
	if sound && !g.InMemory {
		if err := discard(dir, name); err != nil {
			return err
		}
		m.logger.Info("deleted a replica that has moved", "group", name)
	} else if err := k.setAside(dir, name); err != nil {
		return err
	}
	k.update(func(berths map[uint32]berth) { delete(berths, g.ID) })
	return nil
}

func (k *keeper) setAside(dir, name string) error {
	to, err := setAside(dir, name)
	if to != "" {
		k.member.logger.Warn("set a replica's files aside; delete them when they are of no more interest", "group", name, "directory", to)
	}
	return err
}

// setStraysAside clears away the replicas that no seat accounts for, such as
// those of an identity that was lost. One stays for as long as its group lists
// a node of this name, since the group may have no other copy.
func (k *keeper) setStraysAside(l *meta.Layout, berths map[uint32]berth) error {
	self := k.member.node
	found, err := replicaDirs(self.config.DataDir)
	waiting := false
	for _, id := range found {
		if _, berthed := berths[id]; berthed || err != nil || k.built[id] != (meta.ReplicaID{}) {
			continue
		}
		if int(id) < len(l.Groups) && slices.ContainsFunc(l.Groups[id].Replicas, func(r meta.Replica) bool {
			n, _ := l.Member(r.Node)
			return n.Name == self.Name()
		}) {
			waiting = true
		} else {
			err = k.setAside(self.config.DataDir, groupName(id))
		}
	}
	err = errors.Join(err, emptyTrash(self.config.DataDir))
	k.tidied = err == nil && !waiting
	return err
}

func (k *keeper) closeFailed() {
	berths, _ := k.member.berths.get()
	for id, b := range berths {
		if r := b.replica; r != nil && r.running().Err() != nil {
			if time.Since(b.since) > 2*maxReopenPause {
				b.pause = 0
			}
			b = k.failed(id, b, r.running().Err())
			k.update(func(berths map[uint32]berth) { berths[id] = b })
			_ = r.close() // it has failed already
		}
	}
}

func (k *keeper) failed(id uint32, b berth, err error) berth {
	repeated := b.fault != nil && b.fault.Error() == err.Error()
	b.replica, b.fault, b.since = nil, err, time.Now()
	b.pause = min(max(2*b.pause, firstReopenPause), maxReopenPause)
	if logger := k.member.logger; b.lost() {
		logger.Error("a replica is damaged or missing; its files stay as they are until a majority of good copies can replace it",
			"group", groupName(id), "error", err)
	} else if !repeated {
		logger.Error("a replica has stopped and will be reopened", "group", groupName(id), "error", err)
	}
	return b
}

// openDue opens the replicas whose pause is over, and reports whether any still waits.
func (k *keeper) openDue() (waiting bool) {
	m := k.member
	berths, _ := m.berths.get()
	var due []uint32
	for id, b := range berths {
		if b.replica == nil && !b.lost() && time.Since(b.since) >= b.pause {
			due = append(due, id)
		}
	}
	partitions := len(berths)
	if _, hasMetadata := berths[metadataGroup]; hasMetadata {
		partitions--
	}
	var mu sync.Mutex
	_ = each(due, func(id uint32) error {
		b := berths[id]
		if r, err := m.openReplica(id, b.seat, max(1, partitions)); err != nil {
			b = k.failed(id, b, err)
		} else {
			b.replica, b.fault, b.since = r, nil, time.Now()
			r.watch(k.wake)
			if g := m.layout().Groups[id]; g.Preferred == b.seat.Node && slices.Contains(g.First, b.seat) {
				r.group.Campaign()
			}
		}
		mu.Lock()
		defer mu.Unlock()
		k.update(func(berths map[uint32]berth) { berths[id] = b })
		return nil
	})
	after, _ := m.berths.get()
	return slices.ContainsFunc(slices.Collect(maps.Values(after)), func(b berth) bool { return b.replica == nil && !b.lost() })
}
