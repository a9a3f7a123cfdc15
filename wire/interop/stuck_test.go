//go:build interop

package interop

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

func TestStuckSubscriberGetsAnException(t *testing.T) {
	t.Parallel()
	stock.classPath(t) // skips early
	options := harness.Options{Nodes: 1, Config: "disk_reserve = \"16MiB\"\nsession_lease = \"2s\"\n"}
	stock.run(t, "Stuck.everyKindHearsOfItsEnd", harness.Start(t, options.WithDisks(t, 48<<20)).Nodes[0].Address)
}
