// Package allocation lets a fuzz target detect a parser that trusts a length in its input and allocates that much. It
// imports nothing of ours, so any package's tests may use it.
package allocation

import (
	"runtime/metrics"
	"testing"
)

// Usual is far more than a fuzzer's input of a few kilobytes needs.
const Usual = 16 << 20

// Bound fails the test if the process allocates more than limit bytes before it ends.
func Bound(t testing.TB, limit uint64) {
	before := allocated()
	t.Cleanup(func() {
		if spent := allocated() - before; spent > limit {
			t.Errorf("this input had %d bytes allocated, and the limit is %d", spent, limit)
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
