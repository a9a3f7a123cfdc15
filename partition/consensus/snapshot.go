package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/clock"
)

const snapshotChunk = 256 << 10

// Snapshot saves the Machine's state, then deletes the log up to it, except for
// the last trailingEntries and for what a peer that is catching up still needs,
// or it would need another snapshot at once. Nothing else takes snapshots.
//
// It fails with ErrNothingToSnapshot until something has been applied, and may
// fail just after a change of members: try again later. If ctx ends first, the
// snapshot may still complete.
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

// sendSnapshot streams a snapshot over a connection of its own. It may take
// any time, as long as it never stands still for the bulk timeout.
func (p *peer) sendSnapshot(request *message, data io.Reader) (*message, error) {
	limit := p.instance.group.timers.bulk
	if err := p.checkRoom(); err != nil {
		return nil, err
	}
	c, err := p.dial()
	if err != nil {
		return nil, err
	}
	defer c.close()
	if data, err = sendBodies(c, request, data, limit); err != nil {
		return nil, err
	}
	if err := c.send(request, limit); err != nil {
		return nil, err
	}
	sent, err := io.CopyBuffer(pacedWriter{c, limit}, io.LimitReader(data, request.size), make([]byte, snapshotChunk))
	if err != nil {
		return nil, err
	}
	if sent != request.size {
		return nil, fmt.Errorf("the snapshot holds %d bytes, not the %d it declares", sent, request.size)
	}
	for {
		reply, err := c.receiveReply(limit)
		if err != nil || reply.kind != kindWorking {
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

	body := newPacedReader(c, request.size, in.group.timers.bulk)
	if in.holds(request.index, request.logTerm) {
		// Raft would install it all the same, and wipe later entries that we
		// have acknowledged. Only the sender's term is left to check.
		reply, err := in.deliver(ctx, &message{kind: kindHeartbeat, from: request.from, term: request.term}, nil)
		if err == nil {
			_, err = io.Copy(io.Discard, body)
		}
		return reply, err
	}

	in.log.deletedTo.Store(0)
	stopReporting := reportWork(c, body.finished, in.group.timers.bulk)
	reply, err := in.deliver(ctx, request, body)
	stopReporting()
	if err != nil || !reply.ok {
		return reply, err
	}
	in.group.config.Logger.Info("caught up from a snapshot", "from", request.from, "index", request.index, "bytes", request.size)
	// Only the wipe can tell: until raft took the request, a deposed leader could still add to its log.
	if in.log.deletedTo.Load() >= request.index {
		// Raft still believes in the tail that it wiped, and would refuse what
		// follows the snapshot for ever. The group starts a new instance.
		in.stop()
	}
	return reply, nil
}

// holds reports whether this replica already has the given committed entry.
func (in *instance) holds(index, term uint64) bool {
	if index <= in.raft.AppliedIndex() {
		return true
	}
	var entry raft.Log
	return in.log.GetLog(index, &entry) == nil && entry.Term == term
}

// reportWork keeps the sender waiting while a snapshot that has arrived whole
// is synced and restored, which can take longer than any fixed limit.
func reportWork(c *conn, arrived <-chan struct{}, limit time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-arrived:
		case <-ctx.Done():
			return
		}
		for clock.Sleep(ctx, limit/4) {
			if c.send(&message{kind: kindWorking}, limit) != nil {
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// pacedWriter gives each write its own deadline.
type pacedWriter struct {
	conn  *conn
	limit time.Duration
}

func (w pacedWriter) Write(p []byte) (int, error) {
	if err := w.conn.socket.SetWriteDeadline(time.Now().Add(w.limit)); err != nil {
		return 0, err
	}
	return w.conn.socket.Write(p)
}

// pacedReader reads an exact number of bytes, each read with its own deadline.
type pacedReader struct {
	conn     *conn
	left     int64
	limit    time.Duration
	err      error         // sticks, since raft reads on after a failure
	finished chan struct{} // closed when all has been read
}

func newPacedReader(c *conn, size int64, limit time.Duration) *pacedReader {
	return &pacedReader{conn: c, left: size, limit: limit, finished: make(chan struct{})}
}

func (r *pacedReader) Read(p []byte) (n int, err error) {
	if r.err == nil && r.left == 0 {
		r.err = io.EOF
		close(r.finished)
	}
	if r.err == nil {
		r.err = r.conn.socket.SetReadDeadline(time.Now().Add(r.limit))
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
