package checker

import (
	"cmp"
	"math"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Linearizable checks, with porcupine, that a queue with many producers and one consumer
// behaves as one FIFO queue on which each send took effect at some moment while it ran.
func Linearizable(ops []history.Op) []Anomaly {
	all, _ := trails(ops)
	// A message that never arrived is no part of the order; Delivery says whether it should have.
	arrived := slices.DeleteFunc(all, func(t *trail) bool { return len(t.sends) == 0 || len(t.receipts) == 0 })
	slices.SortStableFunc(arrived, func(a, b *trail) int { return cmp.Compare(a.receipts[0].End, b.receipts[0].End) })
	if isFIFO(arrived) {
		return nil
	}
	var evidence []history.Op
	culprits := shrink(arrived, isFIFO)
	for _, t := range culprits {
		evidence = append(evidence, t.sends[0], t.receipts[0])
	}
	return []Anomaly{anomaly(NotLinearizable, evidence, "no FIFO queue gives out these %d messages in this order", len(culprits))}
}

// step puts a message into the queue or takes it out. Naming it by its place in the
// order of arrival keeps the model's state to two numbers, and the search linear.
type step struct {
	put   bool
	place int
}

type fifo struct{ put, taken int }

var fifoModel = porcupine.Model{
	Init: func() any { return fifo{} },
	Step: func(state, input, _ any) (bool, any) {
		q, s := state.(fifo), input.(step)
		if s.put {
			return s.place == q.put, fifo{q.put + 1, q.taken}
		}
		return s.place == q.taken && q.taken < q.put, fifo{q.put, q.taken + 1}
	},
}

func isFIFO(arrived []*trail) bool {
	var steps []porcupine.Operation
	for place, t := range arrived {
		send, receipt := t.sends[0], t.receipts[0]
		if !confirmed(send) {
			send.End = math.MaxInt64
		}
		steps = append(steps,
			porcupine.Operation{Input: step{true, place}, Call: int64(send.Start), Return: int64(send.End)},
			porcupine.Operation{Input: step{false, place}, Call: int64(receipt.Start), Return: int64(receipt.End)})
	}
	return porcupine.CheckOperations(fifoModel, steps)
}

// shrink drops runs of items, ever shorter, for as long as the rest is not sound.
func shrink[T any](items []T, sound func([]T) bool) []T {
	for run := len(items) / 2; run > 0; run /= 2 {
		for at := 0; at < len(items); {
			if rest := slices.Concat(items[:at], items[min(at+run, len(items)):]); sound(rest) {
				at += run
			} else {
				items = rest
			}
		}
	}
	return items
}
