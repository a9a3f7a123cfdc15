package groupcommit

import (
	"testing"
	"time"
)

func TestSizerHalvesAWindowOnlyWhereCommitsAreQuick(t *testing.T) {
	const window = 3 * EntryBytes
	for name, c := range map[string]struct {
		commit        time.Duration
		last, waiting int
		want          int
	}{
		"a whole window":          {time.Millisecond, 2, window - 2, window / 2},
		"one half after another":  {time.Millisecond, window / 2, window / 2, window / 2},
		"a little more than half": {time.Millisecond, window/2 - 1000, window/2 + 1000, window/2 + 1000},
		"a small round":           {time.Millisecond, 2, EntryBytes, EntryBytes},
		"a deep backlog":          {time.Millisecond, 2, 4 * roundBytes, roundBytes},
		"a slow disk":             {slowCommit, 2, window - 2, window - 2},
	} {
		s := Sizer{last: c.last, waiting: c.waiting}
		for range 50 {
			s.Committed(c.commit)
		}
		if got := min(s.Limit(), c.waiting); got != c.want {
			t.Errorf("%s: the round takes %d bytes, and should take %d", name, got, c.want)
		}
	}
}

func TestOneStallDoesNotRaiseTheBatchSize(t *testing.T) {
	s := Sizer{last: 2, waiting: roundBytes - 2, quickest: time.Millisecond}
	if s.Committed(time.Second); s.Limit() != roundBytes/2 {
		t.Errorf("the round takes %d bytes", s.Limit())
	}
}
