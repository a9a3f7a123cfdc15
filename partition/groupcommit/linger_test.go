package groupcommit

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
)

func sendOf(size int) []byte {
	return state.AppendCommand(nil, 1, &state.Send{Destination: message.Destination{Kind: message.Queue, Name: "q"}, Data: make([]byte, size)})
}

func ackOf(count uint64) []byte {
	return state.AppendCommand(nil, 1, &state.Settle{Disposition: state.Consumed, Deliveries: []state.Range{{First: 1, Last: count}}})
}

func (m *Linger) addAll(count int, command []byte) {
	for range count {
		m.Add(command)
	}
}

func TestLingerWaitsOnlyForManySmallSends(t *testing.T) {
	for name, c := range map[string]struct {
		sends, size  int
		other        []byte
		commit, want time.Duration
	}{
		"many sends":               {sends: 64, commit: time.Millisecond, want: 3 * time.Millisecond},
		"a slow disk":              {sends: 64, commit: time.Second, want: maxLinger},
		"batched acks":             {sends: 64, other: ackOf(2), commit: time.Millisecond, want: 3 * time.Millisecond},
		"an ack that is waited on": {sends: 64, other: ackOf(1), commit: time.Millisecond},
		"few sends":                {sends: minSends - 1, commit: time.Millisecond},
		"large sends":              {sends: 64, size: 4 << 10, commit: time.Millisecond},
	} {
		var m Linger
		if m.addAll(c.sends, sendOf(c.size)); c.other != nil {
			m.Add(c.other)
		}
		m.Proposed()
		if got := m.Committed(c.commit); got != c.want || m.Ready() != (got == 0) {
			t.Errorf("%s: it waits %v, and should %v", name, got, c.want)
		}
	}
}

func TestOneStallDoesNotMakeTheLeaderWait(t *testing.T) {
	var m Linger
	for i, commit := range []time.Duration{time.Millisecond, time.Second, time.Millisecond} {
		m.Add(sendOf(0))
		m.Proposed()
		if wait := m.Committed(commit); wait > 0 || !m.Ready() {
			t.Fatalf("it waits %v after commit %d", wait, i)
		}
	}
}

func TestLingerEndsForACommandThatIsWaitedOn(t *testing.T) {
	var m Linger
	m.addAll(64, sendOf(0))
	m.Proposed()
	m.Committed(time.Millisecond)
	if m.Add(ackOf(1)); !m.Ready() {
		t.Fatal("the wait goes on")
	}
}

// rounds runs a leader against senders that come one a step. A commit takes commitSteps.
// Blocking senders, of which there are so many, come again once answered; with none, they never stop.
func rounds(count, blocking int) (sizes []int, waits int) {
	const commitSteps, step = 20, 50 * time.Microsecond
	var m Linger
	ready, send := blocking, sendOf(0)
	tick := func() {
		if blocking == 0 || ready > 0 {
			ready--
			m.Add(send)
		}
	}
	for range count {
		if m.waiting.sends == 0 {
			tick()
		}
		m.Proposed()
		for range commitSteps {
			tick()
		}
		sizes, ready = append(sizes, m.proposed.sends), ready+m.proposed.sends
		wait := m.Committed(commitSteps * step)
		if wait > 0 {
			waits++
		}
		for ; wait > 0 && !m.Ready(); wait -= step {
			tick()
		}
	}
	return sizes, waits
}

func TestLingerBringsBlockingProducersIntoOneRound(t *testing.T) {
	for _, producers := range []int{16, 32, 64} {
		sizes, _ := rounds(100, producers)
		for _, size := range sizes[20:] {
			if size < producers*7/8 {
				t.Fatalf("%d producers made rounds of %v", producers, sizes)
			}
		}
	}
}

func TestLingerSeldomDelaysSendersThatDoNotWait(t *testing.T) {
	const count = 10_000
	if _, waits := rounds(count, 0); waits > count/100 {
		t.Fatalf("%d of %d rounds waited", waits, count)
	}
}
