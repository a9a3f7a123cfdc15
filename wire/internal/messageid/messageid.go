// Package messageid makes message IDs, for the Go client and for messages that come without one, as from STOMP or over a bridge.
package messageid

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// Source makes one connection's IDs. It is not safe for concurrent use.
type Source struct {
	address  [16]byte
	port     int32
	sequence int32
}

// NewSource returns a Source whose IDs differ from any other's.
func NewSource() Source {
	// This is OpenMQ's form for an address with six random bytes.
	ids := Source{address: [16]byte{0: 0xFF, 10: 0xFF, 11: 0xFF}}
	var random [10]byte
	_, _ = rand.Read(random[:]) // it never fails
	copy(ids.address[4:10], random[4:])
	ids.port = int32(binary.BigEndian.Uint32(random[:]) >> 1)
	return ids
}

// NewClientSource is NewSource with a client's TCP address in the IDs, as Java clients have it.
func NewClientSource(local net.Addr) Source {
	ids := NewSource()
	if tcp, ok := local.(*net.TCPAddr); ok {
		copy(ids.address[12:], tcp.IP.To4())
		ids.port = int32(tcp.Port)
	}
	return ids
}

// Next returns a new ID, which is also the message's timestamp.
func (ids *Source) Next(now time.Time) message.ID {
	ids.sequence = ids.sequence%math.MaxInt32 + 1
	return message.NewID(now.UnixMilli(), ids.address, ids.port, ids.sequence)
}

// Parse undoes message.ID.String, and reports false for any text that this cannot return.
func Parse(text string) (message.ID, bool) {
	// Errors are ignored on the way, because the result is compared with the text.
	rest := strings.TrimPrefix(text, "ID:")
	number := func() int64 {
		sign := int64(1)
		if strings.HasPrefix(rest, "-") {
			sign, rest = -1, rest[1:]
		}
		var digits string
		digits, rest, _ = strings.Cut(rest, "-")
		n, _ := strconv.ParseUint(digits, 10, 64)
		return sign * int64(n)
	}
	sequence := number()
	host, rest, _ := strings.Cut(rest, "-")
	host, random, _ := strings.Cut(strings.TrimSuffix(host, ")"), "(")
	ip, _ := netip.ParseAddr(host)
	address := ip.As16()
	for i := 4; i < 10 && random != ""; i++ {
		var digits string
		digits, random, _ = strings.Cut(random, ":")
		n, _ := strconv.ParseUint(digits, 16, 8)
		address[0], address[i] = 0xFF, byte(n)
	}
	port := number()
	id := message.NewID(number(), address, int32(port), int32(sequence))
	var buffer [96]byte
	return id, string(id.AppendString(buffer[:0])) == text
}
