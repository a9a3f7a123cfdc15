package storage

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/storage/vfs"
)

// shipment is a leader's snapshot in its two parts.
func shipment(t failer, index, after uint64, live ...Ref) (bodies, stream []byte) {
	t.Helper()
	leader, err := OpenReplica(testDir, smallOptions(vfs.NewMem()))
	must(t, err)
	fill(t, leader.Log, 1, index, 2, 200)
	takeSnapshot(t, leader.Snapshots, index, 2, "leader", live...)
	list, _ := leader.Snapshots.List()
	_, opened, err := leader.Snapshots.Open(list[0].ID)
	must(t, err)
	var buffer bytes.Buffer
	must(t, opened.(*snapshotReader).WriteBodies(&buffer, after))
	stream, err = io.ReadAll(opened)
	must(t, errors.Join(err, opened.Close(), leader.Close()))
	return buffer.Bytes(), stream
}

func wholeEntries(first, last uint64) (refs []Ref) {
	for index := first; index <= last; index++ {
		refs = append(refs, Ref{index, 0, 200})
	}
	return refs
}

func TestBodiesOfABrokenTransferAreKept(t *testing.T) {
	fs := vfs.NewMem()
	r := openSmall(t, fs)
	fill(t, r.Log, 1, 10, 2, 200)
	fill(t, r.Log, 11, 70, 1, 200) // a deposed leader's
	bodies, _ := shipment(t, 100, 10, wholeEntries(1, 100)...)
	wantError(t, r.Snapshots.ReceiveBodies(100, bytes.NewReader(bodies[:len(bodies)/2])), ErrCorrupt)
	must(t, errors.Join(r.Reclaim(), r.Damage()))

	r = openSmall(t, fs.Crash(nil))
	must(t, r.Reclaim())
	held := r.Snapshots.Holds(120, 0)
	if held < 50 || held > 55 {
		t.Fatalf("half of entries 11 to 100 arrived, and it holds those up to %d", held)
	}
	if older := r.Snapshots.Holds(99, 10); older != 10 {
		t.Fatalf("an older snapshot may list more, yet it claims to hold those up to %d", older)
	}
	live := wholeEntries(5, 120)
	bodies, stream := shipment(t, 120, held, live...)
	must(t, r.Snapshots.ReceiveBodies(120, bytes.NewReader(bodies)))
	must(t, writeToSink(t, r.Snapshots, 120, 2, stream))
	must(t, errors.Join(r.Log.DeleteRange(1, 70), r.Reclaim()))
	for _, ref := range live {
		wantBody(t, r, ref, 2)
	}
}

func TestSnapshotWhoseBodiesDidNotArriveIsRefused(t *testing.T) {
	r := openSmall(t, vfs.NewMem())
	bodies, stream := shipment(t, 20, 10, wholeEntries(1, 20)...)
	wantError(t, r.Snapshots.ReceiveBodies(15, bytes.NewReader(bodies)), ErrCorrupt)
	must(t, r.Snapshots.ReceiveBodies(20, bytes.NewReader(bodies)))
	sink := newSink(t, r.Snapshots, 20, 2)
	_, err := sink.Write(stream)
	wantError(t, errors.Join(err, sink.Close()), ErrBodyGone)
}

func FuzzReceiveBodies(f *testing.F) {
	bodies, _ := shipment(f, 9, 0, Ref{2, 0, 9}, Ref{2, 20, 1}, Ref{7, 5, 5})
	f.Add(bodies[headerSize+frameHeaderSize : headerSize+frameSize(bodies[headerSize:])])
	f.Fuzz(func(t *testing.T, payload []byte) {
		allocation.Bound(t, 8*allocation.Usual)
		fs := vfs.NewMem()
		stream := appendFrame(appendFrame(bytes.Clone(bodies[:headerSize]), frameBody, payload), frameBodiesEnd, nil)
		if err := openSmall(t, fs).Snapshots.ReceiveBodies(9, bytes.NewReader(stream)); err != nil {
			wantError(t, err, ErrCorrupt)
		}
		openSmall(t, fs.Crash(nil))
	})
}

func TestSortRefsMergesItsRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	refs := make([]Ref, 3*runRefs+5)
	for i := range refs {
		refs[i] = Ref{Index: 1 + random.Uint64N(500), Offset: random.Uint32N(20_000), Length: 1 + random.Uint32N(100)}
		if i > 2*runRefs { // entries that one run holds alone
			refs[i].Index += uint64(i)
		}
	}
	sorted, err := sortRefs(slices.Values(refs))
	must(t, err)
	var want []Ref
	for _, r := range slices.SortedFunc(slices.Values(refs), compareRefs) {
		if n := len(want) - 1; n >= 0 && want[n].Index == r.Index && r.Offset <= want[n].Offset+want[n].Length {
			want[n].Length = max(want[n].Length, r.Offset+r.Length-want[n].Offset)
		} else {
			want = append(want, r)
		}
	}
	var (
		got []Ref
		e   liveEntry
	)
	for encoded := range sorted {
		previous, d := e.index, codec.NewReader(encoded)
		if e.decode(d); d.Finish() != nil || e.index <= previous {
			t.Fatalf("entry %d is malformed, or does not follow entry %d", e.index, previous)
		}
		for _, s := range e.spans {
			got = append(got, e.ref(s))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatal("the ranges differ from those that were put in")
	}
}
