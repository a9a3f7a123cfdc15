package state

import "github.com/quoratemq/quorate/fsm/codec"

// BatchHint is what a leader can tell from a command about who waits for it.
type BatchHint uint8

// The urgencies.
const (
	// HintNone is any other command. Its client probably does nothing until it is answered.
	HintNone BatchHint = iota
	// HintSend is a send, whose producer is likely to follow it with another.
	HintSend
	// HintBatchAck acknowledges several messages, so its client does not wait for each.
	HintBatchAck
)

// BatchHintOf reads no more of an encoded command than it must.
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
