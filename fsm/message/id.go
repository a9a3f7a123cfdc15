package message

import (
	"encoding/binary"
	"fmt"
	"math/bits"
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

// Timestamp returns JMSTimestamp: epoch milliseconds on the producer's clock.
func (id ID) Timestamp() int64 { return int64(binary.BigEndian.Uint64(id[:])) }

// String returns JMSMessageID as Java clients print it.
func (id ID) String() string {
	port := int32(binary.BigEndian.Uint32(id[24:]))
	sequence := int32(binary.BigEndian.Uint32(id[28:]))
	return fmt.Sprintf("ID:%d-%s-%d-%d", sequence, addressText([16]byte(id[8:24])), port, id.Timestamp())
}

func addressText(a [16]byte) string {
	switch {
	case [12]byte(a[:12]) == [12]byte{10: 0xFF, 11: 0xFF}:
		return fmt.Sprintf("%d.%d.%d.%d", a[12], a[13], a[14], a[15])
	case [4]byte(a[:4]) == [4]byte{0xFF} && a[10] == 0xFF && a[11] == 0xFF:
		return fmt.Sprintf("%d.%d.%d.%d(%x:%x:%x:%x:%x:%x)",
			a[12], a[13], a[14], a[15], a[4], a[5], a[6], a[7], a[8], a[9])
	}
	text := fmt.Appendf(nil, "%x", binary.BigEndian.Uint16(a[:]))
	for i := 2; i < len(a); i += 2 {
		text = fmt.Appendf(text, ":%x", binary.BigEndian.Uint16(a[i:]))
	}
	return string(text)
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
