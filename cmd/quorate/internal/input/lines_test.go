package input

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func readLines(input io.Reader, limit int) ([]string, error) {
	var lines []string
	for reader := NewLineReader(input, limit); ; {
		line, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		}
		if err != nil {
			return lines, err
		}
		lines = append(lines, string(line))
	}
}

func TestLineReader(t *testing.T) {
	const limit = 200_000
	longest := strings.Repeat("x", limit)
	for name, test := range map[string]struct {
		input string
		want  []string
		err   string
	}{
		"nothing":             {"", nil, ""},
		"only a BOM":          {"\ufeff", nil, ""},
		"unterminated":        {"a\nb", []string{"a", "b"}, ""},
		"CRLF":                {"a\r\nb\r\n", []string{"a", "b"}, ""},
		"inner CR and spaces": {" a\rb \n", []string{" a\rb "}, ""},
		"CR alone":            {"a\rb\r", nil, "CR alone"},
		"empty lines":         {"\n\r\na\n", []string{"", "", "a"}, ""},
		"BOM only at start":   {"\ufeffa\n\ufeffb\n", []string{"a", "\ufeffb"}, ""},
		"not UTF-8":           {"caf\xe9\x00\n", []string{"caf\xe9\x00"}, ""},
		"at the limit":        {"\ufeff" + longest + "\r\nb", []string{longest, "b"}, ""},
		"over the limit":      {"a\n" + longest + "x\nb\n", []string{"a"}, "line 2 is longer"},
		"UTF-16":              {"\xff\xfea\x00\n\x00", nil, "UTF-16"},
	} {
		got, err := readLines(strings.NewReader(test.input), limit)
		if !slices.Equal(got, test.want) || (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
			t.Errorf("%s: got %.20q, %v; want %.20q, %q", name, got, err, test.want, test.err)
		}
	}
}

func TestLineCutShortByAnErrorIsNotSent(t *testing.T) {
	got, err := readLines(io.MultiReader(strings.NewReader("a\nhal"), iotest.ErrReader(iotest.ErrTimeout)), 100)
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %q, %v", got, err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessLineIsRefused(t *testing.T) {
	if _, err := readLines(endless{}, 1<<20); err == nil {
		t.Error("no error")
	}
}

func FuzzLineReader(f *testing.F) {
	f.Add("\ufeffa\r\n\nb\r")
	f.Fuzz(func(t *testing.T, input string) {
		allocation.Bound(t, allocation.Usual)
		got, err := readLines(iotest.HalfReader(strings.NewReader(input)), len(input))
		if HasUTF16BOM([]byte(input)) || strings.Contains(input, "\r") && !strings.Contains(input, "\n") {
			return
		}
		want := strings.Split(strings.ReplaceAll(strings.TrimPrefix(input, "\ufeff"), "\r\n", "\n"), "\n")
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}
