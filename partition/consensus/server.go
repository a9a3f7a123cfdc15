package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
	"github.com/quoratemq/quorate/partition/watch"
)

const protocolVersion = 3

// Serve answers a connection that a peer made with Dial. It blocks until the
// connection or the group ends, and closes the connection.
func (g *Group) Serve(socket net.Conn) {
	c := newConn(g.ctx, socket)
	defer c.close()
	if !g.enter() {
		return
	}
	defer g.workers.Done()

	served, err := g.answerAll(c)
	if errors.Is(err, codec.ErrMalformed) {
		g.instance.Load().logger.Error("refused a peer's message", "remote", socket.RemoteAddr(), "error", err)
		_ = c.send(errorReply(err), g.timers.control)
	}
	if in := g.instance.Load(); served.leader != "" && in.noNewLeaderSince(served) {
		watch.Offer(in.leaderLost, served)
	}
}

// answerAll returns the leader that last used the connection, and why it ended.
func (g *Group) answerAll(c *conn) (leaderTerm, error) {
	var served leaderTerm
	incoming := g.config.Memory.Holder(memory.Replication)
	release := func() { incoming.Release(incoming.Held()) }
	defer release()
	// This wait ends without help from other nodes: an append needs only the disk here to give its memory back.
	c.admit = func(size int) error { return g.acquire(incoming, diskCopies*size) }
	for {
		request, err := c.receiveRequest(g.timers.bulk)
		if err != nil {
			return served, err
		}
		if request.kind == kindHeartbeat || request.kind == kindAppend {
			served = leaderTerm{request.from, request.term}
		}
		reply, err := g.answer(c, request)
		if release(); err != nil {
			// Part of a snapshot may be unread, so the connection cannot be used again.
			_ = c.send(errorReply(err), g.timers.control)
			return served, err
		}
		reply.clock, reply.disk, reply.headroom = clock.Wall(time.Now()).UnixMilli(), g.config.DiskState(), g.config.Headroom()
		if err := c.send(reply, g.timers.bulk); err != nil {
			return served, err
		}
	}
}

// acquire waits for memory, for as long as a sender waits for its reply.
func (g *Group) acquire(holder *memory.Holder, size int) error {
	if holder.TryAcquire(size) {
		return nil
	}
	ctx, cancel := context.WithTimeout(g.ctx, g.timers.bulk)
	defer cancel()
	return holder.Acquire(ctx, size)
}

func errorReply(err error) *message {
	text := err.Error()
	return &message{kind: kindError, detail: []byte(text[:min(len(text), maxErrorText)])}
}

func (g *Group) answer(c *conn, request *message) (*message, error) {
	// ctx bounds the wait for raft to take the request. When it ends the sender has given up, and a stalled
	// replica must not pile up goroutines for the sender's retries.
	ctx, cancel := context.WithTimeout(g.ctx, g.timers.bulk)
	defer cancel()
	in, err := g.running(ctx)
	if err != nil {
		return nil, err
	}
	switch request.kind {
	case kindHeartbeat:
		return in.receiveHeartbeat(ctx, request)
	case kindAppend:
		return in.receiveAppend(ctx, request)
	case kindPreVote:
		return in.receivePreVote(ctx, request)
	case kindVote:
		return in.receiveVote(ctx, request)
	case kindSnapshot:
		return in.receiveSnapshot(ctx, c, request)
	case kindBodies:
		return in.receiveBodies(c, request)
	case kindTimeoutNow:
		campaigned, err := in.campaignIf(ctx, func() bool { return in.follows(request.term) })
		return &message{kind: kindReply, term: in.raft.CurrentTerm(), ok: campaigned}, err
	default:
		return nil, fmt.Errorf("a message of kind %d is not a request", request.kind)
	}
}

// receiveHeartbeat answers at once when the heartbeat changes nothing, so that
// a follower's slow disk does not depose the leader. All others need the main loop.
func (in *instance) receiveHeartbeat(ctx context.Context, request *message) (*message, error) {
	if !in.follows(request.term) {
		reply, err := in.deliver(ctx, request.command(), nil)
		if err == nil && reply.ok {
			in.contact.note()
		}
		return reply, err
	}
	in.contact.note()
	watch.Offer(in.heartbeats, raft.RPC{Command: request.command(), RespChan: make(chan raft.RPCResponse, 1)})
	return &message{kind: kindReply, term: request.term, index: in.raft.LastIndex(), ok: true}, nil
}

// forwardHeartbeats passes raft the heartbeats that receiveHeartbeat has already answered.
func (in *instance) forwardHeartbeats() {
	for {
		select {
		case rpc := <-in.heartbeats:
			select {
			case in.transport.requests <- rpc:
			case <-in.ctx.Done():
			}
		case <-in.ctx.Done():
			return
		}
	}
}

func (in *instance) receiveAppend(ctx context.Context, request *message) (*message, error) {
	if err := in.appending.lock(ctx); err != nil {
		return nil, err
	}
	defer in.appending.unlock()
	// Raft rejects an append that starts in the compacted part of the log, and
	// the leader then only goes further back. Committed entries agree with every
	// leader's, so they need no check.
	if committed := in.raft.AppliedIndex(); request.index <= committed {
		known := min(committed-request.index, uint64(len(request.entries)))
		request.entries = request.entries[known:]
		request.index, request.logTerm = 0, 0
	}
	return in.deliver(ctx, request.command(), nil)
}

// deliver has raft's main loop handle a request. ctx bounds only the wait for
// raft to take it.
func (in *instance) deliver(ctx context.Context, command raft.WithRPCHeader, body io.Reader) (*message, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case in.transport.requests <- raft.RPC{Command: command, Reader: body, RespChan: answer}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-in.ctx.Done():
		return nil, ErrStopped
	}
	select {
	case response := <-answer:
		if in.ctx.Err() == nil {
			return replyFor(response)
		}
	case <-in.ctx.Done():
	}
	return nil, ErrStopped
}

func (m *message) header() raft.RPCHeader {
	from := []byte(m.from)
	return raft.RPCHeader{ProtocolVersion: protocolVersion, ID: from, Addr: from}
}

// command returns a leader's request in raft's terms.
func (m *message) command() raft.WithRPCHeader {
	header := m.header()
	switch m.kind {
	case kindHeartbeat:
		return &raft.AppendEntriesRequest{RPCHeader: header, Term: m.term}
	case kindAppend:
		return &raft.AppendEntriesRequest{RPCHeader: header, Term: m.term,
			PrevLogEntry: m.index, PrevLogTerm: m.logTerm, Entries: m.entries, LeaderCommitIndex: m.commit}
	case kindSnapshot:
		return &raft.InstallSnapshotRequest{RPCHeader: header, SnapshotVersion: 1, Term: m.term,
			LastLogIndex: m.index, LastLogTerm: m.logTerm, Size: m.size,
			Configuration: m.detail, ConfigurationIndex: m.configurationIndex}
	default:
		return &raft.TimeoutNowRequest{RPCHeader: header}
	}
}

func replyFor(response raft.RPCResponse) (*message, error) {
	if response.Error != nil {
		return nil, response.Error
	}
	reply := &message{kind: kindReply}
	switch r := response.Response.(type) {
	case *raft.AppendEntriesResponse:
		reply.term, reply.index, reply.ok, reply.urgent = r.Term, r.LastLog, r.Success, r.NoRetryBackoff
	case *raft.RequestPreVoteResponse:
		reply.term, reply.ok = r.Term, r.Granted
	case *raft.RequestVoteResponse:
		reply.term, reply.ok = r.Term, r.Granted
	case *raft.InstallSnapshotResponse:
		reply.term, reply.ok = r.Term, r.Success
	}
	return reply, nil
}
