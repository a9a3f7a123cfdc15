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
		for range retiredSweeps {
			e.Cleanup()
		}
		r.apply(t, e.Bytes())
		if r.restart(t); len(r.retired) != 0 || r.gone(left) != refuses || r.gone(kept) {
			t.Errorf("version %d: %d tombstones; left is gone: %v, and kept: %v", version, len(r.retired), r.gone(left), r.gone(kept))
		}
		if section := unhex(t, "32 01 07 00"); bytes.HasSuffix(written(t, r.Snapshot()), section) != refuses {
			t.Errorf("version %d: the snapshot is %x", version, written(t, r.Snapshot()))
		}
	}
}
