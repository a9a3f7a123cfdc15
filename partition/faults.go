//go:build faults

package partition

import (
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// Shrink makes a few kilobytes of log enough for a snapshot, and for a follower to need one. Call it before
// Open.
func Shrink() { defaultSnapshotBytes, defaultTrailingBytes = 96<<10, 32<<10 }

// Unfinished answers consensus.Replicas. Every run ends with that call, so this also audits the last entries.
func (m *machine) Unfinished() int {
	m.mu.Lock()
	m.auditor.check(m, "for a report")
	m.mu.Unlock()
	return Queries{m}.Stats().Unfinished
}

// These bounds keep audits from changing the timing of a run.
const (
	// auditRest is how many times its own duration passes after an audit before the next, up to maxAuditRest.
	auditRest    = 30
	maxAuditRest = time.Second
	// maxAudited is the number of messages above which a state is audited only after a restore and for a report.
	maxAudited = 20_000
)

// auditor checks a replica's invariants, after nearly every entry while the state is small. A broken one ends the
// process, which the fault suite reports with the reason. Its methods need the machine's mutex.
type auditor struct {
	next  time.Time
	sound uint64 // the last entry after which the state passed
}

func (a *auditor) afterEntry(m *machine, index uint64) {
	began := time.Now()
	if began.Before(a.next) {
		return
	}
	if messages, _ := m.state.Usage(); messages <= maxAudited {
		a.check(m, fmt.Sprintf("after entry %d (it last passed after entry %d)", index, a.sound))
		a.sound = index
	}
	a.next = began.Add(min(auditRest*time.Since(began), maxAuditRest))
}

func (*auditor) check(m *machine, when string) {
	if err := state.Audit(m.state); err != nil {
		panic(fmt.Sprintf("audit of partition %d %s: %v", m.config.ID, when, err))
	}
}
