package frame

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

var testLimits = Limits{Head: 128, Headers: 4, Body: 16}

func readAll(stream io.Reader, v Version, limits Limits) (frames []Frame, err error) {
	r := NewReader(stream, limits)
	r.Version = v
	for {
		var f Frame
		if err := r.Read(&f); errors.Is(err, io.EOF) {
			return frames, nil
		} else if err != nil {
			return frames, err
		}
		f.Body = bytes.Clone(f.Body)
		frames = append(frames, f)
	}
}

func equal(a, b Frame) bool {
	return a.Command == b.Command && slices.Equal(a.Headers, b.Headers) && bytes.Equal(a.Body, b.Body)
}

func TestRead(t *testing.T) {
	for name, c := range map[string]struct {
		v     Version
		input string
		want  *Frame
		body  string
	}{
		"heart-beats around":      {V12, "\n\r\nSEND\na:b\n\nhi\x00\n\r\n", New(Send, "a", "b"), "hi"},
		"NUL in a sized body":     {V12, "SEND\ncontent-length:3\n\na\x00b\x00", New(Send, ContentLength, "3"), "a\x00b"},
		"the first length counts": {V12, "SEND\ncontent-length:1\ncontent-length:9\n\na\x00", New(Send, ContentLength, "1", ContentLength, "9"), "a"},
		"1.2 escapes":             {V12, "SEND\na\\cb:\\r\\n\\c\\\\n\n\n\x00", New(Send, "a:b", "\r\n:\\n"), ""},
		"1.2 line ends":           {V12, "SEND\na:b\r\n\r\n\x00", New(Send, "a", "b"), ""},
		"1.1 carriage return":     {V11, "SEND\na:b\r\n\n\x00", New(Send, "a", "b\r"), ""},
		"1.0 from a terminal":     {V10, "SEND\r\na:b\r\n\r\n\x00", New(Send, "a", "b"), ""},
		"1.0 has no escapes":      {V10, "SEND\na:C:\\new\n\n\x00", New(Send, "a", `C:\new`), ""},
		"nor has a login":         {V12, "CONNECT\npasscode:a\\b:c\n\n\x00", New(Connect, "passcode", `a\b:c`), ""},
		"spaces are text":         {V12, "SEND\n a : b \ne:\n\n\x00", New(Send, " a ", " b ", "e", ""), ""},
		"a body at the limit":     {V12, "SEND\n\n0123456789abcdef\x00", New(Send), "0123456789abcdef"},
	} {
		c.want.Body = []byte(c.body)
		got, err := readAll(iotest.OneByteReader(strings.NewReader(c.input)), c.v, testLimits)
		if err != nil || len(got) != 1 || !equal(got[0], *c.want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for input, want := range map[string]error{
		"send\n\n\x00":                        ErrMalformed,
		"SEND\nno colon\n\n\x00":              ErrMalformed,
		"SEND\n:no name\n\n\x00":              ErrMalformed,
		"SEND\na:\\t\n\n\x00":                 ErrMalformed,
		"SEND\na:\\r\n\n\x00":                 ErrMalformed,
		"SEND\na:\\\n\n\x00":                  ErrMalformed,
		"SEND\na:\xff\n\n\x00":                ErrMalformed,
		"SEND\na:\x00\n\n\x00":                ErrMalformed,
		"SEND\ncontent-length:-1\n\n\x00":     ErrMalformed,
		"SEND\ncontent-length:1\n\né\x00":     ErrMalformed,
		"SEND\ncontent-length:17\n\n":         ErrTooLarge,
		"SEND\n\n0123456789abcdefg":           ErrTooLarge,
		"SEND\na:\nb:\nc:\nd:\ne:\n":          ErrTooLarge,
		"SEND\na:" + strings.Repeat("x", 128): ErrTooLarge,
		"SEND\na:b":                           io.ErrUnexpectedEOF,
		"SEND\n\nbody":                        io.ErrUnexpectedEOF,
		"SEND\ncontent-length:4\n\nbody":      io.ErrUnexpectedEOF,
	} {
		if _, err := readAll(strings.NewReader(input), V11, testLimits); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", input, err, want)
		}
	}
}

func TestAnnouncedLengthIsNotAllocated(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readAll(strings.NewReader("SEND\ncontent-length:67108864\n\nfew"), V12, Limits{Head: 128, Headers: 1, Body: 64 << 20})
	runtime.ReadMemStats(&after)
	if spent := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || spent > 1<<20 {
		t.Errorf("allocated %d bytes, and got %v", spent, err)
	}
}

func TestWrite(t *testing.T) {
	f := New(Message, "a:b", "\\ : \r\n \x00 \xff é", ContentLength, "99")
	f.Body = []byte("hi")
	for v, header := range map[Version]string{
		V10: "a\\cb:\\ : \r\\n \ufffd \ufffd é",
		V11: "a\\cb:\\\\ \\c \r\\n \ufffd \ufffd é",
		V12: "a\\cb:\\\\ \\c \\r\\n \ufffd \ufffd é",
	} {
		if got, want := string(f.Append(nil, v)), "MESSAGE\n"+header+"\ncontent-length:2\n\nhi\x00"; got != want {
			t.Errorf("%v: got %q, want %q", v, got, want)
		}
	}
}

func TestNegotiate(t *testing.T) {
	for list, want := range map[string]string{"1.0": "1.0", "1.2,1.0": "1.2", "1.0, 1.1,2.0": "1.1", "2.0": "", "": ""} {
		if v, ok := Negotiate(list); ok != (want != "") || ok && v.String() != want {
			t.Errorf("%q: got %v, %t", list, v, ok)
		}
	}
}

// FuzzRead holds the limits, and that how the bytes are split makes no difference.
func FuzzRead(f *testing.F) {
	f.Add([]byte("SEND\na\\c:\\n\ncontent-length:1\n\n\x00\x00\nACK\r\nid:1\r\n\r\n\x00"), uint8(V12))
	f.Add([]byte("CONNECT\nlogin:a\n\n\x00SEND\n\nbody\x00"), uint8(V10))
	f.Fuzz(func(t *testing.T, data []byte, version uint8) {
		allocation.Bound(t, allocation.Usual)
		v := Version(version % 3)
		frames, err := readAll(bytes.NewReader(data), v, testLimits)
		trickled, trickledErr := readAll(iotest.OneByteReader(bytes.NewReader(data)), v, testLimits)
		if (err == nil) != (trickledErr == nil) || !slices.EqualFunc(frames, trickled, equal) {
			t.Fatalf("whole: %q, %v; trickled: %q, %v", frames, err, trickled, trickledErr)
		}
		for _, got := range frames {
			if len(got.Body) > testLimits.Body || len(got.Headers) > testLimits.Headers {
				t.Fatalf("past the limits: %q", got)
			}
		}
	})
}

// FuzzWrite holds that any text stays one header, and is unchanged if the version can express it.
func FuzzWrite(f *testing.F) {
	for v := range uint8(3) {
		f.Add("a:b", "x\nack:1\n\n\x00ERROR\n\n", []byte("\x00"), v)
		f.Add("größe\r", " \\n:\r", []byte("body"), v)
	}
	f.Fuzz(func(t *testing.T, name, value string, body []byte, version uint8) {
		allocation.Bound(t, allocation.Usual)
		if name == "" || name == ContentLength {
			t.Skip()
		}
		v, sent := Version(version%3), New(Message, name, value, ContentLength, "")
		sent.Body = body
		data := sent.Append(nil, v)
		got, err := readAll(bytes.NewReader(data), v, Limits{Head: len(data), Headers: 2, Body: len(body)})
		if err != nil || len(got) != 1 || len(got[0].Headers) != 2 || !bytes.Equal(got[0].Body, body) {
			t.Fatalf("%q came back as %q, %v", data, got, err)
		}
		expressible := utf8.ValidString(name) && utf8.ValidString(value) && !strings.Contains(name+value, "\x00") &&
			(v > V10 || !strings.Contains(name+value, "\n") && !strings.Contains(name, ":"))
		if expressible && got[0].Headers[0] != sent.Headers[0] {
			t.Fatalf("%q came back as %q", sent.Headers[0], got[0].Headers[0])
		}
	})
}
