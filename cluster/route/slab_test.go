package route

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

func TestBodiesStayWholeWhileSlabsAreUsedAgain(t *testing.T) {
	for _, node := range []string{"a", "outsider"} {
		t.Run(node, func(t *testing.T) {
			r := newRig(t, partition.Config{SessionLease: timeout})
			c := connect(t, r.open(node), 1)
			source := rand.NewChaCha8([32]byte{})
			random := rand.New(source)
			var bodies [][]byte
			for round := range 30 {
				for range random.IntN(300) + 1 {
					body := make([]byte, random.IntN(2*maxSlabSend>>random.IntN(12)))
					_, _ = source.Read(body)
					c.send(len(bodies), body)
					bodies = append(bodies, body)
				}
				if round%5 == 0 {
					r.moveLeader(r.names[round%3])
				}
				c.awaitConfirmed(len(bodies) - random.IntN(100))
			}
			c.consume(unlimited)
			for i, m := range c.expect(len(bodies), 1) {
				if !bytes.Equal(m.Body, bodies[i]) {
					t.Fatalf("message %d has another body", i)
				}
			}
		})
	}
}

func TestSlabOfARepeatedSendIsNotUsedAgain(t *testing.T) {
	s := &Session{}
	ch := &Channel{session: s}
	submit := func(text string) []byte {
		ch.SubmitSend(nil, &state.Send{Destination: orders}, &message.Message{Body: bytes.Repeat([]byte(text), 100)})
		return s.nextRequest().Commands[0]
	}
	first := bytes.Clone(submit("a"))
	s.resume(1)
	atTheLeader := s.nextRequest().Commands[0]
	for sequence := range uint64(20) {
		if err := s.answer(partition.Event{Sequence: sequence + 1}); err != nil {
			t.Fatal(err)
		}
		if ch.slab != nil {
			t.Fatal("an idle channel holds a slab")
		}
		submit("b")
	}
	if !bytes.Equal(atTheLeader, first) {
		t.Errorf("the leader's copy became %q", atTheLeader)
	}
}

func TestSlabsAreInProportionToWhatIsUnanswered(t *testing.T) {
	ch, unanswered := &Channel{session: &Session{}}, 0
	for _, size := range []int{10, 10, 10, 16_000, 10, 16_000} {
		unanswered += ch.SubmitSend(nil, &state.Send{Destination: orders}, &message.Message{Body: make([]byte, size)})
		if capacity := cap(ch.slab.Bytes); capacity > max(4*unanswered, minSlabSize) {
			t.Errorf("%d bytes are unanswered, and the slab has %d", unanswered, capacity)
		}
	}
}
