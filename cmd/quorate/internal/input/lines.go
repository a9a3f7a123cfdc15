package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// LineReader splits input into message bodies. A line ends with LF, CRLF or
// the end of the input; all else but a leading byte order mark is kept.
type LineReader struct {
	input *bufio.Reader
	// source is under input, and stops a line that has no end.
	source *io.LimitedReader
	limit  int
	// number is that of the last line read, counting from 1.
	number int
}

// NewLineReader returns a reader of lines of at most limit bytes.
func NewLineReader(input io.Reader, limit int) *LineReader {
	source := &io.LimitedReader{R: input}
	return &LineReader{input: bufio.NewReaderSize(source, 64<<10), source: source, limit: limit}
}

// Next returns a line that the caller may keep, or io.EOF.
func (r *LineReader) Next() ([]byte, error) {
	r.number++
	r.source.N = int64(len(UTF8BOM) + r.limit + len("\r\n"))
	line, err := r.input.ReadBytes('\n')
	if r.number == 1 {
		if HasUTF16BOM(line) {
			return nil, errors.New("the input is UTF-16; convert it to UTF-8, for instance with iconv -f UTF-16 -t UTF-8")
		}
		line = bytes.TrimPrefix(line, UTF8BOM)
	}
	switch {
	case err == nil:
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	case !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("read line %d: %w", r.number, err)
	case len(line) == 0:
		return nil, io.EOF
	case r.number == 1 && r.source.N > 0 && bytes.ContainsRune(line, '\r'):
		return nil, errors.New(`the input's lines end in CR alone; convert them to LF, for instance with tr '\r' '\n'`)
	}
	if len(line) > r.limit {
		return nil, fmt.Errorf("line %d is longer than the %d bytes that a message may hold", r.number, r.limit)
	}
	return line, nil
}

// UTF8BOM is the byte order mark that some editors put at the start of a file.
var UTF8BOM = []byte("\xef\xbb\xbf")

// HasUTF16BOM reports whether data begins as a UTF-16 file does.
func HasUTF16BOM(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// ReadUpTo reads all of r, and fails if that is more than limit bytes.
func ReadUpTo(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
