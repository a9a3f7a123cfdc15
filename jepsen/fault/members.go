package fault

import (
	"context"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/harness"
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
		s.Missed = !operate(ctx, hosts, api.DrainNode, node)
		<-ctx.Done()
		operate(s.operating, hosts, api.UndrainNode, node)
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
	s.operators.Go(func() { s.Missed = !operate(s.operating, hosts[1:], api.RemoveNode, h.Name) })
	return func() {}
}

// Undrain takes back a drain. One whose outcome was unknown can take effect after its fault has ended.
func (n *Nemesis) Undrain(ctx context.Context, node string) {
	operate(ctx, n.hosts, api.UndrainNode, node)
}

// operate sends an operator's request about a node to some hosts, and reports whether it was accepted.
func operate(ctx context.Context, hosts []*host, route api.Route[api.NodeRef, api.Empty], node string) bool {
	nodes := lo.Map(hosts, func(h *host, _ int) api.Client { return api.Client{Address: h.Address} })
	_, err := harness.CallUntilAnswered(ctx, 2*time.Second, nodes, route, api.NodeRef{Node: node})
	return err == nil
}

// Members counts the nodes that have not been ordered to leave.
func (n *Nemesis) Members() int {
	return lo.CountBy(n.hosts, func(h *host) bool { return !h.MayExit })
}
