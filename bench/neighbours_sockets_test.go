package bench

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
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
		body := func(size int) string { return `{"body":"` + strings.Repeat("x", size) + `"}` }
		within, beyond, callers := body(8_000_000), body(9_000_000), t.size(100)
		send := func(body string, want ...int) error {
			url := "http://" + t.cluster.Nodes[0].Address + "/api/v1/destinations/queue:large/messages"
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
			if err != nil {
				return err
			}
			answer, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			} else if !slices.Contains(want, answer.StatusCode) {
				err = fmt.Errorf("a send of %d bytes got %s", len(body), answer.Status)
			}
			return errors.Join(err, answer.Body.Close())
		}
		t.measure(func() int {
			var sending errgroup.Group
			for range callers {
				sending.Go(func() error {
					err := send(within, http.StatusOK, http.StatusTooManyRequests)
					for round := 1; round < rounds && err == nil; round++ {
						err = send(beyond, http.StatusRequestEntityTooLarge)
					}
					return err
				})
			}
			harness.Check(t, sending.Wait())
			return callers * rounds
		})
	})
}
