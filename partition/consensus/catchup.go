package consensus

import (
	"errors"
	"io"
	"math"
	"time"
)

// DiskState says how full a node's disk is. The values travel in heartbeats.
type DiskState uint8

// The degrees of Room.
const (
	Ample DiskState = iota
	// Low changes nothing here. A leader can see it in Status, and propose less.
	Low
	// Exhausted keeps entries and snapshots from the node, which stays a member.
	Exhausted
)

var errNoRoom = errors.New("the disk is full")

func (p *peer) checkRoom() error {
	if p.status(0).DiskState == Exhausted {
		return errNoRoom
	}
	return nil
}

// BodySource may be implemented by the reader of an open snapshot. Its bulk then
// travels ahead of the install, outside raft, and only as far as the peer lacks it.
type BodySource interface {
	// WriteBodies writes those that came with entries after the given one.
	WriteBodies(w io.Writer, after uint64) error
	WithoutBodies() (stream io.Reader, size int64)
}

// BodySink must be implemented by a snapshot store whose readers are BodySources.
type BodySink interface {
	// Holds returns the entry up to which the store has the bodies of a snapshot at index.
	Holds(index, committed uint64) uint64
	// ReceiveBodies reads exactly what WriteBodies wrote, and keeps what it can of a part.
	ReceiveBodies(index uint64, r io.Reader) error
}

// sendBodies returns what is left to send of the snapshot, and corrects its size in install.
func sendBodies(c *conn, install *message, snapshot io.Reader, limit time.Duration) (io.Reader, error) {
	opened, ok := snapshot.(*openSnapshot)
	if !ok {
		return snapshot, nil
	}
	source, ok := opened.ReadCloser.(BodySource)
	if !ok {
		return snapshot, nil
	}
	held, err := c.exchange(&message{kind: kindBodies, from: install.from, index: install.index}, limit)
	if err == nil {
		err = source.WriteBodies(pacedWriter{c, limit}, held.index)
	}
	if err == nil {
		_, err = c.receiveReply(limit)
	}
	snapshot, install.size = source.WithoutBodies()
	return snapshot, err
}

// receiveBodies needs no check of the sender's term: any snapshot holds only what was committed.
func (in *instance) receiveBodies(c *conn, request *message) (*message, error) {
	g := in.group
	sink, ok := g.config.Stores.Snapshots.(BodySink)
	if !ok {
		return nil, errors.New("this group's snapshots have no bodies")
	}
	held := sink.Holds(request.index, in.raft.AppliedIndex())
	if err := c.send(&message{kind: kindReply, index: held}, g.timers.bulk); err != nil {
		return nil, err
	}
	bodies := roomReader{newPacedReader(c, math.MaxInt64, g.timers.bulk), g.config.DiskState}
	return &message{kind: kindReply, ok: true}, sink.ReceiveBodies(request.index, bodies)
}

// roomReader stops a transfer before it fills the disk.
type roomReader struct {
	source io.Reader
	room   func() DiskState
}

func (r roomReader) Read(p []byte) (int, error) {
	if r.room() == Exhausted {
		return 0, errNoRoom
	}
	return r.source.Read(p)
}

// oldestNeeded returns the first entry that a leader keeps for its peers, in a
// log that starts at first. A leader deletes entries only to compact its log.
func (g *Group) oldestNeeded(first uint64) (oldest uint64, ok bool) {
	g.mu.Lock()
	term := g.won
	g.mu.Unlock()
	if term == 0 {
		return 0, false
	}
	oldest = math.MaxUint64
	// A peer that is sent this snapshot later goes on with an append that names its last entry.
	if newest, _ := (newestSnapshot{g.config.Stores.Snapshots}).List(); len(newest) > 0 && g.config.KeepLog != nil {
		oldest = newest[0].Index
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
