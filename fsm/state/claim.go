package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// claim is a cluster-wide name, such as a client ID, that live connections hold.
type claim struct {
	shared  bool
	holders int
}

func (cl *Clients) releaseClaim(name string) {
	if cl.claims[name].holders--; cl.claims[name].holders == 0 {
		delete(cl.claims, name)
	}
}

// Claim takes a name until Release or the connection's end. It answers InUse
// unless the name is free, or every holder shares it.
type Claim struct {
	Name   string
	Shared bool
}

func (c *Claim) code(f *codec.Coder) { f.Fields(&c.Name, &c.Shared) }

func (c *Claim) apply(s *State, call invocation) Result {
	held := s.Clients.claims[c.Name]
	switch {
	case held == nil:
		held = &claim{shared: c.Shared}
		s.Clients.claims[c.Name] = held
	case !held.shared || !c.Shared:
		return Result{Status: InUse}
	}
	held.holders++
	call.conn.claims = append(call.conn.claims, c.Name)
	return Result{}
}

// Release undoes one Claim.
type Release struct{ Name string }

func (c *Release) code(f *codec.Coder) { f.Fields(&c.Name) }

func (c *Release) apply(s *State, call invocation) Result {
	if i := slices.Index(call.conn.claims, c.Name); i >= 0 {
		call.conn.claims = slices.Delete(call.conn.claims, i, i+1)
		s.Clients.releaseClaim(c.Name)
	}
	return Result{}
}
