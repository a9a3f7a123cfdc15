package javaser

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

// recorded returns a body from testdata. The OpenMQ 6.9.0 Java client wrote the
// map and stream bodies, and accepted the Hashtable.
func recorded(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".ser")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestRecordedMap(t *testing.T) {
	want := []Entry{
		{"bool", message.Bool(true)}, {"byte", message.Byte(-2)}, {"double", message.Double(-2.25)}, {"float", message.Float(1.5)},
		{"int", message.Int(70000)}, {"long", message.Long(5000000000)}, {"str", message.String("same")}, {"int2", message.Int(7)},
		{"null", message.Value{}}, {"bytes", message.Bytes([]byte{1, 2, 3})}, {"str2", message.String("same")},
		{"char", message.Char('x')}, {"short", message.Short(-300)},
	}
	data := recorded(t, "map")
	if got, err := DecodeMap(data); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	// Java's bytes differ from ours only in the table's capacity and the repeated string.
	data = bytes.Replace(data, []byte("\x18\x77\x08\x00\x00\x00\x20"), []byte("\x0c\x77\x08\x00\x00\x00\x10"), 1)
	data = bytes.Replace(data, []byte("\x71\x00\x7e\x00\x16"), []byte("\x74\x00\x04same"), 1)
	if got := AppendMap(nil, want); !bytes.Equal(got, data) {
		t.Errorf("encoded\n%x\nwant\n%x", got, data)
	}
	for size := range len(data) {
		if _, err := DecodeMap(data[:size]); !errors.Is(err, ErrMalformed) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}
	if got, err := DecodeMap(recorded(t, "empty_map")); err != nil || len(got) != 0 {
		t.Errorf("empty map: %v, %v", got, err)
	}
}

func TestRecordedStream(t *testing.T) {
	want := []message.Value{
		message.Bool(true), message.Byte(-2), message.Short(-300), message.Char('x'), message.Int(7), message.Int(7), message.Int(70000), message.Long(5000000000),
		message.Float(1.5), message.Double(-2.25), message.String("same"), message.String("same"), message.Bytes([]byte{1, 2, 3}), {},
	}
	got, err := DecodeStream(recorded(t, "stream"))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	if !got[0].Bool() || got[1].Int() != -2 || got[2].Int() != -300 || got[8].Float() != 1.5 || got[9].Float() != -2.25 {
		t.Errorf("accessors disagree with %v", got)
	}
}

func TestRecordedHashtable(t *testing.T) {
	data := recorded(t, "hashtable")
	if got := AppendHashtable(nil, []Entry{{"State", message.Int(6)}}); !bytes.Equal(got, data) {
		t.Errorf("encoded %x, want %x", got, data)
	}
	entries, err := DecodeMap(data)
	if state := ToMap(entries)["State"]; err != nil || state.Int() != 6 {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestStrings(t *testing.T) {
	got := AppendStream(nil, []message.Value{message.String("a\u00e9\x00\U0001F600")})
	if want := streamHeader + "\x74\x00\x0b\x61\xc3\xa9\xc0\x80\xed\xa0\xbd\xed\xb8\x80"; string(got) != want {
		t.Errorf("encoded %x, want %x", got, want)
	}
	for _, s := range []string{"", "\x00\U0001F600", strings.Repeat("x", 65535), strings.Repeat("é", 32768)} {
		values, err := DecodeStream(AppendStream(nil, []message.Value{message.String(s)}))
		if err != nil || values[0].Text() != s {
			t.Errorf("a string of %d bytes did not survive: %v", len(s), err)
		}
	}
}

func TestRefusals(t *testing.T) {
	numberClass := "\x72\x00\x10" + number.name + number.layout
	for want, body := range map[string]string{
		`"java.net.URL" is not supported`: "\x73\x72\x00\x0cjava.net.URL",
		"ends early":                      "\x7c\x7f\xff\xff\xff\xff\xff\xff\xff",
		"names nothing":                   "\x71\x00\x7e\x00\x00",
		"does not name a class":           "\x74\x00\x00\x73\x71\x00\x7e\x00\x00",
		"wrong superclass":                "\x73" + numberClass + numberClass,
		"not a boxed primitive":           "\x73" + numberClass + "\x70",
		"not modified UTF-8":              "\x74\x00\x01\xff",
		"a string is not":                 "\x74\x00\x04\U0001F600",
		"more than":                       strings.Repeat("\x70", MaxValues+1),
	} {
		if _, err := DecodeStream([]byte(streamHeader + body)); !errors.Is(err, ErrMalformed) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"map", "empty_map", "stream", "hashtable"} {
		f.Add(recorded(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		if values, err := DecodeStream(data); err == nil {
			if again, err := DecodeStream(AppendStream(nil, values)); err != nil || !reflect.DeepEqual(again, values) {
				t.Fatalf("%v became %v, %v", values, again, err)
			}
		}
		if entries, err := DecodeMap(data); err == nil {
			if again, err := DecodeMap(AppendMap(nil, entries)); err != nil || !reflect.DeepEqual(again, entries) {
				t.Fatalf("%v became %v, %v", entries, again, err)
			}
		}
	})
}
