package storage

import (
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

func openForBenchmark(b *testing.B) *Replica {
	r, err := OpenReplica(b.TempDir(), Options{})
	must(b, err)
	b.Cleanup(func() { must(b, r.Close()) })
	return r
}

// BenchmarkAppend measures synced appends to a log that grows, as under a backlog,
// and to one that is trimmed after every segment, as when consumers keep up.
func BenchmarkAppend(b *testing.B) {
	for _, trimmed := range []bool{false, true} {
		for _, size := range []int{256, 16 << 10, 64 << 10, 512 << 10} {
			b.Run(fmt.Sprintf("trimmed=%t/%d", trimmed, size), func(b *testing.B) {
				r, logs := openForBenchmark(b), []*raft.Log{entry(1, 1, size)}
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					must(b, r.Log.StoreLogs(logs))
					if index := logs[0].Index; trimmed && index%uint64(DefaultSegmentBytes/size) == 0 {
						takeSnapshot(b, r.Snapshots, index, 1, "")
						must(b, r.Log.DeleteRange(0, index-1))
					}
					logs[0].Index++
				}
			})
		}
	}
}

// BenchmarkReadBody drains 256-byte bodies in order, from the cache and from a backlog four times its size.
func BenchmarkReadBody(b *testing.B) {
	const entrySize, perEntry = 64 << 10, 256
	for name, entries := range map[string]int{"cached": 16, "backlog": 4 * DefaultCacheBytes / entrySize} {
		b.Run(name, func(b *testing.B) {
			r := openForBenchmark(b)
			fill(b, r.Log, 1, uint64(entries), 1, entrySize)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if _, err := r.ReadBody(Ref{uint64(i/perEntry%entries + 1), uint32(i % perEntry * 256), 256}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkWriteSnapshotOfAMillionRefs(b *testing.B) {
	live := make([]Ref, 1e6)
	b.ReportAllocs()
	for b.Loop() {
		for i := range live {
			n := i * 7919 % len(live)
			live[i] = Ref{uint64(n/100 + 1), uint32(n % 100 * 300), 256}
		}
		must(b, WriteSnapshot(io.Discard, live, writing("")))
	}
}

func BenchmarkOpenNewReplica(b *testing.B) {
	dir := b.TempDir()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		r, err := OpenReplica(filepath.Join(dir, fmt.Sprint(i)), Options{})
		must(b, err)
		must(b, r.Log.StoreLog(entry(1, 1, 100)))
		must(b, r.Close())
	}
}
