package fault

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// newSocketGrace is how long a new socket is never cut, so that clients can finish their handshakes and do some work.
const newSocketGrace = 150 * time.Millisecond

var errCut = errors.New("the socket was cut")

// Dialer opens clients' sockets. During a CutClients fault it cuts them at the worst moment: just as they write.
type Dialer struct {
	lateWrites sync.WaitGroup

	mu      sync.Mutex
	cutting int        // faults in progress
	random  *rand.Rand // that of the latest fault
}

func cutClients(s *injection) func() {
	s.Text = "every client"
	d := &s.Clients
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cutting, d.random = d.cutting+1, s.random
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.cutting--
	}
}

// Dial is a client.DialFunc.
func (d *Dialer) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn, dialer: d, opened: time.Now()}, nil
}

// chooseCut decides whether a write is cut. If so, its data is sent after delay, and the socket is closed linger later.
func (d *Dialer) chooseCut() (cut bool, delay, linger time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.cutting == 0 || d.random.IntN(3) > 0:
		return false, 0, 0
	case d.random.IntN(2) == 0:
		return true, time.Duration(d.random.Int64N(int64(time.Second))), 200 * time.Millisecond
	}
	return true, 0, time.Duration(d.random.Int64N(int64(20 * time.Millisecond)))
}

type socket struct {
	net.Conn
	dialer *Dialer
	opened time.Time
	cut    atomic.Bool
}

// Write may fail and still deliver the data: either at once, so that only the reply is lost,
// or long after the client has reconnected, on a socket that the node believes to be in use.
func (s *socket) Write(data []byte) (int, error) {
	if s.cut.Load() {
		return 0, errCut
	}
	cut, delay, linger := s.dialer.chooseCut()
	if !cut || time.Since(s.opened) < newSocketGrace {
		return s.Conn.Write(data)
	}
	s.cut.Store(true)
	data = bytes.Clone(data)
	s.dialer.lateWrites.Go(func() {
		time.Sleep(delay)
		_ = s.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = s.Conn.Write(data) // the node may have closed the socket
		time.Sleep(linger)
		_ = s.Conn.Close()
	})
	return 0, errCut
}

func (s *socket) Read(data []byte) (int, error) {
	if !s.cut.Load() {
		if n, err := s.Conn.Read(data); !s.cut.Load() {
			return n, err
		}
	}
	return 0, errCut
}

// Close only wakes the reader if the socket was cut, since the node must not notice yet.
func (s *socket) Close() error {
	if s.cut.Load() {
		return s.SetReadDeadline(time.Now())
	}
	return s.Conn.Close()
}
