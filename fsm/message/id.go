package message

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
)

// ID names a message. It is OpenMQ's SysMessageID, which the producer makes:
// a timestamp, a source address, a port and a sequence number.
type ID [32]byte

// NewID assembles an ID. The timestamp is in epoch milliseconds.
func NewID(timestamp int64, address [16]byte, port, sequence int32) ID {
	var id ID
	binary.BigEndian.PutUint64(id[0:], uint64(timestamp))
	copy(id[8:], address[:])
	binary.BigEndian.PutUint32(id[24:], uint32(port))
	binary.BigEndian.PutUint32(id[28:], uint32(sequence))
	return id
}

// WithTimestamp returns the ID with another timestamp.
func (id ID) WithTimestamp(timestamp int64) ID {
	binary.BigEndian.PutUint64(id[:], uint64(timestamp))
	return id
}

// TypedIDPrefix begins a SenderID that says which type the sender gave it, as in "ID:AMQP_ULONG:7".
const TypedIDPrefix = "ID:AMQP_"

// SplitID returns the type and the value of a SenderID. One that states no type is all value.
func SplitID(id string) (kind, value string) {
	if rest, typed := strings.CutPrefix(id, TypedIDPrefix); typed {
		if kind, value, found := strings.Cut(rest, ":"); found {
			return kind, value
		}
	}
	return "", id
}

// Timestamp returns JMSTimestamp: epoch milliseconds on the producer's clock.
func (id ID) Timestamp() int64 { return int64(binary.BigEndian.Uint64(id[:])) }

// String returns JMSMessageID as Java clients print it.
func (id ID) String() string {
	var buffer [96]byte
	return string(id.AppendString(buffer[:0]))
}

// AppendString appends what String returns.
func (id ID) AppendString(dst []byte) []byte {
	port := int32(binary.BigEndian.Uint32(id[24:]))
	sequence := int32(binary.BigEndian.Uint32(id[28:]))
	dst = strconv.AppendInt(append(dst, "ID:"...), int64(sequence), 10)
	dst = appendAddress(append(dst, '-'), id[8:24])
	dst = strconv.AppendInt(append(dst, '-'), int64(port), 10)
	return strconv.AppendInt(append(dst, '-'), id.Timestamp(), 10)
}

func appendAddress(dst, a []byte) []byte {
	switch {
	case [12]byte(a) == [12]byte{10: 0xFF, 11: 0xFF}:
		return appendGroups(dst, a[12:], 1, 10, '.')
	case [4]byte(a) == [4]byte{0xFF} && a[10] == 0xFF && a[11] == 0xFF: // IPv4 with six random bytes
		dst = append(appendGroups(dst, a[12:], 1, 10, '.'), '(')
		return append(appendGroups(dst, a[4:10], 1, 16, ':'), ')')
	default:
		return appendGroups(dst, a, 2, 16, ':')
	}
}

// appendGroups prints data as numbers of width bytes each.
func appendGroups(dst, data []byte, width, base int, separator byte) []byte {
	for i := 0; i < len(data); i += width {
		if i > 0 {
			dst = append(dst, separator)
		}
		var n uint64
		for _, b := range data[i : i+width] {
			n = n<<8 | uint64(b)
		}
		dst = strconv.AppendUint(dst, n, base)
	}
	return dst
}

// Fingerprint returns a well mixed hash of the ID. It is the same on every node
// and in every version, so it may be stored. It does not resist forgery.
func (id ID) Fingerprint() uint64 {
	// Each round is a bijection, so IDs that differ in one word never collide.
	hash := uint64(0x9E3779B97F4A7C15)
	for i := 0; i < len(id); i += 8 {
		hash = bits.RotateLeft64(hash, 23) ^ binary.BigEndian.Uint64(id[i:])
		hash = (hash ^ hash>>30) * 0xBF58476D1CE4E5B9
		hash = (hash ^ hash>>27) * 0x94D049BB133111EB
		hash ^= hash >> 31
	}
	return hash
}
