package transport

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"
)

// A call is one frame each way. Calls on a connection follow one another.
const (
	maxRequestSize = 2 << 20
	maxReplySize   = 128 << 20
	maxIdleConns   = 4 // for each callee
	// The caller gives up an idle connection before the callee does.
	callerIdleTimeout = 30 * time.Second
	calleeIdleTimeout = 2 * callerIdleTimeout
	lateReplyTimeout  = handshakeTimeout
)

type callee struct {
	to      Target
	service Service
}

type idleConn struct {
	net.Conn
	since time.Time
}

// Call sends a request to the ServeCalls of another node and returns the reply.
// The request must be safe to repeat: it may be delivered twice, and after an
// error it may or may not be carried out. It must not be modified afterwards.
func (p *Port) Call(ctx context.Context, to Target, service Service, request []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	release, err := p.awaitTurn(ctx, p.calls, to.Address, maxCalls)
	if err != nil {
		return nil, fmt.Errorf("call to %s: %w", to.Address, err)
	}
	// An exchange can outlast its caller, and keeps its connection meanwhile.
	var users atomic.Int32
	users.Store(1)
	leave := func() {
		if users.Add(-1) == 0 {
			release()
		}
	}
	defer leave()
	key := callee{to, service}
	if conn := p.takeIdle(key); conn != nil {
		// A failure here may only mean that the peer has restarted since.
		users.Add(1)
		if reply, err := p.exchange(ctx, key, conn, request, leave); err == nil || ctx.Err() != nil {
			return reply, err
		}
	}
	conn, err := p.Dial(ctx, to, Route{Service: service})
	if err != nil {
		return nil, err
	}
	users.Add(1)
	return p.exchange(ctx, key, conn, request, leave)
}

// exchange makes one call, and then keeps or closes conn. A reply that comes too late for its caller is still
// awaited for a while, since to close the connection would cost a handshake.
func (p *Port) exchange(ctx context.Context, key callee, conn net.Conn, request []byte, ended func()) ([]byte, error) {
	var reply []byte
	done := make(chan error, 1)
	awaited, giveUp := context.WithCancel(p.ctx)
	started := p.spawn(func() {
		defer ended()
		defer giveUp()
		err := interruptible(awaited, conn, func() (err error) {
			if err = writeFrame(conn, request); err == nil {
				reply, err = readFrame(conn, maxReplySize)
			}
			return err
		})
		if err != nil {
			_ = conn.Close()
		} else {
			p.putIdle(key, conn)
		}
		done <- err
	})
	if !started {
		ended()
		giveUp()
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	var err error
	select {
	case err = <-done:
		if err == nil {
			return reply, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
		time.AfterFunc(lateReplyTimeout, giveUp)
	}
	return nil, fmt.Errorf("call to %s: %w", key.to.Address, err)
}

func (p *Port) takeIdle(key callee) net.Conn {
	p.closeIdle(time.Now().Add(-callerIdleTimeout))
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[key]
	if len(conns) == 0 {
		return nil
	}
	p.idle[key] = conns[:len(conns)-1]
	return conns[len(conns)-1].Conn
}

func (p *Port) putIdle(key callee, conn net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A Bootstrap connection was not checked against a cluster ID, so it is not kept.
	if key.service == Bootstrap || p.ctx.Err() != nil || len(p.idle[key]) == maxIdleConns {
		_ = conn.Close()
		return
	}
	p.idle[key] = append(p.idle[key], idleConn{conn, time.Now()})
}

// closeIdle closes the connections not used after cutoff.
func (p *Port) closeIdle(cutoff time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, conns := range p.idle {
		p.idle[key] = slices.DeleteFunc(conns, func(c idleConn) bool {
			stale := !c.since.After(cutoff)
			if stale {
				_ = c.Close()
			}
			return stale
		})
		if len(p.idle[key]) == 0 {
			delete(p.idle, key)
		}
	}
}

// ServeCalls answers the calls on conn until it fails or idles, or answer
// returns an error.
func ServeCalls(conn net.Conn, answer func(request []byte) ([]byte, error)) {
	for {
		_ = conn.SetDeadline(time.Now().Add(calleeIdleTimeout))
		request, err := readFrame(conn, maxRequestSize)
		if err != nil {
			return
		}
		reply, err := answer(request)
		_ = conn.SetDeadline(time.Now().Add(calleeIdleTimeout))
		if err != nil || writeFrame(conn, reply) != nil {
			return
		}
	}
}
