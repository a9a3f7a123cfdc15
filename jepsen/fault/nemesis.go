package fault

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/storage/vfs/faulty"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// Event is a fault as it happened, on the history's clock.
type Event struct {
	Kind       Kind
	Start, End time.Duration
	Text       string
	// Missed says that it had no effect, as when the cluster refused an operator's request.
	Missed bool
}

// Nemesis applies faults to a cluster. Its methods belong on the test's goroutine.
type Nemesis struct {
	// Clients is the dialer that clients must use.
	Clients Dialer

	t          testing.TB
	cluster    *harness.Cluster
	history    *history.Recorder
	smallFiles bool
	hosts      []*host
	events     []*Event
	groups     []api.Partition // as last seen

	operators     sync.WaitGroup
	operating     context.Context
	stopOperators context.CancelFunc
}

// New takes charge of a Proxied cluster that is built with the tag "faults", and starts its nodes.
func New(t testing.TB, c *harness.Cluster, h *history.Recorder, smallFiles bool) *Nemesis {
	n := &Nemesis{t: t, cluster: c, history: h, smallFiles: smallFiles}
	n.operating, n.stopOperators = context.WithCancel(context.Background())
	t.Cleanup(func() {
		n.stopOperators()
		n.operators.Wait()
		n.Clients.lateWrites.Wait()
	})
	for _, node := range c.Nodes {
		n.adopt(node)
	}
	return n
}

// injection is one fault in progress.
type injection struct {
	*Nemesis
	*Event
	random *rand.Rand
	// order is the hosts, shuffled, with the victim first.
	order []*host
}

// injectors begin a fault, and return what ends it.
var injectors = map[Kind]func(*injection) (undo func()){
	Kill: kill, KillLeader: kill, KillAll: killAll, Terminate: terminate, Pause: pause,
	Isolate: isolate, Halves: halves, OneWay: oneWay, Bridge: bridge, Flapping: flapping, SlowLinks: slowLinks,
	ClockJump: clockJump, PowerCut: powerCut, PowerCutAll: powerCutAll, Damage: damage, Wipe: wipe,
	LowDisk: diskFault(faulty.Low), FullDisk: diskFault(faulty.Full), StalledDisk: diskFault(faulty.Stalled),
	Join: join, Drain: drain, Remove: remove, CutClients: cutClients,
}

// Run carries out a plan, and calls before just before each fault. When it returns, every fault has ended, though
// operators' requests may still be in progress.
func (n *Nemesis) Run(plan []Fault, before func()) {
	type action struct {
		at time.Duration
		do func()
	}
	var actions []action
	for _, f := range plan {
		var undo func()
		actions = append(actions, action{f.At, func() { undo = n.inject(f, before) }}, action{f.At + f.Length, func() { undo() }})
	}
	slices.SortStableFunc(actions, func(a, b action) int { return cmp.Compare(a.at, b.at) })
	// Waiting from one action to the next keeps a slow machine from shortening a fault.
	var last time.Duration
	for _, a := range actions {
		time.Sleep(a.at - last)
		a.do()
		last = a.at
	}
}

func (n *Nemesis) inject(f Fault, before func()) (undo func()) {
	s := &injection{Nemesis: n, Event: &Event{Kind: f.Kind}, random: rand.New(rand.NewPCG(f.Seed, 0)), order: slices.Clone(n.hosts)}
	s.random.Shuffle(len(s.order), func(i, j int) { s.order[i], s.order[j] = s.order[j], s.order[i] })
	if aimed, group := s.random.IntN(2) == 0, s.random.Uint32(); f.Kind == KillLeader || aimed && f.Kind != Kill {
		s.aimAtLeader(group)
	}
	before()
	s.Start, s.Text = n.history.Now(), s.victim().Name
	n.events = append(n.events, s.Event)
	end := injectors[f.Kind](s)
	return func() {
		end()
		s.End = n.history.Now()
	}
}

func (s *injection) victim() *host { return s.order[0] }

// aimAtLeader makes the leader of some group the victim, if one can be learned quickly.
func (s *injection) aimAtLeader(pick uint32) {
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	if status, err := s.Status(ctx); err == nil {
		s.groups = append(slices.Clone(status.Partitions), status.Metadata)
	}
	for i := range s.groups {
		leader := s.groups[(int(pick>>8)+i)%len(s.groups)].Leader
		if at := slices.IndexFunc(s.order, func(h *host) bool { return h.Name == leader && h.Up() }); at >= 0 {
			s.order[0], s.order[at] = s.order[at], s.order[0]
			return
		}
	}
}

// Status asks a node that should be able to answer.
func (n *Nemesis) Status(ctx context.Context) (api.Status, error) {
	able := slices.IndexFunc(n.hosts, func(h *host) bool { return h.Up() && h.pauses == 0 && !h.MayExit })
	return api.Client{Address: n.hosts[max(able, 0)].Address}.Status(ctx)
}

// Events returns the faults so far, and cancels the operators' requests that are still in progress.
func (n *Nemesis) Events() []Event {
	n.stopOperators()
	n.operators.Wait()
	return lo.FromSlicePtr(n.events)
}

// Replicas asks the named nodes for the state of their replicas. It leaves out those that have not answered when ctx
// ends.
func (n *Nemesis) Replicas(ctx context.Context, nodes []api.Node) map[string][]faulty.Replica {
	asked := slices.DeleteFunc(slices.Clone(n.hosts), func(h *host) bool {
		return !slices.ContainsFunc(nodes, func(node api.Node) bool { return node.Name == h.Name })
	})
	for _, h := range asked {
		h.reportRequests++
		h.publish()
	}
	byNode := map[string][]faulty.Replica{}
	for _, h := range asked {
		wait.Until(ctx, 20*time.Millisecond, func() bool {
			report, err := h.control.ReadReport()
			if err != nil || report.Request != h.reportRequests {
				return false
			}
			byNode[h.Name] = report.Replicas
			return true
		})
	}
	return byNode
}
