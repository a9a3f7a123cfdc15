// Package checker checks the history of one workload whose queues have been drained.
//
// A checker is a pure function, and reports only what no correct broker could have
// caused, however slow the machine and the network were. In particular it allows for
// a message that waits in a client's buffer, or in a paused node, long after its delivery.
package checker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Kind names a way in which the broker can break one of its guarantees.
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
	ClientError     Kind = "client error"
	Diverged        Kind = "replicas differ"
	Stuck           Kind = "stuck"
	Crashed         Kind = "node crashed"
)

// NeedsDrain reports whether a message that merely still waits in its queue can look like this anomaly.
func (k Kind) NeedsDrain() bool { return k == Lost || k == Torn || k == Unbalanced }

// Anomaly is one violation of a guarantee.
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

// ClientErrors reports what the clients themselves found wrong.
func ClientErrors(ops []history.Op) (found []Anomaly) {
	for _, op := range ops {
		if op.Kind == history.ClientError {
			found = append(found, anomaly(ClientError, []history.Op{op}, "%s: %s", op.Process, op.Error))
		}
	}
	return found
}

type copyKey struct {
	source  string
	message int
}

// messageHistory is all that happened to one message in one source.
type messageHistory struct {
	copyKey
	sends, receipts, acks []history.Op
}

// byMessage returns the history of each message, sorted by source and then by message.
func byMessage(ops []history.Op) []*messageHistory {
	return slices.SortedFunc(maps.Values(indexMessages(ops)), func(a, b *messageHistory) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.message, b.message))
	})
}

func indexMessages(ops []history.Op) map[copyKey]*messageHistory {
	index := map[copyKey]*messageHistory{}
	of := func(source string, message int) *messageHistory {
		key := copyKey{source, message}
		if index[key] == nil {
			index[key] = &messageHistory{copyKey: key}
		}
		return index[key]
	}
	for _, op := range ops {
		switch op.Kind {
		case history.Send:
			for _, source := range op.To {
				m := of(source, op.Message)
				m.sends = append(m.sends, op)
			}
		case history.Receive:
			m := of(op.From, op.Message)
			m.receipts = append(m.receipts, op)
		case history.Ack:
			m := of(op.From, op.Message)
			m.acks = append(m.acks, op)
		}
	}
	return index
}

func confirmed(op history.Op) bool { return op.Outcome == history.OK }

// possible reports whether the operation may have taken effect.
func possible(op history.Op) bool { return op.Outcome != history.Failed }

func filter(ops []history.Op, keep func(history.Op) bool) []history.Op {
	return slices.DeleteFunc(slices.Clone(ops), func(op history.Op) bool { return !keep(op) })
}
