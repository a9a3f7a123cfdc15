package storage

import "errors"

// load returns a record through the cache.
func (s *store) load(f *dataFile, index uint64) (*record, error) {
	if r := s.cache.get(f.id, index); r != nil {
		return r, nil
	}
	r, err := f.read(index)
	if err != nil {
		return nil, err
	}
	return s.cache.put(f.id, r), nil
}

type recordLoader func(f *dataFile, index uint64) (*record, error)

// body finds ref in v and says which file holds it.
func (v *view) body(ref Ref, load recordLoader) ([]byte, *dataFile, error) {
	for f := range v.holders(ref.Index) {
		r, err := load(f, ref.Index)
		if err != nil {
			return nil, nil, err
		}
		if p, ok := r.slice(ref); ok {
			return p, f, nil
		}
	}
	return nil, nil, ref.gone()
}

// readBody takes no lock, so a file may be freed or reused under it. That shows
// as an error in a view that is no longer current, and the read starts over.
func (s *store) readBody(ref Ref, load recordLoader) ([]byte, error) {
	if ref.Length == 0 {
		return nil, nil
	}
	for {
		v := s.view.Load()
		p, _, err := v.body(ref, load)
		if err == nil || s.view.Load() == v {
			return p, s.readError(err)
		}
	}
}

func (s *store) readError(err error) error {
	if err != nil && errors.Is(s.err(), ErrClosed) {
		return ErrClosed
	}
	return err
}

// bulkLoader reads entries in order. It bypasses the cache, which a long scan would empty.
type bulkLoader struct {
	index   uint64
	records map[*dataFile]*record
}

func (b *bulkLoader) load(f *dataFile, index uint64) (*record, error) {
	if b.records == nil {
		b.records = map[*dataFile]*record{}
	}
	if index != b.index {
		b.index = index
		clear(b.records)
	}
	if b.records[f] == nil {
		r, err := f.read(index)
		if err != nil {
			return nil, err
		}
		b.records[f] = &r
	}
	return b.records[f], nil
}

// appendBody appends the payload of a body frame for e.
func (s *store) appendBody(dst []byte, e *liveEntry, loader *bulkLoader) ([]byte, error) {
	dst = e.append(dst)
	for _, sp := range e.spans {
		p, err := s.readBody(e.ref(sp), loader.load)
		if err != nil {
			return nil, err
		}
		dst = append(dst, p...)
	}
	return dst, nil
}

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
