package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/route"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/partition/consensus"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) }

const timeout = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a cluster of one node, whose partitions snapshot and free their files early.
type rig struct {
	t          testing.TB
	groups     []*rigGroup // the first stands in for the metadata group
	sourceConn sync.WaitGroup
	// meddle, if set, may replace a connection to a leader.
	meddle func(group uint32, conn net.Conn) net.Conn
}

type rigGroup struct {
	store     *storage.Replica
	partition *partition.Partition
	channel   *route.Channel
}

func newRig(t testing.TB, partitions int) *rig {
	r := &rig{t: t}
	for id := range uint32(1 + partitions) {
		store, err := storage.OpenReplica("/replica", storage.Options{FS: vfs.NewMem(), SegmentBytes: 4 << 10, CacheBytes: 1})
		must(t, err)
		must(t, consensus.Bootstrap(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, "n", []string{"n"}))
		noPeers := func(context.Context, string) (net.Conn, error) { return nil, errors.New("there is no other node") }
		p, err := partition.Open(partition.Config{ID: id, Self: "n", Store: store, Dial: noPeers, SnapshotBytes: 8 << 10, TrailingBytes: 1})
		must(t, err)
		local := func() (*partition.Partition, <-chan struct{}) { return p, nil }
		l := route.Open(route.Config{Node: "n", Local: local, Dial: noPeers, Replicas: func() []string { return []string{"n"} }})
		t.Cleanup(func() {
			r.sourceConn.Wait()
			l.Close()
			must(t, errors.Join(p.Close(), store.Close()))
		})
		channel, err := l.Connect(state.Connect{Connection: 1, Epoch: 1}, func(error) {})
		must(t, err)
		r.groups = append(r.groups, &rigGroup{store, p, channel})
		r.run(id, &state.ListPrepared{})
	}
	return r
}

func (r *rig) wait(pending route.Pending) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if result, err := pending.Wait(ctx); err != nil || result.Status != state.OK {
		r.t.Fatalf("got %v and %v", result.Status, err)
	}
}

func (r *rig) run(group uint32, c state.Command) {
	r.t.Helper()
	r.wait(r.groups[group].channel.Start(c))
}

func (r *rig) send(group uint32, to message.Destination, body string) {
	r.t.Helper()
	channel := r.groups[group].channel
	m := &message.Message{Destination: to, BodyKind: message.TextBody, Body: []byte(body)}
	r.wait(channel.StartEncoded(channel.EncodeSend(nil, state.Send{Destination: to}, m)...))
}

func (r *rig) Partitions(context.Context) (int, error) { return len(r.groups) - 1, nil }

func (r *rig) DialLeader(_ context.Context, group uint32) (net.Conn, error) {
	p := r.groups[group].partition
	source := Source{Group: p.Group(), Partition: p}
	if group == meta.MetadataGroup {
		m := meta.New()
		m.Apply(meta.RecordBootstrap{Bootstrap: meta.Plan("old", []meta.Node{{ID: "n"}}, len(r.groups)-1, 1)})
		source.Partition, source.Metadata = nil, func() ([]byte, error) { return m.Snapshot(), nil }
	}
	near, far := net.Pipe()
	r.sourceConn.Go(func() { source.Serve(r.t.Context(), far) })
	if r.meddle != nil {
		return r.meddle(group, near), nil
	}
	return near, nil
}

func (r *rig) capture() *Cut {
	r.t.Helper()
	cut, err := Capture(r.t.Context(), r)
	must(r.t, err)
	r.t.Cleanup(cut.Close)
	return cut
}

func written(t testing.TB, cut *Cut) []byte {
	t.Helper()
	var out bytes.Buffer
	must(t, cut.Write(t.Context(), &out))
	return out.Bytes()
}

// unpacked restores a backup, and returns each partition's bodies in the order of its log.
func unpacked(t testing.TB, data []byte) (bodies [][]string) {
	t.Helper()
	im, _, err := Open(bytes.NewReader(data))
	must(t, err)
	must(t, im.Unpack(t.Context(), func(id uint32, index uint64, persist Persist) error {
		store, err := storage.OpenReplica("/new", storage.Options{FS: vfs.NewMem()})
		must(t, err)
		defer store.Close()
		must(t, consensus.Seed(consensus.Stores{Log: store.Log, Stable: store.Stable, Snapshots: store.Snapshots}, "new", index,
			func(w io.Writer) error { return persist(w, store) }))
		var texts []string
		for _, ref := range im.Partitions[id-1].State.Snapshot().DistinctRefs() {
			var m message.Message
			stored, err := store.ReadBody(storage.Ref(ref))
			must(t, errors.Join(err, m.Decode(stored)))
			texts = append(texts, string(m.Body))
		}
		bodies = append(bodies, texts)
		return nil
	}, nil))
	return bodies
}

var (
	orders = message.Destination{Kind: message.Queue, Name: "orders"}
	news   = message.Destination{Kind: message.Topic, Name: "news"}
)

// smallBackup has bodies that a restore keeps, shares between subscriptions, and passes over.
func smallBackup(t testing.TB) []byte {
	r := newRig(t, 2)
	temporary := message.Destination{Kind: message.Queue, Name: "temporary_destination://queue/host/1/1"}
	r.run(1, &state.CreateTemporary{Target: state.Target{Destination: temporary}})
	for i := range uint64(2) {
		r.run(2, &state.Subscribe{Consumer: 1 + i, Subscription: state.Subscription{Key: fmt.Sprint(i), Topic: news.Name, Durable: true}})
		r.send(1, orders, fmt.Sprint("order ", i))
		r.send(1, temporary, "reply")
	}
	r.send(2, news, "headline")
	r.run(2, &state.Send{Destination: orders, Transaction: 1, Data: []byte("undecided")})
	r.run(2, &state.Prepare{Serial: 1, Coordinator: 1})
	return written(t, r.capture())
}
