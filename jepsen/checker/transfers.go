package checker

import (
	"slices"

	"github.com/samber/lo"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Transfers checks a workload in which every message is sent and consumed in a
// transaction. Each takes effect wholly or not at all and as its client was
// told, no message is spent twice, and what leaves in the end is what came in.
func Transfers(ops []history.Op) []Anomaly {
	return All(atomicity, doubleSpending, total, Delivery)(resolve(ops))
}

// resolve settles the unknown outcomes that the drain reveals: a transaction
// that sends has committed exactly if one of its messages was received.
func resolve(ops []history.Op) []history.Op {
	received, verdicts := receivedMessages(ops), map[int]history.Outcome{}
	for _, op := range ops {
		if op.Kind == history.Send && op.Outcome == history.Unknown && verdicts[op.Transaction] != history.OK {
			if verdicts[op.Transaction] = history.Failed; received[op.Message] {
				verdicts[op.Transaction] = history.OK
			}
		}
	}
	ops = slices.Clone(ops)
	for i, op := range ops {
		if verdict, settled := verdicts[op.Transaction]; settled {
			ops[i].Outcome, ops[i].Error = verdict, "as the drain shows; the client was told: "+op.Error
		}
	}
	return ops
}

func receivedMessages(ops []history.Op) map[int]bool {
	received := map[int]bool{}
	for _, op := range ops {
		received[op.Message] = received[op.Message] || op.Kind == history.Receive
	}
	return received
}

// transactions returns the operations of each transaction.
func transactions(ops []history.Op) [][]history.Op {
	transacted := filter(ops, func(op history.Op) bool { return op.Transaction != 0 })
	return lo.PartitionBy(transacted, func(op history.Op) int { return op.Transaction })
}

func isSend(op history.Op) bool { return op.Kind == history.Send }

func atomicity(ops []history.Op) (found []Anomaly) {
	received := receivedMessages(ops)
	for _, tx := range transactions(ops) {
		sends := filter(tx, isSend)
		arrived := filter(sends, func(send history.Op) bool { return received[send.Message] })
		if 0 < len(arrived) && len(arrived) < len(sends) {
			found = append(found, anomaly(Torn, tx, "of transaction %d's %d messages, %d arrived, among them %d",
				tx[0].Transaction, len(sends), len(arrived), arrived[0].Message))
		}
	}
	return found
}

func doubleSpending(ops []history.Op) (found []Anomaly) {
	for _, m := range byMessage(ops) {
		if acks := filter(m.acks, confirmed); len(acks) > 1 {
			found = append(found, anomaly(Duplicated, acks, "message %d was consumed by %d transactions that committed", m.message, len(acks)))
		}
	}
	return found
}

// total compares the deposits, which only send, with the withdrawals, which only consume.
func total(ops []history.Op) []Anomaly {
	index := indexMessages(ops)
	deposited, withdrawn, counted := 0, 0, map[int]bool{}
	for _, tx := range transactions(ops) {
		switch sends := filter(tx, isSend); {
		case !possible(tx[0]):
		case len(sends) == len(tx):
			deposited += lo.SumBy(sends, func(send history.Op) int { return send.Amount })
		case len(sends) == 0:
			for _, ack := range tx {
				// A withdrawal of unknown outcome took effect unless another consumed the message.
				if confirmed(ack) || !counted[ack.Message] && !slices.ContainsFunc(index[copyKey{ack.From, ack.Message}].acks, confirmed) {
					withdrawn, counted[ack.Message] = withdrawn+ack.Amount, true
				}
			}
		}
	}
	if deposited != withdrawn {
		return []Anomaly{anomaly(Unbalanced, nil, "%d were deposited, and in the end %d were withdrawn", deposited, withdrawn)}
	}
	return nil
}
