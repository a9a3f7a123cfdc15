// Package readiness decides whether this node can serve clients (Health), and whether its
// replicas have caught up, so that the next node can restart without stalling commits.
//
// A node is ready once it has a catalog, its sessions with the initial partitions are
// attached, and its replicas of them have caught up or had the grace period to do so. From
// the first attached session, the metadata leader gets the same period to confirm the catalog.
//
// Invariants:
//   - A ready node stays ready through elections, and without a metadata leader.
//   - It shows no-quorum when no such session has been attached for the grace period,
//     and is ready again as soon as one is.
//   - A drained node shows draining where it would be ready. Shutdown is final.
package readiness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/metacache"
	"github.com/quoratemq/quorate/cluster/peers"
	"github.com/quoratemq/quorate/cluster/poll"
	"github.com/quoratemq/quorate/cluster/replicas"
	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/cluster/sessionpool"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/partition/watch"
)

// The causes of not being ready.
const (
	CauseStarting = "starting"
	CauseNoQuorum = "no-quorum"
	CauseDraining = "draining"
)

const (
	// diagnosisInterval is how often a node without quorum checks which nodes it can reach.
	diagnosisInterval = time.Second
	// replicaCheckInterval is how often a starting node looks at how far its replicas have come.
	replicaCheckInterval = 5 * time.Millisecond

	replicasBehind = "waiting for this node's replicas to catch up"
)

// Health says whether a node can serve clients.
type Health struct {
	Ready  bool
	Cause  string // when not ready: one of the Cause constants
	Reason string // the same as a sentence
}

// Monitor is safe for concurrent use. Set its exported fields before any use.
type Monitor struct {
	Peers    *peers.Directory
	Cache    *metacache.Cache
	Sessions *sessionpool.Pool
	Poller   *poll.Poller
	Grace    time.Duration

	shown     watch.Value[Health]
	catchUp   watch.Value[catchUp]
	confirmed watch.Value[bool]

	mu      sync.Mutex
	own     Health // what is shown unless the node is drained
	drained bool
}

// Health returns the node's health and a channel that closes at its next change.
func (m *Monitor) Health() (Health, <-chan struct{}) { return m.shown.Get() }

// SetStarting says what a starting node waits for.
func (m *Monitor) SetStarting(reason string) { m.set(Health{Cause: CauseStarting, Reason: reason}) }

// SetShuttingDown makes the node unready for good.
func (m *Monitor) SetShuttingDown() {
	m.set(Health{Cause: CauseDraining, Reason: m.Peers.Self.Name + " is shutting down"})
}

// SetCatalogConfirmed says that the metadata leader has confirmed the catalog since the node started.
func (m *Monitor) SetCatalogConfirmed() { m.confirmed.Set(true) }

// SetDrained says whether an operator has drained or removed the node.
func (m *Monitor) SetDrained(drained bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drained = drained
	m.show()
}

func (m *Monitor) set(h Health) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.own.Cause != CauseDraining {
		m.own = h
		m.show()
	}
}

func (m *Monitor) show() {
	h := m.own
	if h.Ready && m.drained {
		h = Health{Cause: CauseDraining, Reason: m.Peers.Self.Name + " is drained"}
	}
	if old, _ := m.shown.Get(); old != h {
		m.shown.Set(h)
	}
}

// WatchSessions derives the node's health from its partition sessions until ctx ends.
func (m *Monitor) WatchSessions(ctx context.Context) {
	var (
		sessions []*route.Session
		changes  watch.Signal
		helpers  sync.WaitGroup
	)
	defer helpers.Wait()
	for _, id := range m.Cache.InitialPartitions() {
		s := m.Sessions.Session(id)
		sessions = append(sessions, s)
		helpers.Go(func() { relayChanges(ctx, s, &changes) })
	}
	behind := func(s *route.Session) bool { return !s.ReplicaCurrent() }
	// A diagnosis can take seconds, which must not delay a return to ready.
	diagnosis, diagnosing := make(chan string, 1), false

	m.SetStarting("waiting for the partitions to elect leaders")
	timer := time.NewTimer(m.Grace)
	defer timer.Stop()
	// cutOff says that no session was attached at the last look. overdue says that the grace
	// period is over, counted from the start or from the loss of the last session.
	cutOff, overdue := true, false
	// The wait for the catalog counts from the first attached session: until then there may have been nobody to ask.
	var confirmBy time.Time
	for {
		changed, attached := changes.Next(), countAttached(sessions)
		current, _ := m.Health()
		confirmed, confirmation := m.confirmed.Get()
		var recheck <-chan time.Time
		if attached > 0 && confirmBy.IsZero() {
			confirmBy = time.Now().Add(m.Grace)
		}
		switch left := time.Until(confirmBy); {
		case attached > 0 && (!m.Cache.Catalog().Known() || !confirmed && left > 0):
			cutOff = cutOff && !overdue // so that losing the session again is noticed
			// Without the users the node could admit nobody, and with old ones it might admit the wrong people.
			m.SetStarting("waiting for the users and settings from the metadata group")
			if left > 0 {
				recheck = time.After(left)
			}
		case attached == len(sessions) && current.Cause == CauseStarting && !overdue && slices.ContainsFunc(sessions, behind):
			// This is usually brief. A longer wait would keep clients out for nothing, and is left to AwaitCaughtUp.
			m.SetStarting(replicasBehind)
			recheck = time.After(replicaCheckInterval)
		case attached == len(sessions) || attached > 0 && (overdue || current.Cause != CauseStarting):
			m.set(Health{Ready: true})
			cutOff, overdue = false, false
			timer.Stop()
		case attached == 0 && !cutOff:
			cutOff = true
			timer.Reset(m.Grace)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-confirmation:
		case <-recheck:
		case <-timer.C:
			overdue = true
			if !diagnosing && countAttached(sessions) == 0 {
				diagnosing = true
				helpers.Go(func() { diagnosis <- m.diagnose(ctx) })
			}
		case reason := <-diagnosis:
			diagnosing = false
			if overdue && countAttached(sessions) == 0 {
				m.set(Health{Cause: CauseNoQuorum, Reason: "no quorum: " + reason})
			}
			if overdue {
				timer.Reset(diagnosisInterval)
			}
		}
	}
}

func relayChanges(ctx context.Context, s *route.Session, to *watch.Signal) {
	for ctx.Err() == nil {
		_, changed := s.Attached()
		to.Notify()
		watch.Wait(ctx, changed)
	}
}

func countAttached(sessions []*route.Session) (count int) {
	for _, s := range sessions {
		if attached, _ := s.Attached(); attached {
			count++
		}
	}
	return count
}

// diagnose says why no partition has a leader. It asks the nodes themselves,
// because gossip on a node that is cut off takes tens of seconds to notice.
func (m *Monitor) diagnose(ctx context.Context) string {
	if reason := m.Peers.Gossip().Incompatibility(); reason != "" {
		return reason
	}
	s := m.Poller.Poll(ctx, replicas.ReportGroups, diagnosisInterval/2)
	if stranded := s.Stranded(); stranded != "" {
		return stranded
	}
	var silent []string
	for _, n := range slices.SortedFunc(slices.Values(s.Layout.Members), func(a, b meta.Member) int { return strings.Compare(a.Name, b.Name) }) {
		if _, answered := s.Reports[n.ID]; answered || !s.Layout.Holds(n.ID) {
			continue
		}
		if peer, known := m.Peers.Gossip().Member(n.ID); known {
			silent = append(silent, fmt.Sprintf("%s (%s)", peer.Name, peer.Address))
		} else {
			silent = append(silent, n.Name)
		}
	}
	if len(silent) == 0 {
		return "every node answers, but no partition has a leader"
	}
	return fmt.Sprintf("%s cannot reach %s", m.Peers.Self.Name, strings.Join(silent, ", "))
}
