package storage

import (
	"bufio"
	"errors"
	"io"
)

// A replica that is too far behind gets a snapshot in two steps: the bodies that
// it lacks, in index order, and then the snapshot as it is on disk. Bodies are
// kept as they arrive, so a transfer that is cut short goes on where it stopped,
// also after a restart, from another sender, or for a later snapshot. That works
// because a later snapshot lists no body that an earlier one left out.

const bodiesName = "stream of bodies"

// received says that a replica has all bodies up to an entry that are live in a
// snapshot at the given index, and so in any later one.
type received struct{ upTo, snapshot uint64 }

// Holds returns the entry up to which the replica has every body of a snapshot
// at index. committed is the last entry that it is known to have applied.
func (s *Snapshots) Holds(index, committed uint64) uint64 {
	if r := s.store.view.Load().received; index >= r.snapshot {
		return max(committed, r.upTo)
	}
	return committed
}

// ReceiveBodies stores what WriteBodies wrote for a snapshot at index, starting
// after the entry that Holds gave. What arrived before an error is kept.
func (s *Snapshots) ReceiveBodies(index uint64, r io.Reader) error {
	st := s.store
	st.receiving.Lock()
	defer st.receiving.Unlock()
	frames, err := openStream(r, bodiesName, 0)
	if err != nil {
		return err
	}
	packs := packWriter{store: st}
	var entry liveEntry
	for {
		f, err := frames.next()
		if err != nil || f.kind() == frameBodiesEnd {
			return errors.Join(err, st.keepBodies(&packs, index))
		}
		previous, d := entry.index, decoder{rest: f.payload()}
		entry.decode(&d)
		if f.kind() != frameBody || d.failed || len(d.rest) != int(entry.liveBytes()) || entry.index <= previous || entry.index > index {
			packs.discard()
			return corrupt(bodiesName, frames.offset, "a record is malformed, misplaced or beyond the snapshot's index")
		}
		if err = packs.add(entry.index, f.payload()); err == nil && packs.out == nil {
			err = st.keepBodies(&packs, index)
		}
		if err != nil {
			packs.discard()
			return err
		}
	}
}

// keepBodies commits the packs written so far, or else discards them.
func (s *store) keepBodies(packs *packWriter, snapshot uint64) error {
	if len(packs.files) == 0 {
		return nil
	}
	err := errors.Join(packs.seal(), s.fs.SyncDir(s.dir))
	if err == nil {
		err = s.commit(func(v *view) error {
			v.packs = append(v.packs, packs.files...)
			v.received = received{upTo: v.packs[len(v.packs)-1].lastStored(), snapshot: snapshot}
			return nil
		})
	}
	if err != nil {
		packs.discard()
	}
	packs.files = nil
	return err
}

// WriteBodies writes the snapshot's bodies that lie in entries after the given one.
func (r *snapshotReader) WriteBodies(w io.Writer, after uint64) error {
	refs, err := r.snapshot.refs(r.file)
	if err != nil {
		return r.store.noteDamage(err)
	}
	var (
		out    = bufio.NewWriterSize(w, chunkSize) // its first error sticks
		loader bulkLoader
		body   []byte
	)
	_, _ = out.Write(header{kind: kindStream}.append(nil))
	for refs.next() {
		if refs.entry.index <= after {
			continue
		}
		if body, err = r.store.appendBody(beginFrame(body[:0], frameBody), &refs.entry, &loader); err != nil {
			return r.store.noteDamage(err)
		}
		finishFrame(body, 0, nil)
		if _, err := out.Write(body); err != nil {
			return err
		}
	}
	if refs.err != nil {
		return r.store.noteDamage(refs.err)
	}
	_, _ = out.Write(appendFrame(nil, frameBodiesEnd, nil))
	return out.Flush()
}

// WithoutBodies returns the snapshot for a replica that has its bodies.
func (r *snapshotReader) WithoutBodies() (stream io.Reader, size int64) {
	return r.snapshot.stream(r.file), r.snapshot.fileSize - r.snapshot.streamStart
}
