package transport

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net"

	"github.com/fxamacker/cbor/v2"
)

// Encoding and Decoding are the CBOR in which nodes say everything to each other, except what
// Raft, the partition sessions and gossip carry. A struct travels as a map of its exported
// fields. Unknown ones are ignored, so a release can add some.
//
// The decoder checks that the input holds all that its lengths claim before it allocates, so the
// limits on frames bound the lists. Names and XIDs need not be UTF-8.
var (
	Encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	Decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
)

// maxValueSize bounds what Receive accepts.
const maxValueSize = 4 << 10

// Send writes a small value as one frame.
func Send(w io.Writer, value any) error {
	data, err := Encoding.Marshal(value)
	if err != nil {
		return err
	}
	return writeFrame(w, data)
}

// Receive reads what Send wrote.
func Receive[T any](r io.Reader) (value T, err error) {
	data, err := readFrame(r, maxValueSize)
	if err == nil {
		err = Decoding.Unmarshal(data, &value)
	}
	return value, err
}

// A frame is a 32-bit big-endian length and that many bytes.
func writeFrame(w io.Writer, data []byte) error {
	frame := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(data))), data}
	_, err := frame.WriteTo(w)
	return err
}

// readFrame reads nothing past the frame, so the connection can be handed on.
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if int64(size) > int64(limit) {
		return nil, fmt.Errorf("a frame of %d bytes exceeds the limit of %d", size, limit)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	return data, nil
}
