package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/partition/clock"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

// BenchmarkNeighboursFanOut sends one 60 MiB message to many subscribers on a node that does not lead their topic.
func BenchmarkNeighboursFanOut(b *testing.B) {
	for _, subscribers := range []int{60, 400} {
		b.Run(strconv.Itoa(subscribers), func(b *testing.B) {
			beside(b, harness.Options{}, func(t *trial) {
				send := t.largeSender(60 * mebibyte)
				node, topic := t.cluster.Nodes[0], api.DestinationRef{Destination: "topic:news"}
				_, err := api.CreateDestination.Call(t.Context(), api.Client{Address: node.Address}, api.NewDestination{DestinationRef: topic})
				harness.Check(t, err)
				created, err := api.GetDestination.Call(t.Context(), api.Client{Address: node.Address}, topic)
				harness.Check(t, err)
				if slices.ContainsFunc(node.Status().Partitions, func(p api.Partition) bool { return p.ID == created.Partition && p.Leader == node.Name }) {
					node = t.cluster.Nodes[1]
				}
				var readers []*discarder
				for range t.size(subscribers) {
					readers = append(readers, t.subscribeDiscarding(node, "/topic/news"))
				}
				t.measure(func() int {
					send(client.Topic("news"))
					return t.readAll(readers, 0)
				})
			})
		})
	}
}

// BenchmarkNeighboursSlowReaders has 40 clients of one node read 64 MiB each at 16 MiB a second: first the same
// message, and then different ones.
func BenchmarkNeighboursSlowReaders(b *testing.B) {
	for _, kind := range []string{"topic", "queue"} {
		b.Run(kind, func(b *testing.B) {
			beside(b, harness.Options{}, func(t *trial) {
				send, node := t.largeSender(64*mebibyte), t.cluster.Nodes[1]
				for i := 0; i < t.size(40) && kind == "queue"; i++ {
					send(client.Queue("large"))
				}
				t.measure(func() int {
					var readers []*discarder
					for range t.size(40) {
						readers = append(readers, t.subscribeDiscarding(node, "/"+kind+"/large"))
					}
					if kind == "topic" {
						send(client.Topic("large"))
					}
					return t.readAll(readers, time.Second/16)
				})
			})
		})
	}
}

// largeSender returns a function that stores a message which cannot be compressed.
func (t *trial) largeSender(size int) func(client.Destination) {
	session, err := t.dial(t.cluster.Nodes[0]).NewSession(t.Context(), client.AutoAck)
	harness.Check(t, err)
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // it never fails
	return func(d client.Destination) {
		_, err := session.Send(t.Context(), d, client.NewBytesMessage(body))
		harness.Check(t, err)
	}
}

// discarder is a STOMP client that takes one message and keeps none of it. Hundreds of real clients would need more
// memory than the machine has.
type discarder struct{ *bufio.Reader }

func (t *trial) subscribeDiscarding(node *harness.Node, destination string) *discarder {
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", node.Address)
	harness.Check(t, err)
	t.Cleanup(func() { _ = socket.Close() }) // the cluster is gone
	_, err = fmt.Fprintf(socket, "CONNECT\naccept-version:1.2\n\n\x00"+
		"SUBSCRIBE\nid:1\ndestination:%s\nack:client\nprefetch-count:1\nreceipt:1\n\n\x00", destination)
	harness.Check(t, err)
	d := &discarder{bufio.NewReader(socket)}
	_, err = d.skipTo("receipt-id:")
	harness.Check(t, err)
	return d
}

// skipTo returns the value of the next header with a prefix, and skips the rest of that frame's head.
func (d *discarder) skipTo(prefix string) (value string, _ error) {
	for {
		line, err := d.ReadString('\n')
		if err != nil || line == "\n" && value != "" {
			return value, err
		} else if rest, found := strings.CutPrefix(line, prefix); found {
			value = strings.TrimSpace(rest)
		}
	}
}

func (d *discarder) read(ctx context.Context, pausePerMebibyte time.Duration) error {
	length, err := d.skipTo("content-length:")
	left, _ := strconv.Atoi(length)
	if err == nil && left < mebibyte {
		return fmt.Errorf("got a frame of %q bytes in place of the message", length)
	}
	const piece = mebibyte / 4
	for buffer := make([]byte, piece); left > 0 && err == nil && clock.Sleep(ctx, pausePerMebibyte/4); left -= piece {
		_, err = io.ReadFull(d, buffer[:min(left, piece)])
	}
	return err
}

func (t *trial) readAll(readers []*discarder, pausePerMebibyte time.Duration) (messages int) {
	var reading errgroup.Group
	for _, d := range readers {
		reading.Go(func() error { return d.read(t.Context(), pausePerMebibyte) })
	}
	harness.Check(t, reading.Wait())
	return len(readers)
}
