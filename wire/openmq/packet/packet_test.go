package packet_test

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

const javaEmoji = "\xed\xa0\xbd\xed\xb8\x80"

func TestBadStringsAreMalformed(t *testing.T) {
	for _, bad := range []string{"\xff", "\xc0", "\xed\xa0", "\xc1\x81"} {
		login := append([]byte{0, byte(len(bad))}, bad+"\x00\x00"...)
		if _, _, err := packet.ParseLogin(login); !errors.Is(err, packet.ErrMalformed) || !strings.Contains(err.Error(), "not UTF-8") {
			t.Errorf("%q: error %v", bad, err)
		}
	}
}

func TestHeaderStringsBecomeStrictUTF8(t *testing.T) {
	java := javaEmoji + "\xc0\x80\xed\xa0\xbd"
	blank := strings.Repeat("#", len(java))
	data := encode(t, &packet.Packet{Type: packet.PlainMessage, CorrelationID: blank, JMSType: blank})
	p := decode(t, bytes.ReplaceAll(data, []byte(blank), []byte(java)))
	const strict = "😀\x00\uFFFD"
	if p.CorrelationID != strict || p.JMSType != strict || bytes.Count(encode(t, p), []byte(strict)) != 2 {
		t.Errorf("decoded %q and %q; encoded %q", p.CorrelationID, p.JMSType, encode(t, p))
	}
}

func TestNumberingAndObjectsRoundTrip(t *testing.T) {
	p := &packet.Packet{Type: packet.BytesMessage, Destination: "q", Sequence: 9, Floor: 7, Body: []byte{1}}
	p.Properties.Set("o", message.Object([]byte{0xAC, 0xED}))
	data := encode(t, p)
	item := "\x51\x01\x00\x10" + "\x00\x00\x00\x00\x00\x00\x00\x09" + "\x00\x00\x00\x00\x00\x00\x00\x07"
	if got := decode(t, data); !reflect.DeepEqual(got, p) || !bytes.Contains(data, []byte(item)) {
		t.Errorf("decoded %+v from %x", got, data)
	}
	unknown := bytes.Replace(data, []byte(item[:2]), []byte("\x77\x77"), 1)
	if got := decode(t, unknown); got.Sequence != 0 || got.Destination != "q" {
		t.Errorf("past an unknown item, decoded %+v", got)
	}
}

func TestReplyToKindWithoutAClass(t *testing.T) {
	for name, want := range map[string]message.DestinationKind{
		message.TemporaryPrefix + "topic/c/1/1": message.Topic,
		"plain":                                 message.Queue,
	} {
		p := packet.Packet{Type: packet.PlainMessage, Flags: packet.FlagQueue, ReplyTo: name}
		if got := p.Message().ReplyTo.Kind; got != want {
			t.Errorf("%s is a %v", name, got)
		}
	}
}

func TestAppendOKIsAnOrdinaryReply(t *testing.T) {
	want := encode(t, packet.NewReply(packet.MapMessage, 77, packet.StatusOK))
	if got := packet.AppendOK([]byte("x"), packet.MapMessage, 77); !bytes.Equal(got[1:], want) || decode(t, want).Type != packet.SendReply {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestAppendRefusesWhatTheFormatCannotHold(t *testing.T) {
	for _, p := range []*packet.Packet{
		packet.New(packet.AddConsumer).SetText(packet.JMQSelector, strings.Repeat("x", 1<<16)),
		{CorrelationID: strings.Repeat("x", 1<<15)},
		{Properties: message.Properties{{Name: "o", Value: message.Object(make([]byte, packet.MaxHeadSize))}}},
	} {
		if got, err := p.Append([]byte("kept")); !errors.Is(err, message.ErrTooLarge) || string(got) != "kept" {
			t.Errorf("appended %d bytes, error %v", len(got), err)
		}
	}
	if _, err := (packet.XID{Global: strings.Repeat("x", 65)}).Append(nil); err == nil {
		t.Error("encoded an XID that is too long")
	}
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	good := encode(t, (&packet.Packet{Destination: "q"}).SetInt("n", 1))
	const properties = packet.HeaderSize + 8
	for _, c := range []struct {
		at   int
		put  string
		says string
	}{
		{0, "GET ", "starts with"},
		{4, "\x00\xc8", "version 200"},
		{8, "\xff", "properties at"},
		{55, "\x10", "properties at"},
		{56, "\xff\xff\xff\xff", "properties at"},
		{61, "\x01", "encryption"},
		{packet.HeaderSize + 2, "\x7f", "items are cut short"},
		{packet.HeaderSize + 1, "\x08", "only 1 bytes"},
		{packet.HeaderSize + 4, "\xff", "UTF-8"},
		{properties + 3, "\x02", "version 2"},
		{properties + 4, "\x7f", "properties are cut short"},
		{properties + 11, "\x01", "unknown type"},
	} {
		data := bytes.Clone(good)
		copy(data[c.at:], c.put)
		if err := packet.NewReader(bytes.NewReader(data), packet.MaxSize).Read(new(packet.Packet)); !errors.Is(err, packet.ErrMalformed) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want an error with %q, got %v", c.says, err)
		}
	}
}

func TestPortMapText(t *testing.T) {
	m := packet.PortMap{Instance: "a b\n.", Services: []packet.Service{packet.JMSService(7676), packet.QuorateService(7676)}}
	const want = "101 a_b_. 301\njms tcp NORMAL 7676\nquorate tcp QUORATE 7676\n.\n"
	if got := string(m.Append(nil)); got != want {
		t.Errorf("encoded %q", got)
	}
	for _, bad := range []string{"", "HTTP/1.1 400 Bad Request\r\n", want[:len(want)-2], strings.Repeat("x", 1<<20)} {
		if _, err := packet.ReadPortMap(strings.NewReader(bad)); err == nil {
			t.Errorf("accepted %.40q", bad)
		}
	}
}
