// Package workload is the applications that use a cluster while it suffers. They
// use only the public Go client and the HTTP API, and record every operation.
//
// Each has destinations of its own, and keeps to a slow pace that quickens just before
// a fault. No verdict depends on that pace being kept.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// Workload is one application and the checker of its history.
type Workload struct {
	Name string
	// Check is given the most by which the cluster's time may have been ahead.
	Check func(skew time.Duration) checker.Checker

	start func(*team)
}

// All returns every workload.
func All() []Workload {
	return []Workload{queue, backlog, competing, topics, transfers, xa, fifo, timed, dead, duplicates}
}

func always(checkers ...checker.Checker) func(time.Duration) checker.Checker {
	return func(time.Duration) checker.Checker { return checker.All(checkers...) }
}

// Config says where workloads run.
type Config struct {
	Addresses []string
	Dial      client.DialFunc
	History   *history.Recorder
	Seed      uint64
}

// Running is workloads at work.
type Running struct {
	Config
	// working ends when no more is to be sent, and alive when the clients are to give up.
	working, alive       context.Context
	stopWorking, kill    context.CancelFunc
	producers, consumers sync.WaitGroup
	producing            atomic.Int64
	committing           chan time.Duration // a teller begins a commit, and says how long its last one took
	conns                []*client.Conn
	begun                chan struct{} // closed when all are set up
	rush                 atomic.Pointer[chan struct{}]
}

// Start returns once every producer and subscription exists. ctx bounds that wait.
func Start(ctx context.Context, c Config, workloads []Workload) (*Running, error) {
	r := &Running{Config: c, begun: make(chan struct{}), committing: make(chan time.Duration)}
	r.alive, r.kill = context.WithCancel(context.Background())
	r.working, r.stopWorking = context.WithCancel(r.alive)
	r.rush.Store(new(make(chan struct{})))
	for _, w := range workloads {
		t := &team{Running: r, name: w.Name, setup: ctx}
		if w.start(t); t.err != nil {
			r.kill()
			close(r.begun)
			r.Close()
			return nil, fmt.Errorf("start %s: %w", w.Name, t.err)
		}
	}
	close(r.begun)
	return r, nil
}

// Rush has every producer act at once, and returns at a bad moment for a fault: while
// their sends are in flight, or somewhere in the middle of a commit.
func (r *Running) Rush() {
	const longest = 300 * time.Millisecond
	close(*r.rush.Swap(new(make(chan struct{}))))
	span := 20 * time.Millisecond
	if rand.IntN(2) == 0 {
		select {
		case span = <-r.committing:
		case <-time.After(longest):
		}
	}
	time.Sleep(rand.N(1 + min(span, longest)))
}

// Drain has the producers stop, and the consumers take all that is left.
func (r *Running) Drain() { r.stopWorking() }

// Producing reports whether a producer is at work, or still waits for an outcome.
func (r *Running) Producing() bool { return r.producing.Load() > 0 }

// Close ends the clients. What has no outcome yet is recorded as unknown.
func (r *Running) Close() {
	r.kill()
	r.producers.Wait()
	r.consumers.Wait()
	var closing sync.WaitGroup
	for _, conn := range r.conns {
		closing.Go(func() { _ = conn.Close() }) // every operation has its own record
	}
	closing.Wait()
}

// team is the processes of one workload. After an error in setting it up, its calls do nothing.
type team struct {
	*Running
	name    string
	setup   context.Context
	err     error
	numbers atomic.Int64
}

func (t *team) nextNumber() int { return int(t.numbers.Add(1)) }

// create makes a queue with settings, as an operator would.
func (t *team) create(queue string, settings map[string]string) {
	request := api.NewDestination{DestinationRef: api.DestinationRef{Destination: "queue:" + queue}, Settings: settings}
	for t.err == nil {
		_, err := api.CreateDestination.Call(t.setup, api.Client{Address: t.Addresses[0]}, request)
		if _, refused := errors.AsType[*api.RefusedError](err); err == nil || refused || t.setup.Err() != nil {
			t.err = err
			return
		}
	}
}

// process is one connection with one session, used by one goroutine.
type process struct {
	*team
	name    string
	session *client.Session
	random  *rand.Rand
}

// connect starts each process on the next node, and has it notice a silent one soon.
func (t *team) connect(name string, mode client.AckMode, options ...client.Option) *process {
	serial := len(t.conns)
	p := &process{team: t, name: name, random: rand.New(rand.NewPCG(t.Seed, uint64(serial)))}
	if t.err != nil {
		return p
	}
	first := (serial + int(t.Seed%64)) % len(t.Addresses)
	conn, err := client.Dial(t.setup, strings.Join(slices.Concat(t.Addresses[first:], t.Addresses[:first]), ","), slices.Concat([]client.Option{
		client.WithDialer(t.Dial), client.WithPingInterval(time.Second), client.WithPingTimeout(time.Second), client.WithConsumerFlowLimit(20),
	}, options)...)
	if t.err = err; err == nil {
		t.conns = append(t.conns, conn)
		p.session, t.err = conn.NewSession(t.setup, mode)
	}
	return p
}

func (t *team) goProduce(work func()) {
	if t.err == nil {
		t.producing.Add(1)
		t.producers.Go(func() {
			defer t.producing.Add(-1)
			<-t.begun
			work()
		})
	}
}

func (t *team) goConsume(work func()) {
	if t.err == nil {
		t.consumers.Go(work)
	}
}

// pace is the mean time between two steps of a producer.
const pace = 400 * time.Millisecond

// step waits for the producer's next turn, and reports false if there is none.
func (p *process) step() bool {
	select {
	case <-time.After(time.Duration(p.random.Int64N(int64(2 * pace)))):
	case <-*p.rush.Load():
	case <-p.working.Done():
	}
	return p.working.Err() == nil
}

// rest waits a moment before something is tried again, and reports false if the client is to give up.
func (p *process) rest() bool {
	select {
	case <-time.After(50 * time.Millisecond):
	case <-p.alive.Done():
	}
	return p.alive.Err() == nil
}

func (p *process) oneIn(n int) bool { return p.random.IntN(n) == 0 }

func (p *process) begin(kind history.Kind, message int) history.Op {
	return history.Op{Workload: p.team.name, Process: p.name, Kind: kind, Message: message, Start: p.History.Now()}
}

func (p *process) end(err error, ops ...history.Op) {
	now := p.History.Now()
	for _, op := range ops {
		op.Settle(now, err)
		p.History.Add(op)
	}
}

// mishap records an error that no fault excuses.
func (p *process) mishap(message int, what string, err error) {
	if p.alive.Err() == nil {
		p.end(fmt.Errorf("%s: %w", what, err), p.begin(history.Mishap, message))
	}
}
