package cluster

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/meta"
)

// ClientAddresses returns the client addresses of the nodes that gossip sees
// alive and that are not drained, ordered as AddressListBehavior says, and then
// this node's.
func (n *Node) ClientAddresses() []string {
	var addresses []string
	if m := n.joined(); m != nil {
		l := m.layout()
		recorded := func(p gossip.Member) meta.Member {
			found, _ := l.Member(p.ID)
			return found
		}
		peers, _ := m.gossip.Members()
		if n.config.AddressListBehavior == AtRandom {
			rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
		} else {
			slices.SortStableFunc(peers, func(a, b gossip.Member) int { return cmp.Compare(recorded(b).Priority, recorded(a).Priority) })
		}
		for _, p := range peers {
			// A wiped node shares its address with its predecessor for a few seconds.
			a := p.ClientAddress
			if p.Alive && recorded(p).State == meta.Active && a != "" && a != n.self.ClientAddress && !slices.Contains(addresses, a) {
				addresses = append(addresses, a)
			}
		}
	}
	if n.self.ClientAddress != "" {
		addresses = append(addresses, n.self.ClientAddress)
	}
	return addresses
}
