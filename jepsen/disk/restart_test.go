package disk

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/storage/vfs"
)

// meteredFS counts the bytes that are read from segments.
type meteredFS struct {
	vfs.FS
	read *atomic.Int64
}

func (fs meteredFS) Open(path string) (vfs.File, error) {
	f, err := fs.FS.Open(path)
	if err == nil && strings.HasSuffix(path, ".seg") {
		f = meteredFile{f, fs.read}
	}
	return f, err
}

type meteredFile struct {
	vfs.File
	read *atomic.Int64
}

func (f meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.read.Add(int64(n))
	return n, err
}

func TestRestartAfterAPowerCutDoesNotReadTheBacklogsBodies(t *testing.T) {
	t.Parallel()
	s := small()
	// Entries get summaries from the 1,024th message on.
	s.partition.SnapshotBytes, s.partition.TrailingBytes, s.storage.SegmentBytes = 256<<10, 256<<10, 64<<10
	var refuseSnapshots atomic.Bool
	r, h := newGroup(t, s), newHistory()
	for _, disk := range r.disks {
		disk.SetHook(func(op vfs.Op, path string) error {
			if op == vfs.OpCreate && strings.HasSuffix(path, ".snap") && refuseSnapshots.Load() {
				return errors.New("no more snapshots")
			}
			return nil
		})
	}
	c := h.connect(r)
	c.sendAll(kept, backlog/2)
	refuseSnapshots.Store(true) // or a pause in the test could leave nothing to replay
	c.sendAll(kept, backlog)
	c.session.Close()
	for _, name := range names {
		r.awaitCaughtUp(name)
	}
	images := r.cutPower(nil, names...)
	r.stop(names...)

	var read atomic.Int64
	r.disks, r.wrap = images, func(fs vfs.FS) vfs.FS { return meteredFS{fs, &read} }
	harness.Check(t, r.start(nil, names...))
	for _, name := range names {
		r.awaitCaughtUp(name)
	}
	if got := read.Load() / int64(len(names)); got > backlogBytes/3 {
		t.Errorf("a replica read %d bytes of segments, with %d bytes of bodies after its snapshot", got, backlogBytes)
	}
	r.auditEach(h)
}

func TestGrowingBacklogTakesASnapshotOnlyAsItDoubles(t *testing.T) {
	t.Parallel()
	r, h := newGroup(t, small()), newHistory()
	c := h.connect(r)
	c.sendAll(kept, backlog/4)
	var snapshots atomic.Int32
	r.disks[r.leader()].SetHook(func(op vfs.Op, path string) error {
		if op == vfs.OpCreate && strings.HasSuffix(path, ".snap") {
			snapshots.Add(1)
		}
		return nil
	})
	c.sendAll(kept, backlog)
	// Five times the messages take two or three. By the growth of the log alone they would take more than twenty.
	if got := snapshots.Load(); got < 1 || got > 8 {
		t.Errorf("%d snapshots were taken", got)
	}
}
