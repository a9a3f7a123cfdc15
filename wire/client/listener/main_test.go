package listener_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/client/listener"
)

// address is that of a node, in a process of its own, which tests and examples share.
var address string

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.fuzzworker").Value.String() == "false" {
		var owner wholeRun
		defer owner.finish()
		address = harness.Start(&owner, harness.Options{Nodes: 1}).Nodes[0].Address
	}
	harness.Main(m)
}

// wholeRun is as much of a testing.TB as the harness needs, for a node that outlasts every test.
type wholeRun struct {
	testing.TB
	cleanups []func()
}

func (*wholeRun) Helper()                           {}
func (*wholeRun) Failed() bool                      { return false }
func (*wholeRun) Fatal(args ...any)                 { log.Panic(args...) }
func (*wholeRun) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*wholeRun) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (r *wholeRun) Cleanup(cleanup func())          { r.cleanups = append(r.cleanups, cleanup) }

func (r *wholeRun) TempDir() string {
	dir := must(os.MkdirTemp("", "quorate-listener-"))
	r.Cleanup(func() { check(os.RemoveAll(dir)) })
	return dir
}

func (r *wholeRun) finish() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

var (
	lastName atomic.Int64
	errNo    = errors.New("no")
)

func uniqueName() string { return fmt.Sprint("n", lastName.Add(1)) }

// scene is a container on the shared node, with a session to send and receive beside it.
type scene struct {
	t         *testing.T
	ctx       context.Context
	container *listener.Container
	conn      *client.Conn
	session   *client.Session
	in, out   client.Destination
	events    chan listener.Event
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	s := &scene{t: t, ctx: ctx, in: client.Queue(uniqueName()), out: client.Queue(uniqueName()), events: make(chan listener.Event, 1000)}
	s.container = must(listener.NewContainer(listener.WithEventHook(func(e listener.Event) {
		select {
		case s.events <- e:
		default:
		}
	})))
	patient := client.WithConnectTimeout(wait.Timeout)
	check(s.container.SetFactory(listener.DefaultFactory, address, patient))
	s.conn = must(client.Dial(ctx, address, patient))
	s.session = must(s.conn.NewSession(ctx, client.AutoAck))
	t.Cleanup(func() {
		cancel()
		_ = s.container.Shutdown(ctx)
		s.conn.Close()
	})
	return s
}

// config takes settings as "key=value key=value".
func (s *scene) config(settings string) listener.Config {
	config := listener.NewConfig(s.in)
	config.ReplyTo = s.out
	for setting := range strings.FieldsSeq(settings) {
		key, text, _ := strings.Cut(setting, "=")
		check(config.Set(key, text))
	}
	return config
}

func (s *scene) start(config listener.Config, handler listener.Handler) *listener.Listener {
	l := must(s.container.Add(config, handler))
	check(l.Start(s.ctx))
	return l
}

func (s *scene) send(letters string) {
	for _, letter := range letters {
		m := client.NewTextMessage(string(letter))
		m.SetProperty("letter", client.StringValue(string(letter)))
		must(s.session.Send(s.ctx, s.in, m))
	}
}

// take receives so many messages and no more.
func (s *scene) take(from client.Destination, count int) (messages []*client.Message) {
	consumer := must(s.session.NewConsumer(s.ctx, from, client.WithPrefetch(0)))
	defer consumer.Close()
	for range count {
		messages = append(messages, must(consumer.Receive(s.ctx)))
	}
	return messages
}

func (s *scene) want(from client.Destination, texts string) {
	s.t.Helper()
	var got []string
	for _, m := range s.take(from, len(strings.Fields(texts))) {
		got = append(got, must(m.Text()))
	}
	equal(s.t, "received", strings.Join(got, " "), texts)
}

func (s *scene) wantEmpty(queue client.Destination) {
	s.t.Helper()
	for m, err := range must(s.session.NewBrowser(s.ctx, queue, "")).Messages(s.ctx) {
		s.t.Errorf("%v still holds %q", queue, must(must(m, err).Text()))
	}
}

func (s *scene) await(kind listener.EventKind) listener.Event {
	s.t.Helper()
	for {
		select {
		case e := <-s.events:
			if e.Kind == kind {
				return e
			}
		case <-s.ctx.Done():
			s.t.Fatalf("no event %q", kind)
		}
	}
}

// numbered replies with the text and its delivery count, as in "a1".
func numbered(_ context.Context, d *listener.Delivery) (*client.Message, error) {
	return client.NewTextMessage(fmt.Sprint(must(d.Text()), d.DeliveryCount)), nil
}
