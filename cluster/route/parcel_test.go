package route

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

func TestBodiesStayWholeWhileParcelsAreUsedAgain(t *testing.T) {
	for _, node := range []string{"a", "outsider"} {
		t.Run(node, func(t *testing.T) {
			r := newRig(t, partition.Config{SessionLease: patience})
			c := connect(t, r.link(node), 1)
			source := rand.NewChaCha8([32]byte{})
			random := rand.New(source)
			var bodies [][]byte
			for round := range 30 {
				for range random.IntN(300) + 1 {
					body := make([]byte, random.IntN(2*largestPacked>>random.IntN(12)))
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

func TestParcelOfARepeatedSendIsNotUsedAgain(t *testing.T) {
	l := &Session{}
	lane := &Channel{session: l}
	submit := func(letter string) []byte {
		lane.SubmitSend(nil, &state.Send{Destination: orders}, &message.Message{Body: bytes.Repeat([]byte(letter), 100)})
		return l.nextRequest().Commands[0]
	}
	first := bytes.Clone(submit("a"))
	l.resume(1)
	atTheLeader := l.nextRequest().Commands[0]
	for sequence := range uint64(20) {
		if err := l.answer(partition.Event{Sequence: sequence + 1}); err != nil {
			t.Fatal(err)
		}
		if lane.parcel != nil {
			t.Fatal("an idle lane holds a parcel")
		}
		submit("b")
	}
	if !bytes.Equal(atTheLeader, first) {
		t.Errorf("the leader's copy became %q", atTheLeader)
	}
}

func TestParcelsAreInProportionToWhatIsUnanswered(t *testing.T) {
	lane, unanswered := &Channel{session: &Session{}}, 0
	for _, size := range []int{10, 10, 10, 16_000, 10, 16_000} {
		unanswered += lane.SubmitSend(nil, &state.Send{Destination: orders}, &message.Message{Body: make([]byte, size)})
		if room := cap(lane.parcel.data); room > max(4*unanswered, smallestParcel) {
			t.Errorf("%d bytes are unanswered, and the parcel has %d", unanswered, room)
		}
	}
}
