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

// received records the progress of a catch-up: the replica has every body, in entries up to upTo, that is live in the
// snapshot at the given index or in any later one.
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
	return packs.commit(func(v *view) {
		v.received = received{upTo: packs.files[len(packs.files)-1].lastStored(), snapshot: snapshot}
	})
}

// WriteBodies writes the snapshot's bodies that lie in entries after the given one.
func (r *snapshotReader) WriteBodies(w io.Writer, after uint64) error {
	out := bufio.NewWriterSize(w, chunkSize)
	_, _ = out.Write(header{kind: kindStream}.append(nil)) // its first error is returned again
	if _, err := io.Copy(out, r.bodies(after)); err != nil {
		return r.store.noteDamage(err)
	}
	return out.Flush()
}

// WithoutBodies returns the snapshot for a replica that has its bodies.
func (r *snapshotReader) WithoutBodies() (stream io.Reader, size int64) {
	return r.snapshot.stream(r.file), r.snapshot.fileSize - r.snapshot.streamStart
}
