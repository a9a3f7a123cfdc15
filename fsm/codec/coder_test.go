package codec

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

type sample struct {
	flag         bool
	small        byte
	count        int
	id           uint32
	word, number uint64
	time         int64
	name         string
	data         []byte
	names        []string
	ids          []uint32
	children     []sample
}

func (s *sample) code(f *Coder) {
	f.Fields(&s.flag, &s.small, &s.count, &s.id, Word(&s.word), &s.number, &s.time, &s.name, &s.data, &s.names, &s.ids)
	f.Fields(List(&s.children, (*sample).code))
	f.Check(s.name != "bad", "bad name")
}

func TestCoderWritesAndReadsTheSameBytes(t *testing.T) {
	want := sample{true, 200, 3, 4, 5, 300, -1, "n", []byte("d"), []string{"a"}, []uint32{7}, nil}
	encoded := []byte("\x01\xc8\x03\x04\x00\x00\x00\x00\x00\x00\x00\x05\xac\x02\x01\x01n\x01d\x01\x01a\x01\x07\x00")
	if got := Append(nil, want.code); !bytes.Equal(got, encoded) {
		t.Fatalf("got %x, want %x", got, encoded)
	}
	for n := range len(encoded) + 1 {
		var got sample
		r := NewReader(encoded[:n])
		if r.Fields(got.code); (r.Finish() == nil) != (n == len(encoded)) || r.Err() == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("%d bytes were read as %+v, %v", n, got, r.Err())
		}
	}
}

func TestCoderChecksOnlyWhatItReads(t *testing.T) {
	bad := sample{children: []sample{{name: "bad"}}}
	for _, c := range []struct {
		encoded []byte
		field   any
	}{{Append(nil, bad.code), new(sample).code}, {AppendUint(nil, 1<<32), new(uint32)}, {AppendUint(nil, 1<<32), new(int)}} {
		r := NewReader(c.encoded)
		if r.Fields(c.field); !errors.Is(r.Err(), ErrMalformed) {
			t.Errorf("%x as %T: got %v", c.encoded, c.field, r.Err())
		}
	}
}
