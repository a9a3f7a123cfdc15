package partition

import (
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
)

// BenchmarkSnapshot covers all that a snapshot of a backlog brings about: encoding, the disk, and the search for dead files.
func BenchmarkSnapshot(b *testing.B) {
	const backlog = 1_000_000
	n, body := newNode(b), make([]byte, 128)
	n.send(0, backlog, func(_ int, m *message.Message) { m.BodyKind, m.Body = message.BytesBody, body })
	for b.Loop() {
		n.send(0, 1, nil)
		n.check(n.p.group.Snapshot(n.ctx, 0))
		n.check(n.p.config.Store.Reclaim())
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/backlog, "ns/message")
}
