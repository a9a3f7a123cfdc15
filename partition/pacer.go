package partition

import (
	"maps"
	"math"
	"math/rand/v2"
	"time"

	"github.com/quoratemq/quorate/fsm/state"
)

// All costs are the state's estimates, so a busy host slows the rounds and changes no decision but when to go on.
const (
	// freeCost is the most that a command may cost and never be postponed. A node's whole window of them is brief.
	freeCost = 3 * time.Microsecond
	// roundCost is the cost at which a round takes no more costly commands. It takes as much again of those up to
	// smallCost, so that a topic with a few dozen subscribers does not wait for one with thousands.
	roundCost, smallCost = 10 * time.Millisecond, 100 * time.Microsecond
	// turnLength is how much of a topic's time one connection gets at once.
	turnLength = 10 * time.Millisecond
	// While a message's subscriptions hold largeBacklog together, each copy takes backlogCharge of its topic's time.
	// Their records then grow no faster than one producer can make those of a queue grow.
	largeBacklog, backlogCharge = 1_000_000, 20 * time.Microsecond
	// maxUnseenSubscribes is how many bytes of Subscribe commands may come before a publish in one round.
	maxUnseenSubscribes = 1 << 10
	// turnLapse is how long after its time an unused turn is forgotten.
	turnLapse = 5 * time.Second
)

// pacer bounds what publishing to topics with many subscriptions, or with slow selectors, adds to a round. Every
// replica applies the same rounds, so that bounds the followers' work too.
//
// A session's commands are applied in order, so a costly one cannot wait here. The pacer logs a state.Postpone in its
// place, and the node keeps it, without a number, for the pause that this names. Each costly command takes twice its
// cost of its topic's time, which leaves half of a CPU to others. A postponed connection is given the topic's next
// free time as its turn, so producers go in rotation. The pacer is only advice: the log keeps the order.
type pacer struct {
	state    *state.State
	forecast state.Forecast
	topics   map[string]*topicTime // by Forecast.Topic
	turns    map[connectionKey]*turn

	// These are of the round being built.
	spent, spentSmall time.Duration
	subscribes        int // bytes
}

type connectionKey struct {
	session state.SessionID
	handle  uint64
}

// topicTime says how far ahead a topic's time is taken, and how much of it the last command took.
type topicTime struct {
	takenUntil time.Time
	charge     time.Duration
}

func (t *topicTime) take(now time.Time, length time.Duration) {
	t.takenUntil = now.Add(t.wait(now) + length)
}

func (t *topicTime) wait(now time.Time) time.Duration { return max(t.takenUntil.Sub(now), 0) }

// turn is the time that a topic has kept for a postponed connection.
type turn struct {
	topic  *topicTime
	begins time.Time
	left   time.Duration
	// postponed says that its Resume has yet to come.
	postponed bool
}

func newPacer(s *state.State) pacer {
	return pacer{state: s, topics: map[string]*topicTime{}, turns: map[connectionKey]*turn{}}
}

func (p *pacer) startRound() { p.spent, p.spentSmall, p.subscribes = 0, 0, 0 }

// note follows each command that the round takes.
func (p *pacer) note(command []byte) {
	if state.Subscribes(command) {
		p.subscribes += len(command)
	}
}

// mustWait reports whether a command belongs in the next round, because this one's subscriptions would change its cost.
func (p *pacer) mustWait(command []byte) bool {
	return p.subscribes > maxUnseenSubscribes && state.Publishes(command)
}

// admit returns what to log for a session's command, and the queues that this feeds, which are valid until the next call.
func (p *pacer) admit(session state.SessionID, command []byte, now time.Time) (logged []byte, fed []state.QueueID) {
	key, f := connectionKey{session: session}, &p.forecast
	var t *turn
	if len(p.turns) > 0 {
		var resumes bool
		key.handle, resumes = state.HandleOf(command)
		if t = p.turns[key]; t != nil && t.postponed {
			if t.postponed = !resumes; t.postponed {
				return t.postpone(key, command, now, state.Postpone{}), nil
			}
		}
	}
	if p.state.Forecast(f, session, command, freeCost); f.Cost() <= freeCost {
		return command, f.Fed
	}
	topic := p.topics[f.Topic]
	if topic == nil {
		topic = &topicTime{charge: turnLength}
		p.topics[f.Topic] = topic
	}
	if t == nil || t.topic != topic {
		t = &turn{topic: topic}
	}
	var pause time.Duration
	switch {
	case t.left == 0 && topic.wait(now) > turnLength:
		pause = topic.wait(now)
	case !p.fitsRound(session, command):
		pause = rand.N(turnLength) // at random, or the nearest node would always be first in the next round
	case f.TooCostly:
		t.pay(now, 2*state.MaxSurplusCost)
		return state.RefuseAsTooCostly(command), nil
	default:
		topic.charge = 2 * f.Cost()
		if f.Backlog >= largeBacklog {
			topic.charge += time.Duration(len(f.Fed)) * backlogCharge
		}
		t.pay(now, topic.charge)
		return command, f.Fed
	}
	key.handle, _ = state.HandleOf(command)
	p.turns[key], t.postponed, t.begins = t, true, now.Add(pause)
	return t.postpone(key, command, now, state.Postpone{Pause: pause, Sends: int(turnLength/topic.charge) + 1}), nil
}

// fitsRound reports whether the round has time for a costly command. If so, it has completed the forecast.
func (p *pacer) fitsRound(session state.SessionID, command []byte) bool {
	f := &p.forecast
	switch {
	case p.spent < roundCost:
		p.state.Forecast(f, session, command, math.MaxInt64)
		p.spent += f.Cost()
		return true
	case p.spentSmall < roundCost:
		p.state.Forecast(f, session, command, smallCost)
		p.spentSmall += min(f.Cost(), smallCost)
		return f.Cost() <= smallCost
	}
	return false
}

// pay takes a charge from the turn, and what that lacks from the topic's free time.
func (t *turn) pay(now time.Time, charge time.Duration) {
	kept := min(t.left, charge)
	t.left -= kept
	t.topic.take(now, charge-kept)
}

// postpone returns the stand-in for a command. The turn grows with the sends that wait, so none is longer than needed.
func (t *turn) postpone(key connectionKey, command []byte, now time.Time, notice state.Postpone) []byte {
	if t.left == 0 || t.left < turnLength && state.Publishes(command) {
		t.left += t.topic.charge
		t.topic.take(now, t.topic.charge)
	}
	return state.AppendCommand(nil, key.handle, &notice)
}

// forget drops the topics that are not busy, and the turns that nobody came for.
func (p *pacer) forget(now time.Time) {
	maps.DeleteFunc(p.topics, func(_ string, t *topicTime) bool { return now.Sub(t.takenUntil) > turnLapse })
	maps.DeleteFunc(p.turns, func(_ connectionKey, t *turn) bool { return now.Sub(t.begins) > turnLapse })
}
