package messageid

import (
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
)

// Clients on different hosts can have the same local address, and can send in the same millisecond.
func TestClientsWithOneLocalAddressMakeDifferentIDs(t *testing.T) {
	now := time.UnixMilli(1)
	for _, local := range []net.Addr{
		&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 5000},
		&net.TCPAddr{IP: net.IPv6loopback, Port: 5000},
		&net.UnixAddr{Net: "unix"},
	} {
		seen := make(map[message.ID]bool)
		for range 100 {
			ids := NewClientSource(local)
			for range 3 {
				id := ids.Next(now)
				if parsed, ok := Parse(id.String()); seen[id] || !ok || parsed != id {
					t.Fatalf("from %v, %v is a repeat, or its text does not identify it", local, id)
				}
				seen[id] = true
			}
		}
	}
}
