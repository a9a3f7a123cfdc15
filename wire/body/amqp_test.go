package body

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/quoratemq/quorate/fsm/compress"
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/selector"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

const arrival = 1_700_000_000_000

var (
	ourID  = message.NewID(arrival, [16]byte{}, 1, 2)
	orders = message.Destination{Kind: message.Queue, Name: "orders"}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

func parse(payload []byte) (*message.Message, error) {
	m := new(message.Message)
	_, _, err := ParseAMQP(m, payload, ourID, func(address string, kind message.DestinationKind) message.Destination {
		return message.Destination{Kind: max(kind, message.Queue), Name: address}
	})
	m.Destination = orders
	return m, err
}

func marshal(sent *amqp.Message) []byte { return must(sent.MarshalBinary()) }

// delivered takes a message through packing, storage and conversion.
func delivered(sent *message.Message, to message.Encoding) *message.Message {
	packed, m := *sent, new(message.Message)
	compress.Pack(&packed)
	stored := packed.Append(nil)
	if err := errors.Join(m.Decode(stored), compress.Unpack(m)); err != nil || len(stored) != packed.HeadSize()+len(packed.Body) {
		panic(fmt.Sprint("the stored form is wrong: ", err))
	}
	if c := Adapt(m, to); c != (Conversion{}) {
		result, _, err := c.Run(m.Body, 4<<20)
		c.Finish(m, result, err)
	}
	return m
}

func encode(m *message.Message, failures uint32, now int64) []byte {
	head, content, tail := AppendAMQP(nil, delivered(m, message.AMQP), failures, now, func(d message.Destination) string { return d.Name })
	return slices.Concat(head, content, tail)
}

func unmarshal(payload []byte) *amqp.Message {
	got := new(amqp.Message)
	return must(got, got.UnmarshalBinary(payload))
}

type generator struct{ *rand.Rand }

func (g generator) text() string {
	return strings.Repeat([]string{"a", "é-", "世\x00", "😀"}[g.IntN(4)], g.IntN(100))
}

// shared returns a value that AMQP and JMS both have.
func (g generator) shared() (any, message.Value) {
	switch n, x, s := int64(g.Uint64())>>g.IntN(64), g.NormFloat64(), g.text(); g.IntN(8) {
	case 0:
		return n > 0, message.Bool(n > 0)
	case 1:
		return int8(n), message.Byte(int8(n))
	case 2:
		return int16(n), message.Short(int16(n))
	case 3:
		return int32(n), message.Int(int32(n))
	case 4:
		return n, message.Long(n)
	case 5:
		return float32(x), message.Float(float32(x))
	case 6:
		return x, message.Double(x)
	default:
		return s, message.String(s)
	}
}

// simple returns any simple value of AMQP's, and what a JMS consumer gets for it.
func (g generator) simple() (any, message.Value) {
	switch n, s := g.Uint64(), g.text(); g.IntN(14) {
	case 0:
		return uint8(n), message.Short(int16(uint8(n)))
	case 1:
		return uint16(n), message.Int(int32(uint16(n)))
	case 2:
		return uint32(n), message.Long(int64(uint32(n)))
	case 3:
		return n >> 1, message.Long(int64(n >> 1))
	case 4:
		return n | 1<<63, message.String(strconv.FormatUint(n|1<<63, 10))
	case 5:
		return time.UnixMilli(int64(n >> 24)), message.Long(int64(n >> 24))
	case 6:
		id := amqp.UUID{byte(n), 15: byte(n >> 8)}
		return id, message.String(id.String())
	case 7:
		return amqp.Symbol(s), message.String(s)
	case 8:
		return []byte(s), message.Bytes([]byte(s))
	case 9:
		return nil, message.Value{}
	default:
		return g.shared()
	}
}

func (g generator) id() any {
	return []any{
		g.Uint64(), amqp.UUID{byte(g.Uint64())}, []byte("b" + g.text()), "plain" + g.text(), "ID:" + g.text(), "ID:AMQP_ULONG:7", "ID:AMQP_OTHER:7",
	}[g.IntN(7)]
}

// body fills in the body of sent, and returns the JMS body that it stands for.
func (g generator) body(sent *amqp.Message) (message.BodyKind, any) {
	var list []any
	var items []message.Value
	table, entries := map[string]any{}, map[string]message.Value{}
	for i := range g.IntN(20) {
		v, item := g.simple()
		list, items = append(list, v), append(items, item)
		table[strconv.Itoa(i)], entries[strconv.Itoa(i)] = v, item
	}
	switch s := g.text(); g.IntN(10) {
	case 0:
		sent.Value = s
		return message.TextBody, s
	case 1:
		sent.Value = []byte(s)
		return message.BytesBody, s
	case 2:
		sent.Data = [][]byte{[]byte(s), {}, {0xFF}}
		return message.BytesBody, s + "\xff"
	case 3:
		sent.Data, sent.Properties.ContentType = [][]byte{[]byte(s), []byte(s)}, new("application/json")
		return message.TextBody, s + s
	case 4:
		sent.Data, sent.Properties.ContentType = [][]byte{[]byte(s)}, new(ObjectType)
		return message.ObjectBody, s
	case 5:
		sent.Value = table
		return message.MapBody, entries
	case 6:
		sent.Value = list
		return message.StreamBody, items
	case 7:
		sent.Sequence = [][]any{list, list}
		return message.StreamBody, slices.Concat(items, items)
	case 8:
		sent.Value = int32(7)
		return message.StreamBody, []message.Value{message.Int(7)}
	default:
		return message.NoBody, ""
	}
}

func contentOf(m *message.Message) any {
	switch m.BodyKind {
	case message.MapBody:
		return javaser.ToMap(must(javaser.DecodeMap(m.Body)))
	case message.StreamBody:
		return must(javaser.DecodeStream(m.Body))
	default:
		return string(m.Body)
	}
}

func TestMessagesFromGoAMQP(t *testing.T) {
	for seed := range uint64(2000) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		sent := &amqp.Message{ApplicationProperties: map[string]any{}, Properties: &amqp.MessageProperties{
			MessageID: g.id(), CorrelationID: g.id(), Subject: new(g.text()), ReplyTo: new("replies"), To: new("anywhere"),
			GroupID: new("g"), GroupSequence: new(uint32(3)), CreationTime: new(time.UnixMilli(1234)),
		}}
		properties := map[string]message.Value{"JMSXGroupID": message.String("g"), "JMSXGroupSeq": message.Int(3)}
		for i := range g.IntN(10) {
			name := fmt.Sprint("my-property-", i)
			v, property := g.simple()
			if sent.ApplicationProperties[name] = v; property.Kind() == message.BytesKind {
				properties[name] = message.String(base64.StdEncoding.EncodeToString(property.Bytes()))
			} else if v != nil {
				properties[name] = property
			}
		}
		kind, content := g.body(sent)
		bare := marshal(sent)
		header := amqp.MessageHeader{Durable: g.IntN(2) == 0, Priority: uint8(g.IntN(20)), TTL: time.Minute, FirstAcquirer: true}
		annotations := marshal(&amqp.Message{Annotations: amqp.Annotations{"x-opt-own": g.text(), replyToAnnotation: int8(1)}})
		footer := marshal(&amqp.Message{Footer: amqp.Annotations{"x-opt-sum": g.text()}})
		first := marshal(&amqp.Message{Header: &header, DeliveryAnnotations: amqp.Annotations{"x-opt-hop": true}})
		m := must(parse(slices.Concat(first, annotations, bare, footer)))
		equal(t, "validity", m.Validate(), nil)

		rewritten, found := bytes.CutSuffix(encode(m, 2, arrival+1000), slices.Concat(annotations, bare, footer))
		equal(t, fmt.Sprint("the sender's bytes of seed ", seed), found, true)
		equal(t, "what comes before them", unmarshal(rewritten),
			&amqp.Message{Header: &amqp.MessageHeader{Durable: header.Durable, Priority: header.Priority, TTL: 59 * time.Second, DeliveryCount: 2}})

		jms, got := delivered(m, message.JMS), map[string]message.Value{}
		for _, p := range jms.Properties {
			got[p.Name] = p.Value
		}
		if properties[SenderIDProperty] = message.String(m.SenderID); kind == message.TextBody && sent.Data != nil {
			properties["content-type"] = message.String("application/json")
		}
		equal(t, "properties", got, properties)
		equal(t, "body", []any{jms.BodyKind, contentOf(jms)}, []any{kind, content})
		equal(t, "headers", []any{jms.Persistent, jms.Priority, jms.Expiration, jms.ID.Timestamp(), jms.Type, jms.ReplyTo.String()},
			[]any{header.Durable, min(header.Priority, 9), int64(arrival + 60_000), int64(1234), *sent.Properties.Subject, "topic:replies"})

		reply := message.Message{Destination: orders, BodyKind: message.NoBody, CorrelationID: jms.CorrelationID}
		equal(t, "a copied correlation ID", unmarshal(encode(&reply, 0, 0)).Properties.CorrelationID, sent.Properties.CorrelationID)
		reply.RequestID = CorrelationIDFor(jms.SenderID)
		equal(t, "a copied message ID", unmarshal(encode(&reply, 0, 0)).Properties.CorrelationID, sent.Properties.MessageID)
	}
}

func TestMessagesToGoAMQP(t *testing.T) {
	replyTo := message.Destination{Kind: message.Topic, Name: message.TemporaryPrefix + "topic/1"}
	for seed := range uint64(1000) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		m := &message.Message{
			ID: ourID, Destination: orders, ReplyTo: replyTo, CorrelationID: "ID:AMQP_ULONG:07", Type: "t", Priority: 7, Persistent: true,
			Expiration: arrival + 5000, DeliveryTime: arrival, BodyKind: message.BodyKind(1 + g.IntN(6)),
			Properties: message.Properties{{Name: "JMSXGroupID", Value: message.String("g")}, {Name: "JMSXUserID", Value: message.String("u")}},
		}
		table, list := map[string]any{}, []any{}
		var entries []javaser.Entry
		var items []message.Value
		for i := range 1 + g.IntN(50) {
			name := fmt.Sprint("a-", i)
			v, item := g.shared()
			m.Properties = append(m.Properties, message.Property{Name: name, Value: item})
			table[name], list, entries, items = v, append(list, v), append(entries, javaser.Entry{Key: name, Value: item}), append(items, item)
		}
		m.Properties = append(m.Properties, message.Property{Name: "a-0", Value: message.String("a repeated name")})
		want := &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, Priority: 7, TTL: 5 * time.Second}, ApplicationProperties: table,
			Annotations: amqp.Annotations{
				kindAnnotation: []int8{1: 5, 3, 2, 4, 1, 0}[m.BodyKind], toAnnotation: int8(0), replyToAnnotation: int8(3), deliveryTimeAnnotation: int64(arrival),
			},
			Properties: &amqp.MessageProperties{
				MessageID: ourID.String(), UserID: []byte("u"), To: new("orders"), Subject: new("t"), ReplyTo: &replyTo.Name, CorrelationID: m.CorrelationID,
				AbsoluteExpiryTime: new(time.UnixMilli(m.Expiration)), CreationTime: new(time.UnixMilli(arrival)), GroupID: new("g"),
			},
		}
		switch s := "x" + g.text(); m.BodyKind {
		case message.TextBody:
			m.Body, want.Value = []byte(s), s
		case message.BytesBody:
			m.Body, want.Data, want.Properties.ContentType = []byte(s), [][]byte{[]byte(s)}, new(BytesType)
		case message.ObjectBody:
			m.Body, want.Data, want.Properties.ContentType = []byte(s), [][]byte{[]byte(s)}, new(ObjectType)
		case message.MapBody:
			m.Body, want.Value = javaser.AppendMap(nil, slices.Concat([]javaser.Entry{{Key: "a-0"}}, entries)), table
		case message.StreamBody:
			m.Body, want.Sequence = javaser.AppendStream(nil, items), [][]any{list}
		case message.NoBody:
		}
		content := contentOf(m)
		if m.Compressed = seed%8 == 0 && m.Body != nil; m.Compressed {
			m.Body = Deflate(m.Body)
		}
		payload := encode(m, 0, arrival)
		equal(t, fmt.Sprint("seed ", seed), unmarshal(payload), unmarshal(marshal(want)))
		back := delivered(must(parse(payload)), message.JMS)
		equal(t, "sent on", []any{back.BodyKind, contentOf(back), back.ReplyTo, back.SenderID}, []any{m.BodyKind, content, replyTo, ourID.String()})
	}
}

func TestWhatCannotBeConvertedComesAsBytes(t *testing.T) {
	for reason, v := range map[string]any{"type map": map[string]any{"a": map[string]any{}}, "type list": []any{[]any{}}, "key": map[any]any{int32(1): "a"}} {
		payload := marshal(&amqp.Message{Value: v})
		m := delivered(must(parse(payload)), message.JMS)
		if why, _ := m.Properties.Get(ErrorProperty); m.BodyKind != message.BytesBody || !bytes.Equal(m.Body, payload) || !strings.Contains(why.Text(), reason) {
			t.Errorf("%s: %+v", reason, m)
		}
	}
	for reason, m := range map[string]*message.Message{
		"serialization": {BodyKind: message.MapBody, Body: []byte("none")},
		"zlib":          {BodyKind: message.TextBody, Body: []byte("none"), Compressed: true},
		"UTF-8":         {BodyKind: message.TextBody, Body: []byte{0xFF}},
		"grows":         {BodyKind: message.BytesBody, Body: Deflate(make([]byte, 5<<20)), Compressed: true},
		"more than": {BodyKind: message.StreamBody, Body: slices.Concat( // one string, and many references to it
			javaser.AppendStream(nil, []message.Value{message.String(strings.Repeat("x", 1<<20))}), bytes.Repeat([]byte("\x71\x00\x7e\x00\x00"), 10_000))},
	} {
		got := unmarshal(encode(m, 0, 0))
		if why, _ := got.ApplicationProperties[ErrorProperty].(string); !bytes.Equal(got.GetData(), m.Body) || !strings.Contains(why, reason) {
			t.Errorf("%s: %d bytes, because %q", reason, len(got.GetData()), why)
		}
	}
}

func TestDeadLettersKeepTheirBareMessage(t *testing.T) {
	sent := &amqp.Message{Value: "v", Properties: &amqp.MessageProperties{MessageID: "m", AbsoluteExpiryTime: new(time.UnixMilli(arrival + 10)), GroupID: new("g")}}
	bare, annotations := marshal(sent), amqp.Annotations{"x-opt-own": "kept", originQueueAnnotation: "earlier"}
	m := must(parse(slices.Concat(marshal(&amqp.Message{Annotations: annotations}), bare)))
	death := state.OutboxEntry{Reason: state.Expired, At: 99, Origin: state.Address{Destination: orders, Subscription: "s"}}
	dead := death.Message(m.Append(nil), orders)
	payload := encode(dead, 0, arrival)
	equal(t, "the bare message", bytes.HasSuffix(payload, bare), true)
	equal(t, "annotations", unmarshal(payload).Annotations, amqp.Annotations{
		"x-opt-own": "kept", "x-opt-ORIG-QUEUE": "orders", "x-opt-ORIG-ADDRESS": "orders", "x-opt-deadletter-source": "queue:orders",
		"x-opt-deadletter-subscription": "s", "x-opt-deadletter-reason": "EXPIRED", "x-opt-deadletter-description": "its time to live ran out",
		"x-opt-deadletter-time": int64(99), "x-opt-deadletter-delivery-count": int32(0),
	})
	redriven := encode(state.OutboxEntry{Reason: state.Redriven}.Message(dead.Append(nil), orders), 0, arrival)
	equal(t, "after a redrive", []any{bytes.HasSuffix(redriven, bare), unmarshal(redriven).Annotations}, []any{true, annotations})

	late := unmarshal(encode(dead, 0, arrival+10))
	sent.Properties.AbsoluteExpiryTime = nil
	equal(t, "once its expiry has passed", []any{late.Properties, late.Value, late.Header.TTL, late.Annotations[passedExpiryAnnotation]},
		[]any{sent.Properties, "v", time.Duration(0), int64(arrival + 10)})
}

func TestSelectorsSeeWhatTheSenderSees(t *testing.T) {
	m := must(parse(marshal(&amqp.Message{
		Annotations:           amqp.Annotations{deliveryDelayAnnotation: uint32(50)},
		Properties:            &amqp.MessageProperties{MessageID: "abc", CorrelationID: uint64(7), Subject: new("t")},
		ApplicationProperties: map[string]any{"small": uint8(200), "large": uint64(math.MaxUint64), "nothing": nil, "name": amqp.Symbol("n")},
	})))
	equal(t, "the delivery time", m.DeliveryTime, int64(arrival+50))
	reply := &message.Message{CorrelationID: ourID.String(), RequestID: "abc"}
	for text, m := range map[string]*message.Message{
		"JMSMessageID = 'abc' AND 'ID:AMQP_NO_PREFIX:abc' = JMSMessageID AND JMSMessageID = '" + ourID.String() + "'": m,
		"NOT JMSMessageID <> 'abc' AND JMSMessageID NOT IN ('', 'x') AND JMSMessageID LIKE '%:abc'":                   m,
		"JMSCorrelationID = 'ID:AMQP_ULONG:7' AND JMSType = 't'":                                                      m,
		"small = 200 AND large > 1.8E19 AND nothing IS NULL AND name = 'n'":                                           m,
		"JMSCorrelationID = 'abc'":                    reply,
		"JMSCorrelationID IN ('abc', 'x')":            reply,
		"JMSCorrelationID = '" + ourID.String() + "'": reply,
	} {
		var index selector.Index[int]
		s := must(selector.Compile(text))
		if index.Add(s, 1); !s.Matches(m) || len(slices.Collect(index.Candidates(m))) != 1 {
			t.Errorf("no match: %s", text)
		}
	}
}

// go-amqp has neither chars nor decimals. The decimals are the examples of IEEE 754's encoding with binary significands.
func TestCharsAndDecimals(t *testing.T) {
	for encoding, want := range map[string]string{
		"73 00004e16": "世", "73 0001f600": "😀", "74 32800001": "1", "74 b18002ee": "-7.50", "74 77f8967f": "9999999E+90", "74 00000001": "1E-101",
		"84 31c0000000000001": "1", "84 3160000000000005": "0.005", "84 77fb86f26fc0ffff": "9999999999999999E+369",
		"94 303c0000000000000000000000003039": "123.45", "74 7c000000": "NaN", "74 f8000000": "-Infinity",
	} {
		raw := unhex(encoding)
		m := must(parse(slices.Concat([]byte{0, 0x53, applicationSection, 0xc1, byte(4 + len(raw)), 2, 0xa1, 1, 'p'}, raw)))
		equal(t, encoding, delivered(m, message.JMS).Properties[0].Value, message.String(want))
	}
}

var malformed = map[string]string{
	"40": "no section", "00 5379 45": "no section", "00 5377 a1 05 61": "cut short", "00 5375 a1 00": "must hold a binary",
	"00 5377 40 00 5377 40": "cannot follow", "00 5375 a0 00 00 5376 45": "cannot follow", "00 5377 40 00 5370 45": "cannot follow",
	"00 5370 c0 02 01 43": "durable cannot be a uint", "00 5373 c0 02 01 41": "message-id cannot be a boolean",
	"00 5374 c1 03 02 43 43": "name of an application property",
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for encoding, want := range malformed {
		if _, err := parse(unhex(encoding)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", encoding, err, want)
		}
	}
	_, err := parse(marshal(&amqp.Message{Footer: amqp.Annotations{"x": make([]byte, message.MaxHeadSize)}}))
	equal(t, "too large", errors.Is(err, message.ErrTooLarge), true)
}

func TestTheLargestBodyIsNotCopied(t *testing.T) {
	payload := make([]byte, 8+message.MaxBodySize)
	copy(payload, unhex("00 5375 b0 04000000"))
	m := must(parse(payload))
	_, content, _ := AppendAMQP(nil, m, 0, 0, nil)
	if m.Validate() != nil || &content[0] != &payload[8] || Adapt(m, message.JMS) != (Conversion{}) || len(m.Body) != message.MaxBodySize {
		t.Fatal("it is refused, copied or converted")
	}
}

func FuzzParseAMQP(f *testing.F) {
	for encoding := range malformed {
		f.Add(unhex(encoding))
	}
	for seed := range uint64(20) {
		g := generator{rand.New(rand.NewPCG(seed, 2))}
		sent := &amqp.Message{
			Header: &amqp.MessageHeader{TTL: time.Second}, Annotations: amqp.Annotations{kindAnnotation: int8(seed % 8)}, Footer: amqp.Annotations{"a": "b"},
			Properties: &amqp.MessageProperties{MessageID: g.id(), AbsoluteExpiryTime: new(time.UnixMilli(5))}, ApplicationProperties: map[string]any{"a": seed},
		}
		g.body(sent)
		f.Add(marshal(sent))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		allocation.Bound(t, 4*allocation.Usual) // an array of 65,536 nulls takes ten bytes
		m, err := parse(payload)
		if err != nil || m.Validate() != nil {
			return
		}
		var before, after sections
		equal(t, "reading a delivery", errors.Join(before.cut(payload), after.cut(encode(m, 0, 0))), nil)
		bare := func(s sections) string {
			return string(slices.Concat(s.envelope.properties, s.application, s.body, s.envelope.footer))
		}
		equal(t, "the bare message", bare(after), bare(before))
		must(parse(encode(state.OutboxEntry{Reason: state.Expired}.Message(m.Append(nil), orders), 0, arrival)))

		jms := delivered(m, message.JMS)
		if len(jms.Body) > 0 {
			contentOf(jms)
		}
		must(parse(encode(jms, 0, 0)))
	})
}

func TestTheStoredFormIsStable(t *testing.T) {
	m := must(parse(unhex("00 5370 c0 04 02 41 500c 00 5372 c1 01 00 00 5373 c0 03 01 5307 00 5374 c1 09 02 a10170 7432800001 00 5377 a1 01 76 00 5378 c1 01 00")))
	m.RequestID = "r"
	equal(t, "the stored form", m.Append(nil), slices.Concat(unhex("02 01 01 09"), ourID[:], []byte("\x01\x06orders\x01\x01p\x0a\x011"),
		[]byte("\x01\x00\x0fID:AMQP_ULONG:7\x01r"),
		unhex("29 0c 03 c10100 08 005373c003015307 13 005374c10902a101707432800001 005377a101 06 005378c10100 76")))
}
