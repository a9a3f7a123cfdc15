package consensus

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func encoded(m *message) []byte { return bytes.Join(m.encode(nil), nil) }

func TestEncodingIsFrozen(t *testing.T) {
	const want = "01020010" + "0161" + "03050204" + "000000" + "000000" + "01" + "030002" + "6869"
	if got := hex.EncodeToString(encoded(appendOf(3, 5, 2, 4, "hi"))); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestLongerHeadIsAccepted(t *testing.T) {
	data := append(encoded(&message{kind: kindReply, term: 7}), 1, 2, 3)
	data[3] += 3
	if m, err := readMessage(bytes.NewReader(data), nil); err != nil || m.term != 7 {
		t.Fatalf("got %+v, %v", m, err)
	}
}

func TestLimitsAreCheckedBeforeTheData(t *testing.T) {
	with := func(entries ...*raft.Log) *message { return &message{kind: kindAppend, from: "a", entries: entries} }
	half := &raft.Log{Data: make([]byte, maxAppendBytes/2+1)}
	for name, m := range map[string]*message{
		"too many bytes":    with(half, half),
		"too many entries":  appendOf(1, 0, 0, 0, make([]string, maxAppendEntries+1)...),
		"unknown entry":     with(&raft.Log{Type: 99}),
		"bad configuration": with(&raft.Log{Type: raft.LogConfiguration, Data: []byte{0xc1}}),
		"unknown kind":      {kind: 99},
		"no sender":         {kind: kindVote},
		"negative size":     {kind: kindReply, size: -1},
		"bad snapshot":      {kind: kindSnapshot, from: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readMessage(bytes.NewReader(m.encode(nil)[0]), nil)
			wantError(t, err, codec.ErrMalformed)
		})
	}
}

func FuzzReadMessage(f *testing.F) {
	members := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a"}}})
	f.Add(encoded(appendOf(3, 5, 2, 4, "1", "", strings.Repeat("x", 200))))
	f.Add(encoded(&message{kind: kindAppend, from: "a", entries: []*raft.Log{{Type: raft.LogConfiguration, Data: members}}}))
	f.Add(encoded(&message{kind: kindSnapshot, from: "a", term: 2, index: 9, size: 100, configurationIndex: 1, detail: members}))
	f.Add(encoded(&message{kind: kindVote, from: "a", term: 2, urgent: true}))
	f.Add(encoded(&message{kind: kindError, detail: []byte("no")}))
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		m, err := readMessage(bytes.NewReader(data), nil)
		if err != nil {
			return
		}
		again, err := readMessage(bytes.NewReader(encoded(m)), nil)
		if err != nil || !reflect.DeepEqual(m, again) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}
