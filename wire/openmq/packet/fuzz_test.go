package packet_test

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

func FuzzReader(f *testing.F) {
	seen := map[string]bool{}
	for _, r := range recordedPackets(f) {
		if !seen[r.Name] {
			f.Add(r.Data)
		}
		seen[r.Name] = true
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		allocation.Bound(t, allocation.Usual)
		for r := packet.NewReader(bytes.NewReader(stream), 8<<10); ; {
			var p packet.Packet
			if err := r.Read(&p); errors.Is(err, message.ErrTooLarge) && r.ReadItems(&p) == nil {
				continue
			} else if err != nil {
				return
			}
			if again := decode(t, encode(t, &p)); !reflect.DeepEqual(again, &p) {
				t.Fatalf("%+v came back as %+v", p, again)
			}
			if m := p.Message(); m.Validate() == nil {
				var delivery packet.Packet
				delivery.SetMessage(&m)
				encode(t, &delivery)
			}
		}
	})
}

func FuzzBodies(f *testing.F) {
	f.Add(first(f, "03*", packet.Authenticate).Body)
	f.Add(first(f, "06*", packet.Acknowledge).Body)
	f.Add(first(f, "07*", packet.StartTransaction).Body)
	f.Fuzz(func(t *testing.T, body []byte) {
		allocation.Bound(t, allocation.Usual)
		_, _, _ = parseBasicLogin(body)
		if pairs, err := packet.ParsePairs(nil, body); err == nil && len(pairs)*packet.PairSize != len(body) {
			t.Fatalf("%d pairs in %d bytes", len(pairs), len(body))
		}
		if ids, err := packet.ParseIDs(nil, body); err == nil && !bytes.Equal(packet.AppendIDs(nil, ids...), body) {
			t.Fatalf("IDs %v do not encode to %x", ids, body)
		}
		xids, _ := packet.ParseXIDs(body)
		for _, xid := range xids {
			data, _ := xid.Append(nil)
			if again, err := packet.ParseXID(data); err != nil || again != xid {
				t.Fatalf("%v came back as %v, %v", xid, again, err)
			}
		}
	})
}

func FuzzPortMap(f *testing.F) {
	f.Add(recorded(f, "01*")[1].Data)
	f.Fuzz(func(t *testing.T, text []byte) {
		allocation.Bound(t, allocation.Usual)
		m, err := packet.ReadPortMap(bytes.NewReader(text))
		if err != nil {
			return
		}
		if again, err := packet.ReadPortMap(bytes.NewReader(m.Append(nil))); err != nil || len(again.Services) != len(m.Services) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
