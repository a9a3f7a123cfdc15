package bridge

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// idSize is the length of a bridge's ID, in hex digits.
const idSize = 16

// spec is a bridge as one catalog describes it.
type spec struct {
	id          string
	direction   string
	destination *meta.Destination
	routes      []settings.Route
	catalog     *meta.Catalog
}

// digest returns a short name for some texts. IDs made by it are stored, here and at providers.
func digest(size int, texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", texts))
	return hex.EncodeToString(sum[:size/2])
}

// specsOf returns the bridges of a catalog, by ID. All of a push's routes are
// one bridge, since a queue's message can be taken only once.
func specsOf(clusterID string, catalog *meta.Catalog) map[string]*spec {
	specs := map[string]*spec{}
	for d := range catalog.ChangedSince(0) {
		if routes := d.Settings.PushTo; len(routes) > 0 {
			id := digest(idSize, clusterID, api.BridgePush, d.Name.String())
			specs[id] = &spec{id, api.BridgePush, d, routes, catalog}
		}
		for _, route := range d.Settings.PullFrom {
			id := digest(idSize, clusterID, api.BridgePull, d.Name.String(), route.String())
			specs[id] = &spec{id, api.BridgePull, d, []settings.Route{route}, catalog}
		}
	}
	return specs
}

func (s *spec) pushes() bool { return s.direction == api.BridgePush }

// clientName is the bridge's client ID at a provider, and the name of its subscription.
func (s *spec) clientName() string { return "quorate_bridge_" + s.id }

// providers returns the names of those that its routes use, in order.
func (s *spec) providers() (names []string) {
	for _, route := range s.routes {
		if route.Provider != "" {
			names = append(names, route.Provider)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// same reports whether a running bridge need not start again to follow other.
func (s *spec) same(other *spec) bool {
	a, b := s.destination, other.destination
	if a.Created != b.Created || a.Partition != b.Partition || !slices.Equal(s.routes, other.routes) ||
		a.Settings.DeadLetter != b.Settings.DeadLetter {
		return false
	}
	for _, name := range s.providers() {
		p, _ := s.catalog.Provider(name)
		q, _ := other.catalog.Provider(name)
		if p.Protocol != q.Protocol || p.Address != q.Address || p.User != q.User || p.Password != q.Password || !maps.Equal(p.Options, q.Options) {
			return false
		}
	}
	return maps.Equal(s.variables(), other.variables())
}

// variables returns the configured values of those that its routes name.
func (s *spec) variables() map[string]string {
	values := map[string]string{}
	for _, route := range s.routes {
		for _, name := range parseTemplate(route).variables {
			if value, set := s.catalog.Variable(name); set {
				values[name] = value
			}
		}
	}
	return values
}

// connectionID is the bridge's at a provider, or with none in this cluster. It is
// the same on every node, so that each run fences the last.
func (s *spec) connectionID(provider string) int64 {
	id, _ := strconv.ParseUint(digest(16, s.id, provider), 16, 64) // it is hex
	return int64(id>>1) | 1
}

func (s *spec) name() message.Destination { return s.destination.Name }

func (s *spec) document() api.Bridge {
	b := api.Bridge{ID: s.id, Destination: s.name().String(), Direction: s.direction, ExactlyOnce: true, State: api.BridgeStarting}
	for _, route := range s.routes {
		b.Routes = append(b.Routes, route.String())
		if p, _ := s.catalog.Provider(route.Provider); p.Protocol == api.STOMP {
			b.ExactlyOnce = false
		}
	}
	return b
}
