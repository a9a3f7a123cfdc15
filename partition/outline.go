package partition

import (
	"iter"

	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/consensus"
)

// A large backlog makes snapshots rare and the log after them long. A replica
// then saves an outline of each entry, so that a restart need not read the bodies in that log.

var _ consensus.Summarizer = machine{}

func (m machine) Summaries(after uint64) iter.Seq2[uint64, []byte] {
	return m.p.config.Store.Summaries(after)
}

func (m machine) ApplySummary(index uint64, outline []byte) bool {
	entry, ok := state.ExpandSummary(outline)
	if ok {
		m.Apply(index, entry)
	}
	return ok
}

// saveOutline follows the applying of entry. The mutex must be held.
func (p *Partition) saveOutline(index uint64, entry []byte) {
	if p.outlining {
		p.outline = p.state.Bodies.AppendSummary(p.outline[:0], entry)
		p.config.Store.AddSummary(index, p.outline)
	}
}
