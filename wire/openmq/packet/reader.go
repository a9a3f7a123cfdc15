package packet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// A Reader's buffer starts small, and doubles while reads keep filling it.
	minBufferSize = 1 << 10
	maxBufferSize = 128 << 10
	// freeBufferSize is how far it grows without asking a Reader's Memory.
	freeBufferSize = 8 << 10
	// Without a Memory, a packet that is too large for the buffer gets at most this many times what has arrived of it.
	growthFactor = 8
)

// SizeError reports a packet, or a part of one, that exceeds its limit.
// It matches message.ErrTooLarge.
type SizeError struct {
	Part        string
	Size, Limit int
}

func (e *SizeError) Error() string {
	return fmt.Sprintf("%v: %s of %d bytes, and the limit is %d", message.ErrTooLarge, e.Part, e.Size, e.Limit)
}

func (e *SizeError) Unwrap() error { return message.ErrTooLarge }

// Memory is asked before a Reader allocates.
type Memory interface {
	// GrowBuffer reports whether the Reader may keep so many more bytes.
	GrowBuffer(size int) bool
	// Reserve waits for the memory of a packet that is too large for the buffer. to is empty unless it is known.
	Reserve(to message.Destination, size int) error
}

// Reader reads packets from a stream, which it buffers. It is not safe for
// concurrent use.
type Reader struct {
	// Limit is the size of the largest packet that Read accepts. It may change between calls.
	Limit int
	// Precheck, if set, is asked about each message that is too large for the buffer, before the message gets memory of its own.
	// It sees the fixed header and the variable items. If it refuses, Read returns a *PrecheckError and the next Read skips the rest.
	Precheck func(p *Packet, bodySize int) error

	// Memory may be nil.
	Memory Memory

	source     io.Reader
	buffer     []byte
	start, end int  // the unread part of buffer
	filled     bool // the last read filled the buffer
	skip       int  // what is left of an oversized packet
	itemsEnd   int  // where that packet's variable items end
	ownMemory  bool // the last packet is not in buffer
	names      nameCache
}

// NewReader returns a Reader that refuses packets of more than limit bytes.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: source, Limit: limit}
}

// PrecheckError reports a message that Reader.Precheck refused.
type PrecheckError struct{ Cause error }

func (e *PrecheckError) Error() string { return e.Cause.Error() }
func (e *PrecheckError) Unwrap() error { return e.Cause }

// Buffered returns how many bytes have arrived beyond the last packet read.
func (r *Reader) Buffered() int { return r.end - r.start }

// Read replaces p with the next packet. Its Body is valid only until the next
// Read (see KeepBody), and its Properties until p is read into again; strings
// may be kept.
//
// Read returns io.EOF if the stream ends between packets and io.ErrUnexpectedEOF
// if within one. After a *SizeError, p holds the fields of the fixed header, and
// the next Read skips the rest of that packet without storing it. After any
// other error the stream is of no further use.
func (r *Reader) Read(p *Packet) error {
	if err := r.skipOversized(); err != nil {
		return err
	}
	if err := r.fill(HeaderSize); err != nil {
		return err
	}
	l, err := p.decodeHeader(r.buffer[r.start:r.end])
	if err != nil {
		return err
	}
	r.skip, r.itemsEnd = l.size, l.properties // in case it is refused
	if l.size > r.Limit {
		return &SizeError{Part: "packet", Size: l.size, Limit: r.Limit}
	}
	if l.body > MaxHeadSize {
		return &SizeError{Part: "head", Size: l.body, Limit: MaxHeadSize}
	}
	if r.ownMemory = !r.fits(l.size); r.ownMemory {
		if err := r.admit(p, l); err != nil {
			return err
		}
	}
	r.skip = 0
	data, err := r.next(l.size)
	if err != nil {
		return err
	}
	if l.body < l.size {
		p.Body = data[l.body:l.size:l.size]
	}
	if err := p.decodeItems(data[HeaderSize:l.properties], &r.names); err != nil {
		return err
	}
	return p.decodeProperties(data[l.properties:l.body], &r.names)
}

// fits reports whether the buffer can hold so many bytes. With a Memory, it grows the buffer now if need be.
func (r *Reader) fits(size int) bool {
	if size <= max(len(r.buffer), freeBufferSize) || size > maxBufferSize || r.Memory == nil {
		return size <= maxBufferSize
	}
	return r.grow(1 << bits.Len(uint(size-1)))
}

// grow moves the unread bytes to a buffer of a size, if it may have one.
func (r *Reader) grow(size int) bool {
	if size > freeBufferSize && r.Memory != nil && !r.Memory.GrowBuffer(size-max(len(r.buffer), freeBufferSize)) {
		return false
	}
	unread := r.buffer[r.start:r.end]
	r.buffer = make([]byte, size)
	r.start, r.end = 0, copy(r.buffer, unread)
	return true
}

// admit does the checks and the waiting that come before a packet gets memory of its own.
func (r *Reader) admit(p *Packet, l layout) error {
	if r.Precheck == nil && r.Memory == nil {
		return nil
	}
	var to message.Destination
	if p.Type.IsMessage() && r.fits(r.itemsEnd) {
		head := *p
		if err := r.ReadItems(p); err != nil {
			return err
		}
		if r.Precheck != nil {
			if err := r.Precheck(p, l.size-l.body); err != nil {
				return &PrecheckError{err}
			}
		}
		to, *p = p.Message().Destination, head
	}
	if r.Memory == nil {
		return nil
	}
	// A header alone reserves nothing.
	if err := r.fill(freeBufferSize); err != nil {
		return err
	}
	return r.Memory.Reserve(to, l.size)
}

// ReadItems adds the variable items to p, straight after Read has found it too
// large. After an error the stream is of no further use.
func (r *Reader) ReadItems(p *Packet) error {
	if r.skip == 0 {
		return errors.New("the last packet was not too large")
	}
	if !r.fits(r.itemsEnd) {
		return &SizeError{Part: "variable items", Size: r.itemsEnd, Limit: len(r.buffer)}
	}
	if err := r.fill(r.itemsEnd); err != nil {
		return err
	}
	return p.decodeItems(r.buffer[r.start+HeaderSize:r.start+r.itemsEnd], &r.names)
}

// KeepBody returns the body of the packet just read as memory that the caller
// may keep. A large body is not copied.
func (r *Reader) KeepBody(p *Packet) []byte {
	if r.ownMemory {
		return p.Body
	}
	return bytes.Clone(p.Body)
}

func (r *Reader) next(size int) ([]byte, error) {
	if r.ownMemory {
		return r.nextLarge(size)
	}
	if err := r.fill(size); err != nil {
		return nil, err
	}
	r.start += size
	return r.buffer[r.start-size : r.start], nil
}

func (r *Reader) nextLarge(size int) ([]byte, error) {
	data := r.buffer[r.start:r.end]
	r.start, r.end = 0, 0
	for len(data) < size {
		// Each step is the whole size divided by a power of growthFactor, so the last copy is a small part of the packet.
		step := size
		for r.Memory == nil && step > max(len(data)*growthFactor, maxBufferSize) {
			step = (step + growthFactor - 1) / growthFactor
		}
		grown := make([]byte, step)
		if _, err := io.ReadFull(r.source, grown[copy(grown, data):]); err != nil {
			return nil, unexpectedEOF(err)
		}
		data = grown
	}
	return data, nil
}

// fill reads until the buffer holds n unread bytes.
func (r *Reader) fill(n int) error {
	for r.Buffered() < n {
		r.compactOrGrow()
		read, err := io.ReadAtLeast(r.source, r.buffer[r.end:], 1)
		r.end += read
		r.filled = r.end == len(r.buffer)
		if err != nil && r.Buffered() > 0 {
			return unexpectedEOF(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) compactOrGrow() {
	grow := r.buffer == nil || r.filled && len(r.buffer) < maxBufferSize
	if grow && r.grow(max(2*len(r.buffer), minBufferSize)) || r.start == 0 {
		return
	}
	r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
}

func (r *Reader) skipOversized() error {
	for r.skip > 0 {
		if err := r.fill(1); err != nil {
			return unexpectedEOF(err)
		}
		n := min(r.skip, r.Buffered())
		r.start += n
		r.skip -= n
	}
	return nil
}

func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
