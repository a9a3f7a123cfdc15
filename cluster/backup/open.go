package backup

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/storage"
)

// Open reads a backup up to its bodies, which Image.Unpack reads. It needs
// memory for every message's record, as a node does, and for no more than one body.
func Open(in io.Reader) (*Image, Contents, error) {
	r, err := newReader(in)
	if err != nil {
		return nil, Contents{}, err
	}
	im := &Image{bodies: &streamedBodies{reader: r}}
	return im, r.contents, im.load(r)
}

func (im *Image) load(r *reader) error {
	data, err := r.section().all(maxMetadataSize)
	if err != nil {
		return err
	}
	if im.Metadata, err = meta.Restore(data); err != nil {
		return fmt.Errorf("the backup's metadata cannot be read: %w", err)
	}
	if n := im.Metadata.PartitionCount(); n == 0 || n != len(r.contents.Partitions) {
		return r.damaged("its metadata and its contents list different partitions")
	}
	for i, part := range r.contents.Partitions {
		s := r.section()
		restored, err := state.Restore(s)
		if err == nil && (s.more() || s.broken() != nil) {
			err = errors.New("something follows its end")
		}
		if err != nil {
			return s.explain(fmt.Sprintf("partition %d of the backup", i+1), err)
		}
		im.Partitions = append(im.Partitions, Copy{State: restored, Index: part.Index})
	}
	return im.reopen()
}

// Check does all that a restore does, but stores nothing.
func Check(ctx context.Context, in io.Reader, progress Progress) (Contents, error) {
	im, contents, err := Open(in)
	if err != nil {
		return Contents{}, err
	}
	discard := func(_ uint32, _ uint64, persist Persist) error { return persist(io.Discard, nil) }
	return contents, im.Unpack(ctx, discard, progress)
}

// streamedBodies reads the sections of bodies. They also hold some that the
// reopened states no longer need, such as those of temporary queues.
type streamedBodies struct {
	reader    *reader
	partition uint32 // whose section is open
	section   *section
	body      []byte
}

// skipTo opens a partition's section.
func (b *streamedBodies) skipTo(partition uint32) error {
	for ; b.partition < partition; b.partition++ {
		if b.section != nil {
			if err := b.section.skip(); err != nil {
				return err
			}
		}
		b.section = b.reader.section()
	}
	return nil
}

func (b *streamedBodies) read(partition uint32, want storage.Ref) ([]byte, error) {
	if err := b.skipTo(partition); err != nil {
		return nil, err
	}
	for {
		ref, err := b.next()
		if err != nil {
			return nil, b.section.explain(fmt.Sprintf("the message at entry %d of partition %d", want.Index, partition), err)
		}
		if ref == want {
			return b.body, nil
		}
	}
}

func (b *streamedBodies) next() (storage.Ref, error) {
	if !b.section.more() {
		return storage.Ref{}, errors.New("the backup lacks it")
	}
	var fields [3]uint64
	for i := range fields {
		var err error
		if fields[i], err = binary.ReadUvarint(b.section); err != nil {
			return storage.Ref{}, err
		}
	}
	index, offset, length := fields[0], fields[1], fields[2]
	if offset > storage.MaxEntrySize || length > storage.MaxEntrySize {
		return storage.Ref{}, errors.New("a body has an impossible size")
	}
	b.body = slices.Grow(b.body[:0], int(length))[:length]
	_, err := io.ReadFull(b.section, b.body)
	return storage.Ref{Index: index, Offset: uint32(offset), Length: uint32(length)}, err
}

func (b *streamedBodies) finish() error {
	if err := b.skipTo(uint32(len(b.reader.contents.Partitions)) + 1); err != nil {
		return err
	}
	return b.reader.finish()
}
