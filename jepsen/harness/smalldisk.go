package harness

import (
	"fmt"
	"sync"
	"testing"

	"github.com/quoratemq/quorate/storage/vfs/faulty"
)

var buildForSmallDisks = sync.OnceValues(func() (string, error) { return Build("quorate-small-disk", "-tags", "faults") })

// WithDisks returns the options for nodes that each see a disk of so many bytes. The real disk does not fill up.
func (o Options) WithDisks(t testing.TB, capacity int) Options {
	t.Helper()
	var err error
	o.Binary, err = buildForSmallDisks()
	Check(t, err)
	o.Env = append(o.Env, fmt.Sprint(faulty.CapacityVariable, "=", capacity))
	return o
}
