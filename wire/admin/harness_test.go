package admin

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster"
	"github.com/quoratemq/quorate/jepsen/harness/transcript"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/body"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/nodetest"
	"github.com/quoratemq/quorate/wire/openmq"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/session"
)

func TestMain(m *testing.M) {
	// memberlist cannot cut a probe short; it ends by itself within seconds.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// rig is a cluster of one node in this process, and a client of its API.
type rig struct {
	*testing.T
	api.Client
	server *Server
	config Config
	log    *transcript.Buffer
}

func loggerTo(l *transcript.Buffer) hclog.Logger { return hclog.New(&hclog.LoggerOptions{Output: l}) }

func start(t *testing.T, config Config) rig {
	t.Helper()
	node, err := cluster.Start(cluster.Config{Name: "solo", DataDir: t.TempDir(), Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := rig{T: t, Client: api.Client{Address: listener.Addr().String()}, log: new(transcript.Buffer)}
	config.Broker, config.Logger = session.NewBroker(session.Config{Cluster: node}), loggerTo(r.log)
	config.Cluster = Cluster{Node: node, Editor: node.Editor, Operator: node.Operator, Inspector: node.Inspector, Jobs: node.Jobs, Peers: node.RPC}
	r.server, r.config = NewServer(config), config
	packets := openmq.NewServer(openmq.Config{Broker: config.Broker, Node: node})
	clientPort := port.Serve(listener, port.Config{Protocols: []port.Protocol{
		{Prefixes: port.HTTPPrefixes, Serve: r.server.ServeConn}, {Prefixes: openmq.Prefixes, Serve: packets.ServePackets},
	}})
	t.Cleanup(func() {
		packets.Close()
		r.server.Close()
		clientPort.Close()
		config.Broker.Close()
		r.check(node.Close())
		r.check(nodetest.Leaks(config.Broker.Memory()))
	})
	wait.For(r, "the node to be ready", func() bool { return r.Ready(t.Context()) == nil })
	return r
}

// each runs tests side by side on one node. They keep apart by their destinations' names.
func (r rig) each(tests map[string]func(rig)) {
	for name, test := range tests {
		r.Run(name, func(t *testing.T) {
			t.Parallel()
			own := r
			own.T = t
			test(own)
		})
	}
}

func (r rig) as(user, password string) rig {
	r.User, r.Password = user, password
	return r
}

func (r rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) want(what string, got, want any) {
	r.Helper()
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		r.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func do[Request, Answer any](r rig, route api.Route[Request, Answer], request Request) Answer {
	r.Helper()
	answer, err := route.Call(r.Context(), r.Client, request)
	if err != nil {
		r.Fatalf("%s: %v", route.Name, err)
	}
	return answer
}

func refused[Request, Answer any](r rig, route api.Route[Request, Answer], request Request, code int, words string) {
	r.Helper()
	_, err := route.Call(r.Context(), r.Client, request)
	if refusal, ok := errors.AsType[*api.RefusedError](err); !ok || refusal.Code != code || !strings.Contains(refusal.Reason, words) {
		r.Errorf("%s of %+v: got %#v, want %d and %q", route.Name, request, err, code, words)
	}
}

// raw serves a request without a socket, as if it came from loopback, unless change says otherwise.
func (r rig) raw(method, target, body string, change func(*http.Request)) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	if request.RemoteAddr, request.Host = "127.0.0.1:1", "localhost:7676"; change != nil {
		change(request)
	}
	r.server.client.http.Handler.ServeHTTP(answer, request)
	return answer
}

func queue(name string) api.DestinationRef { return api.DestinationRef{Destination: "queue:" + name} }
func topic(name string) api.DestinationRef { return api.DestinationRef{Destination: "topic:" + name} }

func (r rig) dial(options ...client.Option) *client.Conn {
	r.Helper()
	conn, err := client.Dial(r.Context(), "mqtcp://"+r.Address+"/jms", append(options, client.WithReconnect(false))...)
	r.check(err)
	r.Cleanup(func() { conn.Close() })
	return conn
}

func (r rig) session(mode client.AckMode, options ...client.Option) *client.Session {
	r.Helper()
	s, err := r.dial(options...).NewSession(r.Context(), mode)
	r.check(err)
	return s
}

// fill sends the bodies "0", "1" and so on, each with its number as the property n.
func (r rig) fill(to client.Destination, count int, options ...client.SendOption) {
	r.Helper()
	producer, err := r.session(client.ClientAck).NewProducer(r.Context(), to, options...)
	r.check(err)
	for i := range count {
		m := client.NewTextMessage(fmt.Sprint(i))
		m.Properties = client.Properties{"n": client.IntValue(int32(i))}
		_, err := producer.SendAsync(r.Context(), m)
		r.check(err)
	}
	r.check(producer.Flush(r.Context()))
}

func (r rig) consumer(from client.Destination, options ...client.ConsumerOption) *client.Consumer {
	r.Helper()
	c, err := r.session(client.ClientAck).NewConsumer(r.Context(), from, options...)
	r.check(err)
	return c
}

func (r rig) receive(c *client.Consumer) *client.Message {
	r.Helper()
	m, err := c.Receive(r.Context())
	r.check(err)
	return m
}

// bodies follows every page of a listing.
func (r rig) bodies(q api.MessageQuery) string {
	r.Helper()
	var all []string
	for more := true; more; {
		page := do(r, api.ListMessages, q)
		if q.Limit > 0 && len(page.Items) > q.Limit {
			r.Errorf("a page of %d has %d items", q.Limit, len(page.Items))
		}
		all = append(all, convert(page.Items, func(m api.Message) string { return m.Body })...)
		q.Cursor, more = page.Next, page.Next != ""
	}
	return strings.Join(all, " ")
}

func (r rig) awaitDepth(d api.DestinationRef, depth int64) {
	r.Helper()
	wait.For(r, fmt.Sprint(d, " to hold ", depth), func() bool { return do(r, api.GetDestination, d).Depth == depth })
}

func readFile(r rig, path string) string {
	r.Helper()
	data, err := os.ReadFile(path)
	r.check(err)
	return string(data)
}

// plainJSON is for values that JSON can write.
func plainJSON(value any) []byte {
	text, _ := body.PlainJSON(value)
	return text
}
