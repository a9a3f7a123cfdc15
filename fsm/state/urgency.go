package state

import "github.com/quoratemq/quorate/fsm/codec"

// Urgency is what a leader can tell from a command about who waits for it.
type Urgency uint8

// The urgencies.
const (
	// Prompt is any other command. Its client probably does nothing until it is answered.
	Prompt Urgency = iota
	// Sending is a send, whose producer is likely to follow it with another.
	Sending
	// BatchAck acknowledges several messages, so its client does not wait for each.
	BatchAck
)

// UrgencyOf reads no more of an encoded command than it must.
func UrgencyOf(command []byte) Urgency {
	switch r := codec.NewReader(command); r.Byte() {
	case kindSend:
		return Sending
	case kindSettle:
		_, _, how := r.Uint(), r.Uint(), Disposition(r.Byte())
		if ranges, first := r.Count(), readRange(r); how == Consumed && (ranges > 1 || first.Last > first.First) {
			return BatchAck
		}
	}
	return Prompt
}
