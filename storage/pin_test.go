package storage

import (
	"errors"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs"
)

func TestPinKeepsItsBodiesAndNoLaterOnes(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	packed, logged, later := Ref{1, 0, 10}, Ref{25, 5, 10}, Ref{50, 0, 10}
	fill(t, r.Log, 1, 30, 1, 1000)
	takeSnapshot(t, r.Snapshots, 20, 1, "", packed)
	must(t, errors.Join(r.Log.DeleteRange(1, 20), r.Reclaim()))

	pin := r.Pin(30)
	fill(t, r.Log, 31, 80, 1, 1000)
	takeSnapshot(t, r.Snapshots, 80, 1, "")
	must(t, errors.Join(r.Log.DeleteRange(21, 79), r.Reclaim()))
	for _, ref := range []Ref{packed, logged} {
		body, err := pin.ReadBody(ref)
		if want := entry(ref.Index, 1, 1000).Data[ref.Offset:][:ref.Length]; err != nil || !slices.Equal(body, want) {
			t.Errorf("%+v: got %x and %v", ref, body, err)
		}
	}
	_, err := r.ReadBody(later)
	wantError(t, err, ErrBodyGone)

	pin.Close()
	pin.Close()
	must(t, r.Reclaim())
	for _, ref := range []Ref{packed, logged} {
		_, err := r.ReadBody(ref)
		wantError(t, err, ErrBodyGone)
	}
}

func TestSnapshotWithBodiesFillsAnEmptyStore(t *testing.T) {
	disk := vfs.NewMem()
	r := openSmall(t, disk)
	live := []Ref{{9, 50, 10}, {3, 0, 100}, {9, 60, 5}, {3, 20, 10}, {4, 0, 0}, {3, 0, 100}}
	sink := newSink(t, r.Snapshots, 10, 1)
	must(t, WriteSnapshot(sink, live, writing("state")))
	must(t, r.StoreBodies(10, slices.Clone(live), func(ref Ref) ([]byte, error) {
		return entry(ref.Index, 1, 200).Data[ref.Offset:][:ref.Length], nil
	}))
	must(t, errors.Join(sink.Close(), r.Close()))
	r = openSmall(t, disk)
	for _, ref := range live {
		wantBody(t, r, ref, 1)
	}
}
