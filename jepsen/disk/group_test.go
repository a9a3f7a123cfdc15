package disk

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const replicaDir = "replica"

var names = []string{"a", "b", "c"}

// settings are sizes at which a few hundred small messages go through every stage of storage.
type settings struct {
	partition partition.Config
	storage   storage.Options
	// wrap, if set, stands between a replica and its disk.
	wrap func(vfs.FS) vfs.FS
}

func small() settings {
	return settings{
		partition: partition.Config{
			ElectionTimeout: 150 * time.Millisecond, SessionLease: time.Hour, SnapshotBytes: 32 << 10, TrailingBytes: 16 << 10,
		},
		storage: storage.Options{SegmentBytes: 16 << 10, CacheBytes: 8 << 10},
	}
}

// group is three replicas, joined by loopback sockets.
type group struct {
	t testing.TB
	settings
	disks    map[string]*vfs.Mem
	listener net.Listener
	dialing  sync.Mutex // pairs each Dial with its Accept
	serving  sync.WaitGroup

	mu       sync.Mutex
	replicas map[string]*replica
}

// replica is one run of a replica, from its start to its end.
type replica struct {
	*partition.Partition
	store *storage.Replica
	// power ends when nothing more may leave the node.
	power context.Context
	cut   context.CancelFunc
	// received counts the bytes read from connections that others opened, and onReceive hears of each new total.
	received  atomic.Int64
	onReceive func(total int64)
}

func newGroup(t testing.TB, s settings) *group {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	r := &group{t: t, settings: s, listener: listener, disks: map[string]*vfs.Mem{}, replicas: map[string]*replica{}}
	t.Cleanup(func() {
		r.stop(names...)
		_ = listener.Close()
		r.serving.Wait()
	})
	for _, name := range names {
		r.disks[name] = vfs.NewMem()
		store, err := storage.OpenReplica(replicaDir, storage.Options{FS: r.disks[name]})
		harness.Check(t, err)
		stores := consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}
		harness.Check(t, errors.Join(consensus.Bootstrap(stores, name, names), store.Close()))
	}
	harness.Check(t, r.start(nil, names...))
	return r
}

func (r *group) start(onReceive func(int64), nodes ...string) (err error) {
	for _, name := range nodes {
		l, o, c := &replica{onReceive: onReceive}, r.storage, r.partition
		if o.FS = r.disks[name]; r.wrap != nil {
			o.FS = r.wrap(o.FS)
		}
		if l.store, err = storage.OpenReplica(replicaDir, o); err != nil {
			return err
		}
		l.power, l.cut = context.WithCancel(context.Background())
		c.ID, c.Self, c.Store = 1, name, l.store
		c.Dial = func(_ context.Context, node string) (net.Conn, error) {
			socket, err := r.connect(node, func(p *partition.Partition, socket net.Conn) { p.Group().Serve(socket) })
			if err != nil {
				return nil, err
			}
			return l.attach(socket, false), nil
		}
		if l.Partition, err = partition.Open(c); err != nil {
			l.cut()
			return errors.Join(err, l.store.Close())
		}
		r.mu.Lock()
		r.replicas[name] = l
		r.mu.Unlock()
	}
	if len(nodes) == len(names) {
		r.replica(nodes[0]).Group().Campaign()
	}
	return nil
}

// stop ends replicas without a word to the others. Their disks keep all that was written.
func (r *group) stop(nodes ...string) {
	var closing sync.WaitGroup
	for _, name := range nodes {
		r.mu.Lock()
		l := r.replicas[name]
		delete(r.replicas, name)
		r.mu.Unlock()
		if l != nil {
			l.cut()
			closing.Go(func() { _, _ = l.Close(), l.store.Close() })
		}
	}
	closing.Wait()
}

// cutPower returns what the nodes' disks hold after a power cut at this moment.
// The nodes fall silent first, so all that they ever said rests on what is kept.
func (r *group) cutPower(random *rand.Rand, nodes ...string) map[string]*vfs.Mem {
	for _, name := range nodes {
		r.replica(name).cut()
	}
	images := map[string]*vfs.Mem{}
	for _, name := range nodes {
		images[name] = r.disks[name].CrashGarbling(random)
	}
	return images
}

func (r *group) replica(name string) *replica {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replicas[name]
}

func (r *group) connect(node string, serve func(*partition.Partition, net.Conn)) (net.Conn, error) {
	target := r.replica(node)
	if target == nil || target.power.Err() != nil {
		return nil, syscall.ECONNREFUSED
	}
	r.dialing.Lock()
	defer r.dialing.Unlock()
	near, err := net.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		return nil, err
	}
	far, err := r.listener.Accept()
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	r.serving.Go(func() { serve(target.Partition, target.attach(far, true)) })
	return near, nil
}

// poweredConn is a socket that dies with its node.
type poweredConn struct {
	net.Conn
	replica  *replica
	accepted bool
	detach   func() bool
}

func (l *replica) attach(socket net.Conn, accepted bool) net.Conn {
	return &poweredConn{socket, l, accepted, context.AfterFunc(l.power, func() { _ = socket.Close() })}
}

func (c *poweredConn) Write(p []byte) (int, error) {
	if c.replica.power.Err() != nil {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *poweredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.accepted {
		if total := c.replica.received.Add(int64(n)); c.replica.onReceive != nil {
			c.replica.onReceive(total)
		}
	}
	return n, err
}

func (c *poweredConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

func (r *group) leading() string {
	for _, name := range names {
		if l := r.replica(name); l != nil && l.power.Err() == nil && l.Group().Status().Leading {
			return name
		}
	}
	return ""
}

func (r *group) leader() (name string) {
	r.t.Helper()
	wait.For(r.t, "a leader", func() bool { name = r.leading(); return name != "" })
	return name
}

func (r *group) follower() string { return after(r.leader()) }

func after(name string) string { return map[string]string{"a": "b", "b": "c", "c": "a"}[name] }

func (r *group) moveLeader(to string) {
	r.t.Helper()
	wait.For(r.t, to+" to lead", func() bool {
		from := r.leader()
		return from == to || r.replica(from).Group().Transfer(r.t.Context(), to) == nil
	})
}

// failure returns why a replica has stopped itself, if one has.
func (r *group) failure() (err error) {
	for _, name := range names {
		if l := r.replica(name); l != nil {
			err = errors.Join(err, l.Err())
		}
	}
	return err
}

// auditEach has every replica lead in turn, so that the bodies are read from every disk.
func (r *group) auditEach(h *history) {
	r.t.Helper()
	for _, name := range names {
		r.moveLeader(name)
		harness.Check(r.t, h.audit(r))
	}
	wait.For(r.t, "the replicas to agree", func() bool {
		return r.replica("a").Queries.Digest() == r.replica("b").Queries.Digest() && r.replica("b").Queries.Digest() == r.replica("c").Queries.Digest()
	})
	harness.Check(r.t, r.failure())
}
