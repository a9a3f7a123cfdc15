package bench

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

const (
	probeQueue = "probe"
	// steadySends is how many confirmations show that sends flow.
	steadySends = 200
)

// probe is a client that knows one address. It sends numbers one at a time,
// receives them, and times the gaps between confirmations.
type probe struct {
	b       *testing.B
	conn    *client.Conn
	cancel  context.CancelFunc
	workers sync.WaitGroup

	stopping, stopped atomic.Bool
	sent, received    atomic.Int64
	breaks            atomic.Int64 // lost sockets
	longest           atomic.Int64 // nanoseconds
	failure           atomic.Pointer[error]
}

func startProbe(b *testing.B, address string) *probe {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	p := &probe{b: b, cancel: cancel}
	var err error
	p.conn, err = client.Dial(ctx, address, client.WithEventHook(func(event client.Event) {
		if event.Kind == client.EventDisconnected {
			p.breaks.Add(1)
		}
	}))
	harness.Check(b, err)
	b.Cleanup(p.close)
	session, err := p.conn.NewSession(ctx, client.ClientAck)
	harness.Check(b, err)
	producer, err := session.NewProducer(ctx, client.Queue(probeQueue))
	harness.Check(b, err)
	consumer, err := session.NewConsumer(ctx, client.Queue(probeQueue))
	harness.Check(b, err)
	p.workers.Go(func() { p.note(p.send(ctx, producer)) })
	p.workers.Go(func() { p.note(p.receive(ctx, consumer)) })
	return p
}

func (p *probe) note(err error) {
	if err != nil {
		p.failure.CompareAndSwap(nil, &err)
	}
}

func (p *probe) send(ctx context.Context, producer *client.Producer) error {
	for last := time.Now(); !p.stopping.Load(); {
		confirmation, err := producer.SendAsync(ctx, client.NewTextMessage(strconv.FormatInt(p.sent.Load(), 10)))
		if err == nil {
			err = confirmation.Wait(ctx)
		}
		if err != nil {
			return err
		}
		now := time.Now()
		if gap := int64(now.Sub(last)); gap > p.longest.Load() {
			p.longest.Store(gap)
		}
		last = now
		p.sent.Add(1)
	}
	p.stopped.Store(true)
	return nil
}

func (p *probe) receive(ctx context.Context, consumer *client.Consumer) error {
	for {
		m, err := consumer.Receive(ctx)
		if err != nil {
			return err
		}
		if text, _ := m.Text(); text != strconv.FormatInt(p.received.Load(), 10) {
			return fmt.Errorf("received %q in place of %d", text, p.received.Load())
		}
		m.AckAsync()
		p.received.Add(1)
	}
}

func (p *probe) await(what string, condition func() bool) {
	p.b.Helper()
	wait.For(p.b, what, func() bool {
		if err := p.failure.Load(); err != nil {
			p.b.Fatalf("the client saw an error: %v", *err)
		}
		return condition()
	})
}

// awaitMore waits for sends that begin after the call to be confirmed.
func (p *probe) awaitMore() {
	p.b.Helper()
	goal := p.sent.Load() + steadySends
	p.await("sends to be confirmed", func() bool { return p.sent.Load() >= goal })
}

func (p *probe) forgetGaps() { p.longest.Store(0) }

// finish empties the queue and returns the longest gap.
func (p *probe) finish() time.Duration {
	p.b.Helper()
	p.stopping.Store(true)
	p.await("every message to arrive", func() bool { return p.stopped.Load() && p.received.Load() == p.sent.Load() })
	p.cancel()
	p.workers.Wait()
	if err := p.conn.Close(); err != nil {
		p.b.Fatalf("the client saw an error: %v", err)
	}
	return time.Duration(p.longest.Load())
}

func (p *probe) close() {
	p.cancel()
	p.workers.Wait()
	_ = p.conn.Close() // finish has checked it, unless the run has failed
}
