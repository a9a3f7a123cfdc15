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
	// A message that never arrived is no part of the order; Delivery says whether it should have.
	arrived := slices.DeleteFunc(byMessage(ops), func(m *messageHistory) bool { return len(m.sends) == 0 || len(m.receipts) == 0 })
	slices.SortStableFunc(arrived, func(a, b *messageHistory) int { return cmp.Compare(a.receipts[0].End, b.receipts[0].End) })
	if isFIFO(arrived) {
		return nil
	}
	var evidence []history.Op
	culprits := shrink(arrived, isFIFO)
	for _, m := range culprits {
		evidence = append(evidence, m.sends[0], m.receipts[0])
	}
	return []Anomaly{anomaly(NotLinearizable, evidence, "no FIFO queue gives out these %d messages in this order", len(culprits))}
}

// step puts a message into the queue or takes it out. Naming it by its position in the
// order of arrival keeps the model's state to two numbers, and the search linear.
type step struct {
	put      bool
	position int
}

type fifo struct{ put, taken int }

var fifoModel = porcupine.Model{
	Init: func() any { return fifo{} },
	Step: func(state, input, _ any) (bool, any) {
		q, s := state.(fifo), input.(step)
		if s.put {
			return s.position == q.put, fifo{q.put + 1, q.taken}
		}
		return s.position == q.taken && q.taken < q.put, fifo{q.put, q.taken + 1}
	},
}

func isFIFO(arrived []*messageHistory) bool {
	var steps []porcupine.Operation
	for position, m := range arrived {
		send, receipt := m.sends[0], m.receipts[0]
		if !confirmed(send) {
			send.End = math.MaxInt64
		}
		steps = append(steps,
			porcupine.Operation{Input: step{true, position}, Call: int64(send.Start), Return: int64(send.End)},
			porcupine.Operation{Input: step{false, position}, Call: int64(receipt.Start), Return: int64(receipt.End)})
	}
	return porcupine.CheckOperations(fifoModel, steps)
}

// shrink minimises a failing input. It drops ever shorter runs of items, as long as the rest still fails.
func shrink[T any](items []T, passes func([]T) bool) []T {
	for run := len(items) / 2; run > 0; run /= 2 {
		for at := 0; at < len(items); {
			if rest := slices.Concat(items[:at], items[min(at+run, len(items)):]); passes(rest) {
				at += run
			} else {
				items = rest
			}
		}
	}
	return items
}
