// Package checker judges the history of one workload whose queues have been drained.
//
// A checker is a pure function, and reports only what no correct broker could have
// caused, however slow the machine and the network were. In particular it allows for
// a message that waits in a client's buffer, or in a paused node, long after its delivery.
package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Kind names a way of breaking a promise.
type Kind string

// The kinds of anomaly.
const (
	Lost            Kind = "lost"
	Phantom         Kind = "from nowhere"
	Duplicated      Kind = "duplicated"
	Unflagged       Kind = "repeat not flagged"
	Reordered       Kind = "out of order"
	Early           Kind = "too early"
	Torn            Kind = "torn transaction"
	Unbalanced      Kind = "total changed"
	NotLinearizable Kind = "not linearizable"
	Mishap          Kind = "client mishap"
	Diverged        Kind = "replicas differ"
	Stuck           Kind = "stuck"
	Crashed         Kind = "node crashed"
)

// NeedsDrain reports whether a message that merely still waits in its queue can look like this anomaly.
func (k Kind) NeedsDrain() bool { return k == Lost || k == Torn || k == Unbalanced }

// Anomaly is one broken promise.
type Anomaly struct {
	Kind Kind
	Text string
	// Evidence is the smallest part of the history that shows it, by time.
	Evidence []history.Op
}

func (a Anomaly) String() string {
	text := string(a.Kind) + ": " + a.Text
	for _, op := range a.Evidence {
		text += "\n    " + op.String()
	}
	return text
}

// Checker returns a history's anomalies.
type Checker func([]history.Op) []Anomaly

// All returns a checker that runs others.
func All(checkers ...Checker) Checker {
	return func(ops []history.Op) (found []Anomaly) {
		for _, check := range checkers {
			found = append(found, check(ops)...)
		}
		return found
	}
}

func anomaly(kind Kind, evidence []history.Op, format string, args ...any) Anomaly {
	evidence = slices.Clone(evidence)
	slices.SortStableFunc(evidence, func(a, b history.Op) int { return cmp.Compare(a.Start, b.Start) })
	return Anomaly{Kind: kind, Text: fmt.Sprintf(format, args...), Evidence: evidence}
}

// Mishaps passes on what the clients themselves found wrong.
func Mishaps(ops []history.Op) (found []Anomaly) {
	for _, op := range ops {
		if op.Kind == history.Mishap {
			found = append(found, anomaly(Mishap, []history.Op{op}, "%s: %s", op.Process, op.Error))
		}
	}
	return found
}

type copyKey struct {
	source  string
	message int
}

// trail is all that happened to one message in one source.
type trail struct {
	copyKey
	sends, receipts, acks []history.Op
}

// trails returns the trails by source and then by message, and an index of them.
func trails(ops []history.Op) (sorted []*trail, index map[copyKey]*trail) {
	index = map[copyKey]*trail{}
	of := func(source string, message int) *trail {
		key := copyKey{source, message}
		if index[key] == nil {
			index[key] = &trail{copyKey: key}
			sorted = append(sorted, index[key])
		}
		return index[key]
	}
	for _, op := range ops {
		switch op.Kind {
		case history.Send:
			for _, source := range op.To {
				t := of(source, op.Message)
				t.sends = append(t.sends, op)
			}
		case history.Receive:
			t := of(op.From, op.Message)
			t.receipts = append(t.receipts, op)
		case history.Ack:
			t := of(op.From, op.Message)
			t.acks = append(t.acks, op)
		}
	}
	slices.SortFunc(sorted, func(a, b *trail) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.message, b.message))
	})
	return sorted, index
}

func confirmed(op history.Op) bool { return op.Outcome == history.OK }

// possible reports whether the operation may have taken effect.
func possible(op history.Op) bool { return op.Outcome != history.Failed }

func filter(ops []history.Op, keep func(history.Op) bool) []history.Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op history.Op) bool { return !keep(op) })
}
