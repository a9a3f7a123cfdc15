package admin

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/admin/api"
	"github.com/quoratemq/quorate/wire/client"
)

func testMessages(r rig) {
	d := queue("messages")
	r.fill(client.Queue("messages"), 7)
	r.fill(client.Queue("messages"), 3, client.WithDelay(time.Hour))
	first := do(r, api.ListMessages, api.MessageQuery{DestinationRef: d}).Items[0]
	held := r.receive(r.consumer(client.Queue("messages"), client.WithSelector("n = 0")))
	for q, want := range map[api.MessageQuery]string{
		{}: "1 2 3 4 5 6", {Selector: "n > 3"}: "4 5 6", {State: api.InProcess}: "0",
		{State: api.Scheduled}: "0 1 2", {State: api.Scheduled, Selector: "n <> 1"}: "0 2",
	} {
		q.DestinationRef, q.Limit = d, 2
		r.want(q.State+" "+q.Selector, r.bodies(q), want)
	}
	scheduled := do(r, api.ListMessages, api.MessageQuery{DestinationRef: d, State: api.Scheduled}).Items[1]
	r.want("a scheduled one", do(r, api.GetMessage, api.MessageRef{DestinationRef: d, Message: scheduled.Ref}), scheduled)
	ref := api.MessageRef{DestinationRef: d, Message: first.Ref}
	r.want("one delivered since it was listed", do(r, api.GetMessage, ref).ID, held.ID.String())
	r.check(held.Ack(r.Context()))
	refused(r, api.GetMessage, ref, http.StatusNotFound, "no message")
	refused(r, api.ListMessages, api.MessageQuery{DestinationRef: d, Selector: "n >"}, http.StatusBadRequest, "selector")
}

func testBodies(r rig) {
	values, err := client.NewMapMessage(map[string]client.Value{"<b>": client.LongValue(1 << 60), "f": client.FloatValue(0.1)})
	r.check(err)
	stream, err := client.NewStreamMessage(client.BoolValue(true), client.StringValue("s"))
	r.check(err)
	long := strings.Repeat("é", 300_000)
	s, d := r.session(client.ClientAck), queue("bodies")
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: d, Settings: map[string]string{"compress": "true"}})
	for i, m := range []*client.Message{
		values, stream, client.NewBytesMessage([]byte{0, 255}), client.NewTextMessage("\xff"), client.NewTextMessage(long), client.NewTextMessage(long),
	} {
		_, err := s.Send(r.Context(), client.Queue("bodies"), m, client.WithCompression(i == 5))
		r.check(err)
	}
	listed := do(r, api.ListMessages, api.MessageQuery{DestinationRef: d, BodyBytes: 41}).Items
	for i, want := range []api.Message{
		{BodyType: "map", Body: `{"<b>":1152921504606846976,"f":0.1}`}, {BodyType: "stream", Body: `[true,"s"]`},
		{BodyType: "bytes", BodyBase64: []byte{0, 255}}, {BodyType: "text", BodyBase64: []byte{255}},
		{BodyType: "text", Body: long[:40], Truncated: true}, {BodyType: "text", Body: long[:40], Truncated: true},
	} {
		m := listed[i]
		r.want("a body", api.Message{BodyType: m.BodyType, Body: m.Body, BodyBase64: m.BodyBase64, Truncated: m.Truncated}, want)
	}
	for _, m := range listed[4:] {
		if whole := do(r, api.GetMessage, api.MessageRef{DestinationRef: d, Message: m.Ref}); whole.Body != long || whole.Truncated {
			r.Errorf("the whole body has %d bytes", len(whole.Body))
		}
	}
}

func FuzzMessageDocument(f *testing.F) {
	for kind := message.TextBody; kind <= message.NoBody; kind++ {
		f.Add((&message.Message{BodyKind: kind, Compressed: kind == message.BytesBody, Expiration: 1 << 62, Body: []byte("\xac\xed\x00\x05é")}).Append(nil), uint8(5))
	}
	f.Fuzz(func(t *testing.T, data []byte, limit uint8) {
		allocation.Bound(t, allocation.Usual)
		d := messageDocument(1, partition.Listed{Data: data}, int(limit))
		if len(d.Body)+len(d.BodyBase64) > int(limit) || !utf8.ValidString(d.Body) || len(plainJSON(d)) == 0 {
			t.Errorf("got %+v", d)
		}
		if p, ok := parsePosition(string(data)); ok && p.String() != string(data) {
			t.Errorf("%q is read as %v", data, p)
		}
		if target, err := parseTarget(string(data)); err == nil {
			if again, err := parseTarget(target.id()); err != nil || again != target {
				t.Errorf("%+v comes back as %+v, %v", target, again, err)
			}
		}
	})
}

func testSend(r rig) {
	properties := []api.Property{
		{Name: "s", Type: "string", Value: "<x>"}, {Name: "b", Type: "boolean", Value: "true"}, {Name: "y", Type: "byte", Value: "-1"},
		{Name: "h", Type: "short", Value: "300"}, {Name: "i", Type: "int", Value: "7"}, {Name: "l", Type: "long", Value: "9007199254740993"},
		{Name: "f", Type: "float", Value: "0.1"}, {Name: "d", Type: "double", Value: "2.5"},
	}
	d := queue("send")
	sent := do(r, api.SendMessage, api.NewMessage{
		DestinationRef: d, Body: "héllo", Properties: properties, Priority: new(0), TTLMillis: 3_600_000, CorrelationID: "c", Type: "t", ReplyTo: "topic:back",
	})
	r.want("as listed", do(r, api.ListMessages, api.MessageQuery{DestinationRef: d}).Items[0].Properties, properties)
	c := r.consumer(client.Queue("send"))
	m := r.receive(c)
	text, err := m.Text()
	r.check(err)
	r.want("as received", []any{m.ID, text, m.Priority, m.Persistent, m.Expiration.Sub(m.Timestamp), m.CorrelationID, m.Type, m.ReplyTo, m.Properties["l"].Int()},
		[]any{sent.ID, "héllo", 0, true, time.Hour, "c", "t", "topic:back", 9007199254740993})
	do(r, api.SendMessage, api.NewMessage{DestinationRef: d, BodyBase64: []byte{}})
	r.want("empty bytes", r.receive(c).Kind(), client.BytesBody)
	do(r, api.SendMessage, api.NewMessage{DestinationRef: d, DelayMillis: 3_600_000})

	for words, bad := range map[string]api.NewMessage{
		"priority": {Priority: new(10)}, "ttl_ms": {TTLMillis: -1}, "not both": {Body: "a", BodyBase64: []byte("b")}, "reply_to": {ReplyTo: "x"},
		"valid byte": {Properties: []api.Property{{Name: "n", Type: "byte", Value: "300"}}}, "no name": {Properties: []api.Property{{}}},
		"twice": {Properties: slices.Repeat(properties, 2)},
	} {
		bad.DestinationRef = d
		refused(r, api.SendMessage, bad, http.StatusBadRequest, words)
	}
	got := do(r, api.GetDestination, d)
	r.want("stored and scheduled", []int64{got.Depth, got.Counts.Scheduled}, []int64{3, 1})
}

func testJobSteps(r rig) {
	from, to := queue("job.from"), queue("job.to")
	r.fill(client.Queue("job.from"), 8)
	r.receive(r.consumer(client.Queue("job.from"), client.WithSelector("n = 0")))
	move := api.Transfer{Selection: api.Selection{DestinationRef: from, Selector: "n < 4"}, To: to.Destination}
	refused(r, api.Move, move, http.StatusNotFound, "job.to")
	do(r, api.CreateDestination, api.NewDestination{DestinationRef: to})
	r.want("moved", do(r, api.Move, move).Messages, 3)
	r.awaitDepth(to, 3)
	r.want("at the target", r.bodies(api.MessageQuery{DestinationRef: to}), "1 2 3")

	refused(r, api.Purge, api.Selection{DestinationRef: from, Selector: "n >"}, http.StatusBadRequest, "selector")
	r.want("purged by selector", do(r, api.Purge, api.Selection{DestinationRef: from, Selector: "n > 5"}).Messages, 2)
	r.want("left", r.bodies(api.MessageQuery{DestinationRef: from}), "4 5")
	r.want("purged", do(r, api.Purge, api.Selection{DestinationRef: from}).Messages, 2)
	r.want("totals", *do(r, api.GetDestination, from).Totals, api.Totals{Enqueued: 8, Purged: 4, Moved: 3})
}

func testDead(r rig) {
	dmq := queue("mq.sys.dmq")
	r.want("before any", do(r, api.ListDeadGroups, api.DeadGroupQuery{DestinationRef: dmq}).Items, []api.DeadGroup{})
	r.fill(client.Queue("dead.a"), 2, client.WithTTL(time.Millisecond))
	r.fill(client.Queue("dead.b"), 1, client.WithTTL(time.Millisecond))
	r.fill(client.Queue("dead.c"), 1)
	c := r.consumer(client.Queue("dead.c"))
	r.check(r.receive(c).DeadLetter(r.Context()))
	r.awaitDepth(dmq, 4)
	groups := do(r, api.ListDeadGroups, api.DeadGroupQuery{DestinationRef: dmq}).Items
	r.want("groups", convert(groups, func(g api.DeadGroup) []any { return []any{g.Origin, g.Reason, g.Messages, g.First.IsZero()} }),
		"[[queue:dead.a EXPIRED 2 false] [queue:dead.b EXPIRED 1 false] [queue:dead.c UNDELIVERABLE 1 false]]")
	r.want("redriven", do(r, api.Redrive, api.Selection{DestinationRef: dmq, Selector: groups[0].Selector}).Messages, 2)
	r.awaitDepth(queue("dead.a"), 2)
	r.awaitDepth(dmq, 2)
	r.want("what has no origin", do(r, api.Redrive, api.Selection{DestinationRef: queue("dead.a")}), api.Affected{Skipped: 2})
}
