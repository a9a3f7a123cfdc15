package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/clock"
)

const snapshotChunk = 256 << 10

// Snapshot saves the Machine's state, then compacts the log up to it. It keeps the last trailingEntries, and
// whatever a peer that is catching up still needs; without that the peer would need another snapshot at once.
// Snapshots are taken only through this call.
//
// It fails with ErrNothingToSnapshot until something has been applied, and may fail just after a change of
// members: try again later. If ctx ends first, the snapshot may still complete.
func (g *Group) Snapshot(ctx context.Context, trailingEntries uint64) error {
	in, err := g.running(ctx)
	if err != nil {
		return err
	}
	if err := in.snapshotting.lock(ctx); err != nil {
		return err
	}
	if !g.enter() {
		in.snapshotting.unlock()
		return ErrStopped
	}
	done := make(chan error, 1)
	go func() {
		defer g.workers.Done()
		defer in.snapshotting.unlock()
		done <- in.takeSnapshot(trailingEntries)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *instance) takeSnapshot(trailingEntries uint64) error {
	in.log.trailing.Store(trailingEntries > 0)
	defer in.log.trailing.Store(false)
	err := in.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = trailingEntries })
	if err == nil {
		err = in.raft.Snapshot().Error()
	}
	if err != nil && in.ctx.Err() != nil {
		return ErrStopped
	}
	return err
}

// sendSnapshot streams a snapshot over a connection of its own. There is no limit on the total time, but each
// read or write must finish within the bulk timeout.
func (p *peer) sendSnapshot(request *message, data io.Reader) (*message, error) {
	limit := p.instance.group.timers.bulk
	if err := p.checkDisk(); err != nil {
		return nil, err
	}
	c, err := p.dial()
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := p.instance.transport.sendBodies(c, request, data, limit); err != nil {
		return nil, err
	}
	if err := c.send(request, limit); err != nil {
		return nil, err
	}
	sent, err := io.CopyBuffer(snapshotWriter{c, p.instance.group, request.term}, io.LimitReader(data, request.size), make([]byte, snapshotChunk))
	if err != nil {
		return nil, err
	}
	if sent != request.size {
		return nil, fmt.Errorf("the snapshot holds %d bytes, not the %d it declares", sent, request.size)
	}
	for {
		reply, err := c.receiveReply(limit)
		if err != nil || reply.kind != kindKeepalive {
			return reply, err
		}
	}
}

// receiveSnapshot installs the snapshot that follows request on c.
func (in *instance) receiveSnapshot(ctx context.Context, c *conn, request *message) (*message, error) {
	if err := in.snapshotting.lock(ctx); err != nil {
		return nil, err
	}
	defer in.snapshotting.unlock()
	if err := in.appending.lock(ctx); err != nil {
		return nil, err
	}
	defer in.appending.unlock()

	body := newSnapshotReader(c, in.group, request.size)
	if in.hasEntry(request.index, request.logTerm) {
		// Raft would install it all the same, and wipe later entries that we
		// have acknowledged. Only the sender's term is left to check.
		reply, err := in.deliver(ctx, &raft.AppendEntriesRequest{RPCHeader: request.header(), Term: request.term}, nil)
		if err == nil {
			_, err = io.Copy(io.Discard, body)
		}
		return reply, err
	}

	in.log.deletedTo.Store(0)
	installing, installed := context.WithCancel(context.Background())
	var keepalives sync.WaitGroup
	keepalives.Go(func() { sendKeepalives(installing, c, body.finished, in.group.timers.bulk) })
	reply, err := in.deliver(ctx, request.command(), body)
	installed()
	keepalives.Wait()
	if err != nil || !reply.ok {
		return reply, err
	}
	in.group.config.Logger.Info("caught up from a snapshot", "from", request.from, "index", request.index, "bytes", request.size)
	// The end of the old log is taken from what the install deleted. Reading it beforehand would be wrong, because
	// a deposed leader can still append until raft takes the request.
	if in.log.deletedTo.Load() >= request.index {
		// The old log reached past the snapshot. Raft still caches its last index, and would reject every later
		// append. So the group starts a new instance.
		in.stop()
	}
	return reply, nil
}

// hasEntry reports whether this replica already has the given committed entry.
func (in *instance) hasEntry(index, term uint64) bool {
	if index <= in.raft.AppliedIndex() {
		return true
	}
	var entry raft.Log
	return in.log.GetLog(index, &entry) == nil && entry.Term == term
}

// sendKeepalives keeps the sender waiting while a snapshot that has fully arrived is synced and restored, which
// can take longer than any fixed limit.
func sendKeepalives(ctx context.Context, c *conn, arrived <-chan struct{}, limit time.Duration) {
	select {
	case <-arrived:
	case <-ctx.Done():
		return
	}
	for clock.Sleep(ctx, limit/4) {
		if c.send(&message{kind: kindKeepalive}, limit) != nil {
			return
		}
	}
}

// snapshotWriter gives each write its own deadline, and stops once the sender is deposed. Raft would let it finish. The
// peer would keep the new leader waiting meanwhile, and would start over if the deposed leader's snapshot were older.
type snapshotWriter struct {
	conn  *conn
	group *Group
	term  uint64
}

func (w snapshotWriter) Write(p []byte) (int, error) {
	if w.group.raftTerm.Load() > w.term {
		return 0, raft.ErrLeadershipLost
	}
	if err := w.conn.socket.SetWriteDeadline(time.Now().Add(w.group.timers.bulk)); err != nil {
		return 0, err
	}
	return w.conn.socket.Write(p)
}

// snapshotReader reads an exact number of bytes, each read with its own deadline. It stops before they fill the disk.
type snapshotReader struct {
	conn     *conn
	left     int64
	group    *Group
	err      error         // returned again, since raft reads on after a failure
	finished chan struct{} // closed when all has been read
}

func newSnapshotReader(c *conn, g *Group, size int64) *snapshotReader {
	return &snapshotReader{conn: c, left: size, group: g, finished: make(chan struct{})}
}

func (r *snapshotReader) Read(p []byte) (n int, err error) {
	if r.err == nil && r.left == 0 {
		r.err = io.EOF
		close(r.finished)
	}
	if r.err == nil && r.group.config.DiskState() == Exhausted {
		r.err = errDiskFull
	}
	if r.err == nil {
		r.err = r.conn.socket.SetReadDeadline(time.Now().Add(r.group.timers.bulk))
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err = r.conn.reader.Read(p[:min(int64(len(p)), r.left)])
	r.left -= int64(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	r.err = err
	return n, err
}
