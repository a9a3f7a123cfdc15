// Package carrier carries a stream of bytes over HTTP, in the two ways that OpenMQ
// clients do: as numbered frames in requests and long polls, and over WebSocket.
// It has the code that both ends share, and the client's end. It imports none of the
// broker's libraries.
//
// Bytes arrive once and in order, however frames are lost, repeated or
// reordered. An end holds at most one window of frames in each direction.
package carrier

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// MaxData is the most that one frame carries.
	MaxData = 8192

	headerSize   = 24
	frameVersion = 100
)

// Kind is the type of a frame.
type Kind uint16

// Data, Close and Option frames are numbered, and repeated until an Ack covers them.
const (
	Connect  Kind = 1
	Accepted Kind = 2
	Rejected Kind = 3
	Data     Kind = 4
	Close    Kind = 5
	Ack      Kind = 6
	Shutdown Kind = 7
	Abort    Kind = 9
	Option   Kind = 10
	NoOp     Kind = 12
)

// Frame is the unit of the HTTP tunnel.
type Frame struct {
	Kind   Kind
	Tunnel int32
	// Sequence wraps around. In an Ack it is the last that arrived in order.
	Sequence uint32
	// Window, in an Ack, is how many more frames the receiver can take.
	Window uint16
	Body   []byte
}

// ErrMalformed is wrapped by the error for bytes that are no frame.
var ErrMalformed = errors.New("malformed tunnel frame")

// Append appends the frame as it travels.
func (f Frame) Append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, frameVersion)
	dst = binary.BigEndian.AppendUint16(dst, uint16(f.Kind))
	dst = binary.BigEndian.AppendUint32(dst, uint32(headerSize+len(f.Body)))
	dst = binary.BigEndian.AppendUint32(dst, uint32(f.Tunnel))
	dst = binary.BigEndian.AppendUint32(dst, f.Sequence)
	dst = binary.BigEndian.AppendUint16(dst, f.Window)
	return append(append(dst, 0, 0, 0, 0, 0, 0), f.Body...)
}

// ReadFrame reads one frame. It returns io.EOF only between frames.
func ReadFrame(source io.Reader) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(source, header[:]); err != nil {
		return Frame{}, err
	}
	size := binary.BigEndian.Uint32(header[4:])
	if version := binary.BigEndian.Uint16(header[:]); version != frameVersion {
		return Frame{}, fmt.Errorf("%w: its version is %d", ErrMalformed, version)
	}
	if size < headerSize || size > headerSize+MaxData {
		return Frame{}, fmt.Errorf("%w: its size is %d", ErrMalformed, size)
	}
	f := Frame{
		Kind:     Kind(binary.BigEndian.Uint16(header[2:])),
		Tunnel:   int32(binary.BigEndian.Uint32(header[8:])),
		Sequence: binary.BigEndian.Uint32(header[12:]),
		Window:   binary.BigEndian.Uint16(header[16:]),
		Body:     make([]byte, size-headerSize),
	}
	_, err := io.ReadFull(source, f.Body)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return f, err
}

// The names in an Option frame, which has a number of seconds for each.
const (
	optionPollPeriod = 1 // the client pauses between polls, which must not wait
	optionTimeout    = 2 // the client gives up on a server that is gone
)

func optionBody(name uint32, seconds int32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, name), uint32(seconds))
}

func (f Frame) option() (name uint32, seconds int32) {
	if f.Kind != Option || len(f.Body) < 8 {
		return 0, 0
	}
	return binary.BigEndian.Uint32(f.Body), int32(binary.BigEndian.Uint32(f.Body[4:]))
}
