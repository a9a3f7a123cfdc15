package storage

import "errors"

// packWriter writes body records, in index order, into packs of about a segment's size, so that they can be freed one
// by one as a backlog drains. Its owner must call discard in the end.
type packWriter struct {
	store *store
	files []*dataFile
	out   *fileWriter // of the last file, until it is sealed
}

// add stores the payload of a body frame. index must be above that of the last call.
func (w *packWriter) add(index uint64, payload []byte) error {
	if w.out == nil {
		if err := w.start(index); err != nil {
			return err
		}
	}
	f := w.files[len(w.files)-1]
	f.indexes, f.offsets = append(f.indexes, index), append(f.offsets, uint32(w.out.size()))
	head := beginFrame(nil, frameBody)
	finishFrame(head, f.salt, payload)
	if err := w.out.write(head); err != nil {
		return err
	}
	if err := w.out.write(payload); err != nil || w.out.size() < w.store.SegmentBytes {
		return err
	}
	return w.seal()
}

func (w *packWriter) start(first uint64) (err error) {
	f := w.store.newFile(kindPack, firstVersion, first)
	if f.file, err = w.store.FS.Create(f.path); err != nil {
		return err
	}
	w.files, w.out = append(w.files, f), &fileWriter{file: f.file, buffer: f.append(nil)}
	return nil
}

// seal finishes and syncs the open pack, if any. The caller syncs the directory.
func (w *packWriter) seal() error {
	out := w.out
	if out == nil {
		return nil
	}
	w.out = nil
	f := w.files[len(w.files)-1]
	f.extend(nil, out.size())
	if err := out.write(f.indexFrame()); err != nil {
		return err
	}
	return out.sync()
}

// commit makes the packs durable and adds them to the manifest, together with the changes of edit.
func (w *packWriter) commit(edit func(*view)) error {
	err := errors.Join(w.seal(), w.store.FS.SyncDir(w.store.dir))
	if err == nil {
		err = w.store.commit(func(v *view) {
			edit(v)
			v.packs = append(v.packs, w.files...)
		})
	}
	if err == nil {
		w.files = nil
	}
	return err
}

// discard drops packs that were not committed.
func (w *packWriter) discard() {
	for _, f := range w.files {
		closeQuietly(f.file)
		if w.store.err() == nil { // otherwise a manifest may name the file
			w.store.remove(f.path)
		}
	}
}
