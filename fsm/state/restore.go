package state

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
)

// Restore reads what Snapshot.Write wrote. Its caller vouches for the bytes with
// a checksum; Restore checks their form, not that every count adds up.
func Restore(in io.Reader) (*State, error) {
	s, err := restore(&frameReader{in: bufio.NewReader(in)})
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("read partition snapshot: %w", err)
	}
	return s, nil
}

func restore(frames *frameReader) (*State, error) {
	version, err := frames.in.ReadByte()
	if err != nil {
		return nil, err
	}
	header := codec.NewReader([]byte{version})
	if frames.version = header.ReadVersion(); header.Err() != nil {
		return nil, header.Err()
	}
	head, err := frames.next()
	if err != nil {
		return nil, err
	}
	s := New()
	s.entryVersion = frames.version
	headReader{Reader: head, s: s}.state()
	if err := head.Finish(); err != nil {
		return nil, err
	}
	for _, q := range sorted(s.queues) {
		if err := frames.items(func(r *codec.Reader) { s.makeReady(q, readRecord(r)) }); err != nil {
			return nil, err
		}
	}
	err = frames.items(func(r *codec.Reader) {
		if m := readScheduled(r); s.queues[m.queue] == nil {
			r.Fail("a delayed message has no queue")
		} else {
			s.postpone(s.queues[m.queue], m.record, m.due)
		}
	})
	if err != nil {
		return nil, err
	}
	for id, q := range s.queues {
		if q.deleted && q.waiting() > 0 {
			s.clearing.insert(id)
		}
	}
	for _, box := range sortedBy(s.outboxes, compareRoutes) {
		err := frames.items(func(r *codec.Reader) {
			if d := readLetter(r); d.Record.flags&flagChunked != 0 && s.chunked[d.Record.Body] == nil {
				r.Fail("a letter lacks its parts")
			} else {
				s.file(box, d)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, p := range sortedBy(s.policies, compareDestinations) {
		err := frames.items(func(r *codec.Reader) { p.keys.add(remembered{digest: readDigest(r), at: r.Int()}) })
		if err != nil {
			return nil, err
		}
	}
	if frames.version == format.V1 {
		return s, nil
	}
	last, err := frames.next()
	if err != nil {
		return nil, err
	}
	codec.ReadSections(last, sections, s)
	return s, last.Finish()
}

type frameReader struct {
	version format.Version
	in      *bufio.Reader
	buffer  bytes.Buffer
}

// next returns a reader that is valid until the next call. Memory grows only as bytes arrive.
func (f *frameReader) next() (*codec.Reader, error) {
	size, err := binary.ReadUvarint(f.in)
	if err != nil {
		return nil, err
	}
	f.buffer.Reset()
	if _, err := io.CopyN(&f.buffer, f.in, int64(min(size, math.MaxInt64))); err != nil {
		return nil, err
	}
	r := codec.NewReader(f.buffer.Bytes())
	r.SetVersion(f.version)
	return r, nil
}

func (f *frameReader) items(readOne func(*codec.Reader)) error {
	for {
		r, err := f.next()
		if err != nil || r.Len() == 0 {
			return err
		}
		for r.Len() > 0 {
			readOne(r)
		}
		if err := r.Err(); err != nil {
			return err
		}
	}
}

func readRef(r *codec.Reader) Ref {
	return Ref{Index: r.Uint(), Offset: r.Uint32(), Length: r.Uint32()}
}

func readRecord(r *codec.Reader) Record {
	lane, serial := int(r.Byte()), r.Uint()
	if lane >= Priorities || serial >= 1<<laneShift {
		r.Fail("bad place")
	}
	return Record{
		SortKey: LevelStart(lane) + SortKey(serial), Body: readRef(r), Fingerprint: r.Word(), Expires: r.Int(),
		Group: r.Uint32(), Deliveries: uint16(r.Uint()), Failures: r.Byte(), flags: r.Byte(),
	}
}

func readScheduled(r *codec.Reader) scheduled {
	return scheduled{due: r.Int(), queue: QueueID(r.Uint()), record: readRecord(r)}
}

func readLetter(r *codec.Reader) OutboxEntry {
	d := OutboxEntry{Position: r.Uint(), Reason: Disposition(r.Byte()), At: r.Int(), Origin: readAddress(r), Record: readRecord(r)}
	if r.Version() >= format.V2 {
		d.Job, d.Due = JobID(r.Uint()), r.Int()
	}
	return d
}

func readDigest(r *codec.Reader) digest { return digest{high: r.Word(), low: r.Word()} }

func readStagedKey(r *codec.Reader) stagedKey {
	k := stagedKey{destination: readDestination(r), keys: sendKeys{configured: readDigest(r)}, first: int(r.Uint32()), copies: int(r.Uint32())}
	if r.Version() >= format.V2 {
		k.keys.given = readDigest(r)
	}
	return k
}
