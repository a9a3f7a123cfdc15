package openmq

import (
	"slices"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// After a GOODBYE_REPLY the Java client would leave the sender's thread waiting.
func TestGoodbyeIsAnsweredLastOrNotAtAll(t *testing.T) {
	c := connect(t)
	p := c.producer(newQueue())
	c.session(packet.AckModeAuto)
	c.write(slices.Concat(c.encode(c.number(p.message("under way"))), c.encode(c.number(packet.New(packet.Goodbye)))))
	c.awaitClose()
	position := func(kind packet.Type) int {
		return slices.IndexFunc(c.inbox, func(p *packet.Packet) bool { return p.Type == kind })
	}
	if sent, left := position(packet.SendReply), position(packet.Goodbye.Reply()); left >= 0 && (sent < 0 || sent > left) {
		t.Error("GOODBYE was answered while a send was not")
	}
}

func TestJavaClientHasTimeToSetItsExceptionListener(t *testing.T) {
	t.Parallel()
	f, before := start(t, Config{}), time.Now()
	c := f.dial().logIn(defaultHello())
	go f.Close()
	c.await(packet.Goodbye)
	if age := time.Since(before); age < loginGrace {
		t.Errorf("GOODBYE came after %v", age)
	}
}
