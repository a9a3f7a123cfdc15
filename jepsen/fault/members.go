package fault

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
)

func join(s *injection) func() {
	s.Text = s.adopt(s.cluster.Add()).Name
	return func() {}
}

// drain drains the victim, and undrains it when the fault ends.
func drain(s *injection) func() {
	node := s.victim().Name
	ctx, cancel := context.WithCancel(s.operating)
	hosts := s.order
	s.operators.Go(func() {
		s.Missed = !callUntilAnswered(ctx, hosts, api.DrainNode, node)
		<-ctx.Done()
		callUntilAnswered(s.operating, hosts, api.UndrainNode, node)
	})
	return cancel
}

// remove first adds a node to a cluster of three, so that the victim's replicas have somewhere to go.
func remove(s *injection) func() {
	h, hosts := s.victim(), s.order
	if len(hosts) <= 3 {
		s.Text += ", replaced by " + s.adopt(s.cluster.Add()).Name
	}
	h.MayExit = true
	s.operators.Go(func() { s.Missed = !callUntilAnswered(s.operating, hosts[1:], api.RemoveNode, h.Name) })
	return func() {}
}

// Undrain takes back a drain. One whose outcome was unknown can take effect after its fault has ended.
func (n *Nemesis) Undrain(ctx context.Context, node string) {
	callUntilAnswered(ctx, n.hosts, api.UndrainNode, node)
}

// callUntilAnswered sends a request to one node after another until it is accepted or refused. It reports whether it was accepted.
func callUntilAnswered(ctx context.Context, hosts []*host, route api.Route[api.NodeRef, api.Empty], node string) bool {
	var err error
	tries := 0
	return wait.Until(ctx, 50*time.Millisecond, func() bool {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err = route.Call(attempt, api.Client{Address: hosts[tries%len(hosts)].Address}, api.NodeRef{Node: node})
		tries++
		_, refused := errors.AsType[*api.RefusedError](err)
		return err == nil || refused
	}) && err == nil
}

// Members counts the nodes that have not been ordered to leave.
func (n *Nemesis) Members() int {
	return len(slices.DeleteFunc(slices.Clone(n.hosts), func(h *host) bool { return h.MayExit }))
}
