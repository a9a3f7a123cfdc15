package fault

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

// host is a node with its current faults. Faults may overlap, so it counts them.
type host struct {
	*harness.Node
	t          testing.TB
	control    faulty.Control
	smallFiles bool

	outages, pauses, reportRequests int
	disk                            []faulty.Condition // the last one counts
	skew, mostAhead                 time.Duration
}

func (n *Nemesis) adopt(node *harness.Node) *host {
	h := &host{Node: node, t: n.t, control: faulty.Control(node.DataDir + ".faults"), smallFiles: n.smallFiles}
	harness.Check(h.t, os.MkdirAll(h.control.Journals(), 0o700))
	h.Env = append(h.Env, faulty.Variable+"="+string(h.control))
	h.publish()
	h.Start()
	n.hosts = append(n.hosts, h)
	return h
}

func (h *host) publish() {
	orders := faulty.Orders{Skew: h.skew, SmallFiles: h.smallFiles, ReportRequest: h.reportRequests}
	if len(h.disk) > 0 {
		orders.Disk = h.disk[len(h.disk)-1]
	}
	harness.Check(h.t, h.control.Order(orders))
}

// takeDown kills the node, which stays down until every such call has been undone.
func (h *host) takeDown() (undo func()) {
	h.outages++
	h.Kill()
	return func() {
		h.outages--
		h.restartIfDue()
	}
}

// restartIfDue starts the node unless a fault keeps it down. A full disk does, since a node must record each start.
func (h *host) restartIfDue() {
	if h.outages == 0 && !h.Up() && !slices.Contains(h.disk, faulty.Full) {
		h.Start()
	}
}

func kill(s *injection) func() { return s.victim().takeDown() }

func killAll(s *injection) func() {
	s.Text = "every node"
	s.cluster.KillAll()
	undos := lo.Map(s.order, func(h *host, _ int) func() { return h.takeDown() })
	return func() {
		for _, restart := range undos {
			restart()
		}
	}
}

// terminate kills a node that has not finished shutting down when it is to start again.
func terminate(s *injection) func() {
	h := s.victim()
	h.outages++
	h.Terminate()
	return func() {
		h.outages--
		h.takeDown()()
	}
}

func pause(s *injection) func() {
	h := s.victim()
	h.pauses++
	h.Pause()
	return func() {
		if h.pauses--; h.pauses == 0 {
			h.Resume()
		}
	}
}

func clockJump(s *injection) func() {
	h := s.victim()
	sizes := []time.Duration{100 * time.Millisecond, 3 * time.Second, time.Minute, 2 * time.Hour}
	jump := sizes[s.random.IntN(len(sizes))] * time.Duration(1-2*s.random.IntN(2))
	s.Text = fmt.Sprintf("%s by %v", h.Name, jump)
	moveClock := func(by time.Duration) {
		h.skew += by
		h.mostAhead = max(h.mostAhead, h.skew)
		h.publish()
	}
	moveClock(jump)
	return func() { moveClock(-jump) }
}

// Skew returns how far the cluster's time may have been ahead of the true time. A single wrong clock can put it ahead
// by at most consensus.MaxSkew.
func (n *Nemesis) Skew() time.Duration {
	var first, second time.Duration
	for _, h := range n.hosts {
		first, second = max(first, h.mostAhead), max(second, min(first, h.mostAhead))
	}
	return max(min(first, consensus.MaxSkew), second)
}
