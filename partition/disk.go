package partition

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/partition/watch"
)

// maxFloor bounds the free space below which a replica takes no entries at all.
const maxFloor = 16 << 20

// diskMonitor tracks a replica's free space. Near the reserve, large backlogs are refused (backlogs.go). Below
// it the disk is Low, and all sends are. Below the floor it is Exhausted, and the replica takes no entries.
type diskMonitor struct {
	config *Config
	floor  int64
	// checkDue is signalled after every checkEvery bytes of log, since a timer alone could be too late. With
	// little headroom it is signalled sooner.
	checkDue          chan struct{}
	checkEvery, grown int64

	free, headroom atomic.Int64
	level          atomic.Uint32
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
	if d.grown += int64(bytes); d.grown >= min(max(d.Headroom()/32, d.checkEvery/16), d.checkEvery) {
		d.grown = 0
		watch.Wake(d.checkDue)
	}
}

func (d *diskMonitor) State() consensus.DiskState { return consensus.DiskState(d.level.Load()) }

func (d *diskMonitor) measure() {
	c := d.config
	free, err := c.Store.Free()
	if err != nil {
		free = math.MaxInt64 // a disk that has failed shows in the next write
	}
	was, level := d.State(), consensus.Ample
	switch {
	case free < d.floor:
		level = consensus.Exhausted
	// The margin keeps a disk that hovers at the reserve from flapping.
	case free < c.DiskReserve || was != consensus.Ample && free-c.DiskReserve < c.DiskReserve/32:
		level = consensus.Low
	}
	headroom := max(free-c.DiskReserve, 1)
	d.headroom.Store(min(max(cmp.Or(d.Headroom(), headroom), headroom-headroom/4), headroom))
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

// Headroom returns the free space above the reserve, and at least 1. It falls at once, but rises only to three
// quarters of the true figure. The logs grow and shrink all the time, and the refusals must not follow that.
func (d *diskMonitor) Headroom() int64 { return d.headroom.Load() }

// diskReport sums up the disks of a partition's replicas.
type diskReport struct {
	low      bool  // one is below its reserve
	headroom int64 // the least
	complete bool  // every voter has told its headroom
}

// report counts this disk and those of the voters among peers.
func (d *diskMonitor) report(peers []consensus.Peer) diskReport {
	r := diskReport{low: d.State() != consensus.Ample, headroom: d.Headroom(), complete: true}
	for _, peer := range peers {
		switch {
		// A follower that is down or exhausted is sent nothing, so refusing sends would not help it.
		case !peer.Voter || peer.DiskState == consensus.Exhausted:
		case peer.Reachable && peer.DiskState == consensus.Low:
			r.low, r.headroom = true, 1
		case peer.Reachable && peer.Headroom > 0:
			r.headroom = min(r.headroom, peer.Headroom)
		default:
			r.complete = false
		}
	}
	return r
}

// diskInterval is the longest time between two measurements of the disk.
func (c *Config) diskInterval() time.Duration {
	return cmp.Or(c.ElectionTimeout, consensus.DefaultElectionTimeout)
}

// watchDisk measures the free space. A leader then reviews what it refuses, and gives up the lead if its own disk
// is exhausted.
func (p *Partition) watchDisk() {
	for {
		select {
		case <-p.alive.Done():
			return
		case <-clock.Next(p.config.diskInterval()):
		case <-p.disk.checkDue:
		}
		p.disk.measure()
		watch.Wake(p.snapshotDue)
		if p.disk.State() != consensus.Ample || p.trailingBytes() < p.config.TrailingBytes/2 {
			p.config.Store.DropSpares()
		}
		status := p.group.Status()
		disks := p.disk.report(status.Peers)
		disks.complete = disks.complete && status.Leading
		_ = p.machine.leading(func(l *Leader) { l.reviewBacklogs(disks) }) // a follower has no sends to refuse
		if p.disk.State() == consensus.Exhausted {
			p.transferLeadership(status.Peers)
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
