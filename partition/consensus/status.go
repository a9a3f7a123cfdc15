package consensus

import "slices"

// Status is a replica's view of its group. The fields are read one by one, so
// they may be from slightly different moments.
type Status struct {
	Leader    string // "" if none is known
	Term      uint64
	Leading   bool   // this node has a Term; see Group.Leading
	Applied   uint64 // the Machine holds everything up to this index
	LastIndex uint64
	// Elections counts the terms in which this replica has seen a leader since it opened.
	Elections uint64

	// Voters and Nonvoters are sorted. They include a change that is in the log
	// but not yet committed.
	Voters    []string
	Nonvoters []string
	// ConfigurationIndex is that of the last applied change of members. It is
	// never newer than the lists, and zero until a leader has been heard from.
	ConfigurationIndex uint64

	// Peers holds the other members, voters first. Only a leader knows them.
	Peers []Peer
}

// Peer is what the leader knows of another member.
type Peer struct {
	Node       string
	Voter      bool
	Reachable  bool      // its last heartbeat was answered
	Match      uint64    // its log equals ours up to here; zero if it has not answered in this term
	Installing bool      // it is being sent a snapshot
	DiskState  DiskState // as of its last heartbeat
	Headroom   int64     // likewise; zero before the first
}

// Status never waits for raft's main loop, the disk or the network.
func (g *Group) Status() Status {
	in := g.instance.Load()
	s := Status{
		Term:               in.raft.CurrentTerm(),
		Leading:            g.Leading() != nil,
		Applied:            in.machine.applied.Load(),
		LastIndex:          in.raft.LastIndex(),
		ConfigurationIndex: in.machine.configurationIndex.Load(),
	}
	s.Voters, s.Nonvoters = in.members()
	g.mu.Lock()
	s.Leader, s.Elections = g.leader, g.elections
	g.mu.Unlock()
	if s.Leader != g.config.Self {
		return s
	}
	for i, node := range slices.Concat(s.Voters, s.Nonvoters) {
		if node != g.config.Self {
			p := in.transport.peer(node).status(s.Term)
			p.Voter = i < len(s.Voters)
			s.Peers = append(s.Peers, p)
		}
	}
	return s
}
