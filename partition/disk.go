package partition

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
)

// maxFloor bounds the free space below which a replica takes no entries at all.
const maxFloor = 16 << 20

// disk is what a replica knows of its free space.
type disk struct {
	reserve, floor int64
	// checkDue is signalled after every checkEvery bytes of log, since a timer alone could be too late.
	checkDue   chan struct{}
	checkEvery int64

	free atomic.Int64
	room atomic.Uint32
}

func newDisk(c Config) *disk {
	d := &disk{
		reserve: c.DiskReserve, floor: min(c.DiskReserve/8, maxFloor),
		checkDue: make(chan struct{}, 1), checkEvery: min(c.SnapshotBytes/4, c.DiskReserve/32),
	}
	d.measure(c)
	return d
}

func (d *disk) Room() consensus.DiskState { return consensus.DiskState(d.room.Load()) }

func (d *disk) measure(c Config) {
	free, err := c.Store.Free()
	if err != nil {
		free = 2 * d.reserve // a disk that has failed shows in the next write
	}
	was, room := d.Room(), consensus.Ample
	switch {
	case free < d.floor:
		room = consensus.Exhausted
	// The margin keeps a disk that hovers at the reserve from flapping.
	case free < d.reserve || was != consensus.Ample && free-d.reserve < d.reserve/32:
		room = consensus.Low
	}
	d.free.Store(free)
	d.room.Store(uint32(room))
	switch room {
	case was:
	case consensus.Exhausted:
		c.Logger.Error("the disk is full; this replica stands aside until space is freed", "free_bytes", free)
	case consensus.Low:
		c.Logger.Warn("the disk is below its reserve; sends are refused", "free_bytes", free, "disk_reserve", d.reserve)
	default:
		c.Logger.Info("the disk has room again", "free_bytes", free)
	}
}

// watchDisk keeps the replica, and the sends that it leads, within the disks of the group.
func (p *Partition) watchDisk() {
	interval := cmp.Or(p.config.ElectionTimeout, consensus.DefaultElectionTimeout)
	for {
		select {
		case <-p.alive.Done():
			return
		case <-clock.Next(interval):
		case <-p.disk.checkDue:
		}
		signal(p.snapshotDue)
		p.disk.measure(p.config)
		room, peers := p.disk.Room(), p.group.Status().Peers
		if room != consensus.Ample {
			p.config.Store.DropSpares()
		}
		// A follower that is down, or so full that it stands aside, gains nothing from a refusal.
		p.refuseSends(room != consensus.Ample || slices.ContainsFunc(peers, func(peer consensus.Peer) bool {
			return peer.Voter && peer.Reachable && peer.DiskState == consensus.Low
		}))
		if room == consensus.Exhausted {
			p.giveWay(peers)
		}
	}
}

// giveWay hands the lead, if this replica has it, to one that can still write.
func (p *Partition) giveWay(peers []consensus.Peer) {
	for _, peer := range peers {
		if peer.Voter && peer.Reachable && peer.DiskState != consensus.Exhausted && p.group.Transfer(p.alive, peer.Node) == nil {
			return
		}
	}
}

func (p *Partition) refuseSends(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.leader; l != nil && l.refusing != refusing {
		l.refusing = refusing
		for _, s := range l.streams {
			s.pushSpace(refusing)
		}
	}
}

// admit returns commands as they go into the log. Refused bodies stay out, or a
// client that retries would use up the reserve. So do those of known duplicates, where that is asked for.
func (l *Leader) admit(commands [][]byte, now int64) [][]byte {
	strip := state.StripData
	if !l.refusing {
		if !l.p.state.Policies.Pessimistic() {
			return commands
		}
		strip = func(command []byte) []byte { return l.p.state.Policies.StripDuplicate(command, now) }
	}
	admitted := make([][]byte, len(commands))
	for i, command := range commands {
		admitted[i] = strip(command)
	}
	return admitted
}

func (s *Stream) pushSpace(refusing bool) {
	kind := SpaceEvent
	if refusing {
		kind = NoSpaceEvent
	}
	s.push(pendingEvent{Event: Event{Kind: kind}})
}
