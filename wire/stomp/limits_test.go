package stomp

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/session"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func TestBadFramesAreRefusedWithTheirCause(t *testing.T) {
	f := startPlain(t)
	const send, subscribe = "SEND\nreceipt:r\ndestination:/queue/refused\n", "SUBSCRIBE\nreceipt:r\nid:s\ndestination:/topic/refused\n"
	for input, reason := range map[string]string{
		"SEND\nreceipt:r\n\n":                                                  "destination header is missing",
		"SEND\nreceipt:r\ndestination:orders\n\n":                              "is not /queue/",
		"SEND\nreceipt:r\ndestination:/queue/a\tb\n\n":                         "printable text",
		"SEND\nreceipt:r\ndestination:/queue/mq.sys.dmq\n\n":                   "forbidden",
		send + "priority:10\n\n":                                               "from 0 to 9",
		send + "persistent:yes\n\n":                                            "true or false",
		send + "transaction:none\n\n":                                          "is not open",
		send + "AMQ_SCHEDULED_CRON:* * * * *\n\n":                              "not supported",
		send + "n:300\nproperty-types:n=byte\n\n":                              "not of type",
		send + "property-types:n=int\n\n":                                      "does not have",
		send + "amq-msg-type:text\n\n\xff":                                     "UTF-8",
		send + "amq-msg-type:map\n\n{\"a\":[]}":                                "flat JSON object",
		send + "a:\\t\n\n":                                                     "no escape",
		send + "content-length:67108865\n\n":                                   "the limit is 67108864",
		send + "a:" + strings.Repeat("x", 70_000) + "\n\n":                     "message too large",
		send + "a:" + strings.Repeat("x", frameLimits.Head):                    "headers have more than",
		send + strings.Repeat("a:\n", frameLimits.Headers):                     "more than 1024 headers",
		subscribe + "selector:a =\n\n":                                         "invalid selector",
		subscribe + "ack:never\n\n":                                            "must be auto",
		subscribe + "prefetch-count:-1\n\n":                                    "from 0 to",
		subscribe + "durable-subscriber-name:d\n\n":                            "needs a client ID",
		"UNSUBSCRIBE\nreceipt:r\n\n":                                           "id header is missing",
		"ABORT\nreceipt:r\ntransaction:t\n\n":                                  "is not open",
		"ACK\nreceipt:r\nid:nonsense\n\n":                                      "no such message",
		"COMMIT\nreceipt:r\ntransaction:t\n\n":                                 "is not open",
		"BEGIN\nreceipt:r\ntransaction:t\n\n" + pad(100):                       "body has more than",
		"BEGIN\nreceipt:r\ntransaction:" + pad(257) + "\n\n":                   "the limit is 256",
		"CONNECT\nreceipt:r\n\n":                                               "already logged in",
		"MESSAGE\nreceipt:r\n\n":                                               "only a server",
		"BEGIN\ntransaction:t\n\n\x00" + "BEGIN\nreceipt:r\ntransaction:t\n\n": "already open",
		strings.Replace(subscribe, "receipt:r\n", "", 1) + "\n\x00" + subscribe + "ack:client\n\n": "already exists",
	} {
		p := f.connect()
		p.raw(input + "\x00")
		p.write(sendFrame("/queue/refused", "after the refusal"))
		p.has(p.refused(reason), "receipt-id", "r")
	}
	f.holds("/queue/refused")
}

func pad(size int) string { return strings.Repeat("x", size) }

func TestLogin(t *testing.T) {
	f := startPlain(t)
	p := f.dial()
	p.post(frame.Stomp, "accept-version", "1.0,1.1,2.0", "login", "guest", "passcode", "guest", "heart-beat", "1,5000")
	p.has(p.expect(frame.Connected), "version", "1.1", "heart-beat", "5000,1000")

	for input, reason := range map[string]string{
		"login:guest\npasscode:s3cret\n\n\x00":     "wrong user name or password",
		"accept-version:2.0\n\n\x00":               "1.0,1.1,1.2",
		"accept-version:1.2\nheart-beat:5\n\n\x00": "two numbers",
		"passcode s3cret\n\n\x00":                  "name:value",
		"login:" + pad(8<<10):                      "more than 8192 bytes",
		"content-length:65\n\n":                    "the limit is 64",
	} {
		p := f.dial()
		p.raw("CONNECT\n" + input)
		p.refused(reason)
	}
	if log := f.log.String(); strings.Contains(log, "s3cret") {
		t.Errorf("a password is in the log:\n%s", log)
	}
}

func TestTricklingDoesNotProlongALogin(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{options: conn.Options{LoginTimeout: 100 * time.Millisecond}}})
	p := f.dial()
	p.raw("CONNECT\nlogin:")
	wait.For(t, "the socket to close", func() bool { _, err := io.WriteString(p.conn, "x"); return err != nil })
	f.awaitLog("no login within")
}

func TestTricklerDelaysNobody(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	slow, other := f.connect(), f.connect().subscribe(queue)
	for _, b := range sendFrame(queue, "slow").Append(nil, frame.V12) {
		other.send(queue, "quick")
		other.receive("quick")
		slow.raw(string([]byte{b}))
	}
	other.receive("slow")
}

func TestHeartBeats(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{minHeartBeat: time.Millisecond}})
	listener := f.connect("heart-beat", "0,10")
	beats := make([]byte, 3)
	if _, err := io.ReadFull(listener.conn, beats); err != nil || string(beats) != "\n\n\n" {
		t.Fatalf("got %q, %v", beats, err)
	}

	// The tests of wire/internal/conn show, on a fake clock, that heart-beats keep a client connected.
	f.connect("heart-beat", "300,0").closed()
	f.awaitLog("no heart-beat for 900ms")
}

// The node holds 10 MiB for it and the kernel a few, and the rest goes to a consumer that reads.
func TestConsumerThatStopsReading(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	stuck := f.connect()
	check(t, stuck.conn.(*net.TCPConn).SetReadBuffer(64<<10))
	stuck.subscribe(queue)
	const count, mostHeld = 44, 32
	p, body := f.connect(), pad(512<<10)
	for range count {
		p.send(queue, body)
	}
	p.subscribe(queue)
	for range count - mostHeld {
		p.receive(body, "redelivered", "false")
	}
}

func TestStalledClientIsClosedAndItsMessageComesAgain(t *testing.T) {
	t.Parallel()
	f, queue, body := start(t, setup{Config: Config{options: conn.Options{StallTimeout: 2 * time.Second}}}), newQueue(), pad(8<<20)
	stuck := f.connect()
	check(t, stuck.conn.(*net.TCPConn).SetReadBuffer(64<<10))
	stuck.subscribe(queue)
	p := start(t, setup{}).connect()
	p.send(queue, body)
	f.awaitLog("stopped reading")
	p.subscribe(queue).receive(body, "redelivered", "true")
}

// A pipe has no buffer, so what the broker reads is exactly what it must hold receipts for.
func TestUnreadReceiptsStopTheReader(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{options: conn.Options{StallTimeout: 2 * time.Second}}})
	ours, theirs := net.Pipe()
	defer ours.Close()
	go f.ServeConn(nodetest.Loopback{Conn: theirs})
	newPeer(t, ours).logIn()

	request := frame.New(frame.Unsubscribe, "id", "none", "receipt", pad(maxLabelSize)).Append(nil, frame.V12)
	requests, taken := bytes.Repeat(request, 100), 0
	for err := error(nil); err == nil; {
		var n int
		n, err = ours.Write(requests)
		if taken += n; taken > 2*maxBacklog {
			t.Fatalf("the broker read %d bytes of frames without writing a receipt", taken)
		}
	}
	f.awaitLog("stopped reading")
}

func TestConnectionLimitCountsEveryProtocol(t *testing.T) {
	t.Parallel()
	f := start(t, setup{broker: session.Config{MaxConnections: 2}})
	f.goSession()
	admitted, extra := f.connect(), f.dial()
	extra.post(frame.Connect)
	extra.refused("limit of connections")
	admitted.conn.Close()
	wait.For(t, "the node to have capacity", func() bool { return !f.config.Broker.ConnectionLimit().Full() })
	f.connect()
}
