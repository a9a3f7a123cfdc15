package state

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// claim is a cluster-wide name, such as a client ID, that live connections hold.
type claim struct {
	shared  bool
	holders int
	// sole has taken it for user with a SoleClaim, if it is not nil.
	sole *connection
	user string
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

// SoleClaim is a Claim that is not shared. If another SoleClaim of the same user has the name, its InUse says who holds it.
type SoleClaim struct{ Name, User string }

func (c *SoleClaim) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.Name, &c.User)
}

func (c *SoleClaim) apply(s *State, call invocation) Result {
	result := (&Claim{Name: c.Name}).apply(s, call)
	if held := s.Clients.claims[c.Name]; result.Status == OK {
		held.sole, held.user = call.conn, c.User
	} else if conn := held.sole; conn != nil && held.user == c.User {
		holder := Holder{Fence: Fence{Connection: conn.client.id, Epoch: conn.client.epoch}, Node: conn.session.node}
		result.Data = codec.Append(nil, holder.code)
	}
	return result
}

// Holder is the connection that has a name: the command that would end it, and its node.
type Holder struct {
	Fence
	Node string
}

func (h *Holder) code(f *codec.Coder) { f.Fields(codec.Word(&h.Connection), &h.Epoch, &h.Node) }

// Holder decodes the data of a SoleClaim's result.
func (r Result) Holder() (h Holder, ok bool) {
	codec.NewReader(r.Data).Fields(h.code)
	return h, len(r.Data) > 0
}

func soleClaims(s *State) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Clients.claims)), func(name string) bool { return s.Clients.claims[name].sole == nil })
}

func codeSoleClaims(s *State, f *codec.Coder) {
	each(f, soleClaims(s), func(name string) {
		f.Fields(&name)
		held, id := s.Clients.claims[name], uint64(0)
		if !f.Check(held != nil, "a user has an unknown claim") {
			return
		} else if !f.Reading() {
			id = held.sole.client.id
		}
		f.Fields(&held.user, &id)
		if c := s.Clients.byID[id]; f.Reading() && f.Check(c != nil && c.conn != nil, "a claim has no connection") {
			held.sole = c.conn
		}
	})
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
