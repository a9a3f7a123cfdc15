package checker

import (
	"slices"
	"time"

	"github.com/quoratemq/quorate/jepsen/history"
)

// Delivery checks what every queue and subscription promises: nothing is lost,
// invented, delivered after its acknowledgement, repeated without a flag or reordered.
func Delivery(ops []history.Op) []Anomaly {
	return All(Losses, phantoms, resurrections, repeats, order, Mishaps)(ops)
}

// Losses finds messages that were stored, and that nobody can have consumed.
func Losses(ops []history.Op) (found []Anomaly) {
	all, _ := trails(ops)
	for _, t := range all {
		stored := slices.ContainsFunc(t.sends, confirmed) || len(t.receipts) > 0
		if stored && !slices.ContainsFunc(t.acks, possible) {
			found = append(found, anomaly(Lost, slices.Concat(t.sends, t.receipts, t.acks),
				"message %d was stored for %s, and never consumed from there", t.message, t.source))
		}
	}
	return found
}

func phantoms(ops []history.Op) (found []Anomaly) {
	all, _ := trails(ops)
	for _, t := range all {
		if len(t.receipts) == 0 {
			continue
		}
		first := t.receipts[0]
		if !slices.ContainsFunc(t.sends, func(send history.Op) bool { return possible(send) && send.Start <= first.End }) {
			sends := filter(ops, func(op history.Op) bool { return op.Kind == history.Send && op.Message == t.message })
			found = append(found, anomaly(Phantom, append(sends, first), "message %d came from %s, though no send can have put it there", t.message, t.source))
		}
	}
	return found
}

// resurrections finds deliveries that followed a confirmed acknowledgement. When another
// process receives the message later, it may have been on its way all along. That is ruled
// out only if it comes behind a message whose send began after the confirmation.
func resurrections(ops []history.Op) (found []Anomaly) {
	type buffer struct {
		process, source string
		priority        int
	}
	_, index := trails(ops)
	newest := map[buffer]history.Op{} // the latest send of those received so far
	for _, receipt := range ops {
		if receipt.Kind != history.Receive {
			continue
		}
		t, b := index[copyKey{receipt.From, receipt.Message}], buffer{receipt.Process, receipt.From, receipt.Priority}
		for _, ack := range filter(t.acks, confirmed) {
			evidence := []history.Op{ack, receipt}
			if ack.Process != receipt.Process && ack.End < newest[b].Start {
				evidence = append(evidence, newest[b])
			} else if ack.Process != receipt.Process || ack.End >= receipt.End {
				continue
			}
			found = append(found, anomaly(Duplicated, evidence, "message %d came from %s after its acknowledgement was confirmed", t.message, t.source))
			break
		}
		if len(t.sends) == 1 && t.sends[0].Start > newest[b].Start {
			newest[b] = t.sends[0]
		}
	}
	return found
}

// repeats checks that each delivery of a message has a count of its own, rising for
// each process, and that all but the first are flagged.
func repeats(ops []history.Op) (found []Anomaly) {
	all, _ := trails(ops)
	for _, t := range all {
		for i, receipt := range t.receipts {
			rival := slices.IndexFunc(t.receipts[:i], func(earlier history.Op) bool {
				return earlier.Deliveries == receipt.Deliveries || earlier.Process == receipt.Process && earlier.Deliveries > receipt.Deliveries
			})
			switch {
			case rival >= 0:
				found = append(found, anomaly(Unflagged, []history.Op{t.receipts[rival], receipt},
					"message %d came from %s again without a higher delivery count", t.message, t.source))
			case receipt.Deliveries > 1 && !receipt.Redelivered:
				found = append(found, anomaly(Unflagged, t.receipts[:i+1], "message %d came from %s again without the redelivered flag", t.message, t.source))
			}
		}
	}
	return found
}

// order checks that a process gets a message of a lane only after the one before it, unless that one was being acknowledged by then.
func order(ops []history.Op) (found []Anomaly) {
	all, _ := trails(ops)
	type lane struct{ source, name string }
	last := map[lane]*trail{}
	for _, t := range all {
		if len(t.sends) == 0 || t.sends[0].Lane == "" || len(t.receipts) == 0 {
			continue
		}
		l := lane{t.source, t.sends[0].Lane}
		before := last[l]
		if last[l] = t; before == nil {
			continue
		}
		for _, receipt := range t.receipts {
			seen := slices.ContainsFunc(before.receipts, func(r history.Op) bool { return r.Process == receipt.Process && r.End <= receipt.End })
			if !seen && !slices.ContainsFunc(before.acks, func(ack history.Op) bool { return possible(ack) && ack.Start <= receipt.End }) {
				found = append(found, anomaly(Reordered, slices.Concat(before.sends, t.sends, before.receipts, before.acks, []history.Op{receipt}),
					"%s got message %d from %s while %d was still due", receipt.Process, t.message, t.source, before.message))
				break
			}
		}
	}
	return found
}

// Punctual returns a check that no message arrives before it is due, by more than a clock was ever ahead.
func Punctual(skew time.Duration) Checker {
	const resolution = 2 * time.Millisecond
	return func(ops []history.Op) (found []Anomaly) {
		all, _ := trails(ops)
		for _, t := range all {
			if len(t.sends) > 0 && len(t.receipts) > 0 && t.receipts[0].End+skew+resolution < t.sends[0].Due {
				found = append(found, anomaly(Early, []history.Op{t.sends[0], t.receipts[0]},
					"message %d came from %s %v before its time", t.message, t.source, t.sends[0].Due-t.receipts[0].End))
			}
		}
		return found
	}
}
