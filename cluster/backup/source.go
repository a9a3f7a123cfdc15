package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// The node that takes a backup has one connection to each group's leader.
// It sends these in order, and each gets a done frame, a section or a failure.
const (
	askReady   frameKind = 'r'
	askHold    frameKind = 'h'
	askRelease frameKind = 'l' // the answer holds a Part
	askState   frameKind = 's'
	askBodies  frameKind = 'b'
	// keepAlive has no answer. It goes to the leaders that wait for their turn.
	keepAlive frameKind = 'k'
	frameDone frameKind = 'd'
)

const (
	// holdLimit is the longest that a backup can delay a group's writes at a time.
	holdLimit = time.Second
	// readyLimit is how long a leader has to show that it can commit.
	readyLimit = 5 * time.Second
	// StallLimit is how long the destination of a backup may refuse to take more.
	StallLimit = time.Minute
	// silenceLimit is how long a leader keeps bodies for a backup that says nothing.
	silenceLimit      = 3 * StallLimit
	keepAliveInterval = StallLimit / 4
)

// Source is a node's replica of one group.
type Source struct {
	Group *consensus.Group
	// Partition is nil for the metadata group, whose encoded state Metadata returns.
	Partition *partition.Partition
	Metadata  func() ([]byte, error)
}

// timeoutConn bounds each read and write.
type timeoutConn struct {
	net.Conn
	limit time.Duration
}

func (c *timeoutConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.limit)) // the read reports a closed connection
	return c.Conn.Read(p)
}

func (c *timeoutConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(p)
}

// Serve answers a node that takes a backup, until that ends or ctx does. It closes conn.
func (s Source) Serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	timed := &timeoutConn{Conn: conn, limit: silenceLimit}
	c := &sourceConn{Source: s, in: frameReader{in: timed}, out: frameWriter{out: timed}}
	defer c.release()
	for _, step := range []struct {
		request frameKind
		answer  func(context.Context) error
	}{{askReady, c.ready}, {askHold, c.capture}, {askRelease, c.confirm}, {askState, c.sendState}, {askBodies, c.sendBodies}} {
		err := c.await(step.request)
		if err == nil {
			err = step.answer(ctx)
		}
		if err != nil {
			c.release() // first, since the other node may not be reading
			c.out.fail(err)
			return
		}
	}
}

// sourceConn is the state of one connection to a Source.
type sourceConn struct {
	Source
	in  frameReader
	out frameWriter

	hold     *consensus.Hold
	index    uint64
	metadata []byte
	captured partition.Capture
	refs     []state.Ref
}

func (c *sourceConn) release() {
	if c.hold != nil {
		c.hold.Cancel()
	}
	if c.captured.Bodies != nil {
		c.captured.Bodies.Close()
	}
}

func (c *sourceConn) await(request frameKind) error {
	for {
		switch kind, _, err := c.in.next(); {
		case err != nil || kind == request:
			return err
		case kind != keepAlive:
			return fmt.Errorf("unexpected request %q", kind)
		}
	}
}

// ready commits something, so that no group is held while another has no quorum.
func (c *sourceConn) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	if err := c.Group.Barrier(ctx); err != nil {
		return err
	}
	return c.out.write(frameDone, nil)
}

func (c *sourceConn) capture(ctx context.Context) (err error) {
	if c.hold, err = c.Group.Hold(ctx, holdLimit); err != nil {
		return err
	}
	if c.index = c.Group.Status().Applied; c.Partition != nil {
		c.captured, err = c.Partition.Capture(c.index)
	} else {
		c.metadata, err = c.Metadata()
	}
	if err != nil {
		return err
	}
	return c.out.write(frameDone, nil)
}

func (c *sourceConn) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyLimit)
	defer cancel()
	if err := c.hold.Release(ctx); err != nil {
		return err
	}
	part := Part{Index: c.index, Messages: c.captured.Messages}
	if c.Partition != nil {
		c.refs = c.captured.State.DistinctRefs()
		part.Bytes = bodiesSize(c.refs)
	}
	return c.out.write(frameDone, part.append(nil))
}

func (c *sourceConn) sendState(context.Context) error {
	if c.Partition == nil {
		return c.out.sectionOf(c.metadata)
	}
	snapshot := c.captured.State
	c.captured.State = nil // so that the blocks which have changed since can be freed
	return c.out.section(snapshot.Write)
}

func (c *sourceConn) sendBodies(context.Context) error {
	if c.Partition == nil {
		return errors.New("the metadata has no bodies")
	}
	return c.out.section(func(w io.Writer) error { return writeBodies(w, c.refs, c.captured.Bodies.ReadBody) })
}

// A section of bodies is, for each ref in the log's order, the ref and its bytes.
func appendRef(dst []byte, ref state.Ref) []byte {
	return codec.AppendUint(codec.AppendUint(codec.AppendUint(dst, ref.Index), uint64(ref.Offset)), uint64(ref.Length))
}

func bodiesSize(refs []state.Ref) (size uint64) {
	var head []byte
	for _, ref := range refs {
		head = appendRef(head[:0], ref)
		size += uint64(len(head)) + uint64(ref.Length)
	}
	return size
}

func writeBodies(w io.Writer, refs []state.Ref, read func(storage.Ref) ([]byte, error)) error {
	var head []byte
	for _, ref := range refs {
		body, err := read(storage.Ref(ref))
		if err != nil {
			return err
		}
		head = appendRef(head[:0], ref)
		for _, p := range [][]byte{head, body} {
			if _, err := w.Write(p); err != nil {
				return err
			}
		}
	}
	return nil
}
