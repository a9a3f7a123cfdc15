package rpc

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// absentTimeout is all the time that CallEach gives a node that gossip sees down.
const absentTimeout = 250 * time.Millisecond

// Copies is how many times a reply is in memory at once, while it is encoded or decoded.
const Copies = 3

// None is a request or a reply without content.
type None = struct{}

// Method is a call to a given node, with a request of type Q and a reply of type A.
type Method[Q, A any] struct {
	Name string
	// SkipCatalog leaves the catalog delta out of the reply, for a frequent call that must stay small.
	SkipCatalog bool
}

// Handle makes a node serve the method. h must return when ctx ends.
func (m Method[Q, A]) Handle(e *Endpoint, h func(context.Context, Q) (A, error)) {
	register(e, m.Name, func(ctx context.Context, _ uint32, q Q) (A, error) { return h(ctx, q) })
}

// Call makes one attempt. The node may be this one.
func (m Method[Q, A]) Call(ctx context.Context, e *Endpoint, node string, q Q) (A, error) {
	return call[Q, A](ctx, e, node, request{Method: m.Name, SkipCatalog: m.SkipCatalog}, q, false)
}

// Answer is the result of a call to one of several nodes.
type Answer[A any] struct {
	Node, Name string // its ID and its name
	Value      A
	Err        error
}

// CallEach calls several nodes at once, and returns their answers in order of name.
// A node that gossip sees down gets little time.
func (m Method[Q, A]) CallEach(ctx context.Context, e *Endpoint, nodes []string, q Q) []Answer[A] {
	brief, cancel := context.WithTimeout(ctx, absentTimeout)
	defer cancel()
	answers := make([]Answer[A], len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		limit := ctx
		if !e.config.Peers.Alive(node) {
			limit = brief
		}
		calls.Go(func() {
			value, err := m.Call(limit, e, node, q)
			answers[i] = Answer[A]{node, e.config.Peers.NameOf(node), value, err}
		})
	}
	calls.Wait()
	slices.SortFunc(answers, func(a, b Answer[A]) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node)) })
	return answers
}

// CallAll is CallEach for every node of the cluster, this one included.
func (m Method[Q, A]) CallAll(ctx context.Context, e *Endpoint, q Q) []Answer[A] {
	if err := e.AwaitOpen(ctx); err != nil {
		return []Answer[A]{{Node: e.config.Self, Name: e.config.Peers.NameOf(e.config.Self), Err: err}}
	}
	ctx, cancel := context.WithTimeout(ctx, maxHandlerTime)
	defer cancel()
	return m.CallEach(ctx, e, e.config.Peers.Everyone(), q)
}
