package session

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quoratemq/quorate/fsm/fifo"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/wire/auth"
)

// Client is a connection's front end. Its methods are called with the
// connection's lock held: they must not block, and must not call the Connection.
type Client interface {
	// Deliver sends a message. d and d.Message are valid only during the call;
	// d.Message.Body stays valid and is read-only.
	Deliver(d *Delivery)
	// Throttle tells the client to pause or resume its sends.
	Throttle(paused bool)
	// Drop closes the socket. Done callbacks that have not run never will.
	Drop(cause error)
}

// Done receives a request's outcome, once, under the same rules as a Client's
// methods. It may run before the request returns. Nil asks for no outcome.
type Done func(error)

func (d Done) report(err error) {
	if d != nil {
		d(err)
	}
}

// Connection is one epoch of a client's connection. Its methods are safe for concurrent use.
type Connection struct {
	broker    *Broker
	options   ConnectOptions
	clusterID uint64 // see scopedID
	since     time.Time
	client    Client
	alive     context.Context
	cancel    context.CancelCauseFunc

	mu       sync.Mutex
	over     bool
	clientID string
	lanes    map[uint32]*countedLane
	backlog
	share

	// identity and admin are as of catalog; see review.
	catalog  *meta.Catalog
	identity auth.Identity
	admin    bool

	temporaries map[message.Destination]bool               // those that this epoch created
	replyTo     struct{ given, meant message.Destination } // the last that resolveReplyTo has looked up
	gone        map[message.Destination]bool               // see noteGone
	lobbies     map[message.Destination]*lobby
	vacated     chan struct{} // hears when the last lobby has emptied, or a wildcard send has ended
	wildcards   wildcardSends
	recalled    recollection

	sessions  map[int64]*jmsSession
	slots     []bool // which are taken by transacted sessions
	producers map[int64]*producer
	consumers map[int64]*consumer
	replaced  map[int64]*consumer   // by the ID that each had before a reconnect
	lingering []*consumer           // closed ones that were kept for late acknowledgements, oldest first
	receipts  map[int64]*jmsSession // see EarlyDone
	browsers  []*browser            // oldest first

	replyProducers fifo.Queue[int64] // the IDs of the latest producers for temporary destinations

	transactions map[int64]*transaction
	branches     map[XID]*transaction
	firstSerial  int64 // no transaction of this epoch has a lower one
	lastSerial   int64

	started   bool
	chunkLeft int
	starved   []*consumer // those that wait for chunkLeft or unwritten, in turn
	delivery  Delivery
	decoded   message.Message

	// isolations are the suspects that are out. hasFailed says that several of its deliveries have failed at once.
	isolations []*isolation
	hasFailed  bool

	// thread is for the consumers that have no session's. shortestTimeout is
	// the least ack_timeout that any has had, and excusedUntil is from noteWait.
	thread          clientThread
	shortestTimeout time.Duration
	excusedUntil    time.Time

	warned bool // of a refusal that the client did not ask to hear
}

// answers collects the results of commands that were started together.
type answers []chan state.Result

// start submits a command for await. The lock must be held.
func (c *Connection) start(pending answers, partition uint32, command state.Command) answers {
	answer := make(chan state.Result, 1)
	c.submit(partition, command, func(r state.Result) { answer <- r })
	return append(pending, answer)
}

// collect waits for results. The lock must not be held.
func (c *Connection) collect(ctx context.Context, pending answers) ([]state.Result, error) {
	results := make([]state.Result, len(pending))
	for i, answer := range pending {
		select {
		case results[i] = <-answer:
		case <-c.alive.Done():
			return nil, context.Cause(c.alive)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return results, nil
}

// await is collect for commands whose outcome the client must learn, or else lose its connection.
func (c *Connection) await(ctx context.Context, pending answers) ([]state.Result, error) {
	results, err := c.collect(ctx, pending)
	if err != nil {
		c.drop(err)
		return nil, context.Cause(c.alive)
	}
	return results, nil
}

// callEach sends one command to several partitions and waits for all.
func (c *Connection) callEach(ctx context.Context, partitions []uint32, command state.Command) ([]state.Result, error) {
	var pending answers
	c.mu.Lock()
	for _, partition := range partitions {
		pending = c.start(pending, partition, command)
	}
	c.mu.Unlock()
	return c.await(ctx, pending)
}

// call is callEach for a caller that needs only the first refusal.
func (c *Connection) call(ctx context.Context, command state.Command, partitions ...uint32) error {
	results, err := c.callEach(ctx, partitions, command)
	if err != nil {
		return err
	}
	return firstRefusal(results)
}

func firstRefusal(results []state.Result) error {
	for _, r := range results {
		if r.Status == state.RolledBack {
			return rolledBack(r.Cause())
		} else if r.Status != state.OK {
			return refusal(r.Status)
		}
	}
	return nil
}

var errTimeout = fmt.Errorf("a partition had no quorum for %v", RequestTimeout)

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, RequestTimeout, errTimeout)
}

// tally reports the first failure among several results, once all are in.
type tally struct {
	waiting int
	err     error
	done    Done
}

// newTally starts a count that the caller ends with one call of finish.
func newTally(done Done) *tally { return &tally{waiting: 1, done: done} }

func (t *tally) expect() func(state.Result) {
	t.waiting++
	return func(r state.Result) { t.finish(refusal(r.Status)) }
}

func (t *tally) finish(err error) {
	if t.err == nil {
		t.err = err
	}
	if t.waiting--; t.waiting == 0 {
		t.done.report(t.err)
	}
}
