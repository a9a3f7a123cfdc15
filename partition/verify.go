package partition

import (
	"io"

	"github.com/quoratemq/quorate/fsm/recovery"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// Losses says which messages the damage in a Complete inspection of a replica
// has hit. If unreadable is not zero, the log cannot be read from that entry on:
// the losses are those of the queues just before it, and all later work is affected too.
func Losses(in *storage.Inspection) (losses []recovery.Loss, unreadable uint64, err error) {
	s := state.New()
	restore := func(r io.Reader) (err error) {
		s, err = state.Restore(r)
		return err
	}
	unreadable, err = in.Replay(restore, func(index uint64, data []byte) error { return s.Apply(index, data) })
	if err != nil {
		return nil, 0, err
	}
	verdicts := map[uint64]bool{} // an entry is lost as a whole
	return recovery.Losses(s, func(ref state.Ref) bool {
		lost, known := verdicts[ref.Index]
		if !known {
			lost = in.Lost(storage.Ref(ref))
			verdicts[ref.Index] = lost
		}
		return lost
	}), unreadable, nil
}
