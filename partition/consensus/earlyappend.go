package consensus

import (
	"slices"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/partition/watch"
)

// hashicorp/raft syncs an entry on the leader before it replicates it, so a commit would take two syncs in a
// row. An early append sends the entry to the followers while the leader is still writing it.
//
// The follower's reply is stored, and raft gets it only when it asks to send the same append. That is after the
// leader's own sync, so nothing commits too early. A follower may be left with an entry that its leader never
// stored. That is safe, like any uncommitted entry: a leader whose write fails stops, and never leads that term again.

// earlyReply records an early append that a peer has accepted.
type earlyReply struct {
	term, previous uint64
	entries        int
	reply          *message
}

// sendEarly offers a leader's new entries to each peer that has all earlier ones. It does not wait.
func (t *transport) sendEarly(entries []*raft.Log) {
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
		if p.wantsNext(request) {
			p.startEarlySender.Do(func() { t.instance.workers.Go(p.runEarlySender) })
			watch.Offer(p.early, request)
		}
	}
}

// wantsNext reports whether request continues the peer's log, and the peer can store it.
func (p *peer) wantsNext(request *message) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.removed && p.reachable && p.disk != Exhausted && p.term == request.term && p.match == request.index
}

func (p *peer) runEarlySender() {
	for {
		select {
		case request := <-p.early:
			p.appendEarly(request)
		case <-p.instance.ctx.Done():
			return
		}
	}
}

// appendEarly ignores failures: raft sends its own append in any case, and may have done so already.
func (p *peer) appendEarly(request *message) {
	if p.sending.lock(p.instance.ctx) != nil {
		return
	}
	defer p.sending.unlock()
	if !p.wantsNext(request) {
		return
	}
	if reply, err := p.call(bulkTraffic, request); err == nil && reply.ok {
		p.earlyReply = earlyReply{request.term, request.index, len(request.entries), reply}
	}
}

// takeEarlyReply returns the peer's reply if the start of req was sent early, and cuts req down to the entries
// that the reply covers. The caller holds p.sending.
func (p *peer) takeEarlyReply(req *raft.AppendEntriesRequest) *message {
	if len(req.Entries) == 0 {
		return nil
	}
	sent := p.earlyReply
	p.earlyReply = earlyReply{}
	if sent.term != req.Term || sent.previous != req.PrevLogEntry || sent.entries > len(req.Entries) {
		return nil
	}
	req.Entries = req.Entries[:sent.entries]
	return sent.reply
}
