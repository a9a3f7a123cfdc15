package stomp

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func (f *frontEnd) goSession() *client.Session {
	f.t.Helper()
	conn, err := client.Dial(f.t.Context(), "mqtcp://"+f.address+"/jms")
	check(f.t, err)
	f.t.Cleanup(func() { conn.Close() })
	s, err := conn.NewSession(f.t.Context(), client.AutoAck)
	check(f.t, err)
	return s
}

// A message goes from the Go client to STOMP, and back with the headers that it came with.
func TestEveryBodyAndPropertyThereAndBack(t *testing.T) {
	f, ctx := startPlain(t), t.Context()
	there, back := uniqueName(), uniqueName()
	p, s := f.connect().subscribe("/queue/"+there), f.goSession()
	consumer, err := s.NewConsumer(ctx, client.Queue(back))
	check(t, err)
	properties := client.Properties{
		"bool": client.BoolValue(true), "byte": client.ByteValue(-128), "short": client.ShortValue(-1 << 15),
		"int": client.IntValue(-1 << 31), "long": client.LongValue(-1 << 63), "float": client.FloatValue(0.1),
		"double": client.DoubleValue(-0.1), "destination": client.StringValue("a:b\n"), "type": client.IntValue(1),
	}
	asMap, err := client.NewMapMessage(map[string]client.Value{"n": client.LongValue(1), "x": client.DoubleValue(2), "é": client.StringValue("\"\x00")})
	check(t, err)
	asStream, err := client.NewStreamMessage(client.BoolValue(true), client.Value{})
	check(t, err)
	long := strings.Repeat("世界", conn.LargeBody)

	for _, compress := range []bool{false, true} {
		for _, c := range []struct {
			sent              *client.Message
			body, contentType string
		}{
			{client.NewTextMessage(long), long, "text/plain;charset=utf-8"},
			{client.NewBytesMessage([]byte("\x00\xff")), "\x00\xff", ""},
			{asMap, `{"n":1,"x":2.0,"é":"\"\u0000"}`, "application/json"},
			{asStream, `[true,null]`, "application/json"},
			{client.NewObjectMessage([]byte("\xac\xed")), "\xac\xed", "application/x-java-serialized-object"},
			{&client.Message{}, "", ""},
		} {
			c.sent.Properties, c.sent.ReplyTo, c.sent.Type = maps.Clone(properties), client.Topic("replies"), "Prüfung"
			_, err := s.Send(ctx, client.Queue(there), c.sent, client.WithCompression(compress))
			check(t, err)
			m := p.receive(c.body, "amq-msg-type", c.sent.Kind().String(), "content-type", c.contentType,
				"long", "-9223372036854775808", "property.destination", "a:b\n", "reply-to", "/topic/replies")
			m.Command, m.Headers = frame.Send, slices.Insert(m.Headers, 0, frame.Header{Name: "destination", Value: "/queue/" + back})
			p.confirm(m)

			got, err := consumer.Receive(ctx)
			check(t, err)
			gotBody, _ := got.Body()
			wantBody, _ := c.sent.Body()
			if got.Kind() != c.sent.Kind() || !bytes.Equal(gotBody, wantBody) || got.ReplyTo != c.sent.ReplyTo || got.Type != c.sent.Type {
				t.Errorf("a %v message came back as %.100v", c.sent.Kind(), got)
			}
			for name, want := range properties {
				if got.Properties[name] != want {
					t.Errorf("property %s came back as %v", name, got.Properties[name])
				}
			}
		}
	}
}

func TestKindOfABodyThatNamesNone(t *testing.T) {
	for _, c := range []struct {
		want    message.BodyKind
		body    string
		headers []string
	}{
		{message.TextBody, "é", nil},
		{message.BytesBody, "\xe9", nil},
		{message.BytesBody, "é", []string{"content-length", "2"}},
		{message.TextBody, "é", []string{"content-length", "2", "content-type", "Text/Plain"}},
		{message.TextBody, "{}", []string{"content-length", "2", "content-type", "application/ld+json"}},
		{message.BytesBody, "a\x00", []string{"content-length", "2", "content-type", "text/plain; charset=UTF-16"}},
	} {
		if got, _, err := readBody(sendFrame("", c.body, c.headers...)); got != c.want || err != nil {
			t.Errorf("%q with %q: got %v, %v", c.body, c.headers, got, err)
		}
	}
}

func TestBodyThatCannotBeConvertedGoesAsStored(t *testing.T) {
	for _, b := range []storedBody{{message.TextBody, true, []byte("not zlib")}, {message.MapBody, false, []byte("not Java")}} {
		var f frame.Frame
		if b.addTo(&f); !bytes.Equal(f.Body, b.data) || f.Get("body-error") == "" || f.Get("amq-msg-type") != "bytes" {
			t.Errorf("got %q", f)
		}
	}
}

// FuzzSend holds that whatever SEND is accepted can be delivered, and that sending on what was delivered changes nothing.
func FuzzSend(f *testing.F) {
	f.Add("destination:/temp-queue/a\nn:1\nproperty.ack:2\nproperty-types:n=byte,ack=float\nttl:5\nreply-to:/topic/r\n", "text")
	f.Add("destination:/queue/a\namq-msg-type:map\nJMSXGroupSeq:1\n", `{"a":1e3,"b":null,"c":"\u0000"}`)
	f.Add("destination:/topic/a\namq-msg-type:stream\n", `[1,true,-0.0]`)
	f.Add("destination:/queue/a\na b:1\nJMSXGroupSeq:x\nproperty.AMQ_SCHEDULED_CRON:\ncontent-type:1\n"+
		"property-types:a b =int,JMSXGroupSeq=string,content-type=int\namq-msg-type:object\n", "")
	f.Add("destination:/queue/temporary_destination://queue/own/\n", "")
	f.Add("destination:a\ndestination-type:ANYCAST\n_AMQ_DUPL_ID:1\nproperty.expiration: 2\nproperty-types:_AMQ_DUPL_ID=int\n", "")
	const names = namespace("own")
	f.Fuzz(func(t *testing.T, headers, body string) {
		allocation.Bound(t, allocation.Usual)
		var send frame.Frame
		var first, second message.Message
		in := frame.NewReader(strings.NewReader("SEND\n"+headers+"\n"+body+"\x00"), frameLimits)
		in.Version = frame.V12
		if in.Read(&send) != nil || names.readMessage(&first, &send, message.ID{}) != nil || first.Validate() != nil {
			return
		}
		var delivered frame.Frame
		delivered.Add(headerMessageID, first.ID.String())
		names.addMessageHeaders(&delivered, &first, 1)
		storedBody{kind: first.BodyKind, data: first.Body}.addTo(&delivered)
		if controls := takeControls(&delivered); len(controls.Headers) > 0 {
			t.Fatalf("sending it on would obey %q", controls.Headers)
		}
		check(t, names.readMessage(&second, &delivered, message.ID{}))
		for _, m := range []*message.Message{&first, &second} {
			m.Properties.Delete(headerContentType)
			m.DeliveryTime = 0
		}
		if !bytes.Equal(first.Append(nil), second.Append(nil)) {
			t.Fatalf("%+v became %+v", first, second)
		}
	})
}

func FuzzRelayedMessage(f *testing.F) {
	f.Add("priority:200\nreply-to:/queue/a\nexpires:1\nmessage-id:m\ncolour:red\n", "text")
	f.Add("priority:x\nreply-to:/temp-queue/a\ncontent-length:1\n", "b")
	f.Fuzz(func(t *testing.T, headers, body string) {
		allocation.Bound(t, allocation.Usual)
		var received frame.Frame
		in := frame.NewReader(strings.NewReader("MESSAGE\n"+headers+"\n"+body+"\x00"), frameLimits)
		in.Version = frame.V12
		if in.Read(&received) != nil {
			return
		}
		m, err := ReadMessage(&received)
		if err == nil && (m.Priority > message.MaxPriority || m.ReplyTo != message.Destination{} && m.ReplyTo.Validate() != nil) {
			t.Fatalf("%q became %+v", headers, m)
		}
	})
}

func TestGoClientKeepsNamesThatJavaCannotSet(t *testing.T) {
	f, name := startPlain(t), uniqueName()
	p, session := f.connect(), f.goSession()
	p.send("/queue/"+name, "a", "content-type", "text/csv", "a_$2D_b", "1")
	consumer, err := session.NewConsumer(t.Context(), client.Queue(name), client.WithSelector("`content-type` = 'text/csv' AND a_$2D_b = '1'"))
	check(t, err)
	m, err := consumer.Receive(t.Context())
	check(t, err)
	if want := (client.Properties{"content-type": client.StringValue("text/csv"), "a_$2D_b": client.StringValue("1")}); !maps.Equal(m.Properties, want) {
		t.Errorf("the properties are %v", m.Properties)
	}
	_, err = session.Send(t.Context(), client.Queue(name+"back"), m)
	check(t, err)
	p.subscribe("/queue/"+name+"back").receive("a", "content-type", "text/csv", "a_$2D_b", "1")
}
