package loadgen

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// noise fills content with bytes that no compressor can shorten, and that no other body shares.
// It mixes a counter, because the library's generators would take a fifth of a client's time,
// and copying from a pool too large for a compressor's window misses the processor's caches.
func noise(content []byte) {
	const step, twist = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93
	counter := rand.Uint64()
	next := func() uint64 {
		counter += step
		high, low := bits.Mul64(counter, counter^twist)
		return high ^ low
	}
	for ; len(content) >= 16; content = content[16:] {
		binary.LittleEndian.PutUint64(content, next())
		binary.LittleEndian.PutUint64(content[8:], next())
	}
	for i := range content {
		content[i] = byte(next())
	}
}
