package route

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const timeout = time.Minute

var orders = message.Destination{Kind: message.Queue, Name: "orders"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is one partition's three replicas, joined by loopback sockets that a test can cut.
type rig struct {
	t        testing.TB
	names    []string
	settings partition.Config
	dirs     map[string]string
	listener net.Listener
	serving  sync.WaitGroup
	dialing  sync.Mutex // pairs each Dial with its Accept

	mu       sync.Mutex
	replicas map[string]*replica
	sockets  []net.Conn
	blocked  bool // sessions cannot connect
}

type replica struct {
	*partition.Partition
	store *storage.Replica
}

func newRig(t testing.TB, settings partition.Config) *rig {
	r := &rig{
		t: t, names: []string{"a", "b", "c"}, settings: settings, dirs: map[string]string{},
		listener: must(net.Listen("tcp", "127.0.0.1:0")), replicas: map[string]*replica{},
	}
	for _, name := range r.names {
		r.dirs[name] = t.TempDir()
		store := must(storage.OpenReplica(r.dirs[name], storage.Options{}))
		if err := consensus.Bootstrap(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, name, r.names); err != nil {
			t.Fatal(err)
		}
		_ = store.Close()
		r.start(name)
	}
	t.Cleanup(func() {
		for _, name := range r.names {
			r.stop(name)
		}
		r.cutSockets()
		_ = r.listener.Close()
		r.serving.Wait()
	})
	r.replica("a").Group().Campaign()
	return r
}

func (r *rig) start(name string) {
	store := must(storage.OpenReplica(r.dirs[name], storage.Options{SegmentBytes: 1 << 20}))
	c := r.settings
	c.ID, c.Self, c.Store = 1, name, store
	c.Dial = func(_ context.Context, node string) (net.Conn, error) {
		return r.connect(node, func(p *partition.Partition, socket net.Conn) { p.Group().Serve(socket) })
	}
	p := must(partition.Open(c))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replicas[name] = &replica{Partition: p, store: store}
}

func (r *rig) stop(name string) {
	r.mu.Lock()
	stopped := r.replicas[name]
	delete(r.replicas, name)
	r.mu.Unlock()
	if stopped != nil {
		_ = stopped.Close()
		if err := stopped.Err(); err != nil {
			r.t.Error(err)
		}
		_ = stopped.store.Close()
	}
}

func (r *rig) replica(name string) *replica {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replicas[name]
}

func (r *rig) connect(node string, serve func(*partition.Partition, net.Conn)) (net.Conn, error) {
	target := r.replica(node)
	if target == nil {
		return nil, syscall.ECONNREFUSED
	}
	r.dialing.Lock()
	defer r.dialing.Unlock()
	near, err := net.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	far := must(r.listener.Accept())
	r.serving.Go(func() { serve(target.Partition, far) })
	return near, nil
}

func (r *rig) leader() (name string) {
	r.t.Helper()
	wait.For(r.t, "a leader", func() bool {
		for _, name = range r.names {
			if p := r.replica(name); p != nil && p.Group().Status().Leading {
				return true
			}
		}
		return false
	})
	return name
}

func (r *rig) moveLeader(to string) {
	r.t.Helper()
	wait.For(r.t, to+" to lead", func() bool {
		from := r.leader()
		return from == to || r.replica(from).Group().Transfer(r.t.Context(), to) == nil
	})
}

// open opens a node's session. The node has a replica only if it has a replica's name.
func (r *rig) open(node string) *Session {
	c := Config{Node: node, Replicas: func() []string { return r.names }}
	if local := r.replica(node); local != nil {
		c.Local = func() (*partition.Partition, <-chan struct{}) { return local.Partition, nil }
	}
	c.Dial = func(_ context.Context, target string) (net.Conn, error) {
		socket, err := r.connect(target, Serve)
		if err != nil {
			return nil, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.sockets = append(r.sockets, socket); r.blocked && node == "outsider" {
			_ = socket.Close()
		}
		return socket, nil
	}
	s := Open(c)
	r.t.Cleanup(s.Close)
	return s
}

func (r *rig) cutSockets() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, socket := range r.sockets {
		_ = socket.Close()
	}
	r.sockets = nil
}

func (r *rig) blockOutsider(blocked bool) {
	r.mu.Lock()
	r.blocked = blocked
	r.mu.Unlock()
	r.cutSockets()
}

func (r *rig) queue() state.QueueStats {
	for _, q := range r.replica(r.leader()).Queries.Stats().Queues {
		return q
	}
	return state.QueueStats{}
}

// client is one connection with one consumer, which records what it is told.
type client struct {
	t  testing.TB
	ch *Channel
	id uint64

	mu        sync.Mutex
	confirmed int
	received  []partition.Event
	lost      error
}

func connect(t testing.TB, s *Session, id uint64) *client {
	c := &client{t: t, id: id}
	c.ch = must(s.Connect(state.Connect{Connection: id, Epoch: 1}, func(cause error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lost = cause
	}))
	return c
}

func (c *client) call(command state.Command) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
	defer cancel()
	if r, err := c.ch.Start(command).Wait(ctx); err != nil || r.Status != state.OK {
		c.t.Fatalf("%T gave %v, %v", command, r.Status, err)
	}
}

// send submits a message whose correlation ID is its number.
func (c *client) send(number int, body []byte) {
	m := &message.Message{Destination: orders, Priority: 4, CorrelationID: strconv.Itoa(number), BodyKind: message.BytesBody, Body: body}
	copy(m.ID[:], fmt.Sprint(c.id, "-", number))
	done := func(r state.Result) {
		if r.Status != state.OK {
			c.t.Errorf("send %d: %v", number, r.Status)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.confirmed++
	}
	if c.ch.SubmitSend(done, &state.Send{Destination: orders}, m) == 0 {
		c.ch.SubmitEncoded(done, c.ch.EncodeSend(nil, state.Send{Destination: orders}, m)...)
	}
}

func (c *client) consume(limit state.Position) {
	c.t.Helper()
	c.ch.Listen(c.id, func(e partition.Event) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if e.Kind == partition.DeliveryEvent {
			c.received = append(c.received, e)
		}
	})
	c.call(&state.Consume{Consumer: c.id, Queue: orders.Name})
	c.ch.Credit(c.id, limit)
}

func (c *client) counts() (confirmed, received int, lost error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.confirmed, len(c.received), c.lost
}

func (c *client) awaitConfirmed(n int) {
	c.t.Helper()
	wait.For(c.t, fmt.Sprint(n, " confirmations"), func() bool { confirmed, _, _ := c.counts(); return confirmed >= n })
}

// expect waits for messages 0 to n-1, in order, each at the given delivery count, and returns them.
func (c *client) expect(n int, deliveries uint32) []message.Message {
	c.t.Helper()
	wait.For(c.t, fmt.Sprint(n, " deliveries"), func() bool { _, received, _ := c.counts(); return received >= n })
	c.mu.Lock()
	received := c.received
	c.mu.Unlock()
	messages := make([]message.Message, len(received))
	for i, e := range received {
		if e.Data == nil {
			e.Data = make([]byte, e.Body.Size)
			if err := c.ch.session.Fetch(c.t.Context(), e.Body, e.Data); err != nil {
				c.t.Fatal(err)
			}
		}
		if err := messages[i].Decode(e.Data); err != nil || i >= n || messages[i].CorrelationID != strconv.Itoa(i) || e.Deliveries != deliveries {
			c.t.Fatalf("delivery %d of %d is message %q, count %d, error %v", i, n, messages[i].CorrelationID, e.Deliveries, err)
		}
	}
	return messages
}

var unlimited = state.Position{Number: 1 << 60, Bytes: 1 << 60}
