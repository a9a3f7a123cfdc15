package listener

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

func TestReconnectAndRecovery(t *testing.T) {
	for settings, dials := range map[string]string{
		"recovery_retries=0":  "0s",
		"recovery_retries=11": "0s 100ms 300ms 700ms 1.5s 3.1s 6.3s 12.7s 25.5s 51.1s 1m21.1s 1m51.1s",
		"recovery_retries=4 reconnect_delay=10s reconnect_factor=3 reconnect_max_delay=1m": "0s 10s 40s 1m40s 2m40s",
		"recovery_retries=2 reconnect_interval=1h":                                         "0s 1h0m0s 2h0m0s",
		"recovery_retries=3 recovery_interval=15s reconnect_delay=5s":                      "0s 15s 30s 50s",
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			f.set(&f.dialErr, client.ErrNoQuorum)
			l := f.start(settings, succeed)
			err := l.Wait(t.Context())
			f.want("dial", dials)
			equal(t, "it says why", errors.Is(err, ErrGaveUp) && errors.Is(err, client.ErrNoQuorum), true)
			equal(t, "status", l.Status(), Status{State: Stopped, Err: err})

			f.set(&f.dialErr, nil)
			equal(t, "started again", l.Start(t.Context()), nil)
			equal(t, "status", l.Status(), Status{State: Receiving, Workers: 1})
		})
	}
}

func TestRecoveryHasNoLimitByDefault(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		f.set(&f.dialErr, client.ErrDisconnected)
		l := f.start("", succeed)
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		err := l.Start(ctx)
		equal(t, "the error names both", errors.Is(err, context.DeadlineExceeded) && errors.Is(err, client.ErrDisconnected), true)
		equal(t, "status", l.Status(), Status{State: Connecting, Err: client.ErrDisconnected})
		f.set(&f.dialErr, nil)
		pass(30 * time.Second)
		equal(t, "state", l.Status().State, Receiving)
	})
}

func TestEachBreakGetsAllItsRetries(t *testing.T) {
	for _, cache := range []string{"auto", "none"} {
		var events []string
		onFakeClock(t, func(t *testing.T, f *fake) {
			l := f.start("recovery_retries=2 workers=3 cache="+cache, succeed)
			for range 3 {
				// After the first success, not even a refused login ends the listener.
				f.set(&f.dialErr, client.ErrAuthentication)
				close(f.conns[len(f.conns)-1].done)
				pass(200 * time.Millisecond)
				f.set(&f.dialErr, nil)
				pass(800 * time.Millisecond)
			}
			f.want("+connection", "0s 300ms 1.3s 2.3s")
			equal(t, "status", l.Status(), Status{State: Receiving, Workers: 3})
		}, WithPool(1, 1, time.Hour), WithEventHook(func(e Event) { events = append(events, string(e.Kind)) }))
		equal(t, "events", strings.Join(events, " "), strings.Repeat("receiving retrying retrying ", 3)+"receiving stopped")
	}
}

func TestRefusedFirstLoginIsNotRetried(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		f.set(&f.dialErr, client.ErrAuthentication)
		equal(t, "refused", errors.Is(f.start("", succeed).Wait(t.Context()), client.ErrAuthentication), true)
		f.want("dial", "0s")
	})
}

func TestConsumeErrors(t *testing.T) {
	for _, test := range []struct {
		settings     string
		watch        time.Duration
		polls, dials string
	}{
		{"", time.Second, strings.Repeat("0s ", 21) + "100ms 300ms 700ms", "0s"},
		{
			"consume_errors_before_delay=1 consume_error_delay=1s consume_error_factor=10 consume_error_max_delay=1m",
			2 * time.Minute, "0s 0s 1s 11s 1m11s", "0s",
		},
		{"consume_errors_before_delay=0 max_consume_errors=3", 500 * time.Millisecond, "0s 100ms 300ms 400ms 500ms", "0s 400ms"},
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			f.set(&f.receiveErr, errors.New("no"))
			l := f.start(test.settings, succeed)
			pass(test.watch)
			f.want("poll", test.polls)
			f.want("dial", test.dials)
			equal(t, "connections", f.open("connection"), 1)
			f.set(&f.receiveErr, nil)
			f.put(1)
			pass(time.Minute)
			equal(t, "handled afterwards", l.Status().Handled, 1)
		})
	}
}

func TestStopLetsHandlersFinish(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		l := f.start("workers=2", taking(time.Minute))
		f.put(3)
		go func() {
			pass(time.Second)
			equal(t, "meanwhile", l.Status(), Status{State: Stopping, Workers: 2, Busy: 2})
		}()
		equal(t, "stop", l.Stop(t.Context()), nil)
		equal(t, "wait", l.Wait(t.Context()), nil)
		f.want("ack", "1m0s 1m0s")
		equal(t, "left on the queue", len(f.queue), 1)

		equal(t, "start", l.Start(t.Context()), nil)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		equal(t, "timed out", errors.Is(f.container.Remove(ctx, l), context.DeadlineExceeded), true)
		f.want("recover", "1m1s")
		equal(t, "removed", errors.Is(l.Start(t.Context()), client.ErrClosed), true)

		f.start("", taking(time.Minute))
		f.put(1)
		equal(t, "close", f.container.Close(), nil)
		f.want("ack", "1m0s 1m0s 2m1s")
		_, err := f.container.Add(configWith(t, ""), succeed)
		equal(t, "closed", errors.Is(err, client.ErrClosed), true)
	})
}

func TestPool(t *testing.T) {
	stopInTurn := func(t *testing.T, listeners ...*Listener) {
		for _, l := range listeners {
			pass(time.Second)
			equal(t, "stop", l.Stop(t.Context()), nil)
		}
	}
	onFakeClock(t, func(t *testing.T, f *fake) {
		a, b, c, d := f.start("", succeed), f.start("", succeed), f.start("", succeed), f.start("", succeed)
		f.want("dial", "0s 0s 0s")
		f.want("used1", "0s 0s")
		stopInTurn(t, c, a, d, b)
		f.want("closed3", "4s") // the least recently used of three, where two are kept
		f.start("", succeed)
		f.want("used2", "0s 4s") // the most recently used
		pass(time.Hour)
		f.want("closed1", "1m3s")
		f.want("closed2", "")
	}, WithPool(3, 2, time.Minute))

	onFakeClock(t, func(t *testing.T, f *fake) {
		var listeners []*Listener
		for range 12 {
			listeners = append(listeners, f.start("", succeed))
		}
		stopInTurn(t, listeners...)
		equal(t, "kept by default", f.open("connection"), 10)
		pass(5*time.Minute - 1)
		equal(t, "just before the last one's time", f.open("connection"), 1)
		pass(1)
		equal(t, "at it", f.open("connection"), 0)
	})
}

func TestWhoSharesAConnection(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		a, b := f.start("client_id=x", succeed), f.start("imqConfiguredClientID=x client_id=x", succeed)
		equal(t, "other properties, other connection", f.open("connection"), 2)
		equal(t, "stop", b.Stop(t.Context()), nil)
		b = f.start("client_id=x", succeed)
		equal(t, "one client ID, one connection", f.open("connection"), 1)
		equal(t, "stop", errors.Join(a.Stop(t.Context()), b.Stop(t.Context())), nil)
		synctest.Wait()
		equal(t, "the ID is let go at once", f.open("connection"), 0)
	})
	onFakeClock(t, func(t *testing.T, f *fake) {
		f.start("", succeed)
		f.start("topic=t no_local=true", succeed)
		equal(t, "a no-local listener has its own", f.open("connection"), 2)
	}, WithPool(1, 1, time.Hour))
}
