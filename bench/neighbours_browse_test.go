package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/client"
)

// BenchmarkNeighboursBrowsers has 11 clients of one node browse a long queue to its end.
func BenchmarkNeighboursBrowsers(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		const queue, browsers = "long", 11
		depth := t.size(990_000)
		fill(t.B, openSession(t.B, t.cluster.AddressList()), queue, depth, 100)
		t.results["before-MiB"] = memory(t.B, t.cluster, "VmRSS") / mebibyte
		t.measure(func() int {
			var browsing errgroup.Group
			var firstAfter [browsers]time.Duration
			for i := range browsers {
				session, err := t.dial(t.cluster.Nodes[0]).NewSession(t.Context(), client.AutoAck)
				harness.Check(t, err)
				browser, err := session.NewBrowser(t.Context(), client.Queue(queue), "")
				harness.Check(t, err)
				browsing.Go(func() error {
					began, seen := time.Now(), 0
					for _, err := range browser.Messages(t.Context()) {
						if err != nil {
							return err
						} else if seen++; seen == 1 {
							firstAfter[i] = time.Since(began)
						}
					}
					if seen != depth {
						return fmt.Errorf("browsed %d messages of %d", seen, depth)
					}
					return nil
				})
			}
			harness.Check(t, browsing.Wait())
			t.results["first-message-ms"] = slices.Max(firstAfter[:]).Seconds() * 1000
			return browsers * depth
		})
	})
}
