package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/amqp/frame"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

func TestFaultsEndTheirConnectionSessionOrLink(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	bystander := f.connect(nil)
	encode := func(channel uint16, body frame.Body) string { return string(frame.Append(nil, channel, body)) }
	for data, condition := range map[string]string{
		"\x7f\xff\xff\xff\x02\x00\x00\x00":                 frame.FramingError,
		"\x00\x00\x00\x09\x02\x00\x00\x00\xff":             frame.DecodeError,
		"\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x12\x45": frame.InvalidField,
		encode(0, newOpen()):                               frame.IllegalState,
		encode(0, &frame.SASLOutcome{}):                    frame.FramingError,
		encode(0, &frame.Begin{}):                          frame.FramingError,
		encode(channelMax+1, &frame.Begin{}):               frame.FramingError,
		encode(1, &frame.End{}):                            frame.FramingError,
		encode(0, &frame.Attach{Handle: handleMax + 1}):    frame.FramingError,
		encode(0, &frame.Close{}):                          "",
	} {
		p := f.begin()
		p.raw(data)
		p.closed(condition)
	}
	for body, condition := range map[frame.Body]string{
		&frame.Transfer{Handle: 1}: frame.UnattachedHandle, &frame.Detach{Handle: 1}: frame.UnattachedHandle,
		&frame.Attach{}: frame.HandleInUse,
	} {
		p := f.begin()
		p.produce(0, frame.Terminus{Address: queue})
		p.post(body, body)
		p.condition(expect[*frame.End](p).Error, condition)
		p.post(&frame.End{}, &frame.Begin{})
		expect[*frame.Begin](p)
	}
	id, tag, p := frame.Some[uint32](0), []byte{}, f.begin()
	for transfer, condition := range map[*frame.Transfer]string{
		{DeliveryID: id}: frame.InvalidField, {DeliveryTag: tag}: frame.InvalidField, {DeliveryID: id, DeliveryTag: make([]byte, 33)}: frame.InvalidField,
		{DeliveryID: id, DeliveryTag: tag, ReceiverMode: frame.Some(frame.Second)}: frame.InvalidField,
		{DeliveryID: id, DeliveryTag: tag, MessageFormat: frame.Some[uint32](1)}:   frame.NotImplemented,
	} {
		p.produce(0, frame.Terminus{Address: queue})
		p.transfer(*transfer, text("x"))
		p.condition(expect[*frame.Detach](p).Error, condition)
		p.transfer(p.first(0), text("ignored"))
		p.post(&frame.Detach{Closed: true})
	}
	bystander.send(queue, "a")
	f.holds(queue, "a")
}

func TestAnotherVersionIsToldOurs(t *testing.T) {
	p := start(t, setup{}).dial()
	p.raw("AMQP\x00\x00\x09\x01")
	p.header(frame.SASLHeader)
	p.ended()
}

// slowCluster looks one destination up only when it is told to.
type slowCluster struct {
	*cluster.Node
	slow    string
	proceed chan struct{}
}

func (c slowCluster) Open(ctx context.Context, d message.Destination, create bool) (*meta.Destination, error) {
	if d.Name == c.slow {
		<-c.proceed
	}
	return c.Node.Open(ctx, d, create)
}

func TestASlowAttachStopsNeitherLinksNorHeartbeats(t *testing.T) {
	node := slowCluster{sharedNode, newName(), make(chan struct{})}
	p, open := start(t, setup{broker: session.Config{Cluster: node}}).dial(), newOpen()
	open.IdleTimeout = 100
	p.open(open)
	p.post(&frame.Begin{IncomingWindow: 1, HandleMax: 1}, &frame.Attach{Receiver: true, Source: &frame.Terminus{Address: node.slow}}, p.credit(0, 1))
	expect[*frame.Begin](p)
	p.produce(1, frame.Terminus{Address: newQueue(t)})
	p.call(1, nil, text("a"))
	if beat, err := p.in.Read(); err != nil || len(beat.Body) > 0 {
		t.Error(beat, err)
	}
	close(node.proceed)
	expect[*frame.Attach](p)
}

func TestASilentClientIsClosed(t *testing.T) {
	f := start(t, setup{Config: Config{idleTimeout: 200 * time.Millisecond}})
	p := f.dial()
	if stated := p.open(newOpen()).IdleTimeout; stated != 100 {
		t.Errorf("it states %d ms", stated)
	}
	p.closed(frame.ResourceLimitExceeded)
}

func TestAClientMayOpenLongAfterSASL(t *testing.T) {
	f := start(t, setup{Config: Config{options: conn.Options{LoginTimeout: time.Second}}, broker: session.Config{MaxConnections: 1}})
	login := func() *peer {
		p := f.dial()
		p.raw(frame.SASLHeader)
		p.post(&frame.SASLInit{Mechanism: anonymous})
		p.raw(frame.Header)
		p.header(frame.SASLHeader)
		expect[*frame.SASLMechanisms](p)
		expect[*frame.SASLOutcome](p)
		p.header(frame.Header)
		return p
	}
	patient, beyondTheLimit := login(), login()
	if _, err := beyondTheLimit.in.Read(); !errors.Is(err, io.EOF) { // by now the first one's second has passed too
		t.Fatalf("got %v, want the end", err)
	}
	patient.post(newOpen(), &frame.Begin{})
	expect[*frame.Open](patient)
	expect[*frame.Begin](patient)
}

func TestASoleConnectionKeepsItsContainerID(t *testing.T) {
	f, open := start(t, setup{}), newOpen()
	shared := f.dial()
	shared.open(open)
	shared.post(&frame.Close{})
	shared.closed("")
	open.Desired = []string{soleConnection}
	f.dial().open(open)
	second := f.dial()
	failed, _ := second.open(open).Properties.Get("amqp:connection-establishment-failed").Bool()
	if e := second.closed(frame.InvalidField); !failed || !e.Get("invalid-field").Is("container-id") {
		t.Errorf("%v, %+v", failed, e)
	}
}

func TestClientsAreSentToTheNextNode(t *testing.T) {
	nodes := []string{"next:1", "this:2"}
	node := nodetest.Script(readiness.Health{Ready: true}, nodes...)
	f := start(t, setup{Config: Config{Node: node}, broker: session.Config{MaxConnections: 1}})
	redirected := func(p *peer) {
		t.Helper()
		if e := p.closed(frame.Redirect); !e.Get("network-host").Is("next") {
			t.Errorf("%+v", e)
		}
	}
	first := f.dial()
	if list := first.open(newOpen()).Properties.Get("failover-server-list").Elements(); list.Len() != 2 {
		t.Errorf("the list has %d nodes", list.Len())
	}
	for _, health := range []readiness.Health{{Ready: true}, {Cause: readiness.CauseDraining}, {Cause: readiness.CauseNoQuorum}} {
		node.Set(health, nodes...)
		p, proton, open := f.dial(), f.dial(), newOpen()
		p.open(open)
		redirected(p)
		open.ChannelMax = protonChannelMax
		proton.open(open)
		proton.closed(frame.ConnectionForced)
	}
	redirected(first)
}

func TestLogins(t *testing.T) {
	node, err := cluster.Start(cluster.Config{Name: "secured", DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
	check(t, err)
	t.Cleanup(func() { node.Close() })
	authority := harness.NewAuthority(t)
	own := authority.Issue("node")
	certificates, err := port.LoadTLS(port.TLSSettings{Certificate: own.File, Key: own.KeyFile, ClientCA: authority.File, ClientAuth: tls.VerifyClientCertIfGiven})
	check(t, err)
	secured := setup{broker: session.Config{Cluster: node}, tls: certificates}
	f, ctx := start(t, secured), wait.Context(t)
	hash, err := auth.HashPassword("ann", "secret", false)
	check(t, err)
	nodetest.PutUser(t, node, meta.User{Name: "ann", Credentials: []byte(hash), Roles: []string{auth.AdminRole}})
	f.connect(&goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain("ann", "secret")}).send("q", "a")
	for _, options := range []goamqp.ConnOptions{{}, {SASLType: goamqp.SASLTypePlain("ann", "wrong")}} {
		if _, err := goamqp.Dial(ctx, "amqp://"+f.address, &options); err == nil {
			t.Error("it was let in")
		}
	}
	secured.CertificateLogin = true
	trusting := serve(t, secured)
	for _, try := range []struct {
		at       *frontEnd
		name     string
		admitted bool
	}{{trusting, "ann", true}, {trusting, "bob", false}, {f, "ann", false}} {
		options := &goamqp.ConnOptions{SASLType: goamqp.SASLTypeExternal(""), TLSConfig: authority.ClientConfig(authority.Issue(try.name))}
		conn, err := goamqp.Dial(ctx, "amqps://"+try.at.address, options)
		if (err == nil) != try.admitted {
			t.Errorf("%+v: %v", try, err)
		} else if err == nil {
			newApp(t, conn).send("q", "b")
		}
	}
	login := func(mechanism string) *peer {
		p := f.dial()
		p.raw(frame.SASLHeader)
		p.header(frame.SASLHeader)
		expect[*frame.SASLMechanisms](p)
		p.post(&frame.SASLInit{Mechanism: mechanism})
		return p
	}
	p := login(anonymous)
	expect[*frame.SASLOutcome](p)
	p.open(newOpen())
	p.closed(frame.UnauthorizedAccess)
	for response, want := range map[string]frame.SASLCode{"\x00ann\x00secret": frame.SASLOK, "bob\x00ann\x00secret": frame.SASLAuth, "": frame.SASLAuth} {
		p = login(plain)
		expect[*frame.SASLChallenge](p)
		p.post(&frame.SASLResponse{Response: []byte(response)})
		if code := expect[*frame.SASLOutcome](p).Code; code != want {
			t.Errorf("%q got the code %d", response, code)
		}
	}
}

func TestTLSAndWebSocket(t *testing.T) {
	authority := harness.NewAuthority(t)
	own := authority.Issue("node")
	certificates, err := port.LoadTLS(port.TLSSettings{Certificate: own.File, Key: own.KeyFile, Required: true})
	check(t, err)
	f, ctx := start(t, setup{tls: certificates}), wait.Context(t)
	socket, err := tls.Dial("tcp", f.address, authority.ClientConfig())
	check(t, err)
	https := &http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientConfig()}}
	ws, _, err := websocket.Dial(ctx, "wss://"+f.address, &websocket.DialOptions{HTTPClient: https, Subprotocols: []string{"amqp"}}) //nolint:bodyclose // Dial closes it
	check(t, err)
	for _, conn := range []net.Conn{socket, websocket.NetConn(ctx, ws, websocket.MessageBinary)} {
		opened, err := goamqp.NewConn(ctx, conn, &goamqp.ConnOptions{SASLType: goamqp.SASLTypeAnonymous()})
		check(t, err)
		a, queue, body := newApp(t, opened), newQueue(t), strings.Repeat("x", 300<<10)
		a.send(queue, body)
		a.receive(a.receiver(queue, nil), body, 0)
	}
}

// FuzzConnection sends any bytes to a connection that has a link of each kind. The connection must end, and leave no goroutine.
func FuzzConnection(f *testing.F) {
	p := new(peer)
	f.Add([]byte(p.encode(p.first(0), text("a")) + p.encode(p.first(control), frame.Control{Declare: true}.Append(nil))))
	for _, body := range []frame.Body{p.credit(1, 5), &frame.Disposition{Receiver: true}, &frame.Attach{Handle: 2, Receiver: true}, &frame.Detach{}, &frame.End{}} {
		f.Add(frame.Append(nil, 0, body))
	}
	server := serve(f, setup{})
	f.Fuzz(func(t *testing.T, data []byte) {
		p := (&frontEnd{t: t, address: server.address}).beginTransacted()
		p.produce(0, frame.Terminus{Address: "fuzzed"})
		p.consume(1, "c", &frame.Terminus{Address: "fuzzed"})
		p.raw(string(data))
		check(t, p.conn.(*net.TCPConn).CloseWrite())
		if _, err := io.Copy(io.Discard, p.conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	})
}

func TestAFlowSetsTheNextIncomingID(t *testing.T) {
	f, queue := start(t, setup{}), newQueue(t)
	p := f.begin()
	p.produce(0, frame.Terminus{Address: queue})
	p.call(0, nil, text("a"))
	for _, next := range []uint32{0, 7} {
		p.post(&frame.Flow{NextOutgoingID: next, Echo: true})
		echo := expect[*frame.Flow](p)
		for echo.Handle.Set {
			echo = expect[*frame.Flow](p)
		}
		if echo.NextIncomingID.Value != next {
			t.Errorf("next-outgoing-id %d was echoed as %+v", next, echo)
		}
	}
}

func TestARefusedLinkHasNoTerminus(t *testing.T) {
	p, bad := start(t, setup{}).begin(), &frame.Terminus{Address: "named", Dynamic: true}
	for _, request := range []*frame.Attach{
		{Name: "c", Receiver: true, Source: bad, Target: &frame.Terminus{}},
		{Name: "p", Handle: 1, Source: &frame.Terminus{}, Target: bad},
	} {
		p.post(request)
		if answer := expect[*frame.Attach](p); answer.Source != nil || answer.Target != nil {
			t.Errorf("the refusal is %+v", answer)
		}
		p.condition(expect[*frame.Detach](p).Error, frame.InvalidField)
	}
}
