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
	"github.com/quoratemq/quorate/fsm/dedup"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// Restore reads what Snapshot.Write wrote. The caller must verify the bytes with a checksum: Restore checks their form,
// but not that every count adds up.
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
	s.env.version = frames.version
	(&headCoder{s: s, in: head}).state()
	indexTransactions(s, head)
	if err := head.Finish(); err != nil {
		return nil, err
	}
	for _, q := range sorted(s.Queues.byID) {
		if err := frames.items(func(r *codec.Reader) { s.store.makeReady(q, readRecord(r)) }); err != nil {
			return nil, err
		}
	}
	err = frames.items(func(r *codec.Reader) {
		if m := readQueuedRecord(r); s.Queues.byID[m.queue] == nil {
			r.Fail("a delayed message has no queue")
		} else {
			s.store.postpone(s.Queues.byID[m.queue], m.record, m.due)
		}
	})
	if err != nil {
		return nil, err
	}
	for id, q := range s.Queues.byID {
		if q.deleted && q.waiting() > 0 {
			s.store.clearing.Insert(id)
		}
	}
	for _, box := range sortedBy(s.Outboxes.byRoute, compareRoutes) {
		err := frames.items(func(r *codec.Reader) {
			if d := readOutboxEntry(r); d.Record.flags&flagChunked != 0 && s.Bodies.chunked[d.Record.Body] == nil {
				r.Fail("an outbox entry lacks its parts")
			} else {
				s.Outboxes.insert(box, d)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, p := range sortedBy(s.Policies.byDestination, message.Destination.Compare) {
		err := frames.items(func(r *codec.Reader) { p.keys.Add(dedup.ReadEntry(r)) })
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

// indexTransactions reserves capacity for the transactions' sends, and indexes their XA branches and the returned
// messages that they have acknowledged.
func indexTransactions(s *State, head *codec.Reader) {
	for _, tx := range s.Clients.unfinishedTransactions() {
		for _, m := range tx.sends {
			if m.record.flags&flagChunked != 0 && s.Bodies.chunked[m.record.Body] == nil {
				head.Fail("a staged message lacks its parts")
			} else if q := s.Queues.byID[m.queue]; q != nil {
				s.store.reserve(q, m.record)
			}
		}
		for _, m := range tx.acks {
			if q := s.Queues.byID[m.queue]; q != nil {
				q.track(m.record, ConsumerKey{}, 0)
			}
		}
	}
	for _, g := range s.Transactions.xa {
		for _, b := range g.branches {
			s.Transactions.enlisted[b.Tx] = struct{}{}
		}
	}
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
