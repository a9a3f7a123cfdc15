package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/quoratemq/quorate/fsm/meta"
)

// maxAskSize bounds what one node asks of another.
const maxAskSize = 512 << 10

// Handler answers a question from any node of the cluster, this one included.
// It must be safe to repeat, and return when ctx ends.
type Handler func(ctx context.Context, question []byte) ([]byte, error)

// Handle makes this node answer the questions that are asked under a name.
func (n *Node) Handle(name string, h Handler) {
	n.handlersMu.Lock()
	defer n.handlersMu.Unlock()
	n.handlers[name] = h
}

// Answer is what one node said to AskAll.
type Answer struct {
	Node, Name string // its ID and its name
	Data       []byte
	Err        error
}

// AskAll puts a question of up to 512 KiB to every node at once. The answers are in
// order of name, and a handler's error comes back as a RefusedError. A node that
// gossip sees down is given little time.
func (n *Node) AskAll(ctx context.Context, name string, question []byte) []Answer {
	m, err := n.awaitMember(ctx)
	if err != nil {
		return []Answer{{Node: n.ID(), Name: n.Name(), Err: err}}
	}
	ctx, cancel := context.WithTimeout(ctx, maxAttemptTimeout)
	defer cancel()
	var (
		mu      sync.Mutex
		answers []Answer
	)
	m.visit(ctx, m.everyone(), func(ctx context.Context, node string) {
		data, err := m.ask(ctx, node, request{kind: askNode, name: name, payload: question})
		mu.Lock()
		defer mu.Unlock()
		answers = append(answers, Answer{Node: node, Name: m.nameOf(node), Data: data, Err: err})
	})
	slices.SortFunc(answers, func(a, b Answer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node)) })
	return answers
}

// everyone returns the members, and the nodes that gossip sees alive besides.
func (m *member) everyone() []string {
	nodes := append(convert(m.layout().Members, func(n meta.Member) string { return n.ID }), m.node.ID())
	peers, _ := m.gossip.Members()
	for _, p := range peers {
		if p.Alive {
			nodes = append(nodes, p.ID)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes)))
}

// visit runs do for all nodes at once. One that gossip sees down gets less time.
func (m *member) visit(ctx context.Context, nodes []string, do func(ctx context.Context, node string)) {
	brief, cancel := context.WithTimeout(ctx, absentTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, node := range nodes {
		limit := ctx
		if peer, _ := m.gossip.Member(node); !peer.Alive && node != m.node.ID() {
			limit = brief
		}
		wg.Go(func() { do(limit, node) })
	}
	wg.Wait()
}

func (m *member) ask(ctx context.Context, node string, q request) ([]byte, error) {
	if len(q.payload) > maxAskSize {
		return nil, refuse("the request has %d bytes, and the limit is %d", len(q.payload), maxAskSize)
	}
	p, err := m.call(ctx, node, q)
	if err != nil {
		return nil, err
	}
	return p.payload, p.err(m.nameOf(node))
}

func (m *member) serveQuestion(ctx context.Context, q request) reply {
	m.node.handlersMu.Lock()
	h := m.node.handlers[q.name]
	m.node.handlersMu.Unlock()
	if h == nil {
		return reply{outcome: unsupported}
	}
	data, err := h(ctx, q.payload)
	if _, known := errors.AsType[*RefusedError](err); err != nil && !known {
		err = refuse("%v", err)
	}
	return replyOf(data, err)
}
