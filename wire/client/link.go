package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// busyPingInterval is how long a broker that owes a reply may be silent before
// it is pinged, so that a frozen node is noticed soon when it matters.
const busyPingInterval = 2 * time.Second

var (
	errSilent    = errors.New("no answer to a ping")
	errDismissed = errors.New("the broker ended the connection for good")
)

// link is one socket of a Conn, and the state that ends with it. Its three
// goroutines read, write and watch until it fails.
type link struct {
	conn    *Conn
	address Address
	born    time.Time
	wake    chan struct{} // tells the writer to look for work
	done    chan struct{} // closed once err and cause are set

	// The handshake sets these.
	socket       net.Conn
	reader       *packet.Reader
	redirect     Address
	extended     bool // Quorate's extensions were agreed
	resendWindow time.Duration

	revision int64 // the highest QuorateRevision in its replies; the Conn's lock guards it

	output

	heardAt    atomic.Int64 // the link's age at the last read
	pingQueued atomic.Bool
	wroteAt    atomic.Int64 // its age at the last write that a ping had to wait for

	err, cause error // err is cause with the address, and matches ErrDisconnected
	farewell   error // what the broker said before it hung up
	credit     int   // sends that the broker allows; negative for any
	chunkSpent bool  // the broker delivers nothing until it is asked to
	control    []*request

	// What awaits a reply, by request number.
	requests map[int64]*request
	sends    ledger[int64, *send]
	acks     map[int64]*ackBatch

	// What is open here, by the broker's ID.
	producers map[int64]*Producer
	consumers map[int64]*Consumer
	pages     map[int64]*page
}

func newLink(c *Conn, address Address) *link {
	return &link{
		conn: c, address: address, born: time.Now(), wake: make(chan struct{}, 1), done: make(chan struct{}),
		requests: make(map[int64]*request), acks: make(map[int64]*ackBatch),
		producers: make(map[int64]*Producer), consumers: make(map[int64]*Consumer), pages: make(map[int64]*page),
	}
}

func (l *link) age() time.Duration { return time.Since(l.born) }

func (l *link) start() {
	l.tryWrite = immediateWriter(l.socket)
	l.conn.goroutines.Go(func() { l.broke(l.readLoop()) })
	l.conn.goroutines.Go(func() { l.broke(l.writeLoop()) })
	l.conn.goroutines.Go(func() {
		l.broke(l.watch())
		l.socket.Close()
	})
}

func (l *link) broke(err error) {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	if l.farewell != nil {
		err = l.farewell
	}
	l.fail(plainly(err))
}

// fail ends the link. What was in flight is queued for the next one, or settled.
func (l *link) fail(cause error) {
	if l.err != nil {
		return
	}
	c := l.conn
	l.cause, l.err = cause, outage{{l.address, cause}}
	close(l.done)
	if c.link == l {
		c.link, c.outage = nil, outage{{l.address, cause}}
		l.requeueSends()
		l.requeueAcks()
		for _, consumer := range l.consumers {
			consumer.dropPrefetch(l)
		}
	}
	for _, r := range l.requests {
		r.finish(nil, l.err)
	}
	// Deliveries that the application still has refer to the link.
	l.control, l.requests, l.acks, l.producers, l.consumers, l.pages = nil, nil, nil, nil, nil, nil
	l.sends = ledger[int64, *send]{}
	c.changed.broadcast()
}

func (l *link) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// watch pings a silent broker, and returns if it stays so or the link fails.
func (l *link) watch() error {
	interval, timeout := l.conn.config.pingInterval, l.conn.config.pingTimeout
	if interval == 0 {
		<-l.done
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
		case <-l.done:
			return nil
		case <-ticker.C:
		}
		now, heardAt := l.age(), time.Duration(l.heardAt.Load())
		switch {
		case pingedAt <= heardAt:
			if l.pingIfDue(now - heardAt) {
				pingedAt = now
			}
		case timeout > 0 && now-max(pingedAt, time.Duration(l.wroteAt.Load())) > timeout:
			return fmt.Errorf("%w within %v", errSilent, timeout)
		}
	}
}

func (l *link) pingIfDue(silence time.Duration) bool {
	l.conn.mu.Lock()
	defer l.conn.mu.Unlock()
	busy := len(l.requests)+l.sends.len()+len(l.acks)+l.conn.unsent.Len() > 0
	if silence < l.conn.config.pingInterval && (!busy || silence < busyPingInterval) {
		return false
	}
	l.pingQueued.Store(true)
	l.ask(packet.New(packet.Ping), nil)
	return true
}

// request is a control packet on its way, and later its reply.
type request struct {
	Confirmation
	data    []byte
	written bool
	then    func(*request)
	reply   *packet.Packet // nil unless the broker answered
}

// post queues a packet that has no reply.
func (l *link) post(p *packet.Packet) {
	data, err := p.Append(nil)
	if err != nil {
		l.fail(err)
	}
	if l.err == nil {
		l.control = append(l.control, &request{data: data})
		l.wakeWriter()
	}
}

// ask queues a request. If then is not nil, it runs under the lock as soon as
// the request is answered or lost: before the next packet is read, and whether
// or not anyone still waits.
func (l *link) ask(p *packet.Packet, then func(*request)) *request {
	r := &request{Confirmation: Confirmation{conn: l.conn}, then: then}
	p.CID = l.conn.nextRequest()
	p.Flags |= packet.FlagWantsReply
	var err error
	if r.data, err = p.Append(nil); err != nil {
		r.finish(nil, invalid("%v", err))
	} else if l.err != nil {
		r.finish(nil, l.err)
	} else {
		l.requests[p.CID] = r
		l.control = append(l.control, r)
		l.wakeWriter()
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
func (l *link) createDestination(ctx context.Context, d Destination) error {
	r := l.ask(packet.New(packet.CreateDestination).SetTarget(d.d), nil)
	if err := r.wait(ctx); err != nil && r.status() != packet.StatusConflict {
		return err
	}
	return nil
}
