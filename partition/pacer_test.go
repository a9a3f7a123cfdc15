package partition

import (
	"fmt"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

// crowdedState has a connection with so many subscriptions to each topic.
func crowdedState(t *testing.T, selector string, subscriptions map[string]int) *state.State {
	commands := [][]byte{state.AppendCommand(nil, 1, &state.Connect{Connection: 1, Epoch: 1})}
	for topic, n := range subscriptions {
		for range n {
			commands = append(commands, state.AppendCommand(nil, 1, &state.Subscribe{
				Consumer: uint64(len(commands)), Subscription: state.Subscription{Topic: topic, Selector: selector},
			}))
		}
	}
	s, e := state.New(), state.NewEntry(1, 0)
	e.OpenSession(1, "node")
	e.Commands(1, 1, 0, commands)
	if err := s.Apply(1, e.Bytes()); err != nil {
		t.Fatal(err)
	}
	return s
}

// offer has the pacer decide about a connection's publish, and returns its Postpone or nil.
func offer(p *pacer, handle uint64, topic string, now time.Time) *state.Postpone {
	m := &message.Message{Destination: message.Destination{Kind: message.Topic, Name: topic}, BodyKind: message.BytesBody}
	logged, _ := p.admit(1, state.AppendSend(nil, handle, state.Send{Destination: m.Destination}, m)[0], now)
	_, command, _ := state.DecodeCommand(logged)
	postpone, _ := command.(*state.Postpone)
	return postpone
}

func TestRoundIsBoundedByItsCost(t *testing.T) {
	subscriptions := map[string]int{"one": 1, "dozens": 50}
	for i := range 20 {
		subscriptions[fmt.Sprint("crowd", i)] = 1000
	}
	p, now := newPacer(crowdedState(t, "", subscriptions)), time.Now()
	var cost time.Duration
	for handle := range uint64(2000) {
		if offer(&p, handle, fmt.Sprint("crowd", handle%20), now) == nil {
			cost += p.forecast.Cost()
		}
		if handle == 100 && offer(&p, 5000, "dozens", now) != nil || offer(&p, 5001, "one", now) != nil {
			t.Fatal("a cheap topic waits for the costly ones")
		}
	}
	if cost < roundCost || cost > roundCost+time.Millisecond {
		t.Errorf("the round costs %v", cost)
	}
}

func TestPostponedProducersGetTurnsInOrder(t *testing.T) {
	p, now := newPacer(crowdedState(t, "a LIKE 'b'", map[string]int{"t": 5000})), time.Now()
	for admitted := true; admitted; {
		admitted = offer(&p, 1, "t", now) == nil
	}
	if offer(&p, 1, "other", now) == nil {
		t.Error("a send overtook the one that was postponed")
	}
	var last time.Duration
	for handle := uint64(2); handle < 10; handle++ {
		pause := offer(&p, handle, "t", now).Pause
		if pause <= last {
			t.Fatalf("a pause of %v follows one of %v", pause, last)
		}
		last = pause
	}
	p.startRound()
	p.admit(1, state.AppendCommand(nil, 2, &state.Resume{}), now)
	if offer(&p, 10, "t", now) == nil || offer(&p, 2, "t", now) != nil || offer(&p, 2, "t", now) == nil {
		t.Error("a turn is for its own connection, and for the sends that waited")
	}
	if p.forget(now.Add(time.Hour)); len(p.topics)+len(p.turns) > 0 {
		t.Error("the pacer remembers for ever")
	}
}

func TestRoundServesAPartOfACrowdedTopic(t *testing.T) {
	const subscriptions = maxTopicDeliveries + 100
	s := crowdedState(t, "", map[string]int{"t": subscriptions})
	d := dispatcher{state: s, receivers: map[state.ConsumerKey]*receiver{}, queues: map[state.QueueID]*queueReceivers{}}
	for id := range uint64(subscriptions) {
		d.setCredit(state.ConsumerKey{Session: 1, ID: id + 1}, state.Position{Number: 10, Bytes: 1 << 20})
		d.expect(state.QueueID(id + 1))
	}
	if d.dispatch(&round{}, time.Now()); len(d.dirty) != 100 {
		t.Errorf("%d subscriptions are left for the next round", len(d.dirty))
	}
}
