// Package workload holds the applications that use a cluster while faults are injected. They use only the public Go
// client, STOMP and the HTTP API, and record every operation.
//
// Each has destinations of its own. It sends slowly, and in a burst just before each fault. No check depends on its
// speed.
package workload

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/checker"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/jepsen/history"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/partition/watch"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// Workload is one application and the checker of its history.
type Workload struct {
	Name  string
	Check checker.Checker

	start func(*application)
}

// All returns every workload.
func All() []Workload {
	return []Workload{queue, backlog, competing, topics, transfers, xa, fifo, timed, dead, duplicates, hostile}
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
	committing           chan time.Duration // signals the start of a commit, with the duration of the previous one
	conns                []*client.Conn
	begun                chan struct{} // closed when all are set up
	burst                watch.Signal
	burstRandom          *rand.Rand
}

// Start starts every workload, and returns once every producer and subscription exists. They end with the test.
func Start(t testing.TB, c Config) *Running {
	r := &Running{Config: c, begun: make(chan struct{}), committing: make(chan time.Duration)}
	r.alive, r.kill = context.WithCancel(context.Background())
	r.working, r.stopWorking = context.WithCancel(r.alive)
	r.burstRandom = rand.New(rand.NewPCG(c.Seed, math.MaxUint64)) // processes use the streams from 0 up
	t.Cleanup(r.Close)
	defer close(r.begun)
	setup := wait.Context(t)
	for _, w := range All() {
		w.start(&application{Running: r, name: w.Name, test: t, setup: setup})
	}
	return r
}

// Burst makes every producer send at once, and returns at a bad moment for a fault: while their sends are in flight, or
// in the middle of a commit. It must not be called concurrently.
func (r *Running) Burst() {
	const longest = 300 * time.Millisecond
	r.burst.Notify()
	span := 20 * time.Millisecond
	if r.burstRandom.IntN(2) == 0 {
		select {
		case span = <-r.committing:
		case <-time.After(longest):
		}
	}
	time.Sleep(time.Duration(r.burstRandom.Float64() * float64(min(span, longest))))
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

// application is the processes of one workload.
type application struct {
	*Running
	name    string
	test    testing.TB
	setup   context.Context // bounds the setting up
	numbers atomic.Int64
}

func (t *application) nextNumber() int { return int(t.numbers.Add(1)) }

// must fails the test after an error in setting the workload up.
func (t *application) must(err error) {
	if err != nil {
		t.test.Fatalf("start %s: %v", t.name, err)
	}
}

// create makes a queue with settings, as an operator would.
func (t *application) create(queue string, settings map[string]string) {
	request := api.NewDestination{DestinationRef: api.DestinationRef{Destination: "queue:" + queue}, Settings: settings}
	_, err := harness.CallUntilAnswered(t.setup, wait.Timeout, []api.Client{{Address: t.Addresses[0]}}, api.CreateDestination, request)
	t.must(err)
}

// process is one connection with one session, used by one goroutine.
type process struct {
	*application
	name    string
	session *client.Session
	random  *rand.Rand
}

// connect starts each process on the next node, and has it notice a silent one soon.
func (t *application) connect(name string, mode client.AckMode, options ...client.Option) *process {
	serial := len(t.conns)
	first := (serial + int(t.Seed%64)) % len(t.Addresses)
	conn, err := client.Dial(t.setup, strings.Join(slices.Concat(t.Addresses[first:], t.Addresses[:first]), ","), slices.Concat([]client.Option{
		client.WithDialer(t.Dial), client.WithPingInterval(time.Second), client.WithPingTimeout(time.Second), client.WithConsumerFlowLimit(20),
	}, options)...)
	t.must(err)
	t.conns = append(t.conns, conn)
	session, err := conn.NewSession(t.setup, mode)
	t.must(err)
	return &process{application: t, name: name, session: session, random: rand.New(rand.NewPCG(t.Seed, uint64(serial)))}
}

func (t *application) goProduce(work func()) {
	t.producing.Add(1)
	t.producers.Go(func() {
		defer t.producing.Add(-1)
		<-t.begun
		work()
	})
}

// pace is the mean time between two steps of a producer.
const pace = 400 * time.Millisecond

// step waits for the producer's next turn, and reports false if there is none.
func (p *process) step() bool {
	select {
	case <-time.After(time.Duration(p.random.Int64N(int64(2 * pace)))):
	case <-p.burst.Next():
	case <-p.working.Done():
	}
	return p.working.Err() == nil
}

// pause waits before a retry, and reports false if the client is to give up.
func (p *process) pause() bool { return clock.Sleep(p.alive, 50*time.Millisecond) }

func (p *process) oneIn(n int) bool { return p.random.IntN(n) == 0 }

func (p *process) begin(kind history.Kind, message int) history.Op {
	return history.Op{Workload: p.application.name, Process: p.name, Kind: kind, Message: message, Start: p.History.Now()}
}

func (p *process) end(err error, ops ...history.Op) {
	now := p.History.Now()
	for _, op := range ops {
		op.Complete(now, err)
		p.History.Add(op)
	}
}

// clientError records an error that no fault explains.
func (p *process) clientError(message int, what string, err error) {
	if p.alive.Err() == nil {
		p.end(fmt.Errorf("%s: %w", what, err), p.begin(history.ClientError, message))
	}
}
