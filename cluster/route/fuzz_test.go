package route

import (
	"bytes"
	"testing"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/partition"
)

// stable checks that whatever decodes also encodes to something that decodes the same.
func stable[T any](t *testing.T, data []byte, read func(*codec.Reader) T, write func([]byte, T) []byte) {
	r := codec.NewReader(data)
	value := read(r)
	if r.Err() != nil {
		return
	}
	once := write(nil, value)
	r = codec.NewReader(once)
	if twice := write(nil, read(r)); r.Finish() != nil || !bytes.Equal(once, twice) {
		t.Fatalf("%T changed from %x to %x: %v", value, once, twice, r.Err())
	}
}

func FuzzPayloads(f *testing.F) {
	positions := []partition.ConsumerPosition{{Consumer: 7, Position: state.Position{Number: 3, Bytes: 900}}}
	f.Add(appendAttachment(nil, partition.Attachment{Node: "a", Session: 9, Confirmed: 4, Received: positions}))
	f.Add(appendRequest(nil, partition.Request{First: 5, Confirmed: 4, Commands: [][]byte{{1, 2}}, Credits: positions}))
	f.Add(appendEvents(nil, []partition.Event{
		{Kind: partition.ResultEvent, Sequence: 5, Result: state.Result{Status: state.InUse, Data: []byte("x")}},
		{Kind: partition.DeliveryEvent, Consumer: 7, Position: positions[0].Position, Deliveries: 2, Data: []byte("body")},
		{Kind: partition.DeliveryEvent, Consumer: 8, Repeats: 1},
		{Kind: partition.PositionEvent, Consumer: 7, Position: positions[0].Position},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		stable(t, data, readAttachment, appendAttachment)
		stable(t, data, readFetch, appendFetch)
		stable(t, data, readRequest, appendRequest)
		stable(t, data, func(r *codec.Reader) []partition.Event { return readEvents(r, nil) }, appendEvents)
	})
}
