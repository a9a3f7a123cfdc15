package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

// benchWindowBytes bounds a producer's memory when bodies are large.
const benchWindowBytes = 256 << 20

type benchRun struct {
	benchOptions
	queue client.Destination
	tally *tally
	start time.Time

	conns     []*client.Conn
	senders   []*client.Producer
	receivers []*client.Consumer
}

func runBench(ctx context.Context, o benchOptions) (benchReport, error) {
	r := &benchRun{benchOptions: o, tally: newTally(o.size)}
	r.queue = client.Queue("bench_" + strings.ToLower(cryptorand.Text()[:10]))
	defer func() {
		var closing sync.WaitGroup
		for _, conn := range r.conns {
			closing.Go(func() { hangUp(conn) })
		}
		closing.Wait()
	}()
	for i := range o.consumers + o.producers {
		err := within(ctx, o.timeout, func(ctx context.Context) error { return r.connect(ctx, i < o.consumers) })
		if err != nil {
			return benchReport{}, fmt.Errorf("nothing was sent: %w", err)
		}
	}

	r.start = time.Now()
	if err := r.exchange(ctx); err != nil {
		p := r.tally.progress()
		return benchReport{}, fmt.Errorf("on %s, %d sent, %d confirmed and %d received: %w", r.queue, p.sent, p.confirmed, p.received, err)
	}
	seconds, messages := r.elapsed().Seconds(), r.tally.progress().received
	return benchReport{
		Queue: r.queue.Name(), Messages: messages, Size: o.size, Producers: o.producers, Consumers: o.consumers, Window: o.window,
		Seconds: seconds, MessagesPerSecond: float64(messages) / seconds,
		Confirm: latenciesOf(&r.tally.confirmTimes), EndToEnd: latenciesOf(&r.tally.tripTimes),
	}, nil
}

func (r *benchRun) elapsed() time.Duration { return time.Since(r.start) }

const minBenchPrefetch, maxBenchPrefetch = 1000, 100_000

func (r *benchRun) connect(ctx context.Context, consumes bool) error {
	// Credit takes two commits to come round where a send takes one, and is renewed at half.
	// With less than four windows of it, the run would time a growing backlog.
	prefetch := min(4*r.window*r.producers, maxBenchPrefetch)
	conn, session, err := r.address.open(ctx,
		client.WithSendWindow(r.window, benchWindowBytes), client.WithConsumerFlowLimit(max(prefetch, minBenchPrefetch)))
	if err != nil {
		return err
	}
	r.conns = append(r.conns, conn)
	if consumes {
		consumer, err := session.NewConsumer(ctx, r.queue)
		r.receivers = append(r.receivers, consumer)
		return err
	}
	producer, err := session.NewProducer(ctx, r.queue)
	r.senders = append(r.senders, producer)
	return err
}

// exchange returns once every message is confirmed, received and acknowledged.
func (r *benchRun) exchange(interrupt context.Context) error {
	ctx, fail := context.WithCancelCause(interrupt)
	defer fail(nil)
	receiving, stopReceiving := context.WithCancel(ctx)
	var all, producers sync.WaitGroup
	run := func(group *sync.WaitGroup, work func() error) {
		group.Go(func() {
			if err := work(); err != nil {
				fail(err)
			}
		})
	}
	for _, consumer := range r.receivers {
		run(&all, func() error { return r.consume(receiving, consumer) })
	}
	for i, producer := range r.senders {
		w := sendQueue{room: make(chan struct{}, r.window), pending: make(chan benchSend, r.window)}
		run(&producers, func() error { return r.produce(ctx, i, producer, w) })
		run(&producers, func() error { return r.confirm(ctx, w) })
	}
	all.Go(func() {
		producers.Wait()
		r.tally.endSending()
	})

	if err := r.watch(ctx); err != nil {
		fail(err)
	}
	stopReceiving()
	all.Wait()
	switch {
	case interrupt.Err() != nil:
		return errInterrupted
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	for _, consumer := range r.receivers {
		if err := within(ctx, r.timeout, consumer.Flush); err != nil {
			return fmt.Errorf("acknowledging: %w", err)
		}
	}
	return nil
}

// watch waits until the run is complete, has failed or has stalled.
func (r *benchRun) watch(ctx context.Context) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	last, lastChange := progress{}, time.Now()
	for {
		select {
		case <-r.tally.complete:
			return nil
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now := r.tally.progress()
		idle := now.confirmed == now.sent && now.received == now.sent
		if idle || now.confirmed != last.confirmed || now.received != last.received {
			last, lastChange = now, time.Now()
		}
		if time.Since(lastChange) < r.timeout {
			continue
		}
		for _, conn := range r.conns {
			if err := conn.Err(); err != nil {
				return fmt.Errorf("no progress for %v: %w", r.timeout, err)
			}
		}
		return fmt.Errorf("no progress for %v", r.timeout)
	}
}

// sendQueue is one producer's unconfirmed sends. Room is taken before a send's
// clock starts, so that with a window of 1 the latency is one round trip.
type sendQueue struct {
	room    chan struct{}
	pending chan benchSend
}

type benchSend struct {
	confirmation *client.Confirmation
	sent         time.Duration
}

func (r *benchRun) produce(ctx context.Context, index int, producer *client.Producer, w sendQueue) error {
	defer close(w.pending)
	var seed [32]byte
	_, _ = cryptorand.Read(seed[:]) // never fails
	noise, body := rand.NewChaCha8(seed), make([]byte, r.size)
	m := client.NewBytesMessage(body) // each send copies the body
	limit := int64(r.count)
	if r.duration > 0 {
		limit = math.MaxInt64
	}
	pace := pacer{clock: r.elapsed}
	if r.rate > 0 {
		pace.gap = float64(time.Second) / float64(r.rate)
	}

	// The producers take turns in one even schedule.
	for turn := int64(index); turn < limit; turn += int64(r.producers) {
		_, _ = noise.Read(body[stampSize:]) // never fails
		select {
		case w.room <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if r.duration > 0 && max(pace.due(turn), r.elapsed()) >= r.duration {
			break
		}
		sent := pace.wait(ctx, turn)
		stamp(body, r.tally.issue(), sent)
		confirmation, err := producer.SendAsync(ctx, m)
		if err != nil {
			return err
		}
		w.pending <- benchSend{confirmation, sent}
	}
	return nil
}

func (r *benchRun) confirm(ctx context.Context, w sendQueue) error {
	for send := range w.pending {
		if err := send.confirmation.Wait(ctx); err != nil {
			return err
		}
		r.tally.confirm(r.elapsed() - send.sent)
		<-w.room
	}
	return nil
}

func (r *benchRun) consume(ctx context.Context, consumer *client.Consumer) error {
	for {
		m, err := consumer.Receive(ctx)
		if errors.Is(err, context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
		body, err := m.Body()
		if err == nil {
			err = r.tally.receive(body, r.elapsed())
		}
		if err != nil {
			return err
		}
		m.AckAsync() // Flush reports the outcome
	}
}

// pacer holds a producer to a fixed rate.
type pacer struct {
	clock func() time.Duration
	gap   float64 // nanoseconds between turns; 0 for no pacing
	woke  time.Duration
}

func (p *pacer) due(turn int64) time.Duration { return time.Duration(float64(turn) * p.gap) }

// wait sleeps until a turn is due and returns the time from which its latency
// counts. That is when it was due, so that a stall shows in every message that
// it held up; only the lateness of this process's own timer is left out.
func (p *pacer) wait(ctx context.Context, turn int64) time.Duration {
	if p.gap == 0 {
		return p.clock()
	}
	if early := p.due(turn) - p.clock(); early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
		p.woke = p.clock()
	}
	return max(p.due(turn), p.woke)
}
