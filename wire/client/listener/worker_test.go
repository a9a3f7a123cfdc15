package listener

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/wire/client"
)

func TestWorkersGrowWithLoadAndEndWhenIdle(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		l := f.start("workers=2 max_workers=5 idle_limit=3", taking(time.Minute))
		equal(t, "idle", l.Status(), Status{State: Receiving, Workers: 2})
		f.put(1)
		equal(t, "one message", l.Status(), Status{State: Receiving, Workers: 2, Busy: 1})
		f.put(9)
		equal(t, "under load", l.Status(), Status{State: Receiving, Workers: 5, Busy: 5})
		pass(2*time.Minute + 3*time.Second - 1)
		equal(t, "before the third empty poll ends", l.Status(), Status{State: Receiving, Workers: 5, Handled: 10})
		pass(1)
		equal(t, "after it", l.Status().Workers, 2)
		pass(time.Hour)
		equal(t, "much later", l.Status().Workers, 2)
	})
}

func TestTheOnlyFreeWorkerStays(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fake) {
		f.start("max_workers=3 idle_limit=1", taking(time.Hour))
		f.put(1)
		pass(time.Minute)
		f.want("+consumer", "0s 0s")
	})
}

func TestResize(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		l := f.start("receive_timeout=-1s", taking(time.Minute))
		resize := func(workers int) {
			equal(t, "resize", l.Resize(workers, 0), nil)
			synctest.Wait()
		}
		resize(4)
		equal(t, "grown", l.Status().Workers, 4)
		equal(t, "the URL follows", strings.Contains(l.URL(), "ConcurrentConsumers=4"), true)
		resize(3)
		equal(t, "a waiting worker leaves at once", l.Status().Workers, 3)
		f.put(5)
		resize(1)
		equal(t, "busy ones finish", l.Status().Busy, 3)
		pass(time.Hour)
		f.want("ack", "1m0s 1m0s 1m0s 2m0s 3m0s")
		equal(t, "too few", errors.Is(l.Resize(3, 2), client.ErrInvalid), true)
	})
}

func TestWorkerIsReplacedAfterSoManyMessages(t *testing.T) {
	for settings, want := range map[string]string{
		"":                              "[1 1 1 1 1] in 1 sessions",
		"messages_per_worker=2":         "[1 1 2 2 3] in 3 sessions",
		"messages_per_worker=2 topic=t": "[1 1 2 2 3] in 1 sessions", // or the subscription would lapse
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			var workers []int
			f.start(settings, func(_ context.Context, d *Delivery) (*client.Message, error) {
				workers = append(workers, d.Worker)
				return nil, nil
			})
			f.put(5)
			equal(t, settings, fmt.Sprint(workers, " in ", len(f.times("+session")), " sessions"), want)
		})
	}
}

func TestReceiveTimeout(t *testing.T) {
	for _, test := range []struct {
		settings string
		watch    time.Duration
		polls    string
	}{
		{"", 2 * time.Second, "0s 1s 2s"},
		{"receive_timeout=1m", 2 * time.Minute, "0s 1m0s 2m0s"},
		{"receive_timeout=-1ms", 100 * time.Hour, "0s"},
		{"receive_timeout=0", 20 * time.Millisecond, "0s 10ms 20ms"},
	} {
		onFakeClock(t, func(_ *testing.T, f *fake) {
			f.start(test.settings, succeed)
			pass(test.watch)
			f.want("poll", test.polls)
		})
	}
}

func TestWhatBecomesOfAMessage(t *testing.T) {
	reply := func(context.Context, *Delivery) (*client.Message, error) {
		time.Sleep(time.Second)
		return client.NewTextMessage("r"), nil
	}
	late := func(ctx context.Context, d *Delivery) (*client.Message, error) {
		<-ctx.Done()
		return succeed(ctx, d)
	}
	panics := func(context.Context, *Delivery) (*client.Message, error) { panic("no") }
	const attempts, interval = "imqOnMessageExceptionRedeliveryAttempts=", " imqOnMessageExceptionRedeliveryIntervals="
	for _, test := range []struct {
		settings string
		handler  Handler
		want     string
	}{
		{"reply_to=r", reply, "call 0s, send 1s, ack 1s"},
		{"reply_to=r acknowledgement=dups-ok", reply, "call 0s, send 1s, async-ack 1s"},
		{"reply_to=r acknowledgement=client", reply, "call 0s, recover 1s"},
		{"reply_to=r acknowledgement=transacted", reply, "call 0s, send 1s, commit 1s"},
		{"reply_to=r transactions=local", reply, "call 0s, send 1s, commit 1s"},
		{"reply_to=r rollback_on_failure=false", reply, "ack 0s, call 0s, send 1s"},
		{"reply_to=r rollback_on_failure=false transactions=local", reply, "commit 0s, call 0s, send 1s, commit 1s"},
		{"rollback_on_failure=false", fail, "ack 0s, call 0s"},
		{"", fail, "call 0s, call 500ms, recover 500ms"},
		{"", panics, "call 0s, call 500ms, recover 500ms"},
		{attempts + "2" + interval + "60000", fail, "call 0s, call 1m0s, call 2m0s, dead 2m0s"},
		{attempts + "2 acknowledgement=dups-ok", panics, "call 0s, call 500ms, call 1s, dead 1s"},
		{attempts + "2 acknowledgement=client", fail, "call 0s, recover 0s"},
		{attempts + "2 transactions=local", panics, "call 0s, rollback 0s"},
		{"handler_timeout=1m", taking(time.Hour), "call 0s, call 1m0.5s, recover 2m0.5s"},
		{"handler_timeout=1m", late, "call 0s, ack 1m0s"},
		{"", taking(time.Hour), "call 0s, ack 1h0m0s"},
		{"transactions=local", taking(time.Hour), "call 0s, rollback 2m0s"},
		{"transactions=local transaction_timeout=10m", late, "call 0s, rollback 10m0s"},
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			f.start("receive_timeout=10s "+test.settings, func(ctx context.Context, d *Delivery) (*client.Message, error) {
				equal(t, "marked as redelivered", d.Redelivered, len(f.times("call")) > 0)
				f.note("call")
				return test.handler(ctx, d)
			})
			f.put(1)
			pass(time.Hour)
			var steps []string
			for _, line := range f.log {
				if what, _, _ := strings.Cut(line, " "); what != "poll" && what != "dial" && what != "used1" && what[0] != '+' {
					steps = append(steps, line)
				}
			}
			equal(t, test.settings, strings.Join(steps, ", "), test.want)
		})
	}
}

func TestHandlerThatEndsItsGoroutineIsReplaced(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fake) {
		l := f.start("", func(context.Context, *Delivery) (*client.Message, error) {
			runtime.Goexit()
			return nil, nil
		})
		f.put(1)
		f.want("-session", "0s")
		equal(t, "status", l.Status(), Status{State: Receiving, Workers: 1})
	})
}

func TestCacheLevels(t *testing.T) {
	// Three messages and the poll that follows them. The pool keeps no connection.
	for level, want := range map[CacheLevel]string{
		CacheNone: "4 4 4 3", CacheConnection: "1 4 4 3", CacheSession: "1 1 4 3",
		CacheConsumer: "1 1 1 3", CacheProducer: "1 1 1 0", CacheAuto: "1 1 1 0",
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			f.start("reply_to=r cache="+string(level), func(_ context.Context, d *Delivery) (*client.Message, error) {
				return d.Message, nil
			})
			f.put(3)
			made := func(thing string) int { return len(f.times(thing)) }
			equal(t, string(level), fmt.Sprint(made("+connection"), made("+session"), made("+consumer"), made("send-and-close")), want)
		}, WithPool(10, 0, time.Minute))
	}
}

func TestSessionReaping(t *testing.T) {
	for _, test := range []struct {
		reap, unused     time.Duration
		settings, closed string
	}{
		{0, 0, "", ""},
		{time.Minute, 5 * time.Minute, "", "6m0s"},
		{0, 5 * time.Minute, "", "10m0s"},
		{time.Minute, 5 * time.Minute, "session_unused_timeout=2m", "3m0s"},
		{time.Minute, 5 * time.Minute, "session_reap_time=7m", "7m0s"},
		{time.Minute, 5 * time.Minute, "session_reap_time=-1s", ""},
		{time.Minute, 5 * time.Minute, "session_unused_timeout=-1s", ""},
		{0, 0, "session_reap_time=1m session_unused_timeout=1s", "1m0s"},
	} {
		onFakeClock(t, func(t *testing.T, f *fake) {
			l := f.start("workers=2 receive_timeout=-1s "+test.settings, succeed)
			pass(time.Second)
			equal(t, "resize", l.Resize(1, 1), nil)
			pass(time.Hour)
			f.want("-consumer", "1s")
			f.want("-session", test.closed)
			equal(t, "resize", l.Resize(2, 2), nil)
			synctest.Wait()
			equal(t, "a spare session is used again", f.open("session"), 2)
		}, WithSessionReaping(test.reap, test.unused))
	}
}
