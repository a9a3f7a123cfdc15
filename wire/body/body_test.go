package body

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/wire/body/javaser"
)

func TestEachStyle(t *testing.T) {
	stream := javaser.AppendStream(nil, []message.Value{
		message.Char('世'), message.Bytes([]byte{0xFF}), message.Float(0.1), message.Double(math.NaN()), message.Byte(-1),
		{}, message.Double(2), message.Double(1e-5), message.String("<\n\x1f\"\u2028"),
	})
	table := javaser.AppendMap(nil, []javaser.Entry{{Key: "b", Value: message.Int(1)}, {Key: "a"}, {Key: "b", Value: message.Bool(true)}})
	const common = `["世","/w==",0.1,"NaN",-1,null,`
	for style, want := range map[Style][2]string{
		RoundTrip: {common + `2.0,1e-05,"<\u000a\u001f\"` + "\u2028\"]", `{"b":1,"a":null,"b":true}`},
		API:       {common + `2,0.00001,"<\n\u001f\"\u2028"]`, `{"a":null,"b":true}`},
		CLI:       {common + `2,1e-05,"<\n\u001f\"\u2028"]`, `{"a":null,"b":true}`},
	} {
		if got, err := ToJSON(message.StreamBody, stream, style, 1000); string(got) != want[0] || err != nil {
			t.Errorf("style %d: got %s, %v", style, got, err)
		}
		if got, err := ToJSON(message.MapBody, table, style, 1000); string(got) != want[1] || err != nil {
			t.Errorf("style %d: got %s, %v", style, got, err)
		}
	}
}

func TestJSONThereAndBack(t *testing.T) {
	for text, kind := range map[string]message.BodyKind{`{"z":1,"a":2.0,"s":"\u0000"}`: message.MapBody, `[true,null]`: message.StreamBody, `[]`: message.StreamBody} {
		stored, err := FromJSON(kind, []byte(text))
		if got, again := ToJSON(kind, stored, RoundTrip, 1000); string(got) != text || errors.Join(err, again) != nil {
			t.Errorf("%s came back as %s: %v, %v", text, got, err, again)
		}
	}
}

func TestConversionIsBounded(t *testing.T) {
	megabyte := make([]byte, 1<<20)
	if got, err := Inflate(Deflate(megabyte), len(megabyte)); err != nil || !bytes.Equal(got, megabyte) {
		t.Errorf("inflating up to the limit: %v", err)
	}
	if _, err := Inflate(Deflate(megabyte), len(megabyte)-1); !errors.Is(err, ErrTooLarge) {
		t.Errorf("inflating beyond the limit: %v", err)
	}
	// One string of a megabyte, and 100,000 references to it.
	bomb := slices.Concat(javaser.AppendStream(nil, []message.Value{message.String(strings.Repeat("x", 1<<20))}),
		bytes.Repeat([]byte("\x71\x00\x7e\x00\x00"), 100_000))
	for _, style := range []Style{RoundTrip, API, CLI} {
		if _, err := ToJSON(message.StreamBody, bomb, style, 4<<20); !errors.Is(err, ErrTooLarge) {
			t.Errorf("style %d: %v", style, err)
		}
	}
}
