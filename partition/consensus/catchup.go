package consensus

import (
	"errors"
	"io"
	"math"
	"time"
)

// DiskState says how full a node's disk is. The values travel in heartbeats.
type DiskState uint8

// The states of a disk.
const (
	Ample DiskState = iota
	// Low changes nothing in this package. A leader sees it in Status, and can refuse sends.
	Low
	// Exhausted means that the node is sent no entries and no snapshots. It stays a member.
	Exhausted
)

// catchUpBytes is about the memory that either end needs while a snapshot's bodies are sent: a few entries and buffers.
const catchUpBytes = 4 << 20

var errDiskFull = errors.New("the disk is full")

func (p *peer) checkDisk() error {
	if p.status(0).DiskState == Exhausted {
		return errDiskFull
	}
	return nil
}

// BodySource may be implemented by the reader of an open snapshot. The message bodies, which are most of a
// snapshot, are then sent before raft's InstallSnapshot, and only those that the peer lacks.
type BodySource interface {
	// WriteBodies writes those that came with entries after the given one.
	WriteBodies(w io.Writer, after uint64) error
}

// BodySink must be implemented by a snapshot store whose readers are BodySources.
type BodySink interface {
	// Holds returns the entry up to which the store has the bodies of a snapshot at index.
	Holds(index, committed uint64) uint64
	// ReceiveBodies reads exactly what WriteBodies wrote, and keeps what it can of a part.
	ReceiveBodies(index uint64, r io.Reader) error
}

// sendBodies sends those bodies of a snapshot that the peer lacks.
func (t *transport) sendBodies(c *conn, install *message, snapshot io.Reader, limit time.Duration) error {
	opened, ok := snapshot.(*openSnapshot)
	if !ok {
		return nil
	}
	source, ok := opened.ReadCloser.(BodySource)
	if !ok {
		return nil
	}
	held, err := c.exchange(&message{kind: kindBodies, from: install.from, index: install.index}, limit)
	if err == nil {
		t.outgoing.Force(catchUpBytes)
		err = source.WriteBodies(snapshotWriter{c, t.instance.group, install.term}, held.index)
		t.outgoing.Release(catchUpBytes)
	}
	if err == nil {
		_, err = c.receiveReply(limit)
	}
	return err
}

// receiveBodies needs no check of the sender's term: any snapshot holds only what was committed.
func (in *instance) receiveBodies(c *conn, request *message) (*message, error) {
	g := in.group
	sink, ok := g.config.Stores.Snapshots.(BodySink)
	if !ok {
		return nil, errors.New("this group's snapshots have no bodies")
	}
	// The sender waits for the reply before it reads anything, so this bounds its memory too.
	if err := g.acquire(g.config.CatchUps, catchUpBytes); err != nil {
		return nil, err
	}
	defer g.config.CatchUps.Release(catchUpBytes)
	held := sink.Holds(request.index, in.raft.AppliedIndex())
	if err := c.send(&message{kind: kindReply, index: held}, g.timers.bulk); err != nil {
		return nil, err
	}
	return &message{kind: kindReply, ok: true}, sink.ReceiveBodies(request.index, newSnapshotReader(c, g, math.MaxInt64))
}

// oldestNeeded returns the first entry that compaction must keep for the peers, in a log that starts at first.
// ok is false on a follower, which may also delete entries because they conflict with its leader's.
func (g *Group) oldestNeeded(first uint64) (oldest uint64, ok bool) {
	g.mu.Lock()
	term := g.leaderTerm
	g.mu.Unlock()
	if term == 0 {
		return 0, false
	}
	oldest = math.MaxUint64
	// The first append after this snapshot names the snapshot's last entry, so that entry must stay.
	if index := g.snapshotIndex(); index > 0 && g.config.KeepLog != nil {
		oldest = index
	}
	for _, p := range g.instance.Load().transport.allPeers() {
		p.mu.Lock()
		installing, snapshot := p.installing > 0, p.snapshot
		p.mu.Unlock()
		switch s, keep := p.status(term), g.config.KeepLog; {
		case installing && (keep == nil || keep(snapshot)):
			oldest = min(oldest, snapshot)
		case s.Reachable && s.Match > 0 && s.Match+1 >= first && keep != nil && keep(s.Match):
			oldest = min(oldest, s.Match)
		}
	}
	return oldest, true
}
