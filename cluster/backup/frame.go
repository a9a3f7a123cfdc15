package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// A frame is a kind byte, a length, the payload, and a checksum of those three.
const (
	frameHeadSize = 5
	checksumSize  = 4
	maxPayload    = 256 << 10
)

type frameKind byte

// The kinds in a backup. A section is data frames up to an end frame.
const (
	frameData    frameKind = 'D'
	frameEnd     frameKind = 'E'
	frameFailure frameKind = 'F' // why the writer gave up; nothing follows
	frameSeal    frameKind = 'Z'
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrTruncated refuses a backup that ends before its seal.
	ErrTruncated = errors.New("the backup is cut short")
	// ErrDamaged refuses one whose checksums or structure are wrong.
	ErrDamaged = errors.New("the backup is damaged")
)

type frameWriter struct {
	out   io.Writer
	frame []byte
}

func (w *frameWriter) write(kind frameKind, payload []byte) error {
	w.frame = append(le.AppendUint32(append(w.frame[:0], byte(kind)), uint32(len(payload))), payload...)
	w.frame = le.AppendUint32(w.frame, crc32.Checksum(w.frame, castagnoli))
	_, err := w.out.Write(w.frame)
	return err
}

// fail tells the reader why nothing follows, if it still listens.
func (w *frameWriter) fail(cause error) {
	reason := cause.Error()
	_ = w.write(frameFailure, []byte(reason[:min(len(reason), maxPayload)]))
}

// section writes what fill does as one section.
func (w *frameWriter) section(fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(dataWriter{w}, maxPayload)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return w.write(frameEnd, nil)
}

func (w *frameWriter) sectionOf(data []byte) error {
	return w.section(func(out io.Writer) error {
		_, err := out.Write(data)
		return err
	})
}

type dataWriter struct{ frames *frameWriter }

func (w dataWriter) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, maxPayload) {
		if err := w.frames.write(frameData, piece); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}

type frameReader struct {
	in     io.Reader
	offset int64 // of the next byte
	start  int64 // of the last frame
	frame  []byte
}

func (r *frameReader) damaged(format string, args ...any) error {
	return fmt.Errorf("%w near byte %d: %s", ErrDamaged, r.start, fmt.Sprintf(format, args...))
}

// fill reads n more bytes of the frame.
func (r *frameReader) fill(n int) error {
	have := len(r.frame)
	r.frame = append(r.frame, make([]byte, n)...)
	got, err := io.ReadFull(r.in, r.frame[have:])
	r.frame, r.offset = r.frame[:have+got], r.offset+int64(got)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it ends after %d bytes", ErrTruncated, r.offset)
	}
	return err
}

// next returns a verified frame, whose payload is valid until the next call.
func (r *frameReader) next() (frameKind, []byte, error) {
	r.frame, r.start = r.frame[:0], r.offset
	if err := r.fill(frameHeadSize); err != nil {
		return 0, nil, err
	}
	size := le.Uint32(r.frame[1:])
	if size > maxPayload {
		return 0, nil, r.damaged("impossible length")
	}
	if err := r.fill(int(size) + checksumSize); err != nil {
		return 0, nil, err
	}
	end := frameHeadSize + int(size)
	kind, payload := frameKind(r.frame[0]), r.frame[frameHeadSize:end]
	switch {
	case le.Uint32(r.frame[end:]) != crc32.Checksum(r.frame[:end], castagnoli):
		return 0, nil, r.damaged("checksum mismatch")
	case kind == frameFailure:
		return 0, nil, errors.New(string(payload))
	}
	return kind, payload, nil
}

// section reads one section's bytes. It keeps its first error, which is io.EOF at a proper end.
type section struct {
	frames *frameReader
	unread []byte
	err    error
}

func (r *frameReader) section() *section { return &section{frames: r} }

// more reports whether any bytes are left.
func (s *section) more() bool {
	for len(s.unread) == 0 && s.err == nil {
		switch kind, payload, err := s.frames.next(); {
		case err != nil:
			s.err = err
		case kind == frameData:
			s.unread = payload
		case kind == frameEnd && len(payload) == 0:
			s.err = io.EOF
		default:
			s.err = s.frames.damaged("a frame is missing or out of place")
		}
	}
	return len(s.unread) > 0
}

func (s *section) Read(p []byte) (int, error) {
	if !s.more() {
		return 0, s.err
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *section) ReadByte() (byte, error) {
	var b [1]byte
	_, err := s.Read(b[:])
	return b[0], err
}

// each passes on the rest of the section, a frame at a time.
func (s *section) each(visit func([]byte) error) error {
	for ; s.more(); s.unread = nil {
		if err := visit(s.unread); err != nil {
			return err
		}
	}
	return s.broken()
}

// skip checks and drops the rest of the section.
func (s *section) skip() error { return s.each(func([]byte) error { return nil }) }

// broken returns the stream's own error, if it has had one.
func (s *section) broken() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// explain returns the stream's error if it caused a decoder's, and otherwise the decoder's.
func (s *section) explain(what string, err error) error {
	if cause := s.broken(); cause != nil {
		return cause
	}
	return fmt.Errorf("%s cannot be read: %w", what, err)
}

// all returns a section that must not exceed limit.
func (s *section) all(limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(s, int64(limit)+1))
	if len(data) > limit {
		return nil, s.frames.damaged("a section exceeds %d bytes", limit)
	}
	return data, err
}
