package session

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition/watch"
)

// channelCost is about what a closed channel keeps until its last answer, besides its commands.
const channelCost = 4 << 10

// pipeline carries a connection's commands to the partitions, and runs the callbacks
// for their results. Every other part stands on it, so it also has the lock and the lifetime.
type pipeline struct {
	node    *shared
	connect state.Connect
	fail    func(cause error) // ends the whole connection
	alive   context.Context
	cancel  context.CancelCauseFunc
	// changed wakes the callers of until.
	changed watch.Signal

	mu        sync.Mutex
	over      bool
	channels  map[uint32]*channel
	opened    []*route.Channel // those too, and also once they are closing
	backlog   backlog
	intake    intake
	footprint footprint
	refusals  refusals

	// shortestTimeout is the least ack_timeout that a receiver has had. While there is none, waits are not timed.
	shortestTimeout time.Duration
	// lastLongWait is when the connection was last seen waiting long for a partition, as during an election.
	lastLongWait time.Time
}

// channel is the connection's route to one partition.
type channel struct {
	*route.Channel
	onResult, onOvertakingResult func(state.Result)
	// awaited are the submissions without a result, in order, and unanswered is their size.
	// Those that may overtake paced sends have an order of their own.
	awaited, overtaking fifo.Queue[submission]
	unanswered          int
	// awaitedSince is when the wait for the next result began.
	awaitedSince time.Time
}

func (ch *channel) waits() bool { return ch.awaited.Len()+ch.overtaking.Len() > 0 }

// submission is what it takes to act on a result.
type submission struct {
	size int
	// counted says that the submitter counts it in the backlog itself.
	counted   bool
	overtakes bool
	// charge is released at the result.
	charge charge
	then   func(state.Result)
	// after is for others who wait for the result, and runs last.
	after func()
	// send is set for a send. Its done takes the place of then, which spares the hot path a closure.
	send pendingSend
}

func newPipeline(node *shared, connect state.Connect, throttle func(bool), fail func(error)) *pipeline {
	p := &pipeline{node: node, connect: connect, fail: fail, channels: map[uint32]*channel{}}
	if throttle == nil {
		throttle = func(bool) {}
	}
	p.backlog = backlog{throttle: throttle, changed: &p.changed}
	p.intake, p.footprint = newIntake(p), newFootprint(node.Memory)
	p.refusals = refusals{node: node, gone: map[message.Destination]bool{}}
	p.alive, p.cancel = context.WithCancelCause(context.Background())
	return p
}

// locked takes the lock for one step of a call.
func (p *pipeline) locked(step func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	step()
}

// ifAlive is locked for a step that fails with ErrUnknown once the connection is over.
func (p *pipeline) ifAlive(step func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over {
		return p.err()
	}
	return step()
}

// after runs a step under the lock when some time has passed, unless the connection is over by then.
func (p *pipeline) after(wait time.Duration, step func()) *time.Timer {
	return time.AfterFunc(wait, func() { _ = p.ifAlive(func() error { step(); return nil }) })
}

// until waits for a condition, which it checks under the lock each time that changed is notified.
func (p *pipeline) until(ctx context.Context, holds func() bool) (err error) {
	if p.changed.Await(ctx, func() (done bool) {
		err = p.ifAlive(func() error { done = holds(); return nil })
		return done || err != nil
	}) != nil {
		return context.Cause(ctx)
	}
	return err
}

// err returns why the connection is over, or nil. It needs no lock.
func (p *pipeline) err() error { return context.Cause(p.alive) }

// drop is fail for a caller without the lock. It returns the error for that caller's request.
func (p *pipeline) drop(cause error) error {
	p.locked(func() { p.fail(cause) })
	return p.err()
}

// channel opens the channel to a partition if need be. It returns nil once the connection is over.
func (p *pipeline) channel(partition uint32) *channel {
	if ch := p.channels[partition]; ch != nil || p.over {
		return ch
	}
	session := p.node.Cluster.Session(partition)
	if session == nil { // a branch that another node prepared can name one
		p.fail(fmt.Errorf("%w: this node has yet to hear of partition %d", ErrUnavailable, partition))
		return nil
	}
	opened, err := session.Connect(p.connect, func(cause error) { _ = p.drop(cause) })
	if err != nil {
		p.fail(err)
		return nil
	}
	ch := &channel{Channel: opened}
	ch.onResult = func(r state.Result) { p.onResult(ch, &ch.awaited, r) }
	ch.onOvertakingResult = func(r state.Result) { p.onResult(ch, &ch.overtaking, r) }
	p.channels[partition], p.opened = ch, append(p.opened, opened)
	return ch
}

// submit sends a command to a partition. then, which may be nil, runs under
// the lock, and only if the connection is still alive.
func (p *pipeline) submit(partition uint32, command state.Command, then func(state.Result)) {
	if ch := p.channel(partition); ch != nil {
		p.submitEncoded(partition, submission{then: then}, ch.Encode(command))
	}
}

// submitEncoded sends commands together. The submission gets the result of the last.
func (p *pipeline) submitEncoded(partition uint32, s submission, commands ...[]byte) {
	if ch := p.channel(partition); ch != nil && len(commands) > 0 {
		s.size = sizeOf(commands)
		done := ch.onResult
		if s.overtakes = route.PrecedenceOf(commands[0], commands[len(commands)-1]) == state.Overtaking; s.overtakes {
			done = ch.onOvertakingResult
		}
		p.expect(ch, s)
		ch.SubmitEncoded(done, commands...)
	}
}

// submitLater is submit for a command that may wait up to linger for the channel's next.
func (p *pipeline) submitLater(partition uint32, command state.Command, linger time.Duration, then func(state.Result)) {
	if ch := p.channel(partition); ch != nil {
		ch.SubmitLater(command, linger, func(r state.Result) { _ = p.ifAlive(func() error { then(r); return nil }) })
	}
}

func (p *pipeline) expect(ch *channel, s submission) {
	if !s.counted {
		p.backlog.grow(s.size)
	}
	ch.unanswered += s.size
	if p.shortestTimeout > 0 && !ch.waits() {
		ch.awaitedSince = time.Now()
	}
	if s.overtakes {
		ch.overtaking.Push(s)
	} else {
		ch.awaited.Push(s)
	}
}

// onResult takes the lock, and passes a channel's next result to the submission that awaits it.
func (p *pipeline) onResult(ch *channel, awaited *fifo.Queue[submission], r state.Result) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := awaited.Pop()
	if r.Status == state.Fenced {
		p.fail(route.ErrFenced)
	}
	if s.send.unwatched {
		p.refusals.countResult(s.send, r.Status, p.over)
	}
	if p.over {
		return
	}
	if p.shortestTimeout > 0 {
		now := time.Now()
		p.noteWait(ch, now)
		ch.awaitedSince = now
	}
	p.intake.release(s.charge)
	if ch.unanswered -= s.size; !s.counted {
		p.backlog.shrink(s.size)
	}
	if s.then != nil {
		s.then(r)
	} else if s.send.done != nil {
		s.send.done(p.refusals.errorFor(s.send.target.name, r.Status))
	}
	if s.after != nil {
		s.after()
	}
}

func (p *pipeline) noteWait(ch *channel, now time.Time) {
	if waited := now.Sub(ch.awaitedSince); waited > p.shortestTimeout/4 && waited < RequestTimeout {
		p.lastLongWait = now
	}
}

// blockedUntil returns lastLongWait, taking in the waits that are still going on.
func (p *pipeline) blockedUntil(now time.Time) time.Time {
	for _, ch := range p.channels {
		if ch.waits() {
			p.noteWait(ch, now)
		}
	}
	return p.lastLongWait
}

// end stops all callbacks and waits. The channels stay open for last commands, until closeChannels.
func (p *pipeline) end(cause error) {
	p.over, p.backlog.throttle = true, func(bool) {}
	p.cancel(fmt.Errorf("%w: %w", ErrUnknown, cause))
	p.changed.Notify()
}

func (p *pipeline) closeChannels(final bool) (results []chan error) {
	for partition, ch := range p.channels {
		result, answered := make(chan error, 1), p.intake.orphan(partition, ch.unanswered+channelCost)
		p.node.closingChannels.Add(1)
		ch.Close(final, func(err error) {
			answered()
			result <- err
			p.node.closingChannels.Add(-1)
			p.node.channelClosed.Notify()
		})
		results = append(results, result)
	}
	p.channels = nil
	p.intake.end()
	p.footprint.end()
	return results
}

// encodeSend appends the commands that store m. With inPlace they are made in the memory of its body.
func (ch *channel) encodeSend(commands [][]byte, c state.Send, m *message.Message, inPlace bool) [][]byte {
	if inPlace {
		return ch.EncodeSendInPlace(commands, c, m)
	}
	return ch.EncodeSend(commands, c, m)
}
