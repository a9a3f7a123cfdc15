package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/partition/clock"
)

const applicationHeap = 16 << 20

type run struct {
	Shape
	copies int // of each message that must arrive
	tally  *tally
	start  time.Time

	producers []Producer
	consumers []Consumer
}

// Run connects the clients, puts the load on the target and closes the clients.
func Run(ctx context.Context, target Target, shape Shape) (Result, error) {
	// This stands in for an application's heap. Without it, the garbage collector would run a hundred times a second.
	heap := make([]byte, applicationHeap)
	defer runtime.KeepAlive(heap)

	r := &run{Shape: shape, copies: 1}
	if r.FanOut {
		r.copies = r.Consumers
	}
	if r.Fill == nil {
		r.Fill = noise
	}
	r.tally = newTally(shape.Size, r.copies)
	defer r.close()
	if err := r.connect(ctx, target); err != nil {
		return Result{}, fmt.Errorf("nothing was sent: %w", err)
	}

	r.start = time.Now()
	err := r.exchange(ctx)
	p := r.tally.progress()
	if err != nil {
		return Result{}, fmt.Errorf("%d sent, %d confirmed and %d received: %w", p.sent, p.confirmed, p.received, err)
	}
	return Result{
		Messages: p.sent, Seconds: r.elapsed().Seconds(),
		Confirm: r.tally.confirmTimes.latencies(), EndToEnd: r.tally.endToEndTimes.latencies(),
	}, nil
}

func (r *run) elapsed() time.Duration { return time.Since(r.start) }

func (r *run) connect(ctx context.Context, target Target) error {
	for i := range r.Consumers {
		consumer, err := target.NewConsumer(ctx, r.Shape, i)
		if err != nil {
			return err
		}
		r.consumers = append(r.consumers, consumer)
	}
	for i := range r.Producers {
		producer, err := target.NewProducer(ctx, r.Shape, i)
		if err != nil {
			return err
		}
		r.producers = append(r.producers, producer)
	}
	return nil
}

func (r *run) close() {
	var closing sync.WaitGroup
	for _, producer := range r.producers {
		closing.Go(producer.Close)
	}
	for _, consumer := range r.consumers {
		closing.Go(consumer.Close)
	}
	closing.Wait()
}

// exchange returns once every message is confirmed, received and acknowledged.
func (r *run) exchange(parent context.Context) error {
	group, ctx := errgroup.WithContext(parent)
	receiving, stopReceiving := context.WithCancel(ctx)
	for i, consumer := range r.consumers {
		group.Go(func() error { return r.consume(receiving, i%r.copies, consumer) })
	}
	group.Go(func() error { return r.produceAll(ctx) })
	group.Go(func() error {
		defer stopReceiving()
		return r.watch(ctx)
	})
	if err := cmp.Or(group.Wait(), parent.Err()); err != nil {
		return err
	}
	flushing, cancel := context.WithTimeout(parent, r.StallTimeout)
	defer cancel()
	for _, consumer := range r.consumers {
		if err := consumer.Flush(flushing); err != nil {
			return fmt.Errorf("acknowledging: %w", err)
		}
	}
	return nil
}

// produceAll returns once every message is sent and confirmed.
func (r *run) produceAll(ctx context.Context) error {
	defer r.tally.endSending()
	group, ctx := errgroup.WithContext(ctx)
	for i, producer := range r.producers {
		var w *window
		if r.Window > 1 {
			w = &window{slots: make(chan struct{}, r.Window), pending: make(chan pendingSend, r.Window)}
			group.Go(func() error { return r.confirmAll(ctx, w) })
		}
		group.Go(func() error { return r.produce(ctx, i, producer, w) })
	}
	return group.Wait()
}

// watch waits until the run is complete, has failed or has stalled.
func (r *run) watch(ctx context.Context) error {
	ticks := time.Tick(100 * time.Millisecond)
	last, lastChange := progress{}, time.Now()
	for {
		select {
		case <-r.tally.complete:
			return nil
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		now := r.tally.progress()
		idle := now.confirmed == now.sent && now.received == now.sent*int64(r.copies)
		if idle || now.confirmed != last.confirmed || now.received != last.received {
			last, lastChange = now, time.Now()
		}
		if time.Since(lastChange) >= r.StallTimeout {
			return r.stalled()
		}
	}
}

// stalled adds what a client knows of the cause, if it knows anything.
func (r *run) stalled() error {
	for _, producer := range r.producers {
		if p, ok := producer.(interface{ Err() error }); ok && p.Err() != nil {
			return fmt.Errorf("no progress for %v: %w", r.StallTimeout, p.Err())
		}
	}
	return fmt.Errorf("no progress for %v", r.StallTimeout)
}

// window is one producer's unconfirmed sends. A slot is taken before a send's
// clock starts. A blocking producer has no window, and waits for each send itself.
type window struct {
	slots   chan struct{}
	pending chan pendingSend
}

func (w *window) takeSlot(ctx context.Context) error {
	if w == nil {
		return ctx.Err()
	}
	if len(w.slots) < cap(w.slots) { // only the producer takes slots, so this cannot wait
		w.slots <- struct{}{}
		return ctx.Err()
	}
	select {
	case w.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

type pendingSend struct {
	confirmation Confirmation
	sent         time.Duration
}

func (r *run) produce(ctx context.Context, index int, producer Producer, w *window) error {
	if w != nil {
		defer close(w.pending)
	}
	body := make([]byte, r.Size)
	limit := int64(r.Count)
	if r.Duration > 0 {
		limit = math.MaxInt64
	}
	pace := pacer{elapsed: r.elapsed}
	if r.Rate > 0 {
		pace.gap = float64(time.Second) / float64(r.Rate)
	}

	// The producers take turns in one even schedule.
	for turn := int64(index); turn < limit; turn += int64(r.Producers) {
		r.Fill(body[MinSize:])
		if err := w.takeSlot(ctx); err != nil {
			return err
		}
		now := r.elapsed()
		if r.Duration > 0 && max(pace.due(turn), now) >= r.Duration {
			break
		}
		sent := pace.wait(ctx, turn, now)
		stamp(body, r.tally.issue(), sent)
		confirmation, err := producer.Send(ctx, body)
		if err != nil {
			return err
		}
		if send := (pendingSend{confirmation, sent}); w != nil {
			w.pending <- send
		} else if err := r.confirm(ctx, send); err != nil {
			return err
		}
	}
	return producer.Flush(ctx)
}

func (r *run) confirmAll(ctx context.Context, w *window) error {
	for send := range w.pending {
		if err := r.confirm(ctx, send); err != nil {
			return err
		}
		<-w.slots
	}
	return nil
}

func (r *run) confirm(ctx context.Context, send pendingSend) error {
	if err := send.confirmation.Wait(ctx); err != nil {
		return err
	}
	r.tally.confirm(r.elapsed() - send.sent)
	return nil
}

func (r *run) consume(ctx context.Context, subscriber int, consumer Consumer) error {
	err := consumer.Consume(ctx, func(body []byte) error { return r.tally.receive(subscriber, body, r.elapsed()) })
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// pacer holds a producer to a fixed rate.
type pacer struct {
	elapsed func() time.Duration
	gap     float64 // nanoseconds between turns; 0 for no pacing
	woke    time.Duration
}

func (p *pacer) due(turn int64) time.Duration { return time.Duration(float64(turn) * p.gap) }

// wait sleeps until a turn is due and returns the time from which its latency
// counts. That is when it was due, so that a stall shows in every message that
// it held up; only the lateness of this process's own timer is left out.
func (p *pacer) wait(ctx context.Context, turn int64, now time.Duration) time.Duration {
	if p.gap == 0 {
		return now
	}
	if early := p.due(turn) - now; early > 0 {
		clock.Sleep(ctx, early)
		p.woke = p.elapsed()
	}
	return max(p.due(turn), p.woke)
}
