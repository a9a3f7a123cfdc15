package frame

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	bufferSize = 8 << 10
	// keptSize is the most memory that a Reader keeps from one frame to the next.
	keptSize = 64 << 10
	// borrowedSize is how much of a body without a content-length is read before the largest size is reserved for it.
	borrowedSize = 256 << 10
)

// Errors for input that is at fault. Others come from the stream.
var (
	ErrMalformed = errors.New("malformed frame")
	ErrTooLarge  = errors.New("frame too large")
)

// Limits bound one frame.
type Limits struct {
	// Head is the bytes of the command and the headers, and Headers their number.
	Head, Headers int
	// Body is the bytes of the body.
	Body int
}

// Memory is asked before a Reader allocates more than its first buffers.
type Memory interface {
	// GrowBuffer reports whether the Reader may keep so many more bytes.
	GrowBuffer(size int) bool
	// Borrow waits for memory for a long head, or for the start of a body whose size is not known.
	Borrow(size int) error
	// ReserveBody waits for the memory of the present frame's body, which has at most this size.
	ReserveBody(size int) error
}

// Reader reads frames from a stream. Its fields may change between calls.
type Reader struct {
	Version Version
	Limits  Limits
	Memory  Memory // may be nil

	in      *bufio.Reader
	scratch []byte
	// kept is the size to which Memory has let scratch grow.
	kept int
	// borrowed and reserved say what Memory has given for the head or the body that is being read.
	borrowed, reserved bool
}

// NewReader returns a Reader of version 1.0.
func NewReader(stream io.Reader, limits Limits) *Reader {
	return &Reader{Limits: limits, in: bufio.NewReaderSize(stream, bufferSize)}
}

// Read replaces f with the next frame, skipping heart-beats. The body is valid
// until the next call. The error is io.EOF only between frames. After any error
// f has the headers that came before it, and the Reader is of no further use.
func (r *Reader) Read(f *Frame) error {
	if err := r.ReadHead(f); err != nil {
		return err
	}
	return r.ReadBody(f)
}

// ReadHead is the first half of Read, for a caller whose limit on the body depends on the headers.
func (r *Reader) ReadHead(f *Frame) error {
	clear(f.Headers)
	*f = Frame{Headers: f.Headers[:0]}
	if err := r.skipHeartBeats(); err != nil {
		return err
	}
	return withinFrame(r.readHead(f))
}

// ReadBody is the second half of Read.
func (r *Reader) ReadBody(f *Frame) (err error) {
	f.Body, err = r.readBody(f)
	return withinFrame(err)
}

func withinFrame(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("truncated frame: %w", io.ErrUnexpectedEOF)
	}
	return err
}

func (r *Reader) skipHeartBeats() error {
	for {
		b, err := r.in.ReadByte()
		if err != nil {
			return err
		}
		if b != '\n' && b != '\r' {
			return r.in.UnreadByte()
		}
	}
}

func (r *Reader) readHead(f *Frame) error {
	left := r.Limits.Head
	r.borrowed = false
	line, err := r.readLine(&left)
	if err != nil {
		return err
	}
	line, crlf := bytes.CutSuffix(line, []byte{'\r'})
	known := slices.IndexFunc(commands[:], func(c Command) bool { return string(c) == string(line) })
	if known < 0 {
		return fmt.Errorf("%w: unknown command %.32q", ErrMalformed, line)
	}
	f.Command = commands[known]
	v := f.Command.syntax(r.Version)
	for {
		if line, err = r.readLine(&left); err != nil {
			return err
		}
		// Before 1.2 a carriage return is text, unless the peer also ended the command's line with one.
		if crlf || v >= V12 {
			line = bytes.TrimSuffix(line, []byte{'\r'})
		}
		if len(line) == 0 {
			return nil
		}
		if len(f.Headers) >= r.Limits.Headers {
			return fmt.Errorf("%w: more than %d headers", ErrTooLarge, r.Limits.Headers)
		}
		h, err := parseHeader(string(line), v)
		if err != nil {
			// The text stays out of the error, since it may be a password.
			return fmt.Errorf("%w: header %d of %s %w", ErrMalformed, len(f.Headers)+1, f.Command, err)
		}
		f.Headers = append(f.Headers, h)
	}
}

// readLine reads a line of the head, and subtracts its size from the bytes that are left.
func (r *Reader) readLine(left *int) ([]byte, error) {
	line, err := r.readUntil('\n', *left-1, func(size int) error { return r.admitHead(r.Limits.Head - *left + size) })
	if errors.Is(err, ErrTooLarge) {
		return nil, fmt.Errorf("%w: the headers have more than %d bytes", err, r.Limits.Head)
	}
	*left -= len(line) + 1
	return line, err
}

func parseHeader(line string, v Version) (h Header, err error) {
	name, value, found := strings.Cut(line, ":")
	switch {
	case strings.IndexByte(line, 0) >= 0:
		return h, errors.New("has a NUL")
	case !found || name == "":
		return h, errors.New("is not of the form name:value")
	case !utf8.ValidString(line):
		return h, errors.New("is not UTF-8")
	}
	if h.Name, err = unescape(name, v); err == nil {
		h.Value, err = unescape(value, v)
	}
	return h, err
}

func unescape(text string, v Version) (string, error) {
	if v == V10 || strings.IndexByte(text, '\\') < 0 {
		return text, nil
	}
	plain := make([]byte, 0, len(text))
	for {
		before, after, found := strings.Cut(text, `\`)
		if plain = append(plain, before...); !found {
			return string(plain), nil
		}
		switch {
		case strings.HasPrefix(after, "n"):
			plain = append(plain, '\n')
		case strings.HasPrefix(after, "c"):
			plain = append(plain, ':')
		case strings.HasPrefix(after, `\`):
			plain = append(plain, '\\')
		case strings.HasPrefix(after, "r") && v >= V12:
			plain = append(plain, '\r')
		default:
			return "", fmt.Errorf("has a backslash that is no escape of STOMP %v", v)
		}
		text = after[1:]
	}
}

func (r *Reader) readBody(f *Frame) ([]byte, error) {
	r.borrowed, r.reserved = false, false
	announced, sized := f.Lookup(ContentLength)
	if !sized {
		body, err := r.readUntil(0, r.Limits.Body, r.admitUnsized)
		if errors.Is(err, ErrTooLarge) {
			return nil, fmt.Errorf("%w: the body has more than %d bytes", err, r.Limits.Body)
		}
		return body, err
	}
	length, err := strconv.ParseUint(strings.TrimSpace(announced), 10, 63)
	if err != nil {
		return nil, fmt.Errorf("%w: content-length %.32q is not a number of bytes", ErrMalformed, announced)
	}
	if length > uint64(r.Limits.Body) {
		return nil, fmt.Errorf("%w: the body has %d bytes, and the limit is %d", ErrTooLarge, length, r.Limits.Body)
	}
	body, size := r.scratch[:0], int(length)
	if r.Memory != nil && !r.fits(size) {
		// A head alone reserves nothing.
		if _, err := r.in.Peek(bufferSize); err != nil {
			return nil, err
		}
		if err := r.Memory.ReserveBody(size); err != nil {
			return nil, err
		}
		body = make([]byte, 0, size)
	}
	for len(body) < size {
		body = r.grow(body, 1, size)
		n, err := io.ReadFull(r.in, body[len(body):min(cap(body), size)])
		if err != nil {
			return nil, err
		}
		body = body[:len(body)+n]
	}
	if end, err := r.in.ReadByte(); err != nil {
		return nil, err
	} else if end != 0 {
		return nil, fmt.Errorf("%w: no NUL after the %d bytes of content-length, which counts bytes and not characters", ErrMalformed, size)
	}
	return body, nil
}

// readUntil returns at most limit bytes before a delimiter, valid until the next read. It calls admit before they grow to a size.
func (r *Reader) readUntil(delimiter byte, limit int, admit func(size int) error) ([]byte, error) {
	data := r.scratch[:0]
	for {
		if _, err := r.in.Peek(1); err != nil {
			return nil, err
		}
		arrived, _ := r.in.Peek(r.in.Buffered())
		piece, _, found := bytes.Cut(arrived, []byte{delimiter})
		if len(data)+len(piece) > limit {
			return nil, ErrTooLarge
		}
		if r.Memory != nil {
			if err := admit(len(data) + len(piece)); err != nil {
				return nil, err
			}
		}
		data = append(r.grow(data, len(piece), limit), piece...)
		if found {
			_, err := r.in.Discard(len(piece) + 1)
			return data, err
		}
		_, _ = r.in.Discard(len(piece)) // they are in the buffer
	}
}

// grow ensures capacity for n more bytes. It doubles the capacity, but never past limit.
func (r *Reader) grow(data []byte, n, limit int) []byte {
	if len(data)+n <= cap(data) {
		return data
	}
	data = append(make([]byte, 0, min(max(1<<bits.Len(uint(len(data)+n-1)), 512), limit)), data...)
	if r.Memory == nil && cap(data) <= keptSize || cap(data) <= max(r.kept, bufferSize) {
		r.scratch = data
	}
	return data
}

// fits reports whether scratch may hold so many bytes.
func (r *Reader) fits(size int) bool {
	if size > max(r.kept, bufferSize) && size <= keptSize {
		if larger := 1 << bits.Len(uint(size-1)); r.Memory.GrowBuffer(larger - max(r.kept, bufferSize)) {
			r.kept = larger
		}
	}
	return size <= max(r.kept, bufferSize)
}

func (r *Reader) admitHead(size int) error {
	if size <= bufferSize || r.borrowed {
		return nil
	}
	r.borrowed = true
	return r.Memory.Borrow(2 * r.Limits.Head) // a line, and the strings that are made of it
}

func (r *Reader) admitUnsized(size int) error {
	switch {
	case r.reserved || r.fits(size):
	case size > borrowedSize:
		r.reserved = true
		return r.Memory.ReserveBody(r.Limits.Body)
	case !r.borrowed:
		r.borrowed = true
		return r.Memory.Borrow(borrowedSize)
	}
	return nil
}
