package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

// batcher is an application that settles its messages ten at a time, or when no more come, and cannot handle one.
type batcher struct {
	t    *testing.T
	mode client.AckMode
	// flushAfter is how long it waits for a batch to fill.
	flushAfter time.Duration
	// fail is what the poison message does to it. It reports whether it can go on.
	fail func(*client.Session, *sockets) bool
	done []string
}

const poison, lastOfBatches = "15", "30"

// run is one start of the application. It reports whether it got through the queue.
func (b *batcher) run(q client.Destination) bool {
	ctx, wires := testContext(b.t), new(sockets)
	session := must(wires.dial(b.t, client.WithReconnect(false)).NewSession(ctx, b.mode))
	consumer := must(session.NewConsumer(ctx, q))
	var batch []*client.Message
	for !slices.Contains(b.done, lastOfBatches) {
		poll, cancel := context.WithTimeout(ctx, b.flushAfter)
		m, err := consumer.Receive(poll)
		cancel()
		check(ctx.Err())
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			b.settle(session, &batch)
		case must(must(m, err).Text()) == poison:
			if batch = nil; !b.fail(session, wires) {
				return false
			}
		default:
			if batch = append(batch, m); len(batch) == 10 {
				b.settle(session, &batch)
			}
		}
	}
	return true
}

func (b *batcher) settle(session *client.Session, batch *[]*client.Message) {
	for _, m := range *batch {
		if b.mode == client.ClientAck {
			check(m.Ack(testContext(b.t)))
		}
		b.done = append(b.done, must(m.Text()))
	}
	if b.mode == client.Transacted && len(*batch) > 0 {
		check(session.Commit(testContext(b.t)))
	}
	*batch = nil
}

func TestOnlyThePoisonMessageOfABatchDies(t *testing.T) {
	t.Parallel()
	die := func(_ *client.Session, wires *sockets) bool { wires.cut(); return false }
	undo := func(how func(*client.Session, context.Context) error) func(*client.Session, *sockets) bool {
		return func(s *client.Session, _ *sockets) bool { check(how(s, t.Context())); return true }
	}
	for name, b := range map[string]*batcher{
		"death":                  {mode: client.ClientAck, fail: die, flushAfter: 50 * time.Millisecond},
		"death in a transaction": {mode: client.Transacted, fail: die, flushAfter: 50 * time.Millisecond},
		"recover":                {mode: client.ClientAck, fail: undo((*client.Session).Recover), flushAfter: 50 * time.Millisecond},
		"rollback":               {mode: client.Transacted, fail: undo((*client.Session).Rollback), flushAfter: 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dead := client.Queue(uniqueName())
			q, sender := configure(t, client.Queue(uniqueName()), "dead_letter", dead.Name()), newSession(t, client.AutoAck)
			var want []string
			for i := range 31 {
				must(sender.Send(testContext(t), q, client.NewTextMessage(strconv.Itoa(i))))
				want = append(want, strconv.Itoa(i))
			}
			for b.t = t; !b.run(q); {
				wait.For(t, "the death to be noticed", func() bool { return statsOf(t, q).Consumers == 0 })
			}
			equal(t, "handled", fmt.Sprint(b.done), fmt.Sprint(slices.Delete(want, 15, 16)))
			receive(t, must(sender.NewConsumer(testContext(t), dead)), poison)
			equal(t, "dead", statsOf(t, q).Totals.Dead, 1)
		})
	}
}

func TestOnlyThePoisonMessageOfAnXABatchDies(t *testing.T) {
	t.Parallel()
	ctx, dead := testContext(t), client.Queue(uniqueName())
	q := configure(t, client.Queue(uniqueName()), "dead_letter", dead.Name(), "redelivery_limit", "0")
	session := newSession(t, client.AutoAck)
	sendTexts(t, session, q, "apc")
	consumer, xa := must(session.NewConsumer(ctx, q)), session.XA()
	for i, batch := range []string{"a1 p1 c1", "a2", "p2", "c2"} {
		xid := client.XID{Format: 1, GlobalID: q.Name(), Branch: strconv.Itoa(i)}
		check(xa.Start(ctx, xid, client.XANew))
		receiveTexts(t, consumer, batch)
		if check(xa.End(ctx, xid, client.XASuccess)); strings.Contains(batch, "p") {
			check(xa.Rollback(ctx, xid))
		} else {
			check(xa.Commit(ctx, xid, true))
		}
	}
	receive(t, must(session.NewConsumer(ctx, dead)), "p")
}

func TestAckTimeoutSparesAHealthyConsumersBuffer(t *testing.T) {
	t.Parallel()
	// The buffer holds several times as much work as the time-out allows.
	const count, work, timeout = 2000, 4 * time.Millisecond, "2s"
	for name, mode := range map[string]client.AckMode{"client": client.ClientAck, "transacted": client.Transacted} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, q := testContext(t), configure(t, client.Queue(uniqueName()), "ack_timeout", timeout)
			check(produce(ctx, dial(t, solo.address), q, count))
			session := newSession(t, mode)
			consumer := must(session.NewConsumer(ctx, q))
			for i := range count {
				m := receive(t, consumer, strconv.Itoa(i))
				time.Sleep(work)
				if mode == client.ClientAck {
					m.AckAsync()
				} else if i%10 == 9 {
					check(session.Commit(ctx))
				}
			}
			check(consumer.Flush(ctx))
			totals := statsOf(t, q).Totals
			equal(t, "acknowledged and redelivered", [2]uint64{totals.Acknowledged, totals.Redelivered}, [2]uint64{count, 0})
		})
	}
}

func TestAckTimeoutTakesAStuckConsumersBuffer(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	q := configure(t, client.Queue(uniqueName()), "ack_timeout", "1s", "redelivery_limit", "0", "dispatch", "exclusive")
	sendTexts(t, newSession(t, client.AutoAck), q, "abc")
	stuck := must(newSession(t, client.ClientAck).NewConsumer(ctx, q))
	other := must(newSession(t, client.AutoAck).NewConsumer(ctx, q))
	held := receive(t, stuck, "a")
	// None of them is known to be at fault, so none dies.
	receiveTexts(t, other, "a2 b2 c2")
	wantError(t, held.Ack(ctx), client.ErrReturned)
}
