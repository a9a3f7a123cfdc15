package fault

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quoratemq/quorate/wire/admin/api"
)

func join(s *strike) func() {
	s.Text = s.adopt(s.cluster.Add()).Name
	return func() {}
}

// drain orders the victim out of use, and back when the fault ends.
func drain(s *strike) func() {
	node := s.victim().Name
	ctx, cancel := context.WithCancel(s.operating)
	hosts := s.order
	s.operators.Go(func() {
		s.Missed = !insist(ctx, hosts, api.DrainNode, node)
		<-ctx.Done()
		insist(s.operating, hosts, api.UndrainNode, node)
	})
	return cancel
}

// remove first adds a node to a cluster of three, so that the victim's replicas have somewhere to go.
func remove(s *strike) func() {
	h, hosts := s.victim(), s.order
	if len(hosts) <= 3 {
		s.Text += ", replaced by " + s.adopt(s.cluster.Add()).Name
	}
	h.MayExit = true
	s.operators.Go(func() { s.Missed = !insist(s.operating, hosts[1:], api.RemoveNode, h.Name) })
	return func() {}
}

// Undrain takes back a drain. One whose outcome was unknown can take effect after its fault has ended.
func (n *Nemesis) Undrain(ctx context.Context, node string) {
	insist(ctx, n.hosts, api.UndrainNode, node)
}

// insist gives an order through one node after another, until the cluster takes or refuses it. It reports which.
func insist(ctx context.Context, hosts []*host, order api.Route[api.NodeRef, api.Empty], node string) bool {
	for i := 0; ctx.Err() == nil; i++ {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		_, err := order.Call(attempt, api.Client{Address: hosts[i%len(hosts)].Address}, api.NodeRef{Node: node})
		cancel()
		if _, refused := errors.AsType[*api.RefusedError](err); err == nil || refused {
			return !refused
		}
		time.Sleep(50 * time.Millisecond)
	}
	return false
}

// Members counts the nodes that have not been ordered to leave.
func (n *Nemesis) Members() int {
	return len(slices.DeleteFunc(slices.Clone(n.hosts), func(h *host) bool { return h.MayExit }))
}
