package messageid

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/message"
)

func TestParseUndoesString(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := message.ID(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "ID"))
		switch rapid.IntRange(0, 2).Draw(t, "form of the address") {
		case 1:
			copy(id[8:20], []byte{10: 0xFF, 11: 0xFF})
		case 2:
			copy(id[8:12], []byte{0xFF, 0, 0, 0})
			id[18], id[19] = 0xFF, 0xFF
		}
		if got, ok := Parse(id.String()); !ok || got != id {
			t.Fatalf("%v became %v", id, got)
		}
	})
}

func TestParseRefusesOtherText(t *testing.T) {
	for _, text := range []string{"", "ID:", "-", "1-127.0.0.1-2-3", "ID:01-127.0.0.1-2-3", "ID:1-127.0.0.1(1:2)-2-3", "ID:1-127.0.0.1-2-3-4"} {
		if id, ok := Parse(text); ok {
			t.Errorf("%q became %v", text, id)
		}
	}
}
