package frame

import (
	"encoding/binary"
	"io"
)

// firstBuffer is the size of the buffer that a Reader may have without asking.
const firstBuffer = 4 << 10

// Memory lets a Reader have more than its first buffer.
type Memory interface {
	// GrowBuffer reports whether the Reader may keep size more bytes.
	GrowBuffer(size int) bool
	// Borrow waits until it may have size bytes for one frame.
	Borrow(size int) error
}

// Reader reads frames from a stream.
type Reader struct {
	// MaxSize is the size of the largest frame that it accepts.
	MaxSize int

	in         io.Reader
	memory     Memory
	buffer     []byte
	start, end int // of the unread bytes in buffer
}

// NewReader returns a reader of frames of up to maxSize bytes.
func NewReader(in io.Reader, memory Memory, maxSize int) *Reader {
	return &Reader{MaxSize: maxSize, in: in, memory: memory, buffer: make([]byte, firstBuffer)}
}

// ReadHeader reads a protocol header.
func (r *Reader) ReadHeader() (string, error) {
	if err := r.fill(len(Header)); err != nil {
		return "", err
	}
	r.start += len(Header)
	return string(r.buffer[r.start-len(Header) : r.start]), nil
}

// HasFrame reports whether Read can return without waiting for the stream.
func (r *Reader) HasFrame() bool {
	unread := r.buffer[r.start:r.end]
	return len(unread) >= headerSize && int64(binary.BigEndian.Uint32(unread)) <= int64(len(unread))
}

// Read returns the next frame. Its Body is valid until the next call.
func (r *Reader) Read() (Frame, error) {
	if err := r.fill(headerSize); err != nil {
		return Frame{}, err
	}
	header := r.buffer[r.start:]
	size, offset := int64(binary.BigEndian.Uint32(header)), 4*int64(header[4])
	f := Frame{Type: Type(header[5]), Channel: binary.BigEndian.Uint16(header[6:])}
	switch {
	case size > int64(r.MaxSize):
		return f, Errorf(FramingError, "a frame has %d bytes, and the limit is %d", size, r.MaxSize)
	case offset < headerSize || offset > size:
		return f, Errorf(FramingError, "the body of a frame of %d bytes cannot begin at byte %d", size, offset)
	case f.Type > SASL:
		return f, Errorf(FramingError, "%d is not a type of frame", f.Type)
	}
	data, err := r.take(int(size))
	if err == nil {
		f.Body = data[offset:]
	}
	return f, err
}

func (r *Reader) take(size int) ([]byte, error) {
	if size <= len(r.buffer) || r.grow(size) {
		if err := r.fill(size); err != nil {
			return nil, err
		}
		r.start += size
		return r.buffer[r.start-size : r.start : r.start], nil
	}
	if err := r.fill(len(r.buffer)); err != nil { // a header alone takes no memory
		return nil, err
	}
	if err := r.memory.Borrow(size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n := copy(data, r.buffer[r.start:r.end])
	r.start, r.end = 0, 0
	_, err := io.ReadFull(r.in, data[n:])
	return data, err
}

// grow makes the buffer at least twice as large, and large enough for size bytes, if it may.
func (r *Reader) grow(size int) bool {
	larger := min(max(size, 2*len(r.buffer)), r.MaxSize)
	if larger <= len(r.buffer) || !r.memory.GrowBuffer(larger-len(r.buffer)) {
		return false
	}
	buffer := make([]byte, larger)
	r.buffer, r.start, r.end = buffer, 0, copy(buffer, r.buffer[r.start:r.end])
	return true
}

// fill reads until the buffer has so many unread bytes.
func (r *Reader) fill(size int) error {
	if r.end-r.start >= size {
		return nil
	}
	// A read that filled the buffer shows that the client sends faster than it is emptied.
	if r.end < len(r.buffer) || !r.grow(0) {
		r.start, r.end = 0, copy(r.buffer, r.buffer[r.start:r.end])
	}
	n, err := io.ReadAtLeast(r.in, r.buffer[r.end:], size-r.end)
	r.end += n
	return err
}
