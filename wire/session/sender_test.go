package session

import (
	"fmt"
	"testing"

	"github.com/quoratemq/quorate/fsm/state"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestLazySenderLooksItsDestinationUpAtItsFirstSend(t *testing.T) {
	c, q := startNode(t).connect(AutoAck), queue("q")
	c.senders[q], c.senders[deadMessageQueue] = c.own.LazySender(q), c.own.LazySender(deadMessageQueue)
	c.send(nil, q, "a")
	c.expect(c.consume(q), "a")
	refused(t, c.try(Send{Message: labelled(deadMessageQueue, "forged")}), ErrForbidden)
	check(t, c.own.Close(t.Context()))
	refused(t, c.try(Send{Message: labelled(q, "late")}), ErrNoSuchID)
}

func TestDeletedDestinationsAreNotRememberedForEver(t *testing.T) {
	r := refusals{gone: map[message.Destination]bool{}}
	for i := range 2 * maxGone {
		refused(t, r.errorFor(queue(fmt.Sprint("q", i)), state.Gone), ErrNoDestination)
	}
	if len(r.gone) == 0 || len(r.gone) > maxGone {
		t.Errorf("%d are remembered", len(r.gone))
	}
}
