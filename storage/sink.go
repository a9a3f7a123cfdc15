package storage

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
)

// Create starts a snapshot. Its bodies must be in the store already.
//
// The sink's Close makes it durable, and may be called again for the same result.
// A snapshot that is older than the newest fails there with ErrSuperseded,
// which keeps Raft from taking it for its latest.
func (s *Snapshots) Create(version raft.SnapshotVersion, index, term uint64,
	configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	st := s.store
	if err := st.upgrade(); err != nil {
		return nil, err
	}
	if version != 1 || index > maxIndex {
		return nil, fmt.Errorf("cannot store a Raft snapshot of version %d at index %d", version, index)
	}
	snap := &snapshot{id: st.newID(), meta: raft.SnapshotMeta{
		Version: version, Index: index, Term: term,
		Configuration: configuration.Clone(), ConfigurationIndex: configurationIndex,
	}}
	snap.path = st.path(kindSnapshot, snap.id)
	f, err := st.FS.Create(snap.path)
	if err != nil {
		return nil, err
	}
	head := appendFrame(header{kind: kindSnapshot, id: snap.id}.append(nil), frameMeta, codec.Append(nil, codeMeta(&snap.meta)))
	snap.streamStart = int64(len(head))
	return &snapshotSink{store: st, snapshot: snap, out: fileWriter{file: f, buffer: head}, checker: streamChecker{snapshotIndex: index}}, nil
}

var errSinkFinished = errors.New("snapshot is already closed or cancelled")

type snapshotSink struct {
	store    *store
	snapshot *snapshot
	out      fileWriter
	checker  streamChecker

	offset   int64  // in the stream, of pending
	pending  []byte // the header or frame being assembled
	err      error
	finished bool
}

func (k *snapshotSink) ID() string { return k.snapshot.name() }

func (k *snapshotSink) Write(p []byte) (written int, err error) {
	if k.finished {
		return 0, errSinkFinished
	}
	for written < len(p) && k.err == nil {
		n := int(min(int64(len(p)-written), k.missing()))
		k.pending = append(k.pending, p[written:written+n]...)
		written += n
		switch missing := k.missing(); {
		case missing > maxFrameSize:
			k.err = corrupt(streamName, k.offset, "impossible record length")
		case missing == 0:
			k.err = k.consume()
			k.offset, k.pending = k.offset+int64(len(k.pending)), k.pending[:0]
		}
	}
	return written, k.err
}

// missing returns how many more bytes pending is known to need.
func (k *snapshotSink) missing() int64 {
	have := int64(len(k.pending))
	switch {
	case k.offset == 0:
		return headerSize - have
	case have < frameHeaderSize:
		return frameHeaderSize - have
	}
	return frameSize(k.pending) - have
}

func (k *snapshotSink) consume() error {
	if k.offset == 0 {
		if _, err := parseHeader(streamName, k.pending, kindStream); err != nil {
			return err
		}
		return k.out.write(k.pending)
	}
	f, ok := parseFrame(k.pending, 0)
	switch {
	case !ok:
		return corrupt(streamName, k.offset, "checksum mismatch")
	case !k.checker.accept(f):
		return corrupt(streamName, k.offset, "a record is missing, misplaced or beyond the snapshot's index")
	}
	return k.out.write(f)
}

func (k *snapshotSink) Cancel() error {
	if !k.finished {
		k.finished, k.err = true, errSinkFinished
		k.discard()
	}
	return nil
}

func (k *snapshotSink) Close() error {
	if k.finished {
		return k.err
	}
	k.finished = true
	if k.err == nil {
		k.err = k.publish()
	}
	if k.err != nil {
		k.discard()
	}
	k.checker, k.pending = streamChecker{}, nil
	return k.err
}

func (k *snapshotSink) discard() {
	closeQuietly(k.out.file)
	if k.store.err() == nil { // otherwise a manifest may name the file
		k.store.remove(k.snapshot.path)
	}
}

func (k *snapshotSink) publish() error {
	if len(k.pending) > 0 || k.checker.last != frameStateEnd {
		return corrupt(streamName, k.offset, "the data ends early")
	}
	s, snap := k.store, k.snapshot
	if err := k.out.sync(); err != nil {
		return err
	}
	if err := errors.Join(k.out.file.Close(), s.FS.SyncDir(s.dir)); err != nil {
		return err
	}
	snap.finish(k.out.size())
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.err(), k.check(s.view.Load())); err != nil {
		return err
	}
	err := s.commitLocked(func(v *view) { v.snapshot = snap })
	if err == nil {
		s.snapshots = append(s.snapshots, snap)
		s.wakeReclaimer()
	}
	return err
}

// check refuses a snapshot if an install has brought a newer one meanwhile, or if entries that it lists are missing.
func (k *snapshotSink) check(v *view) error {
	if index := k.snapshot.meta.Index; index < v.snapshotIndex() {
		return fmt.Errorf("%w: %d is below %d", ErrSuperseded, index, v.snapshotIndex())
	}
	for _, index := range k.checker.entries {
		if !v.holds(index) {
			return fmt.Errorf("snapshot lists entry %d: %w", index, ErrBodyGone)
		}
	}
	return nil
}
