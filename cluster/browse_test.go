package cluster

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// The largest page is nearly full of small messages, and then takes one of the largest size.
func TestTheLargestPageOfABrowserReachesAnotherNode(t *testing.T) {
	n := startCluster(t, 1)[0]
	d := n.open(queue("large"))
	channel, ctx := n.connect(d.Partition)
	bodies := [][]byte{bytes.Repeat([]byte("s"), 1000<<10), bytes.Repeat([]byte("l"), message.MaxBodySize), []byte("next page")}
	for _, body := range bodies {
		m := &message.Message{Destination: d.Name, BodyKind: message.BytesBody, Body: body}
		if r, err := channel.StartEncoded(channel.EncodeSend(nil, state.Send{Destination: d.Name}, m)...).Wait(ctx); err != nil || r.Status != state.OK {
			t.Fatalf("sending %d bytes: %v, %v", len(body), r.Status, err)
		}
	}

	browse, caller := rpc.PartitionMethod[partition.Query, partition.Page]{Name: "inspect.browse"}, n.remoteCaller()
	q := partition.Query{Queue: d.Name.Name}
	listing, err := browse.Call(n.context(), caller, d.Partition, q)
	n.must(err)
	for _, item := range listing.Items {
		q.SortKeys = append(q.SortKeys, item.SortKey)
	}
	page, err := browse.Call(n.context(), caller, d.Partition, q)
	if n.must(err); len(page.Items) != 2 || !page.More {
		t.Fatalf("the page has %d messages, and More is %v", len(page.Items), page.More)
	}
	for i, item := range page.Items {
		var m message.Message
		if err := m.Decode(item.Data); err != nil || !bytes.Equal(m.Body, bodies[i]) {
			t.Errorf("message %d has %d bytes of %d: %v", i, len(m.Body), len(bodies[i]), err)
		}
	}
}
