package server

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/storage/vfs"
)

const (
	// maxSpare is how many sockets a port has beyond its clients', for logins, for HTTP and for telling clients where
	// else to go. With few descriptors it is a quarter of them, and at least minSpare.
	maxSpare, minSpare = 1000, 8
	// maxPending bounds the memory of one port's sockets that have not logged in.
	maxPending = 4096
	// loginGrace is how long a login may take before a burst of newcomers stops waiting for it.
	loginGrace = 2 * time.Second
)

// socketPlan shares out the descriptors that storage and the cluster port do not need.
type socketPlan struct {
	// clients is how many the node takes before it sends further ones on. Those that cannot be sent on
	// are taken up to clientPort.Clients.
	clients               int
	clientPort, adminPort admission.Limits
}

func planSockets(free, maxConnections int, hasAdminPort bool) (p socketPlan) {
	spare := min(max(free/4, minSpare), maxSpare)
	if hasAdminPort {
		spare = min(max(free/8, minSpare), maxSpare)
		free -= spare
	}
	p.clients = max(min(cmp.Or(maxConnections, math.MaxInt), free-spare), 1)
	p.clientPort = admission.Limits{Total: p.clients + spare, Clients: p.clients + spare/2, Pending: maxPending, Grace: loginGrace}
	p.adminPort = admission.Limits{Total: spare, Clients: spare / 2, Grace: loginGrace}
	return p
}

// limitSockets fits the ports' limits to the descriptors that are left, now and whenever the node's replicas change,
// until ctx ends.
func (s *Server) limitSockets(ctx context.Context, c Config, clientPort, adminPort *admission.Table) {
	limit, logged := vfs.DescriptorLimit(), 0
	apply := func() <-chan struct{} {
		need, changed := s.node.Descriptors()
		plan := planSockets(limit-need, c.Session.MaxConnections, c.AdminListen != "")
		s.broker.ConnectionLimit().Set(plan.clients, plan.clientPort.Clients)
		clientPort.SetLimits(plan.clientPort)
		adminPort.SetLimits(plan.adminPort)
		if plan.clients < c.Session.MaxConnections && plan.clients != logged {
			s.logger.Warn("the limit on file descriptors allows fewer clients than max_connections, and further ones are sent on; raise it (ulimit -n, LimitNOFILE)",
				"clients", plan.clients, "max_connections", c.Session.MaxConnections, "descriptors", limit, "for_storage_and_cluster", need)
		}
		logged = plan.clients
		return changed
	}
	changed := apply()
	s.tasks.Go(func() {
		for {
			select {
			case <-changed:
				changed = apply()
			case <-ctx.Done():
				return
			}
		}
	})
}
