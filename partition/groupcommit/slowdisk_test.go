package groupcommit

import (
	"slices"
	"testing"
	"time"
)

const slowDisk = 8 * time.Millisecond

// caller sends its command again, a pause after each answer.
type caller struct {
	command []byte
	pause   time.Duration
}

// serve runs a leader on a slow disk, and returns how long each command waited for its answer.
func serve(rounds int, callers ...caller) (waits []time.Duration) {
	const step = 50 * time.Microsecond
	var (
		m       Linger
		now     time.Duration
		waiting []int
	)
	sendAt := make([]time.Duration, len(callers))
	for i := range sendAt {
		sendAt[i] = time.Duration(i+1) * 3 * step
	}
	tick := func() {
		now += step
		for i, c := range callers {
			if sendAt[i] == now {
				m.Add(c.command)
				waiting = append(waiting, i)
			}
		}
	}
	for range rounds {
		for len(waiting) == 0 {
			tick()
		}
		m.Proposed()
		proposed := waiting
		waiting = nil
		for range slowDisk / step {
			tick()
		}
		for _, i := range proposed {
			waits, sendAt[i] = append(waits, now-sendAt[i]), now+callers[i].pause
		}
		wait := m.Committed(slowDisk)
		for ; wait > 0 && !m.Ready(); wait -= step {
			tick()
		}
		if len(waiting) == 0 {
			m.Proposed() // an empty round
			m.Committed(0)
		}
	}
	return waits
}

func TestQuickCallersShareRoundsOnASlowDisk(t *testing.T) {
	sender, slower := caller{sendOf(0), 100 * time.Microsecond}, caller{sendOf(0), 400 * time.Microsecond}
	acker := caller{ackOf(1), 200 * time.Microsecond}
	for name, callers := range map[string][]caller{
		"one":                       {sender},
		"two producers":             {sender, slower},
		"a producer and a consumer": {sender, acker},
		"several of each":           {sender, acker, slower, acker, sender},
	} {
		if longest := slices.Max(serve(100, callers...)[20:]); longest > slowDisk+slower.pause {
			t.Errorf("%s: a command waited %v, where a commit takes %v", name, longest, slowDisk)
		}
	}
}

func TestLoneCallerThatMixesCommandsIsSeldomDelayed(t *testing.T) {
	const count = 10_000
	var m Linger
	delayed, cycle := 0, [][]byte{sendOf(0), sendOf(0), sendOf(0), ackOf(1)}
	for i := range count {
		if m.Add(cycle[i%len(cycle)]); !m.Ready() {
			delayed++
		}
		m.Proposed()
		m.Committed(slowDisk)
	}
	if delayed > count/50 {
		t.Fatalf("%d of %d commands were delayed", delayed, count)
	}
}

func TestCallersThatStayAwayAreSeldomWaitedFor(t *testing.T) {
	const rounds = 10_000
	var r expectation
	waits := 0
	for range rounds {
		if r.begin(1, 1); r.wanted > 0 {
			waits++
		}
		r.end(1, false)
	}
	if waits == 0 || waits > rounds/100 {
		t.Fatalf("%d of %d rounds waited", waits, rounds)
	}
	for range 2 * maxPenalty {
		r.begin(1, 1)
		r.end(2, true)
	}
	if r.begin(1, 1); r.wanted != 2 || r.penalty != 0 {
		t.Fatalf("now that they come, the state is %+v", r)
	}
}
