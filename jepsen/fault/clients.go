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

// settling spares a new socket, so that clients get through their handshakes and back to work.
const settling = 150 * time.Millisecond

var errCut = errors.New("the wire was cut")

// Wires opens clients' sockets, and cuts them at the worst moments: just as they write.
type Wires struct {
	cutting atomic.Int64
	ghosts  sync.WaitGroup
}

func cutClients(s *strike) func() {
	s.Text = "every client"
	s.Clients.cutting.Add(1)
	return func() { s.Clients.cutting.Add(-1) }
}

// Dial is a client.DialFunc.
func (w *Wires) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &wire{Conn: conn, wires: w, opened: time.Now()}, nil
}

type wire struct {
	net.Conn
	wires  *Wires
	opened time.Time
	cut    atomic.Bool
}

// Write may fail, and deliver the data all the same: at once, so that only the reply is
// lost, or long after the client has gone elsewhere, on a socket that the node still trusts.
func (w *wire) Write(data []byte) (int, error) {
	if w.cut.Load() {
		return 0, errCut
	}
	if w.wires.cutting.Load() == 0 || time.Since(w.opened) < settling || rand.IntN(3) > 0 {
		return w.Conn.Write(data)
	}
	w.cut.Store(true)
	delay, linger := time.Duration(0), rand.N(20*time.Millisecond)
	if rand.IntN(2) == 0 {
		delay, linger = rand.N(time.Second), 200*time.Millisecond
	}
	data = bytes.Clone(data)
	w.wires.ghosts.Go(func() {
		time.Sleep(delay)
		_ = w.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = w.Conn.Write(data) // the node may have hung up
		time.Sleep(linger)
		_ = w.Conn.Close()
	})
	return 0, errCut
}

func (w *wire) Read(data []byte) (int, error) {
	if !w.cut.Load() {
		if n, err := w.Conn.Read(data); !w.cut.Load() {
			return n, err
		}
	}
	return 0, errCut
}

// Close only wakes the reader of a wire that was cut. The node must not hear of it.
func (w *wire) Close() error {
	if w.cut.Load() {
		return w.SetReadDeadline(time.Now())
	}
	return w.Conn.Close()
}
