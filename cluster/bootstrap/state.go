package bootstrap

import (
	"fmt"

	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/meta"
)

// Phase is how far a node has come. The values are stored and sent.
type Phase uint8

// The phases.
const (
	// Fresh is a node without a cluster.
	Fresh Phase = iota
	// Proposing is a node that is gathering promises. It is never stored, so a
	// crash withdraws the proposal.
	Proposing
	// Promised is a node that has accepted a proposal and awaits its outcome.
	Promised
	// Decided is an initial member that knows of the decision and has not yet run a Raft
	// group. Only in this phase may it bootstrap them.
	Decided
	// Member is a node of a cluster.
	Member
)

// State is what a node must remember about its cluster.
type State struct {
	Phase     Phase
	Bootstrap meta.Bootstrap  // unless Fresh
	Proposer  string          // node ID; when Proposing or Promised
	Peers     []gossip.Member // last known addresses
}

// Formed reports whether the node has a cluster, which it then keeps for ever.
func (s *State) Formed() bool { return s.Phase >= Decided }

// Append appends the encoding of s. The enclosing format carries the version.
func (s *State) Append(dst []byte) []byte {
	dst = append(dst, byte(s.Phase))
	if s.Phase != Fresh {
		dst = s.Bootstrap.Append(dst)
	}
	dst = codec.AppendCount(codec.AppendString(dst, s.Proposer), len(s.Peers))
	for _, m := range s.Peers {
		dst = m.Append(dst)
	}
	return dst
}

// ReadState reads what Append wrote.
func ReadState(r *codec.Reader) State {
	s := State{Phase: Phase(r.Byte())}
	if s.Phase > Member {
		r.Fail("unknown phase")
	}
	if s.Phase != Fresh {
		s.Bootstrap = meta.ReadBootstrap(r)
	}
	s.Proposer = r.Text()
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		s.Peers = append(s.Peers, gossip.ReadMember(r))
	}
	return s
}

// Settings are what all initial members must agree on.
type Settings struct {
	Expect     int // number of initial members; 0 for a node that only joins
	Partitions int
	Replicas   int
}

// view is the protocol's only message, both request and reply: the state and settings
// of its sender. Bytes after the known fields are ignored.
type view struct {
	from gossip.Member
	Settings
	State
}

const viewVersion = 1

func (v *view) encode() []byte {
	dst := v.from.Append([]byte{viewVersion})
	for _, n := range []int{v.Expect, v.Partitions, v.Replicas} {
		dst = codec.AppendCount(dst, n)
	}
	return v.Append(dst)
}

func decodeView(data []byte) (view, error) {
	r := codec.NewReader(data)
	if version := r.Byte(); version != viewVersion {
		r.Fail(fmt.Sprintf("unknown version %d", version))
	}
	v := view{
		from:     gossip.ReadMember(r),
		Settings: Settings{int(r.Uint32()), int(r.Uint32()), int(r.Uint32())},
		State:    ReadState(r),
	}
	return v, r.Err()
}

// about reports whether the state concerns the given cluster.
func (s *State) about(cluster string) bool {
	return s.Phase != Fresh && s.Bootstrap.ClusterID == cluster
}
