package cluster

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/cluster/rpc"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/partition"
)

// No answer is larger than a page, so the largest message crosses in parts.
func TestTheLargestMessageReachesAnotherNodeInPages(t *testing.T) {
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
	readParts := rpc.PartitionMethod[[]state.Ref, [][]byte]{Name: "inspect.parts"}
	q := partition.Query{Queue: d.Name.Name}
	for i, body := range bodies {
		page, err := browse.Call(n.context(), caller, d.Partition, q)
		if n.must(err); len(page.Items) != 1 || page.More != (i < len(bodies)-1) || len(page.Items[0].Data) > partition.PageBytes {
			t.Fatalf("page %d has %d messages, and More is %v", i, len(page.Items), page.More)
		}
		data := page.Items[0].Data
		for refs := page.Items[0].Parts; len(refs) > 0; {
			parts, err := readParts.Call(n.context(), caller, d.Partition, refs)
			piece := bytes.Join(parts, nil)
			if n.must(err); len(piece) == 0 || len(piece) > partition.PageBytes {
				t.Fatalf("an answer has %d bytes", len(piece))
			}
			data, refs = append(data, piece...), refs[len(parts):]
		}
		var m message.Message
		if err := m.Decode(data); err != nil || !bytes.Equal(m.Body, body) {
			t.Errorf("message %d has %d bytes of %d: %v", i, len(m.Body), len(body), err)
		}
		q.From = page.Next
	}
}
