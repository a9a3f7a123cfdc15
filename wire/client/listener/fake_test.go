package listener

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/client"
)

// fake is a broker of one queue, for tests on synctest's clock. A goroutine that
// outlives the container fails such a test.
type fake struct {
	t         *testing.T
	container *Container
	began     time.Time
	queue     chan *client.Message

	mu         sync.Mutex
	log        []string // such as "dial 1s"
	conns      []*fakeConn
	dialErr    error
	receiveErr error
}

func onFakeClock(t *testing.T, test func(*testing.T, *fake), options ...Option) {
	synctest.Test(t, func(t *testing.T) {
		container, err := NewContainer(options...)
		if err != nil {
			t.Fatal(err)
		}
		f := &fake{t: t, container: container, began: time.Now(), queue: make(chan *client.Message, 100)}
		container.dial = f.dial
		defer func() {
			now, cancel := context.WithCancel(t.Context())
			cancel()
			_ = container.Shutdown(now)
			for _, thing := range []string{"connection", "session", "consumer"} {
				if open := f.open(thing); open != 0 {
					t.Errorf("%d of %s left open", open, thing)
				}
			}
		}()
		test(t, f)
	})
}

// configWith takes settings as "key=value key=value".
func configWith(t *testing.T, settings string) Config {
	t.Helper()
	config := NewConfig(client.Queue("q"))
	for setting := range strings.FieldsSeq(settings) {
		key, text, _ := strings.Cut(setting, "=")
		if key == "topic" {
			config.Destination = client.Topic(text)
		} else if err := config.Set(key, text); err != nil {
			t.Fatal(err)
		}
	}
	return config
}

// start returns once the listener has done all that it can at this instant.
func (f *fake) start(settings string, handler Handler) *Listener {
	f.t.Helper()
	l, err := f.container.Add(configWith(f.t, settings), handler)
	if err != nil {
		f.t.Fatal(err)
	}
	now, cancel := context.WithCancel(f.t.Context())
	cancel()
	_ = l.Start(now)
	synctest.Wait()
	return l
}

func (f *fake) put(count int) {
	for range count {
		f.queue <- client.NewTextMessage("")
	}
	synctest.Wait()
}

// pass moves the fake clock.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func succeed(context.Context, *Delivery) (*client.Message, error) { return nil, nil }

func fail(context.Context, *Delivery) (*client.Message, error) { return nil, errors.New("no") }

func taking(d time.Duration) Handler {
	return func(ctx context.Context, _ *Delivery) (*client.Message, error) {
		clock.Sleep(ctx, d)
		return nil, context.Cause(ctx)
	}
}

func (f *fake) note(what string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, fmt.Sprint(what, " ", time.Since(f.began)))
}

func (f *fake) times(what string) (times []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, line := range f.log {
		if when, ok := strings.CutPrefix(line, what+" "); ok {
			times = append(times, when)
		}
	}
	return times
}

func (f *fake) open(thing string) int { return len(f.times("+"+thing)) - len(f.times("-"+thing)) }

func (f *fake) want(what, times string) {
	f.t.Helper()
	equal(f.t, "times of "+what, strings.Join(f.times(what), " "), times)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (f *fake) set(field *error, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*field = err
}

func (f *fake) get(field *error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return *field
}

type fakeConn struct {
	*fake
	number int
	done   chan struct{}
}

func (f *fake) dial(context.Context, string, []client.Option) (connection, error) {
	f.note("dial")
	if err := f.get(&f.dialErr); err != nil {
		return nil, err
	}
	f.note("+connection")
	f.mu.Lock()
	defer f.mu.Unlock()
	c := &fakeConn{fake: f, number: len(f.conns) + 1, done: make(chan struct{})}
	f.conns = append(f.conns, c)
	return c, nil
}

func (c *fakeConn) Done() <-chan struct{} { return c.done }
func (c *fakeConn) Err() error            { return client.ErrDisconnected }

func (c *fakeConn) Close() error {
	c.note("-connection")
	c.note(fmt.Sprint("closed", c.number))
	return nil
}

func (c *fakeConn) newSession(context.Context, client.AckMode) (session, error) {
	c.note("+session")
	c.note(fmt.Sprint("used", c.number))
	return &fakeSession{conn: c}, nil
}

// fakeSession records what becomes of a message, and never delivers it again.
type fakeSession struct {
	conn      *fakeConn
	consuming bool
}

func (s *fakeSession) did(what string) error {
	s.conn.note(what)
	return nil
}

func (s *fakeSession) Recover(context.Context) error                     { return s.did("recover") }
func (s *fakeSession) Commit(context.Context) error                      { return s.did("commit") }
func (s *fakeSession) Rollback(context.Context) error                    { return s.did("rollback") }
func (s *fakeSession) deadLetter(context.Context, *client.Message) error { return s.did("dead") }
func (s *fakeSession) XA() *client.XAResource                            { panic("XA is tested on a real broker") }

func (s *fakeSession) Close() error {
	if s.consuming {
		_ = fakeConsumer{s}.Close()
	}
	return s.did("-session")
}

func (s *fakeSession) ack(_ context.Context, _ *client.Message, wait bool) error {
	if wait {
		return s.did("ack")
	}
	return s.did("async-ack")
}

func (s *fakeSession) send(
	_ context.Context, _ client.Destination, _ *client.Message, keep bool, _ []client.SendOption,
) (client.MessageID, error) {
	if keep {
		return client.MessageID{}, s.did("send")
	}
	return client.MessageID{}, s.did("send-and-close")
}

func (s *fakeSession) newConsumer(context.Context, client.Destination, []client.ConsumerOption) (consumer, error) {
	s.consuming = true
	return fakeConsumer{s}, s.did("+consumer")
}

type fakeConsumer struct{ session *fakeSession }

func (c fakeConsumer) Close() error {
	c.session.consuming = false
	return c.session.did("-consumer")
}

func (c fakeConsumer) Receive(ctx context.Context) (*client.Message, error) {
	conn := c.session.conn
	conn.note("poll")
	if err := conn.get(&conn.receiveErr); err != nil {
		return nil, err
	}
	select {
	case m := <-conn.queue:
		return m, nil
	case <-conn.done:
		return nil, client.ErrDisconnected
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
