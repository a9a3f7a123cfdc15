package storage

// BodyReader is Replica.ReadBody for a series of bodies, most of which are in the same entry as the one before. It
// keeps that entry in memory. So it is for one goroutine, for a short time, and for committed entries only, since an
// uncommitted one may be replaced.
type BodyReader struct {
	replica *Replica
	last    *record
}

// Bodies starts a series of reads.
func (r *Replica) Bodies() BodyReader { return BodyReader{replica: r} }

// ReadBody is as Replica.ReadBody.
func (b *BodyReader) ReadBody(ref Ref) ([]byte, error) {
	if b.last != nil && b.last.index == ref.Index {
		if body, ok := b.last.slice(ref); ok {
			return body, nil
		}
	}
	return b.replica.store.readBody(ref, func(f *dataFile, index uint64) (r *record, err error) {
		b.last, err = b.replica.load(f, index)
		return b.last, err
	})
}
