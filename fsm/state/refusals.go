package state

import (
	"maps"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/settings"
)

// Refusals says which sends are refused for want of disk space. Only a leader knows the disks, so it decides, and
// puts its decision in the log as a Refuse.
type Refusals struct {
	all bool
	// backlogged has the destinations whose backlog is too large. A wildcard pattern stands for the subscriptions to it.
	backlogged map[message.Destination]bool
	patterns   message.PatternTree[struct{}] // of those
}

// Of returns NoSpace or Backlogged if sends to d are refused, and otherwise OK.
func (rs *Refusals) Of(d message.Destination) Status {
	switch {
	case rs.all:
		return NoSpace
	case len(rs.backlogged) == 0:
		return OK
	case rs.backlogged[d]:
		return Backlogged
	case d.Kind == message.Topic && !d.Temporary():
		if found, _ := rs.patterns.Matching(nil, d.Name, noLimit); len(found) > 0 {
			return Backlogged
		}
	}
	return OK
}

// All reports whether every send is refused.
func (rs *Refusals) All() bool { return rs.all }

// Any reports whether the sends to some destination are refused.
func (rs *Refusals) Any() bool { return rs.all || len(rs.backlogged) > 0 }

// Backlogged returns the destinations that are refused for their own backlog. The map is read-only.
func (rs *Refusals) Backlogged() map[message.Destination]bool { return rs.backlogged }

// Refuse changes the Refusals.
type Refuse struct {
	// All says that a disk is below its reserve.
	All bool
	// Add and Remove change the destinations that are refused for their backlog.
	Add, Remove []message.Destination
}

func (*Refuse) operation() {}

func (c *Refuse) code(f *codec.Coder) {
	f.Require(format.V2)
	f.Fields(&c.All, codec.List(&c.Add, (*message.Destination).Code), codec.List(&c.Remove, (*message.Destination).Code))
}

func (c *Refuse) apply(s *State, _ invocation) Result {
	rs := s.Refusals
	rs.all, rs.patterns = c.All, message.PatternTree[struct{}]{}
	for _, d := range c.Remove {
		delete(rs.backlogged, d)
	}
	for _, d := range c.Add {
		rs.backlogged[d] = true
	}
	for d := range rs.backlogged {
		if d.Wildcard() {
			rs.patterns.Add(d.Name, struct{}{})
		}
	}
	return Result{}
}

// codeRefusals saves them as the Refuse that would make them.
func codeRefusals(s *State, f *codec.Coder) {
	c := Refuse{All: s.Refusals.all, Add: slices.SortedFunc(maps.Keys(s.Refusals.backlogged), message.Destination.Compare)}
	if c.code(f); f.Reading() {
		c.apply(s, invocation{})
	}
}

// refuseForDisk answers a send that a disk has no space for. Where the destination blocks, it gets the answer
// that a full destination gives, so that its node waits for capacity.
func (c *Send) refuseForDisk(s *State, tx *transaction, status Status) Status {
	if s.env.version < format.V2 {
		return tx.doom(status)
	}
	if tx != nil {
		tx.doomed, tx.cause, tx.refusedBy = true, status, c.Destination
	}
	switch blocks := s.Policies.of(c.Destination).WhenFull == settings.Block; {
	case blocks && c.CanWait:
		return Blocked
	case blocks && tx != nil:
		return Full
	}
	return status
}

// StripData returns a command without its message data, if it has any and that is to be refused. A leader logs
// this in place of the command, or a client that retries would use up the disk. The send is then refused on every
// replica and in its turn, so numbered, forwarded and transacted sends fail as they do for any other refusal.
// With all, every destination is taken to be refused.
func (rs *Refusals) StripData(d *Decoder, command []byte, all bool) []byte {
	if kind := command[0]; kind != kindSend && kind != kindChunk && kind != kindAddressedChunk {
		return command
	}
	handle, decoded, err := d.Decode(command, format.Latest)
	if err != nil {
		return command[:1] // just as malformed
	}
	switch c := decoded.(type) {
	case *Send:
		if all || rs.Of(c.Destination) != OK {
			c.NoSpace, c.Data = true, nil
			return AppendCommand(nil, handle, c)
		}
	case *AddressedChunk:
		all = all || rs.Of(c.Destination) != OK
	}
	if all {
		return AppendCommand(nil, handle, new(Chunk))
	}
	return command
}
