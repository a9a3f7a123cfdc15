package storage

import (
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
)

// A snapshot stream is a header, then frames:
//
//	refs* state* state-end
//
// state-end holds a checksum of the checksums before it, so that no frame can go missing.
const (
	streamName = "snapshot stream"
	chunkSize  = 64 << 10
)

// WriteSnapshot writes a state machine's snapshot: the refs that it needs, and
// whatever state writes. live may be unsorted and may repeat.
func WriteSnapshot(sink io.Writer, live []Ref, state func(io.Writer) error) error {
	return WriteSnapshotSeq(sink, slices.Values(live), state)
}

// WriteSnapshotSeq is WriteSnapshot for refs that are too many to copy. It needs about 5 bytes of memory for each.
func WriteSnapshotSeq(sink io.Writer, live iter.Seq[Ref], state func(io.Writer) error) error {
	sorted, err := sortRefs(live)
	if err != nil {
		return err
	}
	w := &streamWriter{sink: sink, frame: beginFrame(nil, frameRefs)}
	_, w.err = sink.Write(header{kind: kindStream}.append(nil))
	for encoded := range sorted {
		if w.frame = append(w.frame, encoded...); len(w.frame) >= chunkSize {
			w.flush(frameRefs)
		}
	}
	w.flush(frameState)
	if w.err != nil {
		return w.err
	}
	if err := state(w); err != nil {
		return err
	}
	w.flush(frameStateEnd)
	w.frame = le.AppendUint32(w.frame, w.chain)
	w.flush(frameStateEnd)
	return w.err
}

type streamWriter struct {
	sink  io.Writer
	frame []byte
	chain uint32
	err   error
}

// flush sends the open frame, unless it is empty, and opens another.
func (w *streamWriter) flush(next frameKind) {
	if w.err == nil && len(w.frame) > frameHeaderSize {
		finishFrame(w.frame, 0, nil)
		w.chain = checksum(w.chain, w.frame[:4])
		_, w.err = w.sink.Write(w.frame)
	}
	w.frame = beginFrame(w.frame[:0], next)
}

func (w *streamWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && w.err == nil {
		n := min(len(p)-written, chunkSize-len(w.frame))
		w.frame = append(w.frame, p[written:written+n]...)
		written += n
		if len(w.frame) == chunkSize {
			w.flush(frameState)
		}
	}
	return written, w.err
}

// SnapshotState returns the state that WriteSnapshot wrote into r. Every byte is
// verified before it is returned, and a stream that was cut short ends in
// ErrCorrupt, not io.EOF. Nothing that follows the state is read.
func SnapshotState(r io.Reader) (io.Reader, error) {
	frames, err := openStream(r, streamName, 0)
	if err != nil {
		return nil, err
	}
	state := &stateReader{frames: frames}
	if state.advance(); state.err != nil && !errors.Is(state.err, io.EOF) {
		return nil, state.err
	}
	return state, nil
}

// openStream reads the header of a stream that starts at the given offset of path.
func openStream(r io.Reader, path string, offset int64) (*frameReader, error) {
	frames := &frameReader{source: r, path: path, offset: offset}
	if err := frames.fill(headerSize); err != nil {
		return nil, err
	}
	frames.offset += headerSize
	_, err := parseHeader(path, frames.buffer, kindStream)
	return frames, err
}

// stateReader reads the payloads of a stream's state frames.
type stateReader struct {
	frames *frameReader
	chain  uint32
	unread []byte
	err    error
}

// advance reads frames until there is something to return.
func (r *stateReader) advance() {
	for len(r.unread) == 0 && r.err == nil {
		offset := r.frames.offset
		var f frame
		switch f, r.err = r.frames.next(); {
		case r.err != nil:
			return
		case f.kind() == frameState:
			r.unread = f.payload()
		case endsState(f, r.chain):
			r.err = io.EOF
		case f.kind() != frameRefs:
			r.err = corrupt(streamName, offset, "a record is missing or misplaced")
		}
		r.chain = checksum(r.chain, f[:4])
	}
}

func (r *stateReader) Read(p []byte) (int, error) {
	if r.advance(); len(r.unread) == 0 {
		return 0, r.err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func endsState(f frame, chain uint32) bool {
	return f.kind() == frameStateEnd && len(f.payload()) == 4 && le.Uint32(f.payload()) == chain
}

// streamChecker follows a stream's frames and verifies that they fit together.
type streamChecker struct {
	snapshotIndex uint64
	last          frameKind
	chain         uint32
	entry         liveEntry
	entries       []uint64 // the indexes that the refs name
}

func (c *streamChecker) accept(f frame) bool {
	previous, chain := c.last, c.chain
	c.last, c.chain = f.kind(), checksum(chain, f[:4])
	switch {
	case previous == frameStateEnd:
		return false
	case f.kind() == frameRefs:
		return previous != frameState && c.acceptRefs(f.payload())
	}
	return f.kind() == frameState || endsState(f, chain)
}

func (c *streamChecker) acceptRefs(payload []byte) bool {
	for d := codec.NewReader(payload); d.Len() > 0; {
		previous := c.entry.index
		c.entry.decode(d)
		if d.Err() != nil || c.entry.index <= previous || c.entry.index > c.snapshotIndex {
			return false
		}
		c.entries = append(c.entries, c.entry.index)
	}
	return true
}
