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
	s, frames := New(), &frameReader{in: bufio.NewReader(in)}
	frames.readVersion()
	s.env.version = frames.version
	frames.one(func(r *codec.Reader) {
		(&headCoder{Coder: &codec.Coder{In: r}, s: s}).state()
		indexTransactions(s, r)
	})
	restoreLists(s, frames)
	if frames.version >= format.V2 {
		frames.one(func(r *codec.Reader) { r.Fields(codec.Sections(sections, s)) })
		restoreSettlements(s, frames)
	}
	if errors.Is(frames.err, io.EOF) {
		frames.err = io.ErrUnexpectedEOF
	}
	if frames.err != nil {
		return nil, fmt.Errorf("read partition snapshot: %w", frames.err)
	}
	return s, nil
}

func restoreLists(s *State, frames *frameReader) {
	for _, q := range sorted(s.Queues.byID) {
		frames.list(func(r *codec.Reader) { s.store.makeReady(q, readRecord(r)) })
	}
	frames.list(func(r *codec.Reader) {
		if m := readQueuedRecord(r); s.Queues.byID[m.queue] == nil {
			r.Fail("a delayed message has no queue")
		} else {
			s.store.postpone(s.Queues.byID[m.queue], m.record, m.due)
		}
	})
	for id, q := range s.Queues.byID {
		if q.deleted && q.waiting() > 0 {
			s.store.clearing.Insert(id)
		}
	}
	for _, box := range sortedBy(s.Outboxes.byRoute, compareRoutes) {
		frames.list(func(r *codec.Reader) {
			if d := readOutboxEntry(r); d.Record.flags&flagChunked != 0 && s.Bodies.chunked[d.Record.Body] == nil {
				r.Fail("an outbox entry lacks its parts")
			} else {
				s.Outboxes.insert(box, d)
			}
		})
	}
	for d, p := range sortedBy(s.Policies.byDestination, message.Destination.Compare) {
		if frames.list(func(r *codec.Reader) { p.keys.Add(dedup.ReadEntry(r)) }); p.keys.Len() > 0 {
			s.Policies.keyed[d] = struct{}{}
		}
	}
}

func restoreSettlements(s *State, frames *frameReader) {
	for id := range s.store.settling.All() {
		q := s.Queues.byID[id]
		for _, st := range q.settlements {
			frames.list(func(r *codec.Reader) {
				st.acks = append(st.acks, queuedRecord{record: readRecord(r)})
				q.track(st.acks[len(st.acks)-1].record, ConsumerKey{}, 0)
			})
			if st.len() == 0 && frames.err == nil {
				frames.err = fmt.Errorf("%w: a settlement has no records", codec.ErrMalformed)
			}
		}
	}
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
			s.Transactions.enlisted[b.Tx] = true
		}
	}
}

// frameReader reads a snapshot's frames. After its first error it does nothing.
type frameReader struct {
	in      *bufio.Reader
	version format.Version
	buffer  bytes.Buffer
	err     error
}

func (f *frameReader) readVersion() {
	var version byte
	if version, f.err = f.in.ReadByte(); f.err == nil {
		r := codec.NewReader([]byte{version})
		f.version, f.err = r.ReadVersion(), r.Err()
	}
}

// one passes the next frame to read, which must use it up. Memory grows only as bytes arrive.
func (f *frameReader) one(read func(*codec.Reader)) {
	var size uint64
	if f.buffer.Reset(); f.err == nil {
		size, f.err = binary.ReadUvarint(f.in)
	}
	if f.err == nil {
		_, f.err = io.CopyN(&f.buffer, f.in, int64(min(size, math.MaxInt64)))
	}
	if f.err == nil {
		r := codec.NewReader(f.buffer.Bytes())
		r.SetVersion(f.version)
		read(r)
		f.err = r.Finish()
	}
}

// list calls readOne for each item up to an empty frame.
func (f *frameReader) list(readOne func(*codec.Reader)) {
	for more := true; more && f.err == nil; more = f.buffer.Len() > 0 {
		f.one(func(r *codec.Reader) {
			for r.Len() > 0 {
				readOne(r)
			}
		})
	}
}
