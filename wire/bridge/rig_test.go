package bridge

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

// site is a broker as one test uses it. One that is not Quorate has no Cluster.
type site struct {
	*harness.Cluster
	t              *testing.T
	address        string
	user, password string
}

func startSite(t *testing.T, o harness.Options) site {
	c := harness.Start(t, o)
	return site{Cluster: c, t: t, address: c.AddressList()}
}

func (s site) in(t *testing.T) site {
	s.t = t
	return s
}

// call repeats a request until some node has answered it.
func call[Request, Answer any](s site, route api.Route[Request, Answer], request Request) (answer Answer) {
	s.t.Helper()
	tries := 0
	harness.Eventually(s.t, route.Name, func() bool {
		nodes := s.Others()
		tries++
		var err error
		answer, err = route.Call(s.t.Context(), api.Client{Address: nodes[tries%len(nodes)].Address, User: s.user, Password: s.password}, request)
		if refused, ok := errors.AsType[*api.RefusedError](err); ok {
			s.t.Fatalf("%s: %v", route.Name, refused)
		}
		return err == nil
	})
	return answer
}

func ref(destination string) api.DestinationRef { return api.DestinationRef{Destination: destination} }

// create makes a destination with settings, which are KEY=VALUE.
func (s site) create(destination string, settings ...string) {
	s.t.Helper()
	values := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	applied := call(s, api.ApplyConfig, api.Application{Config: api.Config{Entries: []api.Entry{{Destination: destination, Settings: values}}}})
	for _, change := range applied.Changes {
		if change.Error != "" {
			s.t.Fatal(change.Error)
		}
	}
}

func (s site) provide(name string, r api.Remote) {
	s.t.Helper()
	call(s, api.PutProvider, api.NewProvider{NameRef: api.NameRef{Name: name}, Remote: r})
}

// bridge waits until a bridge of the destination meets a condition.
func (s site) bridge(destination, what string, condition func(api.Bridge) bool) (found api.Bridge) {
	s.t.Helper()
	var rows []api.Bridge
	met := false
	defer func() {
		if !met {
			s.t.Logf("the bridges are %+v", rows)
		}
	}()
	harness.Eventually(s.t, "the bridge of "+destination+" "+what, func() bool {
		rows = s.bridges(destination)
		i := slices.IndexFunc(rows, condition)
		if met = i >= 0; met {
			found = rows[i]
		}
		return met
	})
	return found
}

func (s site) bridges(destination string) []api.Bridge {
	rows := call(s, api.ListBridges, api.Search{Search: destination}).Items
	return slices.DeleteFunc(rows, func(b api.Bridge) bool { return b.Destination != destination })
}

func (s site) running(destination string) {
	s.t.Helper()
	s.bridge(destination, "to run", func(b api.Bridge) bool { return b.State == api.BridgeRunning })
}

func (s site) awaitDepth(destination string, want int) {
	s.t.Helper()
	harness.Eventually(s.t, destination+" to hold "+strconv.Itoa(want), func() bool {
		d := call(s, api.GetDestination, ref(destination))
		return d.Counts != nil && d.Depth == int64(want)
	})
}

func (s site) session(mode client.AckMode) *client.Session {
	s.t.Helper()
	var options []client.Option
	if s.user != "" {
		options = append(options, client.WithCredentials(s.user, s.password))
	}
	conn, err := client.Dial(patient(s.t), s.address, options...)
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(patient(s.t), mode)
	check(s.t, err)
	return session
}

func destination(t *testing.T, text string) client.Destination {
	d, err := client.ParseDestination(text)
	check(t, err)
	return d
}

func (s site) send(to string, messages ...*client.Message) {
	s.t.Helper()
	ctx := patient(s.t)
	p, err := s.session(client.AutoAck).NewProducer(ctx, destination(s.t, to))
	check(s.t, err)
	for _, m := range messages {
		_, err := p.SendAsync(ctx, m)
		check(s.t, err)
	}
	check(s.t, p.Flush(ctx))
}

// numbered returns messages whose texts count from first to before end.
func numbered(first, end int) (messages []*client.Message) {
	for i := first; i < end; i++ {
		messages = append(messages, client.NewTextMessage(strconv.Itoa(i)))
	}
	return messages
}

func with(text, property, value string) *client.Message {
	m := client.NewTextMessage(text)
	m.SetProperty(property, client.StringValue(value))
	return m
}

type inbox struct {
	*client.Consumer
	t *testing.T
}

func (s site) listen(from string) inbox {
	s.t.Helper()
	c, err := s.session(client.ClientAck).NewConsumer(patient(s.t), destination(s.t, from))
	check(s.t, err)
	return inbox{c, s.t}
}

func (in inbox) next() *client.Message {
	in.t.Helper()
	ctx, cancel := context.WithTimeout(in.t.Context(), harness.Patience)
	defer cancel()
	m, err := in.Receive(ctx)
	check(in.t, err)
	m.AckAsync()
	return m
}

// expect requires the next messages to have these texts, and returns the last.
func (in inbox) expect(texts ...string) (m *client.Message) {
	in.t.Helper()
	for _, want := range texts {
		m = in.next()
		if got, _ := m.Body(); string(got) != want {
			in.t.Fatalf("%v gave %.40q, want %.40q", in.Destination(), got, want)
		}
	}
	return m
}

func (in inbox) expectNumbers(first, end int) {
	in.t.Helper()
	for i := first; i < end; i++ {
		in.expect(strconv.Itoa(i))
	}
}

// line is the network between two sites: a relay before each of the far one's client ports.
type line struct {
	addresses []string
	mu        sync.Mutex
	down      bool
	sockets   []net.Conn
	// tap, if set, sees what goes to the far site. Returning false cuts the line in place of passing it on.
	tap func([]byte) bool
}

func newLine(t *testing.T, far ...string) *line {
	l := new(line)
	var relays sync.WaitGroup
	t.Cleanup(func() {
		l.cut()
		relays.Wait()
	})
	for _, address := range far {
		listener, err := net.Listen("tcp", harness.Loopback(0))
		check(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		l.addresses = append(l.addresses, listener.Addr().String())
		relays.Go(func() {
			for {
				near, err := listener.Accept()
				if err != nil {
					return
				}
				relays.Go(func() { l.relay(near, address) })
			}
		})
	}
	return l
}

// direct returns the line's address list, which passes by the port mapper.
func (l *line) direct() string {
	return "mqtcp://" + strings.Join(l.addresses, "/jms,mqtcp://") + "/jms"
}

func (l *line) relay(near net.Conn, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	down := l.down
	l.sockets = append(l.sockets, near, far)
	l.mu.Unlock()
	if down {
		return
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	})
	_, _ = io.Copy(far, tapped{near, l})
	_ = far.Close()
	back.Wait()
}

type tapped struct {
	io.Reader
	line *line
}

func (t tapped) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	t.line.mu.Lock()
	pass := t.line.tap == nil || t.line.tap(p[:n])
	if !pass {
		t.line.tap = nil
	}
	t.line.mu.Unlock()
	if !pass {
		t.line.cut()
		return 0, io.EOF
	}
	return n, err
}

func (l *line) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
	l.down, l.sockets = true, nil
}

func (l *line) heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

func (l *line) isDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.down
}
