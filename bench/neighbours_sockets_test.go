package bench

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// BenchmarkNeighboursIdleClients offers 2,000 idle clients to nodes that may have 1,024 descriptors, and 2,000 silent
// sockets to each port. Then it stores enough to need new files. A client counts as a message.
func BenchmarkNeighboursIdleClients(b *testing.B) {
	beside(b, harness.Options{Binary: harness.BinaryWithDescriptors(b, 1024)}, func(t *trial) {
		session, count := openSession(t.B, t.cluster.AddressList()), t.size(2000)
		t.measure(func() int {
			for range count {
				conn, err := client.Dial(t.Context(), t.cluster.Nodes[0].Address, client.WithReconnect(false), client.WithAddressListIterations(1))
				if errors.Is(err, client.ErrNodeFull) {
					t.results["turned-away"]++
					continue
				}
				harness.Check(t, err)
				t.Cleanup(func() { _ = conn.Close() }) // the cluster is gone
			}
			for _, node := range t.cluster.Nodes {
				harness.OpenIdle(t, "127.0.1.1", node.Address, count, "")
				harness.OpenIdle(t, "127.0.1.1", node.ClusterAddress, count, "")
			}
			fill(t.B, session, "stored", 40, 1<<20)
			for _, node := range t.cluster.Nodes {
				if node.Status(); strings.Contains(node.Log(), "too many open files") {
					t.Fatalf("%s ran out of descriptors", node.Name)
				}
			}
			return count
		})
	})
}

// BenchmarkNeighboursHTTPSends has 100 callers each make five sends over HTTP. Four have 9 MB, and one is just within the limit.
func BenchmarkNeighboursHTTPSends(b *testing.B) {
	beside(b, harness.Options{}, func(t *trial) {
		const rounds = 5
		text, callers := strings.Repeat("x", 9_000_000), t.size(100)
		t.measure(func() int {
			var sending errgroup.Group
			for range callers {
				sending.Go(func() error {
					for round := range rounds {
						m := api.NewMessage{DestinationRef: api.DestinationRef{Destination: "queue:large"}, Body: text}
						want := http.StatusRequestEntityTooLarge
						if round == 0 { // it is stored, or told to come again
							m.Body, want = text[:8_000_000], http.StatusTooManyRequests
						}
						_, err := api.SendMessage.Call(t.Context(), api.Client{Address: t.cluster.Nodes[0].Address}, m)
						if refused, ok := errors.AsType[*api.RefusedError](err); (err != nil || round > 0) && (!ok || refused.Code != want) {
							return fmt.Errorf("a send of %d bytes got %w", len(m.Body), err)
						}
					}
					return nil
				})
			}
			harness.Check(t, sending.Wait())
			return callers * rounds
		})
	})
}
