package codec_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

type values struct {
	unsigned, word uint64
	small          uint32
	signed         int64
	flag           bool
	raw, text      string
}

func (v values) encode() []byte {
	data := codec.AppendWord(codec.AppendUint(nil, v.unsigned), v.word)
	data = codec.AppendBool(codec.AppendInt(codec.AppendUint(data, uint64(v.small)), v.signed), v.flag)
	return codec.AppendString(codec.AppendBytes(data, []byte(v.raw)), v.text)
}

func decode(data []byte) (values, error) {
	r := codec.NewReader(data)
	v := values{unsigned: r.Uint(), word: r.Word(), small: r.Uint32(), signed: r.Int(), flag: r.Bool(), raw: string(r.Bytes()), text: r.Text()}
	return v, r.Finish()
}

func TestFormat(t *testing.T) {
	v := values{unsigned: 300, word: 0x0102030405060708, small: math.MaxUint32, signed: -2, flag: true, raw: "\x00", text: "hé"}
	want := "ac02" + "0102030405060708" + "ffffffff0f" + "03" + "01" + "0100" + "0368c3a9"
	if got := hex.EncodeToString(v.encode()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRoundTripAndTruncation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := values{
			unsigned: rapid.Uint64().Draw(t, "unsigned"), word: rapid.Uint64().Draw(t, "word"), small: rapid.Uint32().Draw(t, "small"),
			signed: rapid.Int64().Draw(t, "signed"), flag: rapid.Bool().Draw(t, "flag"),
			raw: string(rapid.SliceOf(rapid.Byte()).Draw(t, "raw")), text: rapid.String().Draw(t, "text"),
		}
		data := want.encode()
		if got, err := decode(data); err != nil || got != want {
			t.Fatalf("got %+v, %v", got, err)
		}
		for n := range data {
			if _, err := decode(data[:n]); !errors.Is(err, codec.ErrMalformed) {
				t.Fatalf("%d of %d bytes: got %v", n, len(data), err)
			}
		}
	})
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		data string
		read func(*codec.Reader)
		want string
	}{
		{"\x02", func(r *codec.Reader) { r.Bool() }, "not a boolean at byte 1"},
		{"1234567", func(r *codec.Reader) { r.Word() }, "input ends early at byte 0"},
		{"x", func(r *codec.Reader) { r.Next(-1) }, "input ends early"},
		{strings.Repeat("\xff", 9) + "\x02", func(r *codec.Reader) { r.Uint() }, "bad varint"},
		{"\x80", func(r *codec.Reader) { r.Int() }, "bad varint"},
		{"\x80\x80\x80\x80\x10", func(r *codec.Reader) { r.Uint32() }, "number out of range"},
		{"\x02x", func(r *codec.Reader) { r.Count() }, "length exceeds the input"},
		{strings.Repeat("\xff", 9) + "\x01", func(r *codec.Reader) { r.Bytes() }, "length exceeds the input"},
		{"xy", func(r *codec.Reader) { r.Byte() }, "trailing bytes at byte 1"},
		{"xy", func(r *codec.Reader) { r.Fail("first"); r.Fail("second"); r.Word() }, "first at byte 0"},
	} {
		r := codec.NewReader([]byte(c.data))
		c.read(r)
		if err := r.Finish(); !errors.Is(err, codec.ErrMalformed) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%x: got %v, want %q", c.data, err, c.want)
		}
	}
}

func TestBytesAliasTheInputButCannotGrowIntoIt(t *testing.T) {
	data := []byte("\x01ab")
	got := codec.NewReader(data).Bytes()
	if &got[0] != &data[1] || cap(got) != 1 {
		t.Errorf("got %q with capacity %d", got, cap(got))
	}
}

// FuzzReader reads any bytes in any way. Each read reports whether it gave zero.
func FuzzReader(f *testing.F) {
	reads := []func(*codec.Reader) bool{
		func(r *codec.Reader) bool { return r.Uint() == 0 },
		func(r *codec.Reader) bool { return r.Word() == 0 },
		func(r *codec.Reader) bool { return r.Uint32() == 0 },
		func(r *codec.Reader) bool { return r.Int() == 0 },
		func(r *codec.Reader) bool { return !r.Bool() },
		func(r *codec.Reader) bool { return len(r.Bytes()) == 0 },
		func(r *codec.Reader) bool { return r.Text() == "" },
		func(r *codec.Reader) bool { return r.Byte() == 0 },
		func(r *codec.Reader) bool { return r.Count() == 0 },
	}
	f.Add([]byte{0, 1, 2, 3, 4, 5, 6, 7, 8}, values{unsigned: 300, signed: -2, text: "text"}.encode())
	f.Fuzz(func(t *testing.T, order, data []byte) {
		allocation.Bound(t, allocation.Usual)
		r, original := codec.NewReader(data), bytes.Clone(data)
		for _, which := range order {
			before, offset := r.Err(), r.Offset()
			zero := reads[int(which)%len(reads)](r)
			switch err := r.Err(); {
			case r.Offset()+r.Len() != len(data) || err == nil && r.Offset() <= offset:
				t.Fatalf("moved from %d to %d with %d left", offset, r.Offset(), r.Len())
			case err != nil && (!zero || r.Len() > 0 || !errors.Is(err, codec.ErrMalformed)):
				t.Fatalf("a read went on after %v", err)
			case before != nil && !errors.Is(err, before):
				t.Fatalf("%v replaced %v", err, before)
			}
		}
		if !bytes.Equal(data, original) {
			t.Fatal("the input changed")
		}
		if v, err := decode(data); err == nil {
			if again, err := decode(v.encode()); err != nil || again != v {
				t.Fatalf("%+v comes back as %+v, %v", v, again, err)
			}
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	var data []byte
	body := make([]byte, 100)
	b.ReportAllocs()
	for b.Loop() {
		data = codec.AppendBytes(codec.AppendInt(codec.AppendWord(codec.AppendUint(data[:0], 300), 7), -1<<40), body)
		r := codec.NewReader(data)
		if r.Uint() != 300 || r.Word() != 7 || r.Int() != -1<<40 || len(r.Bytes()) != len(body) || r.Finish() != nil {
			b.Fatal("it read something else")
		}
	}
}
