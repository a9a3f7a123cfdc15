package meta

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// BridgeIDSize is the length of a bridge's ID, in hex digits.
const BridgeIDSize = 16

// Bridge is a destination's push_to, or one route of its pull_from. All of a
// push's routes are one bridge, since a queue's message can be taken only once.
type Bridge struct {
	Destination message.Destination
	Partition   uint32
	Pull        bool
	Routes      []settings.Route
	// Variables are the configured ones that its routes name.
	Variables []Variable
	// Removed is the revision at which its setting went, or zero while it has one.
	Removed uint64
}

// Digest returns a name of so many hex digits for some texts. Such names are stored, here and at other brokers.
func Digest(size int, texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", texts))
	return hex.EncodeToString(sum[:size/2])
}

// ID is the same for as long as the cluster lasts.
func (b Bridge) ID(clusterID string) string {
	if b.Pull {
		return Digest(BridgeIDSize, clusterID, "pull", b.Destination.String(), b.Routes[0].String())
	}
	return Digest(BridgeIDSize, clusterID, "push", b.Destination.String())
}

// ClientName is the bridge's client ID at a provider, and the name of its subscription.
func (b Bridge) ClientName(clusterID string) string { return "quorate_bridge_" + b.ID(clusterID) }

// identity differs for two bridges if the first must finish before the second starts. A variable
// can move a pull to another topic, which would replace its subscription and what that holds.
func (b Bridge) identity() string {
	if b.Pull && b.Routes[0].Kind == message.Topic {
		return fmt.Sprintf("%s %q", b.ID(""), b.Variables)
	}
	return b.ID("")
}

func (d *Destination) hasBridges() bool { return len(d.Settings.PushTo)+len(d.Settings.PullFrom) > 0 }

// Bridges returns those that the settings make. It looks at no destination that has none.
func (c *Catalog) Bridges() (bridges []Bridge) {
	c.bridged.walk(message.Destination{}, 0, func(d *Destination) bool {
		bridges = append(bridges, c.BridgesOf(d)...)
		return true
	})
	return bridges
}

// BridgesOf returns those that a destination's settings make.
func (c *Catalog) BridgesOf(d *Destination) (bridges []Bridge) {
	add := func(pull bool, routes ...settings.Route) {
		b := Bridge{Destination: d.Name, Partition: d.Partition, Pull: pull, Routes: routes}
		for _, route := range routes {
			for _, name := range route.Variables() {
				if v, set := find(c.rules.variables, name); set {
					b.Variables = append(b.Variables, v)
				}
			}
		}
		bridges = append(bridges, b)
	}
	if len(d.Settings.PushTo) > 0 {
		add(false, d.Settings.PushTo...)
	}
	for _, route := range d.Settings.PullFrom {
		add(true, route)
	}
	return bridges
}

// RemovedBridges returns the bridges whose settings are gone, and which have yet to finish their
// work. The catalog keeps their routes, so that whichever node leads can drain and settle them.
func (c *Catalog) RemovedBridges() []Bridge { return c.rules.removedBridges }

// noteRemovedBridges follows a command that may have changed destinations or variables.
func (s *State) noteRemovedBridges(before *Catalog, command Command) {
	c, since := s.catalog, before.revision
	if c == before || s.version1 {
		return
	}
	if _, everywhere := command.(PutVariable); everywhere {
		since = 0
	}
	var names []message.Destination
	if c.removed() > before.revision { // a command removes one at most
		names = append(names, c.removals[len(c.removals)-1].name)
	}
	current := map[string]bool{}
	for d := range c.ChangedSince(since) {
		names = append(names, d.Name)
		for _, b := range c.BridgesOf(d) {
			current[b.identity()] = true
		}
	}
	isCurrent := func(b Bridge) bool { return current[b.identity()] }
	var gone []Bridge
	for _, name := range names {
		if old := before.byName.get(name); old != nil {
			gone = append(gone, slices.DeleteFunc(before.BridgesOf(old), isCurrent)...)
		}
	}
	if len(gone) == 0 && (len(current) == 0 || !slices.ContainsFunc(c.rules.removedBridges, isCurrent)) {
		return
	}
	// A bridge cannot start while a removed one with its ID is finishing. If it is removed too, it has nothing to finish.
	finishing := map[string]bool{}
	for _, b := range c.rules.removedBridges {
		finishing[b.ID("")] = true
	}
	c.rules.removedBridges = slices.DeleteFunc(slices.Clone(c.rules.removedBridges), isCurrent)
	for _, b := range gone {
		if b.Removed = c.revision; !finishing[b.ID("")] {
			c.rules.removedBridges = append(c.rules.removedBridges, b)
		}
	}
	c.rules.revision = c.revision
}

// ForgetBridge ends a removed bridge that has finished its work.
type ForgetBridge struct {
	ID string
	// Removed tells it from a later removal of the same bridge.
	Removed uint64
}

func (c *ForgetBridge) code(f *codec.Coder) { f.Fields(&c.ID, &c.Removed) }

func (c ForgetBridge) apply(s *State) error {
	list := s.catalog.rules.removedBridges
	if i := slices.IndexFunc(list, func(b Bridge) bool { return b.Removed == c.Removed && b.ID(s.clusterID) == c.ID }); i >= 0 {
		s.draftRules().removedBridges = slices.Concat(list[:i], list[i+1:])
	}
	return nil
}

func (u *rules) codeRemovedBridges(f *codec.Coder) {
	route := func(r *settings.Route, f *codec.Coder) {
		f.Fields(codec.Byte(&r.Kind), &r.Name, &r.Provider)
		f.Check(r.Kind == message.Queue || r.Kind == message.Topic, "unknown kind of destination")
	}
	f.Fields(codec.List(&u.removedBridges, func(b *Bridge, f *codec.Coder) {
		f.Fields(b.Destination.Code, &b.Partition, &b.Removed, &b.Pull, codec.List(&b.Variables, (*Variable).code), codec.List(&b.Routes, route))
		f.Check(len(b.Routes) > 0 && b.Removed > 0, "a removed bridge without a route or a revision")
	}))
}
