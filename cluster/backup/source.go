package backup

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

// request is what the node that takes a backup sends on its connection to a group's leader.
type request string

// The requests come in this order. The first three get an answer. The next two
// get a section in the backup's own format, which the node copies into the backup.
const (
	askReady   request = "ready"
	askHold    request = "hold"
	askRelease request = "release"
	askState   request = "state"
	askBodies  request = "bodies"
	// keepAlive has no answer. It goes to the leaders that wait for their turn.
	keepAlive request = "keep-alive"
)

type answer struct {
	Part    Part // complete after askRelease
	Failure string
}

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
	c := &sourceConn{Source: s, conn: &timeoutConn{Conn: conn, limit: silenceLimit}}
	defer c.release()
	out := &frameWriter{out: c.conn}
	// After a failure the release comes first, since the other node may not be reading.
	if err := c.fixState(ctx); err != nil {
		c.release()
		_ = transport.Send(c.conn, answer{Failure: err.Error()})
	} else if err := c.sendSections(out); err != nil {
		c.release()
		out.fail(err)
	}
}

// sourceConn is the state of one connection to a Source.
type sourceConn struct {
	Source
	conn net.Conn

	hold     *consensus.Hold
	part     Part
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

func (c *sourceConn) await(want request) error {
	for {
		switch got, err := transport.Receive[request](c.conn); {
		case err != nil || got == want:
			return err
		case got != keepAlive:
			return fmt.Errorf("unexpected request %q", got)
		}
	}
}

// fixState answers the first three requests. The first commits something, so that no group is held while another has no quorum.
func (c *sourceConn) fixState(ctx context.Context) error {
	for _, step := range []struct {
		request request
		run     func(context.Context) error
	}{{askReady, c.Group.Barrier}, {askHold, c.capture}, {askRelease, c.confirm}} {
		if err := c.await(step.request); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, readyLimit)
		err := step.run(ctx)
		cancel()
		if err == nil {
			err = transport.Send(c.conn, answer{Part: c.part})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *sourceConn) capture(ctx context.Context) (err error) {
	if c.hold, err = c.Group.Hold(ctx, holdLimit); err != nil {
		return err
	}
	if c.part.Index = c.Group.Status().Applied; c.Partition != nil {
		c.captured, err = c.Partition.Capture(c.part.Index)
	} else {
		c.metadata, err = c.Metadata()
	}
	return err
}

func (c *sourceConn) confirm(ctx context.Context) error {
	if err := c.hold.Release(ctx); err != nil || c.Partition == nil {
		return err
	}
	c.refs = c.captured.State.DistinctRefs()
	c.part.Messages, c.part.Bytes = c.captured.Messages, bodiesSize(c.refs)
	return nil
}

// sendSections answers askState and, for a partition, askBodies.
func (c *sourceConn) sendSections(out *frameWriter) error {
	if err := c.await(askState); err != nil {
		return err
	}
	if c.Partition == nil {
		return out.sectionOf(c.metadata)
	}
	if err := out.section(c.captured.State.Write); err != nil {
		return err
	}
	c.captured.State = nil // so that the blocks which have changed since can be freed
	if err := c.await(askBodies); err != nil {
		return err
	}
	return out.section(c.writeBodies)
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

func (c *sourceConn) writeBodies(w io.Writer) error {
	var head []byte
	for _, ref := range c.refs {
		body, err := c.captured.Bodies.ReadBody(storage.Ref(ref))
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
