package state

import (
	"github.com/quoratemq/quorate/fsm/codec"
)

// A leader looks into encoded commands before it proposes them. Nothing here changes the state.

// BatchHint tells a leader, which is deciding how long to wait for more commands, whether a client is waiting for this
// one.
type BatchHint uint8

// The hints.
const (
	// HintNone is any other command. Its client probably does nothing until it is answered.
	HintNone BatchHint = iota
	// HintSend is a send, whose producer is likely to follow it with another.
	HintSend
	// HintBatchAck acknowledges several messages, so its client does not wait for each.
	HintBatchAck
)

// BatchHintOf returns the hint for an encoded command, without decoding all of it.
func BatchHintOf(command []byte) BatchHint {
	switch r := codec.NewReader(command); r.Byte() {
	case kindSend:
		return HintSend
	case kindSettle:
		_, _, how := r.Uint(), r.Uint(), Disposition(r.Byte())
		if ranges, first := r.Count(), readRange(r); how == Consumed && (ranges > 1 || first.Last > first.First) {
			return HintBatchAck
		}
	}
	return HintNone
}

// Pessimistic reports whether any destination wants its sends to pass through StripDuplicate.
func (ps *Policies) Pessimistic() bool { return ps.pessimists > 0 }

// StripDuplicate returns a command without its message, if that is known to be a duplicate for a destination with
// pessimistic detection. A leader logs the result in place of the command. now is the time of that entry, since the
// state's own clock does not move between entries.
func (ps *Policies) StripDuplicate(command []byte, now int64) []byte {
	if command[0] != kindSend {
		return command
	}
	handle, decoded, err := DecodeCommand(command)
	send, ok := decoded.(*Send)
	if err != nil || !ok || send.Forward.Position != 0 || send.NoSpace {
		return command
	}
	if p := ps.of(send.Destination); !p.pessimistic() || !p.seen(ps.digestOf(p, send.Data), max(now, ps.env.now)) {
		return command
	}
	send.Duplicate, send.Data = true, nil
	return AppendCommand(nil, handle, send)
}
