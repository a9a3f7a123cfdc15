package partition

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// maxSkippedWaits bounds the work of one round for one full destination. It is how
// many waits that do not fit are passed over in search of a smaller one that does.
const maxSkippedWaits = 32

// CapacityWait asks the leader for a CapacityEvent once a full destination has capacity
// again. It is not in the log, so a node repeats its waits to each new leader.
type CapacityWait struct {
	// ID is unique in the node's session.
	ID uint64
	state.CheckCapacity
	// Cancel withdraws the earlier wait of this ID.
	Cancel bool
}

// capacityWaits holds each full destination's waits, oldest first.
type capacityWaits map[message.Destination][]streamWait

type streamWait struct {
	stream *Stream
	CapacityWait
}

func (all capacityWaits) update(s *Stream, w CapacityWait) {
	if w.Cancel {
		all.remove(w.Destination, func(other streamWait) bool { return other.stream == s && other.ID == w.ID })
	} else {
		all[w.Destination] = append(all[w.Destination], streamWait{s, w})
	}
}

func (all capacityWaits) remove(d message.Destination, gone func(streamWait) bool) {
	if all[d] = slices.DeleteFunc(all[d], gone); len(all[d]) == 0 {
		delete(all, d)
	}
}

func (all capacityWaits) removeStream(s *Stream) {
	for d := range all {
		all.remove(d, func(w streamWait) bool { return w.stream == s })
	}
}

// announce ends as many waits as there is capacity for, so that one acknowledgement does not
// wake every producer. Capacity that a producer leaves unused is offered to the next after
// another round or tick.
func (all capacityWaits) announce(s *state.State) {
	for d, waits := range all {
		var messages, bytes uint64 // promised to earlier waits
		for i, skipped := 0, 0; i < len(waits) && skipped < maxSkippedWaits; {
			w := waits[i]
			if _, fits := w.Fits(s, messages, bytes); !fits {
				i, skipped = i+1, skipped+1
				continue
			}
			w.stream.push(Event{Kind: CapacityEvent, Sequence: w.ID})
			messages, bytes = messages+w.Messages, bytes+w.Bytes
			waits = slices.Delete(waits, i, i+1)
		}
		if all[d] = waits; len(waits) == 0 {
			delete(all, d)
		}
	}
}
