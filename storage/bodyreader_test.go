package storage

import (
	"errors"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestBodyReaderFollowsEntriesAndPacks(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	fill(t, r.Log, 1, 30, 1, 1000)
	takeSnapshot(t, r.Snapshots, 20, 1, "", Ref{1, 0, 10}, Ref{1, 500, 10})
	must(t, errors.Join(r.Log.DeleteRange(1, 20), r.Reclaim()))

	bodies := r.Bodies()
	for _, ref := range []Ref{{25, 5, 10}, {25, 900, 100}, {26, 5, 10}, {1, 0, 10}, {1, 502, 8}, {25, 0, 1}, {1, 500, 10}} {
		body, err := bodies.ReadBody(ref)
		if want := entry(ref.Index, 1, 1000).Data[ref.Offset:][:ref.Length]; err != nil || !slices.Equal(body, want) {
			t.Errorf("%+v: got %x and %v", ref, body, err)
		}
	}
	_, err := bodies.ReadBody(Ref{1, 100, 10})
	wantError(t, err, ErrBodyGone)
}
