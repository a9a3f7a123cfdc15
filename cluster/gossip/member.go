package gossip

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/partition/watch"
)

// Member is what is known of one node.
type Member struct {
	ID            string
	Name          string
	Address       string // cluster port
	ClientAddress string
	Boot          uint64 // greater at each start of the node
	Alive         bool   `cbor:"-"` // a hint that lags by seconds; not encoded
}

// Code is the form in which m is stored and gossiped. The enclosing format carries the version.
func (m *Member) Code(f *codec.Coder) {
	f.Fields(&m.ID, &m.Name, &m.Address, &m.ClientAddress, &m.Boot)
	f.Check(m.ID != "", "member without an ID")
}

// gossipName differs at each start. memberlist refuses a known name at a new
// address until the old one has been found dead, and may miss a quick restart;
// under a new name the node is seen at once.
func (m Member) gossipName() string { return fmt.Sprintf("%s.%d", m.ID, m.Boot) }

// A node's gossiped metadata is this version and its Member. Later bytes are ignored, so fields
// can be added. It is not CBOR, whose keys would not fit in memberlist's 512 bytes beside the longest addresses.
const metaVersion = 1

func decodeMeta(data []byte) (m Member, _ error) {
	r := codec.NewReader(data)
	if r.Byte() != metaVersion {
		r.Fail("unknown version")
	}
	r.Fields(m.Code)
	return m, r.Err()
}

// table holds what is known of the latest start of every other node. memberlist calls its
// Notify methods under its own lock, so they only copy.
type table struct {
	self   string
	logger hclog.Logger

	mu        sync.Mutex
	members   map[string]Member
	forgotten map[string]bool
	changed   watch.Signal
}

func (t *table) NotifyJoin(n *memberlist.Node)   { t.observe(n, true) }
func (t *table) NotifyUpdate(n *memberlist.Node) { t.observe(n, true) }
func (t *table) NotifyLeave(n *memberlist.Node)  { t.observe(n, false) }

func (t *table) observe(n *memberlist.Node, alive bool) {
	m, err := decodeMeta(n.Meta)
	if err != nil || m.ID == t.self {
		return
	}
	m.Alive = alive
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.members[m.ID]
	if m.Boot < old.Boot || m == old || t.forgotten[m.ID] {
		return
	}
	t.members[m.ID] = m
	t.changed.Notify()
	if alive {
		t.logger.Info("node is up", "node", m.Name, "address", m.Address)
	} else if old.Alive {
		t.logger.Info("node is down", "node", m.Name, "address", m.Address)
	}
}

// Forget stops listing and contacting a node that has left the cluster for good.
func (g *Gossip) Forget(id string) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	g.table.forgotten[id] = true
	delete(g.table.members, id)
}

// Members returns every other node ever seen or remembered, in order of name,
// and a channel that closes at the next change.
func (g *Gossip) Members() ([]Member, <-chan struct{}) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	return slices.SortedFunc(maps.Values(g.table.members), func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	}), g.table.changed.Next()
}

// Member returns the other node with this ID.
func (g *Gossip) Member(id string) (Member, bool) {
	g.table.mu.Lock()
	defer g.table.mu.Unlock()
	m, ok := g.table.members[id]
	return m, ok
}
