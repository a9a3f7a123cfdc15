package state

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
)

var histories = flag.String("histories", "testdata/histories-v1.gz", "runs of TestModel that an earlier release recorded")

// TestOldHistoriesKeepTheirMeaning replays random logs that the release of format 1 wrote. Each history is its
// entries; a snapshot from halfway; the later entries as their summaries give them; and the last snapshot.
// A failure means that a command has changed for entries of that version too.
func TestOldHistoriesKeepTheirMeaning(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	restore := func(snapshot []byte) *State {
		s, err := Restore(bytes.NewReader(snapshot))
		check(err)
		return s
	}
	packed, err := os.ReadFile(*histories)
	check(err)
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	check(err)
	data, err := io.ReadAll(unpacker)
	check(err)

	for in, n := codec.NewReader(data), 0; n == 0 || in.Len() > 0; n++ {
		log, halfway := codec.ReadList(in, (*codec.Reader).Bytes), in.Bytes()
		later, last := codec.ReadList(in, (*codec.Reader).Bytes), in.Bytes()
		check(in.Err())
		want, whole, resumed := restore(last).Snapshot().Digest(), replay(t, log), restore(halfway)
		for i, entry := range later {
			check(resumed.Apply(uint64(len(log)-len(later)+i+1), entry))
		}
		if audit(t, whole.State); whole.Snapshot().Digest() != want {
			t.Errorf("history %d: the log replays to another state", n)
		}
		if audit(t, resumed); resumed.Snapshot().Digest() != want {
			t.Errorf("history %d: the earlier snapshot and the summaries lead to another state", n)
		}
	}
}
