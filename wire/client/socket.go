package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// busyPingInterval is how long a broker may be silent while a reply is pending, before it is pinged. It is short, so
// that a frozen node is noticed soon when it matters.
const busyPingInterval = 2 * time.Second

var (
	errSilent       = errors.New("no answer to a ping")
	errFinalGoodbye = errors.New("the broker ended the connection for good")
)

// socket is one network connection of a Conn, with the state that ends when it breaks. Its three goroutines run
// readLoop, writeLoop and pingLoop until it fails.
type socket struct {
	conn    *Conn
	address Address
	wake    chan struct{} // tells the writer to look for work
	done    chan struct{} // closed once err and cause are set

	// The handshake sets these.
	packetConn
	redirect     Address
	extended     bool // Quorate's extensions were agreed
	resendWindow time.Duration

	revision int64 // the highest QuorateRevision in its replies; the Conn's lock guards it

	output

	err, cause error                     // err is cause with the address, and matches ErrDisconnected
	goodbye    error                     // the reason in the broker's GOODBYE, if it sent one
	credit     int                       // sends that the broker allows; negative for any
	flowPaused bool                      // the connection's flow count is used up, so the broker waits for RESUME_FLOW
	control    fifo.Queue[packet.Packet] // what post has queued

	// What awaits a reply, by request number.
	requests map[int64]*request
	sends    map[int64]*send
	acks     map[int64][]*delivery // each batch has at least one, and all are of one consumer

	// What is open here, by the broker's ID.
	producers map[int64]*Producer
	consumers map[int64]*Consumer
	pages     map[int64]*page
}

func newSocket(c *Conn, address Address) *socket {
	return &socket{
		conn: c, address: address, packetConn: packetConn{created: time.Now()}, wake: make(chan struct{}, 1), done: make(chan struct{}),
		requests: make(map[int64]*request), sends: make(map[int64]*send), acks: make(map[int64][]*delivery),
		producers: make(map[int64]*Producer), consumers: make(map[int64]*Consumer), pages: make(map[int64]*page),
	}
}

func (sock *socket) start() {
	sock.tryWrite = immediateWriter(sock.netConn)
	sock.conn.goroutines.Go(func() { sock.failFromLoop(sock.readLoop()) })
	sock.conn.goroutines.Go(func() { sock.failFromLoop(sock.writeLoop()) })
	sock.conn.goroutines.Go(func() {
		sock.failFromLoop(sock.pingLoop())
		sock.netConn.Close()
	})
}

func (sock *socket) failFromLoop(err error) {
	sock.conn.mu.Lock()
	defer sock.conn.mu.Unlock()
	if sock.goodbye != nil {
		err = sock.goodbye
	}
	sock.fail(withoutAddresses(err))
}

// fail ends the socket. Each send and acknowledgement in flight is queued for the next socket, or fails.
func (sock *socket) fail(cause error) {
	if sock.err != nil {
		return
	}
	c := sock.conn
	sock.cause, sock.err = cause, outage{{sock.address, cause}}
	close(sock.done)
	if c.socket == sock {
		c.socket, c.outage = nil, outage{{sock.address, cause}}
		sock.requeueSends()
		sock.requeueAcks()
		for _, consumer := range sock.consumers {
			consumer.dropPrefetch(sock)
		}
	}
	for _, r := range sock.requests {
		r.finish(nil, sock.err)
	}
	// Free these now, since deliveries that the application still has keep the socket reachable.
	sock.requests, sock.acks, sock.producers, sock.consumers, sock.pages = nil, nil, nil, nil, nil
	sock.control, sock.sends = fifo.Queue[packet.Packet]{}, map[int64]*send{}
	c.changed.Notify()
}

func (sock *socket) wakeWriter() { watch.Wake(sock.wake) }

// pingLoop pings a silent broker. It returns if the broker stays silent, or if the socket fails.
func (sock *socket) pingLoop() error {
	interval, timeout := sock.conn.config.pingInterval, sock.conn.config.pingTimeout
	if interval == 0 {
		<-sock.done
		return nil
	}
	period := min(interval, busyPingInterval)
	if timeout > 0 {
		period = min(period, timeout)
	}
	ticker := time.NewTicker(max(period/4, time.Millisecond))
	defer ticker.Stop()
	var pingedAt time.Duration
	for {
		select {
		case <-sock.done:
			return nil
		case <-ticker.C:
		}
		now, readAt := sock.age(), time.Duration(sock.readAt.Load())
		switch {
		case pingedAt <= readAt:
			if sock.pingIfDue(now - readAt) {
				pingedAt = now
			}
		case timeout > 0 && now-max(pingedAt, time.Duration(sock.wroteAt.Load())) > timeout:
			return fmt.Errorf("%w within %v", errSilent, timeout)
		}
	}
}

func (sock *socket) pingIfDue(silence time.Duration) bool {
	sock.conn.mu.Lock()
	defer sock.conn.mu.Unlock()
	busy := len(sock.requests)+len(sock.sends)+len(sock.acks)+sock.conn.unsent.Len() > 0
	if silence < sock.conn.config.pingInterval && (!busy || silence < busyPingInterval) {
		return false
	}
	sock.pingQueued.Store(true)
	sock.ask(packet.New(packet.Ping), nil)
	return true
}

// request is a control packet that is queued or in flight, and then its reply.
type request struct {
	Confirmation
	written bool
	then    func(*request)
	reply   *packet.Packet // nil unless the broker answered
}

// post queues a packet, without awaiting a reply. The caller must not change its properties or body afterwards.
func (sock *socket) post(p *packet.Packet) {
	if sock.err == nil {
		sock.control.Push(*p)
		sock.wakeWriter()
	}
}

// ask queues a request. If then is not nil, it runs under the lock as soon as
// the request is answered or lost: before the next packet is read, and whether
// or not anyone still waits.
func (sock *socket) ask(p *packet.Packet, then func(*request)) *request {
	r := &request{Confirmation: Confirmation{conn: sock.conn}, then: then}
	p.CID = sock.conn.nextRequest()
	p.Flags |= packet.FlagWantsReply
	if _, err := p.AppendHead(nil); err != nil { // in the writer, this failure would break the socket
		r.finish(nil, invalid("%v", err))
	} else if sock.err != nil {
		r.finish(nil, sock.err)
	} else {
		sock.requests[p.CID] = r
		sock.post(p)
	}
	return r
}

func (r *request) finish(reply *packet.Packet, err error) {
	r.reply = reply
	r.settle(err)
	if r.then != nil {
		r.then(r)
	}
}

func (r *request) wait(ctx context.Context) error {
	if err := r.await(ctx); err != nil {
		return err
	}
	return r.err
}

// status returns the status of the reply, or 0 if there is none. r may be nil.
func (r *request) status() packet.Status {
	if r == nil || r.reply == nil {
		return 0
	}
	return r.reply.Status()
}

// createDestination makes sure that d exists, if the broker creates them on demand.
func (sock *socket) createDestination(ctx context.Context, d Destination) error {
	r := sock.ask(packet.New(packet.CreateDestination).SetTarget(d.d), nil)
	if err := r.wait(ctx); err != nil && r.status() != packet.StatusConflict {
		return err
	}
	return nil
}
