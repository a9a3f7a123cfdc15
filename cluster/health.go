package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/meta"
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
// A node is ready once it has a cluster and its links to the founding partitions
// are attached, and its replicas of them have caught up or had five seconds to.
// From its first link, the metadata leader gets as long to confirm its catalog, which it must have.
// It stays so through elections, and without a metadata leader. It turns to
// no-quorum when no such link has been attached for five seconds, and back as
// soon as one is. A drained node is draining where it would be ready.
func (n *Node) Health() (Health, <-chan struct{}) { return n.health.shown.get() }

type healthCell struct {
	shown   watched[Health]
	catchUp watched[catchUp]

	mu      sync.Mutex
	own     Health
	drained Health // shown in place of ready, if it has a Cause
}

// set has no effect once the node is shutting down.
func (c *healthCell) set(h Health) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own.Cause != CauseDraining {
		c.own = h
		c.show()
	}
}

func (c *healthCell) setDrained(drained bool, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.drained = (Health{}); drained {
		c.drained = Health{Cause: CauseDraining, Reason: name + " is drained"}
	}
	c.show()
}

func (c *healthCell) show() {
	h := c.own
	if h.Ready && c.drained.Cause != "" {
		h = c.drained
	}
	if old, _ := c.shown.get(); old != h {
		c.shown.set(h)
	}
}

// diagnosisInterval is how often a node without quorum checks whom it can reach.
const diagnosisInterval = time.Second

// catchUpPoll is how often a starting node looks at how far its replicas have come.
const catchUpPoll = 5 * time.Millisecond

// watchHealth derives the node's health from its links until ctx ends.
func (m *member) watchHealth(ctx context.Context) {
	health := &m.node.health
	changed := make(chan struct{}, 1)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	for _, p := range m.founding.Partitions {
		helpers.Go(func() { relayChanges(ctx, m.link(p.ID), changed) })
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
	// The wait for the catalog counts from the first link: until then there may have been nobody to ask.
	var confirmBy time.Time
	for {
		attached := m.attachedLinks()
		current, _ := health.shown.get()
		informed, heard := m.informed.get()
		var recheck <-chan time.Time
		if attached > 0 && confirmBy.IsZero() {
			confirmBy = time.Now().Add(grace)
		}
		switch left := time.Until(confirmBy); {
		case attached > 0 && (!m.node.Catalog().Known() || !informed && left > 0):
			cutOff = cutOff && !overdue // so that losing the link again is noticed
			// Without the users it could admit nobody, and with old ones it might admit the wrong.
			health.set(Health{Cause: CauseStarting, Reason: "waiting for the users and settings from the metadata group"})
			if left > 0 {
				recheck = time.After(left)
			}
		case attached == len(m.founding.Partitions) && current.Cause == CauseStarting && !overdue && !m.replicasCurrent():
			// As a rule this is brief. A longer wait would keep clients out for nothing, and is left to AwaitCaughtUp.
			health.set(Health{Cause: CauseStarting, Reason: "waiting for this node's replicas to catch up"})
			recheck = time.After(catchUpPoll)
		case attached == len(m.founding.Partitions) || attached > 0 && (overdue || current.Cause != CauseStarting):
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
		case <-heard:
		case <-recheck:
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

func relayChanges(ctx context.Context, l *route.Session, to chan<- struct{}) {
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

func (m *member) replicasCurrent() bool {
	for _, p := range m.founding.Partitions {
		if !m.link(p.ID).ReplicaCurrent() {
			return false
		}
	}
	return true
}

func (m *member) attachedLinks() (count int) {
	for _, p := range m.founding.Partitions {
		if attached, _ := m.link(p.ID).Attached(); attached {
			count++
		}
	}
	return count
}

// diagnose says why no partition has a leader. It asks the nodes themselves,
// since gossip on a node that is cut off takes tens of seconds to notice.
func (m *member) diagnose(ctx context.Context) string {
	if reason := m.gossip.Incompatibility(); reason != "" {
		return "no quorum: " + reason
	}
	ctx, cancel := context.WithTimeout(ctx, diagnosisInterval/2)
	defer cancel()
	s := m.survey(ctx, reportGroups)
	if stranded := s.stranded(); stranded != "" {
		return "no quorum: " + stranded
	}
	var silent []string
	for _, n := range slices.SortedFunc(slices.Values(s.layout.Members), func(a, b meta.Member) int { return strings.Compare(a.Name, b.Name) }) {
		if _, ok := s.reports[n.ID]; ok || !s.layout.Holds(n.ID) {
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
