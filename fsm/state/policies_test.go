package state

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/fsm/format"
)

func TestLapsedTombstones(t *testing.T) {
	for version, refuses := range map[format.Version]bool{format.V1: false, format.V2: true} {
		r, left, kept := newReplica(), queueNamed("left"), topicNamed("kept")
		e := NewVersionedEntry(version, 0, 0)
		e.Operate(1, &Configure{Destination: kept, Version: 2, Settings: set()})
		e.Operate(2, &Delete{Destination: left, Version: 7})
		for range tombstoneCleanups {
			e.Cleanup()
		}
		r.apply(t, e.Bytes())
		if r.restart(t); len(r.Policies.tombstones) != 0 || r.Queues.gone(left) != refuses || r.Queues.gone(kept) {
			t.Errorf("version %d: %d tombstones; left is gone: %v, and kept: %v", version, len(r.Policies.tombstones), r.Queues.gone(left), r.Queues.gone(kept))
		}
		if section := unhex(t, "32 01 07 00"); bytes.HasSuffix(written(t, r.Snapshot()), section) != refuses {
			t.Errorf("version %d: the snapshot is %x", version, written(t, r.Snapshot()))
		}
	}
}
