package client

import (
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// packetConn reads and writes packets on a network connection. It records when bytes
// last moved, for the detection of a silent broker. Its methods do not need the Conn's lock.
type packetConn struct {
	netConn net.Conn
	reader  *packet.Reader
	created time.Time

	readAt     atomic.Int64 // its age at the last read
	pingQueued atomic.Bool
	wroteAt    atomic.Int64 // its age at the last write that a queued ping had to wait for
}

func (c *packetConn) age() time.Duration { return time.Since(c.created) }

// Read records every arrival of bytes, so that a large message is not mistaken for silence.
func (c *packetConn) Read(p []byte) (int, error) {
	n, err := c.netConn.Read(p)
	c.readAt.Store(int64(c.age()))
	return n, err
}

// encode appends packets to buffer. A body of writeSize or more is not copied, but written with all before it.
func (c *packetConn) encode(packets []packet.Packet, buffer []byte) (_ []byte, err error) {
	for i := range packets {
		p := &packets[i]
		if buffer, err = p.AppendHead(buffer); err != nil {
			return nil, err
		}
		if len(p.Body) < writeSize {
			buffer = append(buffer, p.Body...)
			continue
		}
		if err := c.write(buffer, p.Body); err != nil {
			return nil, err
		}
		buffer = buffer[:0]
	}
	return buffer, nil
}

func (c *packetConn) write(parts ...[]byte) error {
	for _, part := range parts {
		for chunk := range slices.Chunk(part, 2*writeSize) {
			if _, err := c.netConn.Write(chunk); err != nil {
				return err
			}
			if c.pingQueued.Load() {
				c.wroteAt.Store(int64(c.age()))
			}
		}
	}
	return nil
}

// expect reads up to a packet of one type. It is for the handshake, before the reader goroutine runs.
func (c *packetConn) expect(want packet.Type) (*packet.Packet, error) {
	for {
		p := new(packet.Packet)
		if err := c.reader.Read(p); err != nil {
			return nil, err
		}
		switch p.Type {
		case want:
			p.Body = c.reader.KeepBody(p)
			return p, nil
		case packet.Goodbye:
			return nil, goodbyeReason(p)
		case packet.Info, packet.Ping:
		default:
			return nil, fmt.Errorf("expected %v from the broker and got %v", want, p.Type)
		}
	}
}
