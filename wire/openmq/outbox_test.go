package openmq

import (
	"bytes"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func drain(t *testing.T, o *outbox) (writes [][]byte, last bool) {
	t.Helper()
	b, last := o.take()
	if b != nil {
		_ = b.writeTo(func(data []byte) error {
			writes = append(writes, data)
			return nil
		})
	}
	return writes, last
}

func TestOutboxCoalescesSmallPacketsAndDoesNotCopyLargeBodies(t *testing.T) {
	var o outbox
	small, large := withBody(packet.New(packet.BytesMessage), 10), withBody(packet.New(packet.BytesMessage), spliceSize)
	var want []byte
	for _, p := range []*packet.Packet{small, small, large, small} {
		o.deliver(p, 1)
		want, _ = p.Append(want)
	}
	writes, _ := drain(t, &o)
	if len(writes) != 3 || &writes[1][0] != &large.Body[0] || !bytes.Equal(slices.Concat(writes...), want) {
		t.Errorf("%d writes of %d bytes, want 3 of %d", len(writes), len(slices.Concat(writes...)), len(want))
	}
}

func TestOutboxPaysItsDebtsBeforeItsFarewell(t *testing.T) {
	var o outbox
	farewell := goodbye(packet.GoodbyeShutdown, "bye")
	if !o.owe() || !o.leave(farewell) || o.owe() || o.leave(nil) {
		t.Fatal("an outbox must take requests until it leaves, and leave once")
	}
	if writes, last := drain(t, &o); last || writes != nil {
		t.Fatal("sealed with a reply owed")
	}
	o.answerOK(packet.Ping, 1)
	o.send(packet.New(packet.Info))
	o.forgive()
	want, _ := farewell.Append(packet.AppendOK(nil, packet.Ping, 1))
	if writes, last := drain(t, &o); !last || !bytes.Equal(slices.Concat(writes...), want) {
		t.Errorf("wrote %q", writes)
	}
}

// Producer credit would leave a Java producer blocked for ever after a failover.
func TestThrottleUsesConnectionCredit(t *testing.T) {
	var c connection
	for paused, want := range map[bool]int64{true: 0, false: -1} {
		c.Throttle(paused)
		writes, _ := drain(t, &c.out)
		var p packet.Packet
		if err := p.Decode(writes[0]); err != nil || p.Type != packet.ResumeFlow || len(p.Properties) != 1 || p.Int(packet.JMQSize) != want {
			t.Errorf("wrote %+v, %v", p, err)
		}
	}
}
