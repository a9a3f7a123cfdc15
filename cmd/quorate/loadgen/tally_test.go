package loadgen

import (
	"strings"
	"testing"
	"time"
)

func TestTallyAcceptsEachMessageOnce(t *testing.T) {
	tally := newTally(MinSize, 1)
	body := func(number int64) []byte {
		data := make([]byte, MinSize)
		stamp(data, number, 0)
		return data
	}
	first, second := body(tally.issue()), body(tally.issue())
	tally.endSending()
	if err := tally.receive(0, second, time.Second); err != nil {
		t.Fatal(err)
	}
	for want, bad := range map[string][]byte{"twice": second, "never sent": body(2), "15 bytes": first[1:]} {
		if err := tally.receive(0, bad, time.Second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	select {
	case <-tally.complete:
		t.Fatal("complete with a message missing")
	default:
	}
	if err := tally.receive(0, first, time.Second); err != nil {
		t.Fatal(err)
	}
	<-tally.complete
}

func TestPacerChargesAStallToTheMessagesThatItDelayed(t *testing.T) {
	stalled := pacer{gap: float64(time.Millisecond), elapsed: func() time.Duration { return time.Second }}
	if got := stalled.wait(t.Context(), 5, stalled.elapsed()); got != 5*time.Millisecond {
		t.Errorf("latency counts from %v", got)
	}
}

func TestTallyWantsACopyForEachSubscriber(t *testing.T) {
	tally, body := newTally(MinSize, 2), make([]byte, MinSize)
	stamp(body, tally.issue(), 0)
	tally.endSending()
	if err := tally.receive(1, body, 0); err != nil {
		t.Fatal(err)
	}
	if err := tally.receive(1, body, 0); err == nil {
		t.Error("one subscriber's second copy passed for another's")
	}
	if err := tally.receive(0, body, 0); err != nil {
		t.Fatal(err)
	}
	<-tally.complete
}
