package session

import (
	"fmt"
	"time"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// countedLane is a lane with its part of the connection's backlog.
type countedLane struct {
	*route.Channel
	unanswered int
	// awaited are the submissions, in the order in which their results come to answer.
	awaited fifo.Queue[submission]
	answer  func(state.Result)
	// awaitedSince is when the wait for the next result began. Only a connection with an ack_timeout keeps it.
	awaitedSince time.Time
}

// submission is what it takes to act on a result.
type submission struct {
	size, backlog int
	then          func(state.Result)
	// A plain send has these in place of then, which spares it a closure.
	target    *target
	done      Done
	unwatched unwatched
}

// lane returns the way to a partition, or nil once the connection is over.
func (c *Connection) lane(partition uint32) *countedLane {
	if lane := c.lanes[partition]; lane != nil || c.over {
		return lane
	}
	connect := state.Connect{Connection: c.clusterID, Epoch: c.options.Epoch, Resumed: c.options.Resumed}
	l := c.broker.cluster.Session(partition)
	if l == nil { // a branch that another node prepared can name one
		c.dropLocked(fmt.Errorf("%w: this node has yet to hear of partition %d", ErrUnavailable, partition))
		return nil
	}
	lane, err := l.Connect(connect, c.drop)
	if err != nil {
		c.dropLocked(err)
		return nil
	}
	counted := &countedLane{Channel: lane}
	counted.answer = func(r state.Result) { c.answer(counted, r) }
	c.lanes[partition] = counted
	return counted
}

// submit sends a command to a partition. then, which may be nil, runs under
// the lock, and only if the connection is still alive.
func (c *Connection) submit(partition uint32, command state.Command, then func(state.Result)) {
	if lane := c.lane(partition); lane != nil {
		c.submitEncoded(lane, then, lane.Encode(command))
	}
}

func (c *Connection) submitEncoded(lane *countedLane, then func(state.Result), commands ...[]byte) {
	c.forward(lane, submission{backlog: sizeOf(commands), then: then}, commands)
}

// forward counts the commands as the submission's backlog until they are answered.
func (c *Connection) forward(lane *countedLane, s submission, commands [][]byte) {
	if len(commands) > 0 {
		s.size = sizeOf(commands)
		c.expect(lane, s)
		lane.SubmitEncoded(lane.answer, commands...)
	}
}

// submitSend is the short way for a small send. It reports whether it took it.
func (c *Connection) submitSend(lane *countedLane, command *state.Send, m *message.Message, t *target, u unwatched, done Done) bool {
	size := lane.SubmitSend(lane.answer, command, m) // its answer waits for our lock
	if size > 0 {
		c.expect(lane, submission{size: size + commandOverhead, backlog: size + commandOverhead, target: t, done: done, unwatched: u})
	}
	return size > 0
}

func (c *Connection) expect(lane *countedLane, s submission) {
	c.grow(s.backlog)
	lane.unanswered += s.size
	if c.shortestTimeout > 0 && lane.awaited.Len() == 0 {
		lane.awaitedSince = time.Now()
	}
	lane.awaited.Push(s)
}

func (c *Connection) answer(lane *countedLane, r state.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := lane.awaited.Pop()
	if r.Status == state.Fenced {
		c.dropLocked(route.ErrFenced)
	}
	if s.unwatched.target != nil {
		c.countAnswer(s.unwatched, r.Status)
	}
	if c.over {
		return
	}
	if c.shortestTimeout > 0 {
		now := time.Now()
		c.noteWait(lane, now)
		lane.awaitedSince = now
	}
	c.shrink(s.backlog)
	switch lane.unanswered -= s.size; {
	case s.target != nil:
		s.done(c.sendRefusal(s.target.name, r.Status))
	case s.then != nil:
		s.then(r)
	}
}
