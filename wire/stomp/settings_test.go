package stomp

import (
	"testing"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// set gives a destination settings, as pairs of key and text.
func (f *frontEnd) set(destination string, pairs ...string) string {
	f.t.Helper()
	d, err := namespace("").parse(destination)
	check(f.t, err)
	change := meta.Configure{Destination: d}
	for i := 0; i < len(pairs); i += 2 {
		check(f.t, change.Set.Set(pairs[i], pairs[i+1]))
	}
	check(f.t, f.node.Editor.Configure(f.t.Context(), change))
	return destination
}

func TestMaxMessageSizeIsCheckedBeforeTheBody(t *testing.T) {
	f := startPlain(t)
	queue := f.set(newQueue(), "max_message_size", "1KiB")
	for _, rest := range []string{"content-length:1025\n\n", "\n" + pad(1025)} {
		p := f.connect()
		p.raw("SEND\ndestination:" + queue + "\n" + rest)
		p.refused("too large")
	}
}

func TestConsumerFlowLimitLowersThePrefetch(t *testing.T) {
	f := startPlain(t)
	queue := f.set(newQueue(), "consumer_flow_limit", "1")
	p := f.connect().subscribe(queue, "ack", "client")
	p.sendAll(queue, "a", "b", "c")
	p.settle(frame.Ack, p.receive("a"))
	p.receive("b")
	f.holds(queue, "c")
}

func TestAckPassesABlockedSend(t *testing.T) {
	f := startPlain(t)
	queue := f.set(newQueue(), "max_depth", "1", "when_full", "block")
	p := f.connect().subscribe(queue, "ack", "client")
	p.send(queue, "a")
	p.write(sendFrame(queue, "b", "receipt", "blocked"))
	p.post(frame.Ack, "id", p.receive("a").Get("ack"), "receipt", "behind it")
	p.has(p.expect(frame.Receipt), "receipt-id", "blocked")
	p.has(p.expect(frame.Receipt), "receipt-id", "behind it")
	p.receive("b")
}

func TestCommitDoesNotOvertakeARefusal(t *testing.T) {
	f, out := startPlain(t), newQueue()
	full := f.set(newQueue(), "max_depth", "1")
	p := f.connect()
	p.send(full, "a")
	p.do(frame.Begin, "transaction", "t")
	p.send(out, "committed", "transaction", "t")
	p.raw("SEND\nreceipt:r\ndestination:" + full + "\n\nb\x00COMMIT\ntransaction:t\n\n\x00")
	p.has(p.refused("limit reached"), "receipt-id", "r")
	f.holds(out)
}

func TestRights(t *testing.T) {
	t.Parallel()
	node, err := cluster.Start(cluster.Config{Name: "guarded", DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
	check(t, err)
	t.Cleanup(func() { node.Close() })
	f := start(t, setup{broker: session.Config{Cluster: node}})
	const password = `p:a\ss`
	hash, err := auth.HashPassword("", password, false)
	check(t, err)
	for name, role := range map[string]string{"root": "admin", "clerk": "billing", "visitor": "other"} {
		nodetest.PutUser(t, node, meta.User{Name: name, Roles: []string{role}, Credentials: []byte(hash)})
	}
	as := func(user string) *peer { return f.connect("login", user, "passcode", password) }
	for _, login := range [][]string{nil, {"login", "guest", "passcode", "guest"}} {
		p := f.dial()
		p.post(frame.Connect, login...)
		p.refused("login refused")
	}

	queue, topic := f.set(newQueue(), "roles", "billing=read+write"), f.set(newTopic(), "roles", "billing=read+write+create,other=read")
	for _, operation := range []*frame.Frame{
		sendFrame(queue, ""),
		sendFrame(queue, "", "transaction", "t"),
		sendFrame(topic, ""),
		frame.New(frame.Subscribe, "id", "s", "destination", queue),
		frame.New(frame.Subscribe, "id", "s", "destination", topic, "durable-subscriber-name", "d", "shared", "true"),
	} {
		without, with := as("visitor"), as("clerk")
		without.do(frame.Begin, "transaction", "t")
		without.write(operation)
		without.refused("forbidden")
		with.do(frame.Begin, "transaction", "t")
		with.confirm(operation)
		with.do(frame.Disconnect)
	}

	p := as("clerk").subscribe(queue)
	hash, err = auth.HashPassword("", "another", false)
	check(t, err)
	nodetest.PutUser(t, node, meta.User{Name: "clerk", Roles: []string{"billing"}, Credentials: []byte(hash)})
	p.send(topic, "a new password leaves open connections alone")
	nodetest.DeleteUser(t, node, "clerk")
	p.refused("the broker closed the connection")
}
