package harness

import (
	"context"
	"net"
	"sync"
)

// Serve calls handle on a goroutine of its own for each connection, until ctx ends or the listener is closed.
// It returns once every call has returned.
func Serve(ctx context.Context, listener net.Listener, handle func(net.Conn)) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var handlers sync.WaitGroup
	defer handlers.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		handlers.Go(func() {
			defer conn.Close()
			handle(conn)
		})
	}
}

// Gate sees each read before it is passed on, and also the end of the data. It may wait. If it returns false, the data
// is dropped and the connection ends.
type Gate func(data []byte) bool

// Splice copies between a connection and an address, in both directions, until either side fails or ctx ends.
func Splice(ctx context.Context, near net.Conn, address string, forth, back Gate) {
	far, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	pump := func(to, from net.Conn, admit Gate) {
		defer hangUp()
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		for {
			size, err := from.Read(buffer[:])
			if !admit(buffer[:size]) || ctx.Err() != nil {
				return
			}
			if _, failure := to.Write(buffer[:size]); failure != nil || err != nil {
				return
			}
		}
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(far, near, forth) })
	pumps.Go(func() { pump(near, far, back) })
	<-ctx.Done()
	_ = near.Close()
	_ = far.Close()
	pumps.Wait()
}

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}
