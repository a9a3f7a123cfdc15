package stomp

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// stuckInCommit returns a client that holds the only message of a full queue, and is no longer read from.
func (f *frontEnd) stuckInCommit() (p *peer, full, out string) {
	full, out = f.set(newQueue(), "max_depth", "1", "when_full", "block"), newQueue()
	p = f.connect().subscribe(full, "ack", "client")
	p.send(full, "held")
	p.receive("held")
	p.do(frame.Begin, "transaction", "t")
	p.send(out, "never", "transaction", "t")
	p.write(sendFrame(full, "blocked"))
	p.post(frame.Commit, "transaction", "t", "receipt", "r")
	return p, full, out
}

func TestCommitDoesNotWaitForEverBehindABlockedSend(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{turnTimeout: 10 * time.Millisecond}})
	p, _, out := f.stuckInCommit()
	p.has(p.refused("rolled back"), "receipt-id", "r")
	f.holds(out)
}

func TestDeathIsNoticedWhileAClientIsNotRead(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{turnTimeout: time.Hour, options: conn.Options{WatchInterval: 10 * time.Millisecond}}})
	p, full, _ := f.stuckInCommit()
	p.conn.Close()
	f.connect().subscribe(full).receive("held", "redelivered", "true")
}

// Stored, the body is far too small to matter.
func TestInflatedBodyCountsInClientMemory(t *testing.T) {
	t.Parallel()
	f, name := start(t, setup{broker: session.Config{ClientMemory: 1 << 20}}), uniqueName()
	stuck := f.connect()
	check(t, stuck.conn.(*net.TCPConn).SetReadBuffer(64<<10))
	stuck.subscribe("/queue/" + name)
	body := pad(8 << 20)
	_, err := f.goSession().Send(t.Context(), client.Queue(name), client.NewTextMessage(body), client.WithCompression(true))
	check(t, err)
	wait.For(t, "the stalled client to be closed", func() bool { return len(f.config.Broker.Connections()) == 1 })
	start(t, setup{}).connect().subscribe("/queue/"+name).receive(body, "redelivered", "true")
}

// slowConn reads 2.5 MiB a second at most.
type slowConn struct {
	net.Conn
	pace      *time.Ticker
	allowance int
}

func dialSlowly(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	pace := time.NewTicker(100 * time.Millisecond)
	return &slowConn{Conn: conn, pace: pace}, conn.(*net.TCPConn).SetReadBuffer(256 << 10)
}

func (l *slowConn) Read(p []byte) (int, error) {
	if l.allowance == 0 {
		<-l.pace.C
		l.allowance = 256 << 10
	}
	n, err := l.Conn.Read(p[:min(len(p), l.allowance)])
	l.allowance -= n
	return n, err
}

// One message takes longer to write than a client may stall for while memory is short.
func TestSlowReadersAreNotTakenForStalledOnes(t *testing.T) {
	t.Parallel()
	f, name, ctx := start(t, setup{broker: session.Config{ClientMemory: 48 << 20}}), uniqueName(), t.Context()
	conn, err := client.Dial(ctx, "mqtcp://"+f.address+"/jms", client.WithDialer(dialSlowly))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	s, err := conn.NewSession(ctx, client.AutoAck)
	check(t, err)
	consumer, err := s.NewConsumer(ctx, client.Topic(name))
	check(t, err)
	socket, err := dialSlowly(ctx, "tcp", f.address)
	check(t, err)
	p := newPeer(t, socket)
	p.logIn()
	p.subscribe("/topic/" + name)

	body := pad(22 << 20)
	f.connect().send("/topic/"+name, body)
	p.receive(body)
	p.send(newQueue(), "still connected")
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	_, err = consumer.Receive(ctx)
	check(t, err)
}
