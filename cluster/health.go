package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/link"
)

// The causes of not being ready.
const (
	CauseStarting = "starting"
	CauseNoQuorum = "no-quorum"
	CauseDraining = "draining"
)

// Health says whether a node can serve clients.
type Health struct {
	Ready  bool
	Cause  string // when not ready: one of the Cause constants
	Reason string // the same as a sentence
}

// Health returns the node's health and a channel that closes at its next change.
//
// A node is ready once it has a cluster and its links are attached. It stays so
// through elections, and without a metadata leader. It turns to no-quorum when
// no link has been attached for five seconds, and back as soon as one is.
func (n *Node) Health() (Health, <-chan struct{}) { return n.health.get() }

type healthCell struct {
	mu      sync.Mutex
	value   Health
	changed chan struct{}
}

func (c *healthCell) get() (Health, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.changed
}

// set has no effect once the node is draining.
func (c *healthCell) set(h Health) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value == h || c.value.Cause == CauseDraining {
		return
	}
	close(c.changed)
	c.value, c.changed = h, make(chan struct{})
}

// diagnosisInterval is how often a node without quorum checks whom it can reach.
const diagnosisInterval = time.Second

// watchHealth derives the node's health from its links until ctx ends.
func (m *member) watchHealth(ctx context.Context) {
	health := &m.node.health
	changed := make(chan struct{}, 1)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, l := range m.links {
		helpers.Go(func() { relayChanges(ctx, l, changed) })
	}
	// A diagnosis can take seconds, which must not delay a return to ready.
	diagnosis := make(chan string, 1)
	diagnosing := false

	health.set(Health{Cause: CauseStarting, Reason: "waiting for the partitions to elect leaders"})
	grace := m.node.config.quorumGrace
	timer := time.NewTimer(grace)
	defer timer.Stop()
	// cutOff is whether no link was attached at the last look, and overdue whether
	// the grace has run out, counted from the start or from the loss of the last link.
	cutOff, overdue := true, false
	for {
		attached := m.attachedLinks()
		current, _ := health.get()
		switch {
		case attached == len(m.links) || attached > 0 && (overdue || current.Cause != CauseStarting):
			health.set(Health{Ready: true})
			cutOff, overdue = false, false
			timer.Stop()
		case attached == 0 && !cutOff:
			cutOff = true
			timer.Reset(grace)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-timer.C:
			overdue = true
			if !diagnosing && m.attachedLinks() == 0 {
				diagnosing = true
				helpers.Go(func() { diagnosis <- m.diagnose(ctx) })
			}
		case reason := <-diagnosis:
			diagnosing = false
			if overdue && m.attachedLinks() == 0 {
				health.set(Health{Cause: CauseNoQuorum, Reason: reason})
			}
			if overdue {
				timer.Reset(diagnosisInterval)
			}
		}
	}
}

func relayChanges(ctx context.Context, l *link.Link, to chan<- struct{}) {
	for {
		_, changed := l.Attached()
		select {
		case to <- struct{}{}:
		default:
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) attachedLinks() (count int) {
	for _, l := range m.links {
		if attached, _ := l.Attached(); attached {
			count++
		}
	}
	return count
}

// diagnose says why no partition has a leader. It asks the nodes themselves,
// since gossip on a node that is cut off takes tens of seconds to notice.
func (m *member) diagnose(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, diagnosisInterval/2)
	defer cancel()
	ids := make([]string, len(m.founding.Nodes))
	for i, n := range m.founding.Nodes {
		ids[i] = n.ID
	}
	reports := m.gather(ctx, ids, reportGroups)
	var silent []string
	for _, n := range m.founding.Nodes {
		if _, ok := reports[n.ID]; ok {
			continue
		}
		if peer, known := m.gossip.Member(n.ID); known {
			silent = append(silent, fmt.Sprintf("%s (%s)", peer.Name, peer.Address))
		} else {
			silent = append(silent, n.Name)
		}
	}
	if len(silent) == 0 {
		return "no quorum: every node answers, but no partition has a leader"
	}
	return fmt.Sprintf("no quorum: %s cannot reach %s", m.node.config.Name, strings.Join(silent, ", "))
}
