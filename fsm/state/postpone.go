package state

import (
	"maps"
	"slices"
	"time"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Postpone stands in the log for a command that the leader has no time for yet. Its result is Postponed, and so is
// that of the connection's later commands until a Resume. The node then submits them all again, under new numbers.
// So they keep their order, also through an election, and the session's other connections do not wait for them.
type Postpone struct {
	// Pause is how long the node should wait, and Sends how many sends it may then submit at once.
	// Only the first of several Postpone commands has them.
	Pause time.Duration
	Sends int
}

func (c *Postpone) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(codec.Uint(&c.Pause), &c.Sends)
}

func (c *Postpone) apply(_ *State, call invocation) Result {
	call.conn.postponed = true
	return Result{Status: Postponed, Data: codec.Append(nil, c.code)}
}

// Postponement decodes the data of a Postponed result.
func (r Result) Postponement() (p Postpone) {
	codec.NewReader(r.Data).Fields(p.code)
	return p
}

// Resume ends a Postpone. A node submits it when it has the results of all the connection's earlier commands.
type Resume struct{}

func (*Resume) code(f *codec.Coder) { f.Require(format.V2) }

func (*Resume) apply(_ *State, call invocation) Result {
	call.conn.postponed = false
	return Result{}
}

// Precedence says what may overtake a command that waits at its node after a Postpone.
type Precedence uint8

// The precedences. Commands of one precedence always keep their order.
const (
	// Fixed commands overtake nothing, and nothing overtakes them.
	Fixed Precedence = iota
	// Yielding commands, which are sends, let Overtaking ones go first.
	Yielding
	// Overtaking commands are those that a connection needs to go on consuming.
	Overtaking
)

// PrecedenceOf returns the precedence of an encoded command.
func PrecedenceOf(command []byte) Precedence {
	switch command[0] {
	case kindSend, kindChunk, kindAddressedChunk:
		return Yielding
	case kindSettle, kindConsume, kindCloseConsumer:
		return Overtaking
	}
	return Fixed
}

// HandleOf returns the handle of an encoded command's connection, and whether the command is a Resume.
func HandleOf(command []byte) (handle uint64, resumes bool) {
	r := codec.NewReader(command)
	resumes = r.Byte() == kindResume
	return r.Uint(), resumes
}

func postponedClients(s *State) []uint64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Clients.byID)), func(id uint64) bool {
		conn := s.Clients.byID[id].conn
		return conn == nil || !conn.postponed
	})
}

func codePostponed(s *State, f *codec.Coder) {
	each(f, postponedClients(s), func(id uint64) {
		f.Fields(&id)
		if c := s.Clients.byID[id]; f.Reading() && f.Check(c != nil && c.conn != nil, "a postponed client has no connection") {
			c.conn.postponed = true
		}
	})
}
