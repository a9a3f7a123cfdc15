package bridge

import (
	"maps"
	"slices"
	"strconv"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/settings"
	"github.com/quoratemq/quorate/wire/admin/api"
)

// spec is a bridge as one catalog describes it.
type spec struct {
	meta.Bridge
	id string
	// clientName is the bridge's client ID at a provider, and the name of its subscription.
	clientName string
	// destination is nil if it has been deleted. The bridge must then still finish its batches.
	destination *meta.Destination
	catalog     *meta.Catalog
}

// specsOf returns the bridges of a catalog by ID, including removed ones that have not finished yet.
func specsOf(clusterID string, catalog *meta.Catalog) map[string]*spec {
	bridges := append(catalog.Bridges(), catalog.RemovedBridges()...) // a removed bridge must finish before a new one with its ID starts
	specs := map[string]*spec{}
	for _, b := range bridges {
		s := &spec{Bridge: b, id: b.ID(clusterID), clientName: b.ClientName(clusterID), catalog: catalog}
		if d := catalog.Lookup(b.Destination); d != nil && d.Name == b.Destination {
			s.destination = d
		}
		specs[s.id] = s
	}
	return specs
}

func (s *spec) removed() bool { return s.Removed != 0 }

func (s *spec) direction() string {
	if s.Pull {
		return api.BridgePull
	}
	return api.BridgePush
}

// providers returns the sorted names of the providers in the routes.
func (s *spec) providers() (names []string) {
	for _, route := range s.Routes {
		if route.Provider != "" {
			names = append(names, route.Provider)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// same reports whether other is so similar that a running bridge need not restart.
func (s *spec) same(other *spec) bool {
	a, b := s.destination, other.destination
	if s.Removed != other.Removed || s.Partition != other.Partition || !slices.Equal(s.Routes, other.Routes) || (a == nil) != (b == nil) ||
		a != nil && (a.Created != b.Created || a.Settings.DeadLetter != b.Settings.DeadLetter) {
		return false
	}
	for _, name := range s.providers() {
		p, _ := s.catalog.Provider(name)
		q, _ := other.catalog.Provider(name)
		if p.Protocol != q.Protocol || p.Address != q.Address || p.User != q.User || p.Password != q.Password || !maps.Equal(p.Options, q.Options) {
			return false
		}
	}
	return slices.Equal(s.Variables, other.Variables)
}

// source returns where the bridge takes its messages.
func (s *spec) source() (target, error) {
	if !s.Pull {
		return target{Destination: s.Destination}, nil
	}
	d, _, err := expand(s.Routes[0], nil, s.Variables)
	return target{s.Routes[0].Provider, d}, err
}

// targetOf returns where a route leads a message, and whether the message's properties chose that.
func (s *spec) targetOf(route settings.Route, properties message.Properties) (t target, chosen bool, err error) {
	if s.Pull { // its route names the source
		return target{Destination: s.Destination}, false, nil
	}
	d, chosen, err := expand(route, properties, s.Variables)
	return target{route.Provider, d}, chosen, err
}

// connectionID returns the ID of the bridge's connection to a provider, or to this cluster for "". It is the same on
// every node, so that each run fences the previous one.
func (s *spec) connectionID(provider string) int64 {
	id, _ := strconv.ParseUint(meta.Digest(16, s.id, provider), 16, 64) // it is hex
	return int64(id>>1) | 1
}

func (s *spec) document() api.Bridge {
	b := api.Bridge{ID: s.id, Destination: s.Destination.String(), Direction: s.direction(), ExactlyOnce: true, State: api.BridgeStarting}
	if s.removed() {
		b.State = api.BridgeStopping
	}
	for _, route := range s.Routes {
		b.Routes = append(b.Routes, route.String())
		if p, _ := s.catalog.Provider(route.Provider); p.Protocol == api.STOMP {
			b.ExactlyOnce = false
		}
	}
	return b
}
