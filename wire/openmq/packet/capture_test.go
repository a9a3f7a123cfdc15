package packet_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/internal/capture"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// recorded returns the records of the files whose names match pattern.
func recorded(t testing.TB, pattern string) []capture.Record {
	t.Helper()
	paths, _ := filepath.Glob("testdata/captures/" + pattern + ".txt")
	var all []capture.Record
	for _, path := range paths {
		records, err := capture.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, records...)
	}
	if len(all) == 0 {
		t.Fatalf("no records in %s", pattern)
	}
	return all
}

func recordedPackets(t testing.TB) []capture.Record {
	return recorded(t, "*")[len(recorded(t, "01*")):]
}

func decode(t testing.TB, data []byte) *packet.Packet {
	t.Helper()
	p := new(packet.Packet)
	in := packet.NewReader(bytes.NewReader(data), packet.MaxSize)
	if err := in.Read(p); err != nil || in.Buffered() > 0 {
		t.Fatalf("%v, and %d bytes are left", err, in.Buffered())
	}
	return p
}

func parseBasicLogin(body []byte) (user, password string, err error) {
	user, secret, err := packet.ParseLogin(body)
	if err == nil {
		password, err = packet.BasicPassword(secret)
	}
	return user, password, err
}

func encode(t testing.TB, p *packet.Packet) []byte {
	t.Helper()
	data, err := p.Append(nil)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// first returns the first packet of that type in a file.
func first(t testing.TB, pattern string, kind packet.Type) *packet.Packet {
	t.Helper()
	for _, r := range recorded(t, pattern) {
		if p := decode(t, r.Data); p.Type == kind {
			return p
		}
	}
	t.Fatalf("no %v in %s", kind, pattern)
	return nil
}

func TestEveryRecordedPacketDecodesAndEncodes(t *testing.T) {
	records := recordedPackets(t)
	if len(records) != 420 {
		t.Errorf("read %d packets", len(records))
	}
	for _, r := range records {
		p := decode(t, r.Data)
		if name := fmt.Sprintf("%v(%d)", p.Type, p.Type); name != r.Name {
			t.Errorf("%s is named %s", r.Name, name)
		}
		if got := describe(p); got != r.Fields {
			t.Errorf("%s:\n got %s\nwant %s", r.Name, got, r.Fields)
		}
		if got := encode(t, p); !bytes.Equal(got, r.Data) {
			t.Errorf("%s %s:\n got %x\nwant %x", r.Name, r.Fields, got, r.Data)
		}
	}
}

func TestRecordedMessagesSurviveStorage(t *testing.T) {
	for _, r := range recordedPackets(t) {
		p := decode(t, r.Data)
		if !p.Type.IsMessage() {
			continue
		}
		sent := p.Message()
		var stored message.Message
		if err := sent.Validate(); err != nil {
			t.Fatal(err)
		}
		if err := stored.Decode(sent.Append(nil)); err != nil {
			t.Fatal(err)
		}
		var delivery packet.Packet
		delivery.SetMessage(&stored)
		if got := decode(t, encode(t, &delivery)).Message(); !reflect.DeepEqual(got, sent) {
			t.Errorf("got %+v\nwant %+v", got, sent)
		}
	}
	m := first(t, "04*", packet.TextMessage).Message()
	text, _ := m.Properties.Get("pString")
	if m.Destination.String() != "queue:bodies" || m.ReplyTo.String() != "topic:replies" || !m.Persistent ||
		m.BodyKind != message.TextBody || string(m.Body) != "héllo 😀" || text.Text() != "aé\x00😀" {
		t.Errorf("first message is %+v", m)
	}
}

func TestRecordedLogins(t *testing.T) {
	nonce := first(t, "02*", packet.AuthenticateRequest).Body
	if got, _ := packet.DigestLogin("guest", "guest", nonce); !bytes.Equal(got, first(t, "02*", packet.Authenticate).Body) {
		t.Errorf("digest login is %q", got)
	}
	basic := first(t, "03*", packet.Authenticate).Body
	if got, _ := packet.BasicLogin("guest", "guest"); !bytes.Equal(got, basic) {
		t.Errorf("basic login is %q", got)
	}
	if user, password, err := parseBasicLogin(basic); user != "guest" || password != "guest" || err != nil {
		t.Errorf("parsed %q, %q, %v", user, password, err)
	}
	if _, password, err := parseBasicLogin([]byte("\x00\x01u\x00\x0aZ3Vl\r\nc3Q=")); password != "guest" || err != nil {
		t.Errorf("with a line break, parsed %q, %v", password, err)
	}
}

func TestRecordedBodies(t *testing.T) {
	delivered, ack := first(t, "06*", packet.TextMessage), first(t, "06*", packet.Acknowledge)
	want := packet.Pair{ConsumerID: first(t, "06*", packet.AddConsumer.Reply()).Int(packet.JMQConsumerID), MessageID: delivered.ID}
	if got, err := packet.ParsePairs(nil, ack.Body); err != nil || len(got) != 1 || got[0] != want || !bytes.Equal(want.Append(nil), ack.Body) {
		t.Errorf("pairs are %v, %v", got, err)
	}

	browsed := first(t, "08*", packet.BrowseReply).Body
	ids, err := packet.ParseIDs(nil, browsed)
	if err != nil || len(ids) != 2 || ids[0] != first(t, "08*", packet.TextMessage).ID || !bytes.Equal(packet.AppendIDs(nil, ids...), browsed) {
		t.Errorf("IDs are %v, %v", ids, err)
	}

	prepared := first(t, "07*", packet.RecoverTransaction.Reply()).Body
	xids, err := packet.ParseXIDs(prepared)
	if err != nil || len(xids) != 1 || xids[0].Global != "gtrid1" || xids[0].Branch != "bq" {
		t.Fatalf("XIDs are %v, %v", xids, err)
	}
	if got, _ := xids[0].Append(nil); !bytes.Equal(got, prepared) {
		t.Errorf("XID is encoded as %x, not %x", got, prepared)
	}
}

func TestRecordedPortMap(t *testing.T) {
	talk := recorded(t, "01*")
	m, err := packet.ReadPortMap(bytes.NewReader(talk[1].Data))
	jms, _ := m.Find(packet.JMSServiceName)
	_, foundPortZero := m.Find("cluster_discovery")
	if string(talk[0].Data) != packet.PortMapQuery || err != nil || m.Instance != "b1" || jms != packet.JMSService(17677) || foundPortZero {
		t.Errorf("port map is %+v, %v", m, err)
	}
}

// describe prints p as the recorder did.
func describe(p *packet.Packet) string {
	var letters []byte
	for bit, letter := range []byte("QRPSALFTCBZIW") {
		if p.Flags.Has(1 << bit) {
			letters = append(letters, letter)
		}
	}
	if letters == nil {
		letters = []byte("-")
	}
	text := fmt.Sprintf("flags=%s cid=%d", letters, p.CID)
	if p.Type.IsMessage() {
		text += fmt.Sprintf(" prio=%d exp=%d seq=%d", p.Priority, p.Expiration, binary.BigEndian.Uint32(p.ID[28:]))
	}
	var items, properties []string
	for _, item := range [][2]string{
		{"txn", fmt.Sprint(p.TransactionID)}, {"producer", fmt.Sprint(p.ProducerID)},
		{"deliveryTime", fmt.Sprint(p.DeliveryTime)}, {"deliveryCount", fmt.Sprint(p.DeliveryCount)},
		{"dest", quote(p.Destination)}, {"corr", quote(p.CorrelationID)}, {"replyTo", quote(p.ReplyTo)},
		{"jmsType", quote(p.JMSType)}, {"destClass", quote(p.DestinationClass)}, {"replyClass", quote(p.ReplyToClass)},
	} {
		if item[1] != "0" && item[1] != "''" {
			items = append(items, item[0]+"="+item[1])
		}
	}
	for _, property := range p.Properties {
		properties = append(properties, property.Name+":"+describeValue(property.Value))
	}
	if items != nil {
		text += " items{" + strings.Join(items, " ") + "}"
	}
	if properties != nil {
		text += " props{" + strings.Join(properties, " ") + "}"
	}
	if len(p.Body) > 0 {
		text += fmt.Sprintf(" body=%d", len(p.Body))
	}
	return text
}

func describeValue(v message.Value) string {
	text := v.String()
	if v.Kind() == message.BoolKind {
		text = strings.ToUpper(text[:1]) + text[1:]
	} else if v.Kind() == message.StringKind {
		text = quote(text)
	}
	return strings.Fields("- bool i8 i16 i32 i64 f32 f64 str")[message.PropertyCode(v)] + "=" + text
}

func quote(s string) string {
	text := []byte{'\''}
	for _, unit := range utf16.Encode([]rune(s)) {
		switch {
		case unit > 0xFF:
			text = fmt.Appendf(text, `\u%04x`, unit)
		case unit < ' ' || unit > '~':
			text = fmt.Appendf(text, `\x%02x`, unit)
		default:
			text = append(text, byte(unit))
		}
	}
	return string(text) + "'"
}
