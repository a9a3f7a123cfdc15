// Package bridgetest has what the tests of bridges share: the brokers at the two ends, and a proxy between them that
// can be cut.
package bridgetest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// Site is a broker as one test uses it. One that is not Quorate has no Cluster.
type Site struct {
	*harness.Cluster
	t              *testing.T
	Address        string
	User, Password string
}

// Start starts a cluster.
func Start(t *testing.T, o harness.Options) Site {
	c := harness.Start(t, o)
	return Site{Cluster: c, t: t, Address: c.AddressList()}
}

// In returns the site for a subtest.
func (s Site) In(t *testing.T) Site {
	s.t = t
	return s
}

// Call repeats a request until some node has answered it.
func Call[Request, Answer any](s Site, route api.Route[Request, Answer], request Request) Answer {
	s.t.Helper()
	var nodes []api.Client
	for _, node := range s.Others() {
		nodes = append(nodes, api.Client{Address: node.Address, User: s.User, Password: s.Password})
	}
	answer, err := harness.CallUntilAnswered(wait.Context(s.t), wait.Timeout, nodes, route, request)
	if err != nil {
		s.t.Fatalf("%s: %v", route.Name, err)
	}
	return answer
}

// Ref names a destination in a request.
func Ref(destination string) api.DestinationRef { return api.DestinationRef{Destination: destination} }

// Create makes a destination with settings, which are KEY=VALUE.
func (s Site) Create(destination string, settings ...string) {
	s.t.Helper()
	values := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		values[key] = value
	}
	applied := Call(s, api.ApplyConfig, api.Application{Config: api.Config{Entries: []api.Entry{{Destination: destination, Settings: values}}}})
	for _, change := range applied.Changes {
		if change.Error != "" {
			s.t.Fatal(change.Error)
		}
	}
}

// Provide adds or replaces a provider.
func (s Site) Provide(name string, r api.Remote) {
	s.t.Helper()
	Call(s, api.PutProvider, api.NewProvider{NameRef: api.NameRef{Name: name}, Remote: r})
}

// Bridge waits until a bridge of the destination meets a condition.
func (s Site) Bridge(destination, what string, condition func(api.Bridge) bool) api.Bridge {
	s.t.Helper()
	var rows []api.Bridge
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the bridges are %+v", rows)
		}
	}()
	wait.For(s.t, "the bridge of "+destination+" "+what, func() bool {
		rows = s.Bridges(destination)
		return slices.ContainsFunc(rows, condition)
	})
	return rows[slices.IndexFunc(rows, condition)]
}

// Bridges lists the bridges of a destination.
func (s Site) Bridges(destination string) []api.Bridge {
	rows := Call(s, api.ListBridges, api.Search{Search: destination}).Items
	return slices.DeleteFunc(rows, func(b api.Bridge) bool { return b.Destination != destination })
}

// Running waits until a bridge of the destination runs.
func (s Site) Running(destination string) {
	s.t.Helper()
	s.Bridge(destination, "to run", func(b api.Bridge) bool { return b.State == api.BridgeRunning })
}

// AwaitDepth waits until a destination holds so many messages.
func (s Site) AwaitDepth(destination string, want int) {
	s.t.Helper()
	wait.For(s.t, destination+" to hold "+strconv.Itoa(want), func() bool {
		d := Call(s, api.GetDestination, Ref(destination))
		return d.Counts != nil && d.Depth == int64(want)
	})
}

// Session opens a session on a new connection.
func (s Site) Session(mode client.AckMode) *client.Session {
	s.t.Helper()
	var options []client.Option
	if s.User != "" {
		options = append(options, client.WithCredentials(s.User, s.Password))
	}
	conn, err := client.Dial(wait.Context(s.t), s.Address, options...)
	harness.Check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(wait.Context(s.t), mode)
	harness.Check(s.t, err)
	return session
}

// Destination parses a name such as "queue:a".
func Destination(t *testing.T, text string) client.Destination {
	d, err := client.ParseDestination(text)
	harness.Check(t, err)
	return d
}

// Send returns once the messages are confirmed.
func (s Site) Send(to string, messages ...*client.Message) {
	s.t.Helper()
	ctx := wait.Context(s.t)
	p, err := s.Session(client.AutoAck).NewProducer(ctx, Destination(s.t, to))
	harness.Check(s.t, err)
	for _, m := range messages {
		_, err := p.SendAsync(ctx, m)
		harness.Check(s.t, err)
	}
	harness.Check(s.t, p.Flush(ctx))
}

// Numbered returns messages whose texts count from first to before end.
func Numbered(first, end int) (messages []*client.Message) {
	for i := first; i < end; i++ {
		messages = append(messages, client.NewTextMessage(strconv.Itoa(i)))
	}
	return messages
}

// Inbox is a consumer that acknowledges what it is asked for.
type Inbox struct {
	*client.Consumer
	t *testing.T
}

// Listen opens a consumer.
func (s Site) Listen(from string) Inbox {
	s.t.Helper()
	c, err := s.Session(client.ClientAck).NewConsumer(wait.Context(s.t), Destination(s.t, from))
	harness.Check(s.t, err)
	return Inbox{c, s.t}
}

// Next waits for a message.
func (in Inbox) Next() *client.Message {
	in.t.Helper()
	m, err := in.Receive(wait.Context(in.t))
	harness.Check(in.t, err)
	m.AckAsync()
	return m
}

// Expect requires the next messages to have these texts, and returns the last.
func (in Inbox) Expect(texts ...string) (m *client.Message) {
	in.t.Helper()
	for _, want := range texts {
		m = in.Next()
		if got, _ := m.Body(); string(got) != want {
			in.t.Fatalf("%v gave %.40q, want %.40q", in.Destination(), got, want)
		}
	}
	return m
}

// ExpectNumbers requires what Numbered made.
func (in Inbox) ExpectNumbers(first, end int) {
	in.t.Helper()
	for i := first; i < end; i++ {
		in.Expect(strconv.Itoa(i))
	}
}

// Unset removes settings from a destination.
func (s Site) Unset(destination string, keys ...string) {
	s.t.Helper()
	Call(s, api.ChangeSettings, api.SettingsChange{DestinationRef: Ref(destination), Unset: keys})
}

// AwaitNoBridge waits until a destination's bridges have gone.
func (s Site) AwaitNoBridge(destination string) {
	s.t.Helper()
	wait.For(s.t, "the bridges of "+destination+" to go", func() bool { return len(s.Bridges(destination)) == 0 })
}

// Failing waits until a bridge of the destination is not running, and its last error has a text in it.
func (s Site) Failing(destination, text string) api.Bridge {
	s.t.Helper()
	return s.Bridge(destination, "to fail with "+text, func(b api.Bridge) bool {
		return b.State != api.BridgeRunning && strings.Contains(b.LastError, text)
	})
}
