//go:build interop

package interop

import (
	"testing"

	"github.com/quoratemq/quorate/jepsen/harness"
)

// The replies are enough to evict the responder's first producers, which it then uses again.
func TestResponder(t *testing.T) {
	t.Parallel()
	stock.run(t, "Responder.repliesToDeletedQueues", harness.Start(t, harness.Options{Nodes: 1}).Nodes[0].Address, "40")
}
