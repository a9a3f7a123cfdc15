package partition

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/watch"
)

// maxFloor bounds the free space below which a replica takes no entries at all.
const maxFloor = 16 << 20

// diskMonitor tracks a replica's free space. Below the reserve the disk is Low, and sends are refused. Below
// the floor it is Exhausted, and the replica takes no entries.
type diskMonitor struct {
	config *Config
	floor  int64
	// checkDue is signalled after every checkEvery bytes of log, since a timer alone could be too late.
	checkDue          chan struct{}
	checkEvery, grown int64

	free  atomic.Int64
	level atomic.Uint32
}

func newDiskMonitor(c *Config) *diskMonitor {
	d := &diskMonitor{
		config: c, floor: min(c.DiskReserve/8, maxFloor),
		checkDue: make(chan struct{}, 1), checkEvery: min(c.SnapshotBytes/4, c.DiskReserve/32),
	}
	d.measure()
	return d
}

// noteGrowth counts the bytes of an applied entry. Calls must not overlap.
func (d *diskMonitor) noteGrowth(bytes int) {
	if d.grown += int64(bytes); d.grown >= d.checkEvery {
		d.grown = 0
		watch.Wake(d.checkDue)
	}
}

func (d *diskMonitor) State() consensus.DiskState { return consensus.DiskState(d.level.Load()) }

func (d *diskMonitor) measure() {
	c := d.config
	free, err := c.Store.Free()
	if err != nil {
		free = 2 * c.DiskReserve // a disk that has failed shows in the next write
	}
	was, level := d.State(), consensus.Ample
	switch {
	case free < d.floor:
		level = consensus.Exhausted
	// The margin keeps a disk that hovers at the reserve from flapping.
	case free < c.DiskReserve || was != consensus.Ample && free-c.DiskReserve < c.DiskReserve/32:
		level = consensus.Low
	}
	d.free.Store(free)
	d.level.Store(uint32(level))
	switch level {
	case was:
	case consensus.Exhausted:
		c.Logger.Error("the disk is full; this replica takes no entries until space is freed", "free_bytes", free)
	case consensus.Low:
		c.Logger.Warn("the disk is below its reserve; sends are refused", "free_bytes", free, "disk_reserve", c.DiskReserve)
	default:
		c.Logger.Info("the disk has enough free space again", "free_bytes", free)
	}
}

// watchDisk measures the free space. A leader refuses sends while its own disk or a voter's is low, and gives
// up the lead when its own is exhausted.
func (p *Partition) watchDisk() {
	interval := cmp.Or(p.config.ElectionTimeout, consensus.DefaultElectionTimeout)
	for {
		select {
		case <-p.alive.Done():
			return
		case <-clock.Next(interval):
		case <-p.disk.checkDue:
		}
		watch.Wake(p.snapshotDue)
		p.disk.measure()
		level, peers := p.disk.State(), p.group.Status().Peers
		if level != consensus.Ample {
			p.config.Store.DropSpares()
		}
		// A follower that is down or exhausted is sent nothing, so refusing sends would not help it.
		p.refuseSends(level != consensus.Ample || slices.ContainsFunc(peers, func(peer consensus.Peer) bool {
			return peer.Voter && peer.Reachable && peer.DiskState == consensus.Low
		}))
		if level == consensus.Exhausted {
			p.transferLeadership(peers)
		}
	}
}

// transferLeadership hands the lead, if this replica has it, to one that can still write.
func (p *Partition) transferLeadership(peers []consensus.Peer) {
	for _, peer := range peers {
		if peer.Voter && peer.Reachable && peer.DiskState != consensus.Exhausted && p.group.Transfer(p.alive, peer.Node) == nil {
			return
		}
	}
}

func (p *Partition) refuseSends(refusing bool) {
	_ = p.machine.leading(func(l *Leader) { // a follower has no sends to refuse
		if l.refusing != refusing {
			l.refusing = refusing
			for _, s := range l.streams {
				s.pushSpace(refusing)
			}
		}
	})
}

// stripBodies returns commands as they go into the log. While sends are refused their bodies are left out, or a
// client that retries would use up the disk's reserve. So are the bodies of known duplicates, where a
// destination's settings ask for that.
func (l *Leader) stripBodies(commands [][]byte, now int64) [][]byte {
	strip := state.StripData
	if !l.refusing {
		if !l.state.Policies.Pessimistic() {
			return commands
		}
		strip = func(command []byte) []byte { return l.state.Policies.StripDuplicate(command, now) }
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
