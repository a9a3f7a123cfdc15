package consensus

import (
	"slices"

	"github.com/hashicorp/raft"
)

// Raft syncs an entry on the leader before it replicates it, so a commit would take two
// syncs in a row. Here the entry is sent to the followers while the leader writes it.
//
// Raft hears of a follower's answer only when it asks for the same append, which is after
// the leader's own sync. So it commits no earlier than it is entitled to. A follower may be
// left with an entry that its leader never stored, and that is as any uncommitted entry:
// a leader whose write fails stops, and never leads that term again.

// sentAhead is an append that a peer accepted before raft asked for it.
type sentAhead struct {
	term, previous uint64
	entries        int
	reply          *message
}

// sendAhead offers a leader's new entries to each peer that has all earlier ones. It does not wait.
func (t *transport) sendAhead(entries []*raft.Log) {
	first := entries[0]
	request := &message{
		kind: kindAppend, from: t.self, term: first.Term, entries: trim(slices.Clone(entries)),
		// A term begins with raft's own empty entry, so the previous one is of this term too.
		index: first.Index - 1, logTerm: first.Term,
		commit: t.instance.raft.CommitIndex(),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		if p.expects(request) {
			p.startAhead.Do(func() { t.instance.workers.Go(p.runAhead) })
			offer(p.ahead, request)
		}
	}
}

func (p *peer) expects(request *message) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.removed && p.reachable && p.room != Exhausted && p.term == request.term && p.match == request.index
}

func (p *peer) runAhead() {
	for {
		select {
		case request := <-p.ahead:
			p.appendAhead(request)
		case <-p.instance.ctx.Done():
			return
		}
	}
}

// appendAhead leaves failures to raft's own append, which follows in any case, and may have come first.
func (p *peer) appendAhead(request *message) {
	if p.sending.lock(p.instance.ctx) != nil {
		return
	}
	defer p.sending.unlock()
	if !p.expects(request) {
		return
	}
	if reply, err := p.call(bulkLane, request); err == nil && reply.ok {
		p.accepted = sentAhead{request.term, request.index, len(request.entries), reply}
	}
}

// answeredAhead returns the peer's reply, and cuts req down to what it covers, if the
// start of req was sent ahead. The caller holds p.sending.
func (p *peer) answeredAhead(req *raft.AppendEntriesRequest) *message {
	if len(req.Entries) == 0 {
		return nil
	}
	sent := p.accepted
	p.accepted = sentAhead{}
	if sent.term != req.Term || sent.previous != req.PrevLogEntry || sent.entries > len(req.Entries) {
		return nil
	}
	req.Entries = req.Entries[:sent.entries]
	return sent.reply
}
