package bootstrap

import (
	"github.com/quoratemq/quorate/cluster/gossip"
	"github.com/quoratemq/quorate/cluster/transport"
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

// Code is the stored form of s. The enclosing format carries the version.
func (s *State) Code(f *codec.Coder) {
	f.Fields(codec.Byte(&s.Phase))
	f.Check(s.Phase <= Member, "unknown phase")
	if s.Phase != Fresh {
		f.Fields(s.Bootstrap.Code)
	}
	f.Fields(&s.Proposer, codec.List(&s.Peers, (*gossip.Member).Code))
}

// Settings are what all initial members must agree on.
type Settings struct {
	Expect     int // number of initial members; 0 for a node that only joins
	Partitions int
	Replicas   int
}

// view is the protocol's only message, both request and reply: the state and settings of its sender.
type view struct {
	From gossip.Member
	Settings
	State
}

// decodeView refuses a view that could not be read back from the node's record, where its parts may be stored.
func decodeView(data []byte) (v view, err error) {
	if err := transport.Decoding.Unmarshal(data, &v); err != nil {
		return v, err
	}
	r := codec.NewReader(codec.Append(nil, v.From.Code, v.Code))
	r.Fields(new(gossip.Member).Code, new(State).Code)
	return v, r.Err()
}

// about reports whether the state concerns the given cluster.
func (s *State) about(cluster string) bool {
	return s.Phase != Fresh && s.Bootstrap.ClusterID == cluster
}
