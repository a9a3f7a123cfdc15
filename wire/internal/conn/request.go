package conn

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/partition/memory"
)

const (
	// A client that has reserved memory must send at a pace that fills it within fillTime. If it
	// fails maxSlowChecks checks in a row while others wait for that memory, it is closed.
	fillTime      = 2 * time.Minute
	checkInterval = time.Second
	maxSlowChecks = 3

	// requestCost is about what a goroutine takes while its request waits for the cluster. One is less than a memory.Step.
	requestCost = 12 << 10
)

// requests is the memory with which a connection reads. It belongs to the reader, except for the atomic fields.
type requests struct {
	// buffers and scratch are the Server's, and grown and borrowed are this connection's part of each.
	buffers, scratch *memory.Holder
	grown            atomic.Int64
	borrowed         int
	// running has the requests that run beside the reader.
	running *memory.Holder
	// reservation is set from Reserve or Borrow to FinishRequest.
	reservation *reservation
}

// reservation follows the arrival of a request that has memory.
type reservation struct {
	size, received    atomic.Int64
	reading, finished atomic.Bool
}

// Read reads the client's bytes. It is for the reader.
func (c *Conn) Read(p []byte) (int, error) {
	r := c.requests.reservation
	if r == nil {
		return c.transport.Read(p)
	}
	r.reading.Store(true)
	defer r.reading.Store(false)
	n, err := c.transport.Read(p)
	r.received.Add(int64(n))
	return n, err
}

// GoRequest is Go for the work of one request, of which a client may have many. It first waits for their memory, of which
// there is always enough for one. If the connection ends meanwhile, the work does not run.
func (c *Conn) GoRequest(work func()) {
	running := c.requests.running
	if running.Acquire(c.ctx, requestCost) != nil {
		return
	}
	c.Go(func() {
		defer running.Release(requestCost)
		work()
	})
}

// GrowBuffer reports whether the reader or the writer may keep size more bytes of buffer until the connection ends. A larger
// buffer only saves work: a request that does not fit needs Reserve. Before the login the answer is no.
func (c *Conn) GrowBuffer(size int) bool {
	r := &c.requests
	if c.session.Load() == nil || int64(r.buffers.Held()+size) > c.options.Memory.Cap(memory.Connections)/8 {
		return false
	}
	r.buffers.Force(size)
	r.grown.Add(int64(size))
	return true
}

// Reserve waits for the memory of a request that does not fit in the reader's buffer; see session.Connection.Reserve.
// It is for the reader, which calls it before it allocates, and at most once for a request.
func (c *Conn) Reserve(to message.Destination, size int) error {
	s := c.session.Load()
	if s == nil {
		return nil // a login is small
	}
	if (*s).Reserve(to, size) != nil {
		return ErrClosing // only the end of the connection or of its session ends the wait
	}
	c.follow(size)
	return nil
}

// Borrow waits for a little memory that lasts until FinishRequest. It is for a part of a request that the reader must
// have before it knows what to Reserve, and it may be called once for the head and once for the body. The memory has
// another purpose than that of Reserve, so readers that have borrowed cannot keep each other waiting there.
func (c *Conn) Borrow(size int) error {
	r := &c.requests
	if c.session.Load() == nil {
		return nil
	}
	if r.borrowed > 0 {
		r.scratch.Force(size) // it must not wait while it holds some
	} else if r.scratch.Acquire(c.ctx, size) != nil {
		return ErrClosing
	}
	r.borrowed += size
	c.follow(size)
	return nil
}

// FinishRequest releases the memory of the request that was just handled, and waits until the connection may read
// another: while too many replies are unwritten, or too many sends are unanswered. The reader calls it after each request.
func (c *Conn) FinishRequest() error {
	c.requests.finish()
	if err := c.AwaitCapacity(c.ctx); err != nil {
		return err
	}
	if s := c.session.Load(); s != nil && (*s).Admit(c.ctx) != nil {
		return ErrClosing // whatever ended the session also closes the connection
	}
	return nil
}

func (r *requests) finish() {
	if r.reservation != nil {
		r.reservation.finished.Store(true)
		r.scratch.Release(r.borrowed)
		r.reservation, r.borrowed = nil, 0
	}
}

// end is for a connection whose reader has returned.
func (r *requests) end() {
	r.finish()
	r.buffers.Release(int(r.grown.Load()))
}

// follow starts to check that the client fills the memory which it has been given.
func (c *Conn) follow(size int) {
	r := c.requests.reservation
	if r == nil {
		r = new(reservation)
		c.requests.reservation = r
		borrowed := c.requests.borrowed > 0
		time.AfterFunc(checkInterval, func() { c.checkPace(r, borrowed, 0) })
	}
	r.size.Add(int64(size))
}

// checkPace is told how many checks in a row the client has failed. A pause of this process fails only one.
func (c *Conn) checkPace(r *reservation, borrowed bool, failed int) {
	if r.finished.Load() {
		return
	}
	least := r.size.Load() / int64(fillTime/checkInterval)
	if failed++; r.received.Swap(0) >= least || !r.reading.Load() {
		failed = 0
	}
	if failed >= maxSlowChecks && (borrowed && c.requests.scratch.Wanted() || (*c.session.Load()).ReserveWanted()) {
		c.End(fmt.Errorf("the client sends a large message at less than %d bytes a second, and others wait for its memory", least))
		return
	}
	time.AfterFunc(checkInterval, func() { c.checkPace(r, borrowed, failed) })
}
