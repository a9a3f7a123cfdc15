package consensus

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/memory"
)

var errDiskStalled = errors.New("the disk has stalled")

// transport sends raft's requests. Serve receives those of other nodes.
type transport struct {
	instance *instance
	self     string
	requests chan raft.RPC
	outgoing *memory.Holder // the entries and snapshots that are being proposed or sent

	mu    sync.Mutex
	peers map[string]*peer
}

// Without WithPreVote, raft turns pre-vote off with a mere warning.
var _ interface {
	raft.Transport
	raft.WithPreVote
	raft.WithClose
} = (*transport)(nil)

func (t *transport) peer(node string) *peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[node]
	if p == nil {
		p = &peer{instance: t.instance, node: node, preVoting: newCtxMutex(), confirming: newCtxMutex(), sending: newCtxMutex(), early: make(chan *message, 1)}
		t.peers[node] = p
	}
	return p
}

func (t *transport) allPeers() []*peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.peers))
}

func (t *transport) Consumer() <-chan raft.RPC { return t.requests }

func (t *transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.self) }

func (*transport) EncodePeer(_ raft.ServerID, node raft.ServerAddress) []byte { return []byte(node) }

func (*transport) DecodePeer(node []byte) raft.ServerAddress { return raft.ServerAddress(node) }

// SetHeartbeatHandler drops the handler, which would change the term and the role outside raft's main loop. See
// instance.receiveHeartbeat.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline refuses, since raft's pipeline can deadlock.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// TimeoutNow serves only raft's own transfer, which is never started.
func (*transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

func (t *transport) Close() error {
	for _, p := range t.allPeers() {
		p.closeIdle()
	}
	return nil
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	send := t.append
	if req.PrevLogEntry == 0 && req.LeaderCommitIndex == 0 && len(req.Entries) == 0 {
		send = t.heartbeat
	}
	reply, err := send(t.peer(string(id)), req)
	if err != nil {
		return err
	}
	*resp = raft.AppendEntriesResponse{Term: reply.term, LastLog: reply.index, Success: reply.ok, NoRetryBackoff: reply.urgent}
	return nil
}

func (t *transport) heartbeat(p *peer, req *raft.AppendEntriesRequest) (*message, error) {
	if t.instance.log.stalled() {
		// Stop sending heartbeats, so that a node with a working disk takes over.
		t.instance.group.refresh()
		return nil, errDiskStalled
	}
	p.noteLease()
	p.paceHeartbeat(req.Term)
	reply, err := p.call(controlTraffic, &message{kind: kindHeartbeat, from: t.self, term: req.Term})
	p.noteHeartbeat(req.Term, err == nil && reply.ok)
	if err != nil {
		p.heartbeatMissed(err)
		return nil, err
	}
	if reply.term > req.Term {
		t.instance.deposedIn.Store(req.Term)
	}
	p.heartbeatAnswered(reply)
	if term := t.instance.group.Leading(); term != nil {
		term.compareClocks()
	}
	return reply, nil
}

// append sends entries. While the peer is unreachable it blocks and does not fail: each failure would double
// raft's back-off, up to ten seconds, and the peer's return does not reset that.
func (t *transport) append(p *peer, req *raft.AppendEntriesRequest) (*message, error) {
	if t.instance.log.stalled() {
		return nil, errDiskStalled
	}
	if t.instance.mustWaitForCommit(req, p.node) {
		return nil, errors.New("the voters must store these entries first")
	}
	if len(req.Entries) == 0 && !t.deposed(req) && p.canSkip(markOf(req)) {
		return &message{kind: kindReply, term: req.Term, index: req.PrevLogEntry, ok: true}, nil
	}
	if p.sending.lock(t.instance.ctx) != nil {
		return nil, ErrStopped
	}
	defer p.sending.unlock()
	if t.deposed(req) {
		return nil, ErrNotLeader
	}
	if reply := p.takeEarlyReply(req); reply != nil {
		p.matched(req.Term, req.PrevLogEntry+uint64(len(req.Entries)))
		return reply, nil
	}
	for {
		reply, atPeer, err := t.tryAppend(p, req)
		if err == nil && reply.ok {
			mark := markOf(req)
			p.matched(req.Term, mark.last)
			p.noteAcked(mark)
		}
		if err == nil || !atPeer || !p.awaitReturn(req.Term) {
			return reply, err
		}
	}
}

// tryAppend sends the first of req's entries, and cuts req down to those: raft learns from it how far the peer has
// come. Their data is in memory only meanwhile. atPeer says that the cause of an error is not in this node's log.
func (t *transport) tryAppend(p *peer, req *raft.AppendEntriesRequest) (reply *message, atPeer bool, err error) {
	if err := p.checkDisk(); err != nil {
		return nil, true, err
	}
	entries, size, err := t.instance.log.loadAppend(req.Entries, t.outgoing)
	defer t.outgoing.Release(size)
	if err == nil && t.deposed(req) {
		err = ErrNotLeader
	}
	if err != nil {
		return nil, false, err
	}
	req.Entries = req.Entries[:len(entries)]
	reply, err = p.call(bulkTraffic, &message{
		kind: kindAppend, from: t.self, term: req.Term,
		index: req.PrevLogEntry, logTerm: req.PrevLogTerm, entries: entries, commit: markOf(req).commit,
	})
	return reply, true, err
}

// deposed reports whether a successor may have rewritten the log while req was read from it. A peer that is still in
// the old term would take the mix of both logs, and keep it.
func (t *transport) deposed(req *raft.AppendEntriesRequest) bool {
	return req.Term < t.instance.group.raftTerm.Load()
}

// markOf says where an append ends. Its commit index goes no further, or the peer would commit up to its own last
// index, including entries that it has not compared.
func markOf(req *raft.AppendEntriesRequest) emptyAppend {
	last := req.PrevLogEntry + uint64(len(req.Entries))
	return emptyAppend{term: req.Term, last: last, commit: min(req.LeaderCommitIndex, last)}
}

// trim returns the entries that fit in one append.
func trim(entries []*raft.Log) []*raft.Log {
	size := 0
	for i, entry := range entries {
		if size += len(entry.Data); size > maxAppendBytes && i > 0 {
			return entries[:i]
		}
	}
	return entries
}

func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	p := t.peer(string(id))
	p.addInstalling(1, req.LastLogIndex)
	reply, err := p.sendSnapshot(&message{
		kind: kindSnapshot, from: t.self, term: req.Term,
		index: req.LastLogIndex, logTerm: req.LastLogTerm, size: req.Size,
		configurationIndex: req.ConfigurationIndex, detail: req.Configuration,
	}, data)
	if err == nil && reply.ok {
		p.matched(req.Term, req.LastLogIndex)
	}
	p.addInstalling(-1, req.LastLogIndex)
	if err != nil {
		// Wait as an append does, but without pinning the snapshot's files.
		if snapshot, ok := data.(*openSnapshot); ok {
			_ = snapshot.Close()
		}
		for full := true; full && p.awaitReturn(req.Term); {
			full = p.checkDisk() != nil
		}
		return err
	}
	*resp = raft.InstallSnapshotResponse{Term: reply.term, Success: reply.ok}
	return nil
}

// RequestPreVote retries, because the peer's replica of a new group may open a moment after ours, and giving up
// on it would cost a whole election timeout.
func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	const attempts = 4
	g := t.instance.group
	request := &message{kind: kindPreVote, from: t.self, term: req.Term, index: req.LastLogIndex, logTerm: req.LastLogTerm}
	retry := clock.Backoff(g.timers.election/8, g.timers.election/2)
	for attempt := 1; ; attempt++ {
		reply, err := t.peer(string(id)).askPreVote(request)
		if err == nil {
			*resp = raft.RequestPreVoteResponse{Term: reply.term, Granted: reply.ok}
			return nil
		}
		if errors.Is(err, errPreVotePending) || attempt == attempts || !clock.Sleep(t.instance.ctx, retry.NextBackOff()) {
			return err
		}
		if leader, _ := g.Leader(); leader != "" {
			return err
		}
	}
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	reply, err := t.peer(string(id)).call(controlTraffic, &message{
		kind: kindVote, from: t.self, term: req.Term, index: req.LastLogIndex, logTerm: req.LastLogTerm,
		urgent: req.LeadershipTransfer,
	})
	if err == nil {
		*resp = raft.RequestVoteResponse{Term: reply.term, Granted: reply.ok}
	}
	return err
}

// sendTimeoutNow tells a follower to campaign at once.
func (t *transport) sendTimeoutNow(node string, term uint64) error {
	reply, err := t.peer(node).call(controlTraffic, &message{kind: kindTimeoutNow, from: t.self, term: term})
	if err != nil {
		return errors.Join(ErrUnknown, err)
	}
	if !reply.ok && reply.term <= term {
		return errors.New("it declined to start an election")
	}
	return nil
}
