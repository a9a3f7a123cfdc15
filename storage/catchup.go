package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A replica that is too far behind gets a snapshot in two steps: the bodies that
// it lacks, in index order, and then the snapshot as it is on disk. Bodies are
// kept as they arrive, so a catch-up that is cut short goes on where it stopped,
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
	defer packs.discard()
	for previous := uint64(0); ; {
		f, err := frames.next()
		if err != nil || f.kind() == frameBodiesEnd {
			return errors.Join(err, st.keepBodies(&packs, index))
		}
		entry, ok := parseBody(f.payload())
		if !ok || f.kind() != frameBody || entry.index <= previous || entry.index > index {
			return corrupt(bodiesName, frames.offset, "a record is malformed, misplaced or beyond the snapshot's index")
		}
		previous = entry.index
		if err = packs.add(entry.index, f.payload()); err == nil && packs.out == nil {
			err = st.keepBodies(&packs, index)
		}
		if err != nil {
			return err
		}
	}
}

// StoreBodies is ReceiveBodies for bodies that come from outside a store, as in a restore. WriteSnapshot
// must have accepted live. StoreBodies sorts it in place, and calls read for each ref.
func (r *Replica) StoreBodies(index uint64, live []Ref, read func(Ref) ([]byte, error)) error {
	live = slices.DeleteFunc(live, func(ref Ref) bool { return ref.Length == 0 })
	slices.SortFunc(live, compareRefs)
	packs := packWriter{store: r.store}
	defer packs.discard()
	var payload []byte
	unread := live
	for e := range groupRefs(live) {
		payload = e.append(payload[:0])
		start := len(payload)
		payload = append(payload, make([]byte, e.liveBytes())...)
		for ; len(unread) > 0 && unread[0].Index <= e.index; unread = unread[1:] {
			ref := unread[0]
			body, err := read(ref)
			if err != nil {
				return err
			}
			if len(body) != int(ref.Length) {
				return fmt.Errorf("got %d bytes for ref %+v", len(body), ref)
			}
			at, _ := e.locate(ref)
			copy(payload[start+int(at):], body)
		}
		if err := packs.add(e.index, payload); err != nil {
			return err
		}
	}
	return r.store.keepBodies(&packs, index)
}

// keepBodies commits the packs written so far.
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
	var (
		out    = bufio.NewWriterSize(w, chunkSize) // it returns its first error again
		loader bulkLoader
		frame  []byte
	)
	_, _ = out.Write(header{kind: kindStream}.append(nil))
	for e, err := range r.snapshot.refs(r.file) {
		if err != nil {
			return r.store.noteDamage(err)
		} else if e.index <= after {
			continue
		}
		if frame, err = r.store.appendBody(beginFrame(frame[:0], frameBody), &e.liveEntry, &loader); err != nil {
			return r.store.noteDamage(err)
		}
		finishFrame(frame, 0, nil)
		if _, err := out.Write(frame); err != nil {
			return err
		}
	}
	_, _ = out.Write(appendFrame(nil, frameBodiesEnd, nil))
	return out.Flush()
}
