package checker

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Delivery checks what every queue and subscription promises: nothing is lost,
// invented, delivered after its acknowledgement, repeated without a flag or reordered.
func Delivery(ops []history.Op) []Anomaly {
	return All(Losses, phantoms, deliveriesAfterAck, repeats, order, ClientErrors)(ops)
}

// Losses finds messages that were stored, and that nobody can have consumed.
func Losses(ops []history.Op) (found []Anomaly) {
	for _, m := range byMessage(ops) {
		stored := slices.ContainsFunc(m.sends, confirmed) || len(m.receipts) > 0
		if stored && !slices.ContainsFunc(m.acks, possible) {
			found = append(found, anomaly(Lost, slices.Concat(m.sends, m.receipts, m.acks),
				"message %d was stored for %s, and never consumed from there", m.message, m.source))
		}
	}
	return found
}

func phantoms(ops []history.Op) (found []Anomaly) {
	for _, m := range byMessage(ops) {
		if len(m.receipts) == 0 {
			continue
		}
		first := m.receipts[0]
		if !slices.ContainsFunc(m.sends, func(send history.Op) bool { return possible(send) && send.Start <= first.End }) {
			sends := filter(ops, func(op history.Op) bool { return op.Kind == history.Send && op.Message == m.message })
			found = append(found, anomaly(Phantom, append(sends, first), "message %d came from %s, though no send can have put it there", m.message, m.source))
		}
	}
	return found
}

// deliveriesAfterAck finds deliveries that followed a confirmed acknowledgement. If another process receives the
// message later, it may have been in flight since before the acknowledgement. That is ruled out only if it arrives
// after a message whose send began after the confirmation.
func deliveriesAfterAck(ops []history.Op) (found []Anomaly) {
	type buffer struct {
		process, source string
		priority        int
	}
	index := indexMessages(ops)
	newest := map[buffer]history.Op{} // the latest send of those received so far
	for _, receipt := range ops {
		if receipt.Kind != history.Receive {
			continue
		}
		m, b := index[copyKey{receipt.From, receipt.Message}], buffer{receipt.Process, receipt.From, receipt.Priority}
		for _, ack := range filter(m.acks, confirmed) {
			evidence := []history.Op{ack, receipt}
			if ack.Process != receipt.Process && ack.End < newest[b].Start {
				evidence = append(evidence, newest[b])
			} else if ack.Process != receipt.Process || ack.End >= receipt.End {
				continue
			}
			found = append(found, anomaly(Duplicated, evidence, "message %d came from %s after its acknowledgement was confirmed", m.message, m.source))
			break
		}
		if len(m.sends) == 1 && m.sends[0].Start > newest[b].Start {
			newest[b] = m.sends[0]
		}
	}
	return found
}

// repeats checks that each delivery of a message has a count of its own, rising for
// each process, and that all but the first are flagged.
func repeats(ops []history.Op) (found []Anomaly) {
	for _, m := range byMessage(ops) {
		for i, receipt := range m.receipts {
			conflict := slices.IndexFunc(m.receipts[:i], func(earlier history.Op) bool {
				return earlier.Deliveries == receipt.Deliveries || earlier.Process == receipt.Process && earlier.Deliveries > receipt.Deliveries
			})
			switch {
			case conflict >= 0:
				found = append(found, anomaly(Unflagged, []history.Op{m.receipts[conflict], receipt},
					"message %d came from %s again without a higher delivery count", m.message, m.source))
			case receipt.Deliveries > 1 && !receipt.Redelivered:
				found = append(found, anomaly(Unflagged, m.receipts[:i+1], "message %d came from %s again without the redelivered flag", m.message, m.source))
			}
		}
	}
	return found
}

// order checks that a process gets a message only after the previous one with the same ordering key, unless that one
// was being acknowledged by then.
func order(ops []history.Op) (found []Anomaly) {
	type sequence struct{ source, name string }
	last := map[sequence]*messageHistory{}
	for _, m := range byMessage(ops) {
		if len(m.sends) == 0 || m.sends[0].OrderingKey == "" || len(m.receipts) == 0 {
			continue
		}
		l := sequence{m.source, m.sends[0].OrderingKey}
		before := last[l]
		if last[l] = m; before == nil {
			continue
		}
		for _, receipt := range m.receipts {
			seen := slices.ContainsFunc(before.receipts, func(r history.Op) bool { return r.Process == receipt.Process && r.End <= receipt.End })
			if !seen && !slices.ContainsFunc(before.acks, func(ack history.Op) bool { return possible(ack) && ack.Start <= receipt.End }) {
				found = append(found, anomaly(Reordered, slices.Concat(before.sends, m.sends, before.receipts, before.acks, []history.Op{receipt}),
					"%s got message %d from %s while %d was still due", receipt.Process, m.message, m.source, before.message))
				break
			}
		}
	}
	return found
}

// NotEarly returns a check that no message arrives before it is due, allowing for the skew of the clocks.
func NotEarly(skew time.Duration) Checker {
	const resolution = 2 * time.Millisecond
	return func(ops []history.Op) (found []Anomaly) {
		for _, m := range byMessage(ops) {
			if len(m.sends) > 0 && len(m.receipts) > 0 && m.receipts[0].End+skew+resolution < m.sends[0].Due {
				found = append(found, anomaly(Early, []history.Op{m.sends[0], m.receipts[0]},
					"message %d came from %s %v before its time", m.message, m.source, m.sends[0].Due-m.receipts[0].End))
			}
		}
		return found
	}
}
