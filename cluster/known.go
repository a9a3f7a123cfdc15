package cluster

import (
	"context"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
)

// KnownTopics returns the topics that this node has heard of, with their
// partitions, without asking anyone. It hears of a new one within moments.
//
// generation changes when the answer may have. If it still equals since, topics is nil.
func (n *Node) KnownTopics(since int) (topics map[message.Destination]uint32, generation int) {
	m := n.joined()
	if m == nil {
		return nil, since
	}
	c := m.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	if generation = 1 + len(c.known); generation == since {
		return nil, since
	}
	topics = make(map[message.Destination]uint32)
	for d, partition := range c.known {
		if d.Kind == message.Topic {
			topics[d] = partition
		}
	}
	return topics, generation
}

const (
	// newsWait is how long the metadata leader holds a request for news when there is none.
	newsWait = firstAttemptTimeout * 3 / 4
	// newsPage bounds the destinations in one answer.
	newsPage = 4096
)

// follow asks the metadata leader for news whenever no replica here gets them
// from the log: the node has none, or it is damaged, or yet to be added, or removed.
func (m *member) follow(ctx context.Context) {
	for ctx.Err() == nil {
		berths, moved := m.berths.get()
		if r := berths[metadataGroup].replica; r != nil {
			if leader, changed := r.group.Leader(); leader != "" {
				select {
				case <-changed:
				case <-moved:
				case <-ctx.Done():
				}
				continue
			}
		}
		since, _ := m.catalog.first.get()
		p, err := m.askLeader(ctx, request{kind: awaitNews, since: uint32(since)})
		if err != nil {
			sleep(ctx, time.Second)
			continue
		}
		m.catalog.mu.Lock()
		m.catalog.extend(since, p.placements)
		m.catalog.mu.Unlock()
	}
}

// serveNews is the leader's end of follow. A newer layout goes with any reply.
func (m *member) serveNews(ctx context.Context, q request) (p reply) {
	l, amended := m.known.get()
	first, created := m.catalog.first.get()
	if l.Version <= q.version && first <= int(q.since) {
		select {
		case <-amended:
		case <-created:
		case <-ctx.Done():
		case <-time.After(newsWait):
		}
	}
	_ = m.catalog.read(func(s *meta.State) { p.placements = s.Since(int(q.since)) })
	p.placements = p.placements[:min(len(p.placements), newsPage)]
	return p
}
