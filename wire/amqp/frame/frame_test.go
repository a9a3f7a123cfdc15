package frame

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/quoratemq/quorate/wire/amqp/value"
)

var failure = &Error{NotFound, "no", Map{{"k", value.AppendUint(nil, 1)}}}

var bodies = []Body{
	&Open{ContainerID: "c", Hostname: "h", MaxFrameSize: 512, ChannelMax: 7, IdleTimeout: 9, Offered: []string{"a", "b"}, Desired: []string{"c"}, Properties: failure.Info},
	&Open{MaxFrameSize: math.MaxUint32, ChannelMax: math.MaxUint16},
	&Begin{Some[uint16](0), 1, 2, 3, 4},
	&Attach{Name: "n", Handle: 1, Receiver: true, SenderMode: Mixed, ReceiverMode: Second, InitialDeliveryCount: Some[uint32](0), MaxMessageSize: 1 << 40,
		Source: &Terminus{
			Address: strings.Repeat("q", 5000), Durable: 2, ExpiryPolicy: "never", DistributionMode: "copy", Filters: Map{Selector("a = 1"), NoLocal()},
			DefaultOutcome: State{Outcome: Modified, DeliveryFailed: true}, Outcomes: []string{Accepted.Symbol()}, Capabilities: []string{"topic"},
		},
		Target: &Terminus{Dynamic: true, DynamicProperties: Map{DeleteOnClose()}, Capabilities: []string{"queue"}}},
	&Attach{Name: "n", Target: &Terminus{Coordinator: true, Capabilities: []string{"amqp:local-transactions"}}},
	&Flow{NextIncomingID: Some[uint32](0), IncomingWindow: 1, Handle: Some[uint32](2), DeliveryCount: Some[uint32](3), LinkCredit: Some[uint32](0), Drain: true, Echo: true},
	&Transfer{Handle: 1, DeliveryID: Some[uint32](0), DeliveryTag: []byte{}, MessageFormat: Some[uint32](0), State: State{Transaction: []byte{1}}, Aborted: true},
	&Disposition{Receiver: true, First: 5, Last: 5, State: State{Outcome: Rejected, Error: failure}},
	&Disposition{First: math.MaxUint32, Settled: true, State: State{Outcome: Accepted, Transaction: []byte{1}}},
	&Disposition{State: State{Outcome: Declared, Transaction: []byte{1}}},
	&Detach{1, true, failure}, &End{}, &Close{failure},
	&SASLMechanisms{[]string{"PLAIN"}}, &SASLInit{"PLAIN", []byte("x")}, &SASLChallenge{[]byte{}}, &SASLResponse{[]byte("x")}, &SASLOutcome{SASLAuth},
}

// limited is a Memory that lets the buffer grow, or else lends.
type limited bool

func (l limited) GrowBuffer(int) bool { return !bool(l) }
func (limited) Borrow(int) error      { return nil }

func TestFramesAreReadAsTheyWereWritten(t *testing.T) {
	var stream []byte
	for _, body := range bodies {
		stream = Append(stream, 3, body)
	}
	for _, r := range []*Reader{
		NewReader(bytes.NewReader(stream), limited(false), 8<<10), NewReader(iotest.OneByteReader(bytes.NewReader(stream)), limited(true), 8<<10),
	} {
		for _, want := range bodies {
			f, err := r.Read()
			if err != nil || f.Channel != 3 {
				t.Fatalf("%+v, %v", f, err)
			}
			if got, payload, err := new(Decoder).Decode(f); err != nil || len(payload) > 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	}
}

func TestBadFramesHaveTheirCondition(t *testing.T) {
	framed := func(body string) string {
		return "\x00\x00\x00" + string([]byte{byte(8 + len(body))}) + "\x02\x00\x00\x00" + body
	}
	for data, want := range map[string]string{
		"\xff\xff\xff\xff\x02\x00\x00\x00":                   FramingError,
		"\x00\x00\x00\x04\x02\x00\x00\x00":                   FramingError,
		"\x00\x00\x00\x08\x01\x00\x00\x00":                   FramingError,
		"\x00\x00\x00\x08\x02\x02\x00\x00":                   FramingError,
		framed("\x00\x53\x44\x45"):                           FramingError, // SASL in an AMQP frame
		framed("\x00\x53\x10"):                               DecodeError,
		framed("\x00\x53\x19\x45"):                           DecodeError,
		framed("\x00\x53\x10\x40"):                           DecodeError,
		framed("\x00\x53\x10\xc0\x02\x01\x43"):               DecodeError,
		framed("\x00\x53\x10\x45"):                           InvalidField,
		framed("\x00\xa3\x0eamqp:open:list\xc0\x02\x01\x40"): InvalidField,
	} {
		f, err := NewReader(strings.NewReader(data), limited(true), MinSize).Read()
		if err == nil {
			_, _, err = new(Decoder).Decode(f)
		}
		if e, ok := errors.AsType[*Error](err); !ok || e.Condition != want {
			t.Errorf("%q: %v, want %s", data, err, want)
		}
	}
}

func TestFrequentFramesAllocateNothing(t *testing.T) {
	buffer, d, tag := make([]byte, 0, 100), new(Decoder), make([]byte, 8)
	decode := func(data []byte) {
		if _, _, err := d.Decode(Frame{Body: data[headerSize:]}); err != nil || len(data) > MaxTransferOverhead {
			t.Fatal(len(data), err)
		}
	}
	if n := testing.AllocsPerRun(10, func() {
		most := Some[uint32](math.MaxUint32)
		decode((&Transfer{Handle: most.Value, DeliveryID: most, DeliveryTag: tag, MessageFormat: Some[uint32](0), Settled: true, More: true}).Append(buffer, 0, 0))
		decode((&Disposition{State: State{Outcome: Accepted, Transaction: tag[:1]}}).Append(buffer, 0))
		decode((&Flow{Handle: most}).Append(buffer, 0))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzFrames(f *testing.F) {
	for _, body := range bodies {
		f.Add(Append(nil, 0, body))
	}
	f.Add(Control{Transaction: []byte{1}, Fail: true}.Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodeControl(data)
		read, err := NewReader(bytes.NewReader(data), limited(len(data)%2 == 0), 8<<10).Read()
		if err != nil {
			return
		}
		body, _, err := new(Decoder).Decode(read)
		if err != nil {
			return
		}
		once := Append(nil, 0, body)
		again, _, err := new(Decoder).Decode(Frame{Type: read.Type, Body: once[headerSize:]})
		if err != nil || !bytes.Equal(Append(nil, 0, again), once) {
			t.Fatalf("%+v became %+v, %v", body, again, err)
		}
	})
}
