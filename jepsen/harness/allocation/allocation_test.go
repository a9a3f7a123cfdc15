package allocation

import (
	"runtime"
	"testing"
)

type witness struct {
	testing.TB
	end    func()
	failed bool
}

func (w *witness) Cleanup(end func())    { w.end = end }
func (w *witness) Errorf(string, ...any) { w.failed = true }

var kept []byte

func TestBoundNoticesOnlyWhatExceedsIt(t *testing.T) {
	for size, want := range map[int]bool{Usual / 2: false, 2 * Usual: true} {
		var w witness
		Bound(&w, Usual)
		kept = make([]byte, size)
		runtime.KeepAlive(kept)
		if w.end(); w.failed != want {
			t.Errorf("%d bytes: failed is %v", size, w.failed)
		}
	}
}
