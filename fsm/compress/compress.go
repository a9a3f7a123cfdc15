// Package compress packs message bodies with zstd for storage and replication.
//
// Only the body is packed, so selectors and duplicate detection can still read the
// head. The node that takes a message from its producer packs it, and the node
// that hands it to a consumer unpacks it: the state machine does neither, so
// replicas need not agree on what the library would produce.
package compress

import (
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/message"
)

const (
	// smallest is the body size below which a frame's own overhead eats the gain.
	smallest = 64
	// small is the body size up to which a Huffman table takes more time, to build
	// and to read, than all the rest. Such a body gets one only if it needs it.
	small = 2 << 10
)

// The options are constant and valid, so no constructor fails.
var (
	encoder      = sync.OnceValue(func() *zstd.Encoder { return newEncoder(true) })
	quickEncoder = sync.OnceValue(func() *zstd.Encoder { return newEncoder(false) })
	decoder      = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(message.MaxBodySize))
		return d
	})
)

func newEncoder(huffman bool) *zstd.Encoder {
	// The log has checksums of its own.
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithNoEntropyCompression(!huffman))
	return e
}

// Pack gives m a packed body, unless that would save nothing. The old body's bytes are not changed.
func Pack(m *message.Message) {
	if m.Packed || m.Compressed || len(m.Body) < smallest {
		return
	}
	head := codec.AppendCount(make([]byte, 0, len(m.Body)/2), len(m.Body))
	var packed []byte
	if len(m.Body) <= small {
		packed = quickEncoder().EncodeAll(m.Body, head)
	}
	if packed == nil || len(packed) > len(m.Body)*2/3 {
		packed = encoder().EncodeAll(m.Body, head)
	}
	if len(packed) < len(m.Body) {
		m.Body, m.Packed = packed, true
	}
}

// Unpack reverses Pack, and does nothing to a message that is not packed. After an error m is unchanged.
func Unpack(m *message.Message) error {
	if !m.Packed {
		return nil
	}
	r := codec.NewReader(m.Body)
	size := r.Uint()
	if r.Err() != nil || size > message.MaxBodySize {
		return errors.New("a packed body states no size, or one above the limit")
	}
	body, err := decoder().DecodeAll(r.Next(r.Len()), make([]byte, 0, size))
	if err != nil {
		return fmt.Errorf("unpack a body: %w", err)
	}
	if uint64(len(body)) != size {
		return fmt.Errorf("a packed body holds %d bytes, and states %d", len(body), size)
	}
	m.Body, m.Packed = body, false
	return nil
}
