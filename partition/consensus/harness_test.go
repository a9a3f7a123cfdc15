package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// runInFakeTime runs a subtest on synctest's clock, which advances only while every goroutine is blocked.
func runInFakeTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

const (
	timeout = 30 * time.Second

	// Election timeouts: a short one, a long one, and one that never fires within the test's timeout.
	brisk  = 200 * time.Millisecond
	steady = time.Second
	never  = 10 * time.Minute
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// background runs f beside the test; result waits for what it returned.
func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func result(t testing.TB, done <-chan error) error {
	t.Helper()
	select {
	case err := <-done:
		return err
	case <-time.After(timeout):
		t.Fatal("the call never returned")
		return nil
	}
}

// fault makes an operation hang or fail.
type fault struct {
	mu      sync.Mutex
	held    chan struct{}
	err     error
	waiting atomic.Int32
}

func (f *fault) hang() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held = make(chan struct{})
}

func (f *fault) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = err
}

func (f *fault) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.held != nil {
		close(f.held)
	}
	f.held, f.err = nil, nil
}

// endWith fails the calls that hang, and later ones.
func (f *fault) endWith(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.held)
	f.held, f.err = nil, err
}

func (f *fault) reached() bool { return f.waiting.Load() > 0 }

func (f *fault) pass() error {
	f.mu.Lock()
	held := f.held
	f.mu.Unlock()
	if held != nil {
		f.waiting.Add(1)
		<-held
		f.waiting.Add(-1)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.err
}

// disk is a log and a stable store that can go wrong.
type disk struct {
	*raft.InmemStore
	appends, reads, terms fault
}

func (d *disk) StoreLogs(entries []*raft.Log) error {
	if err := d.appends.pass(); err != nil {
		return err
	}
	return d.InmemStore.StoreLogs(entries)
}

func (d *disk) GetLog(index uint64, entry *raft.Log) error {
	if err := d.reads.pass(); err != nil {
		return err
	}
	return d.InmemStore.GetLog(index, entry)
}

func (d *disk) SetUint64(key []byte, value uint64) error {
	if err := d.terms.pass(); err != nil {
		return err
	}
	return d.InmemStore.SetUint64(key, value)
}

// list is a Machine that remembers its commands.
type list struct {
	applies, restores fault

	mu    sync.Mutex
	items []string
}

func (l *list) Apply(_ uint64, data []byte) {
	_ = l.applies.pass()
	l.set(append(l.get(), string(data)))
}

func (l *list) Snapshot() (Snapshot, error) { return listSnapshot{l.get()}, nil }

func (l *list) Restore(r io.Reader) error {
	var items []string
	err := errors.Join(l.restores.pass(), json.NewDecoder(r).Decode(&items))
	l.set(items)
	return err
}

func (l *list) Reset() { l.set(nil) }

func (l *list) get() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.items
}

func (l *list) set(items []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = items
}

type listSnapshot struct{ items []string }

func (s listSnapshot) Persist(w io.Writer) error { return json.NewEncoder(w).Encode(s.items) }

type logBuffer struct{ transcript.Buffer }

func (b *logBuffer) lines() []string { return slices.Collect(strings.Lines(b.String())) }

// cluster is a set of nodes on a network in memory.
type cluster struct {
	t        testing.TB
	election time.Duration
	voters   []string
	nodes    map[string]*node
	workers  sync.WaitGroup

	mu        sync.Mutex
	listeners map[string]func(net.Conn) // nil for a node whose process has died
	sockets   map[string][]net.Conn     // by either end's node
	cut       map[string]bool
}

type node struct {
	*Group
	cluster *cluster
	name    string
	disk    *disk
	stores  Stores
	machine *list
	logs    logBuffer
	memory  *memory.Budget
	lead    atomic.Pointer[Term]
	leading atomic.Int32
}

// newCluster bootstraps the voters but starts none.
func newCluster(t testing.TB, election time.Duration, voters ...string) *cluster {
	c := &cluster{t: t, election: election, voters: voters, nodes: map[string]*node{},
		listeners: map[string]func(net.Conn){}, sockets: map[string][]net.Conn{}, cut: map[string]bool{}}
	for _, name := range voters {
		must(t, Bootstrap(c.add(name).stores, name, voters))
	}
	t.Cleanup(func() {
		for _, n := range c.nodes {
			for _, f := range []*fault{&n.disk.appends, &n.disk.terms, &n.machine.applies, &n.machine.restores} {
				f.clear()
			}
			c.unplug(n.name)
		}
		for _, n := range c.nodes {
			if n.Group != nil {
				n.kill()
			}
			if t.Failed() {
				t.Logf("log of %s:\n%s", n.name, strings.Join(n.logs.lines(), ""))
			}
		}
		c.workers.Wait()
	})
	return c
}

// startTrio returns nodes a, b and c, with a leading and the others caught up.
func startTrio(t testing.TB, election time.Duration) (a, b, c *node) {
	all := newCluster(t, election, "a", "b", "c")
	a, b, c = all.nodes["a"].start(), all.nodes["b"].start(), all.nodes["c"].start()
	a.Campaign()
	wait.For(t, "a leads", func() bool {
		for _, n := range all.nodes {
			if n != a && n.Status().Leading { // a busy machine let its timer fire first
				_ = n.Transfer(t.Context(), "a")
			}
		}
		s := a.Status()
		return s.Leading && !slices.ContainsFunc(s.Peers, func(p Peer) bool { return p.Match < s.LastIndex })
	})
	return a, b, c
}

func (c *cluster) add(name string) *node {
	d := &disk{InmemStore: raft.NewInmemStore()}
	n := &node{cluster: c, name: name, disk: d, machine: &list{}, memory: memory.New(memory.Config{}), stores: Stores{d, d, raft.NewInmemSnapshotStore()}}
	c.nodes[name] = n
	return n
}

func (c *cluster) listen(name string, serve func(net.Conn)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[name], c.cut[name] = serve, false
}

var errNoRoute = errors.New("no route to the node")

func (c *cluster) dial(from, to string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	listener, started := c.listeners[to]
	switch {
	case !started || c.cut[from] || c.cut[to] && listener != nil:
		return nil, errNoRoute
	case listener == nil:
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	socket, far := net.Pipe()
	c.sockets[from], c.sockets[to] = append(c.sockets[from], socket), append(c.sockets[to], socket)
	c.workers.Go(func() { listener(far) })
	return socket, nil
}

// isolate breaks the node's connections and lets no new ones through.
func (c *cluster) isolate(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutLocked(name)
}

func (c *cluster) cutLocked(name string) {
	c.cut[name] = true
	for _, socket := range c.sockets[name] {
		socket.Close()
	}
	c.sockets[name] = nil
}

func (c *cluster) heal(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut[name] = false
}

// unplug is what others see of a process that dies.
func (c *cluster) unplug(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[name] = nil
	c.cutLocked(name)
}

func (n *node) config() Config {
	return Config{
		Self: n.name, Stores: n.stores, Machine: n.machine, Memory: n.memory, ElectionTimeout: n.cluster.election,
		Logger: hclog.New(&hclog.LoggerOptions{Output: &n.logs, Level: hclog.Info}),
		Dial:   func(_ context.Context, to string) (net.Conn, error) { return n.cluster.dial(n.name, to) },
		Lead: func(ctx context.Context, term *Term) {
			if n.leading.Add(1) > 1 {
				n.cluster.t.Error("Lead runs twice at once")
			}
			n.lead.Store(term)
			<-ctx.Done()
			n.lead.Store(nil)
			n.leading.Add(-1)
		},
	}
}

func (n *node) start() *node {
	n.machine.Reset()
	g, err := Open(n.config())
	must(n.cluster.t, err)
	n.Group = g
	n.cluster.listen(n.name, g.Serve)
	return n
}

func (n *node) kill() {
	n.cluster.unplug(n.name)
	n.stop() // so that Close does not try to hand over
	n.Close()
}

// awaitTerm returns the Term that Lead was given.
func (n *node) awaitTerm() *Term {
	n.cluster.t.Helper()
	_, term := awaitLeader(n)
	return term
}

func awaitLeader(among ...*node) (leader *node, term *Term) {
	t := among[0].cluster.t
	t.Helper()
	wait.For(t, "there is a leader", func() bool {
		for _, leader = range among {
			if term = leader.lead.Load(); term != nil && term.ctx.Err() == nil {
				return true
			}
		}
		return false
	})
	return leader, term
}

func (n *node) propose(commands ...string) {
	t := n.cluster.t
	t.Helper()
	must(t, result(t, proposing(t, n.awaitTerm(), commands...)))
}

func proposing(t testing.TB, term *Term, commands ...string) <-chan error {
	var entries [][]byte
	for _, command := range commands {
		entries = append(entries, []byte(command))
	}
	return background(func() error { return term.Propose(context.WithoutCancel(t.Context()), entries...) })
}

func (n *node) awaitItems(want ...string) {
	n.cluster.t.Helper()
	wait.For(n.cluster.t, fmt.Sprintf("%s holds %.20q", n.name, want), func() bool { return slices.Equal(n.machine.get(), want) })
}

// connect returns a connection to the node, over which a test plays its peers.
func (n *node) connect() *conn {
	t := n.cluster.t
	socket, err := n.cluster.dial("test", n.name)
	must(t, err)
	return newConn(t.Context(), socket)
}

func (n *node) ask(request *message) *message {
	n.cluster.t.Helper()
	reply, err := n.connect().exchange(request, timeout)
	must(n.cluster.t, err)
	return reply
}

// script stands in for a node. A nil reply leaves the request unanswered.
func (c *cluster) script(name string, answer func(*conn, *message) *message) {
	c.listen(name, func(socket net.Conn) {
		peerConn := newConn(c.t.Context(), socket)
		defer peerConn.close()
		for {
			request, err := peerConn.receiveRequest(timeout)
			if err != nil {
				return
			}
			if reply := answer(peerConn, request); reply != nil && peerConn.send(reply, timeout) != nil {
				return
			}
		}
	})
}

func agree(_ *conn, request *message) *message {
	return &message{kind: kindReply, term: request.term, ok: true}
}

// appendOf is an append from node a.
func appendOf(term, previous, previousTerm, commit uint64, commands ...string) *message {
	m := &message{kind: kindAppend, from: "a", term: term, index: previous, logTerm: previousTerm, commit: commit}
	for i, command := range commands {
		m.entries = append(m.entries, &raft.Log{Index: previous + 1 + uint64(i), Term: term, Data: []byte(command)})
	}
	return m
}

// snapshotOf is a snapshot from node a, and its bytes.
func (c *cluster) snapshotOf(term, index uint64, items ...string) (*message, []byte) {
	var members raft.Configuration
	for _, name := range c.voters {
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	body, err := json.Marshal(items)
	must(c.t, err)
	return &message{kind: kindSnapshot, from: "a", term: term, index: index, logTerm: term, size: int64(len(body)),
		configurationIndex: 1, detail: raft.EncodeConfiguration(members)}, body
}

func (n *node) install(term, index uint64, items ...string) {
	t := n.cluster.t
	t.Helper()
	request, body := n.cluster.snapshotOf(term, index, items...)
	c := n.connect()
	must(t, c.send(request, timeout))
	_, err := c.socket.Write(body)
	must(t, err)
	reply, err := c.receiveReply(timeout)
	if err != nil || !reply.ok {
		t.Fatalf("installing a snapshot: %+v, %v", reply, err)
	}
}

// startFollower starts b alone, with timers that never fire.
func startFollower(t *testing.T) *node {
	return newCluster(t, never, "a", "b", "c").nodes["b"].start()
}

func (n *node) accept(request *message) {
	n.cluster.t.Helper()
	if reply := n.ask(request); !reply.ok {
		n.cluster.t.Fatalf("the request was rejected: %+v", reply)
	}
}
