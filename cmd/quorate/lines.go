package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// lineReader splits input into message bodies. A line ends with LF, CRLF or
// the end of the input; all else but a leading byte order mark is kept.
type lineReader struct {
	input *bufio.Reader
	limit int
	// number is that of the last line read, counting from 1.
	number int
}

func newLineReader(input io.Reader, limit int) *lineReader {
	return &lineReader{input: bufio.NewReaderSize(input, 64<<10), limit: limit}
}

// next returns a line that the caller may keep, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	var line []byte
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		if len(line) > len(utf8BOM)+r.limit+len("\r") {
			return nil, r.tooLong()
		}
		var part []byte
		part, err = r.input.ReadSlice('\n')
		line = append(line, part...)
	}
	if r.number == 1 {
		if hasUTF16BOM(line) {
			return nil, errors.New("the input is UTF-16; convert it to UTF-8, for instance with iconv -f UTF-16 -t UTF-8")
		}
		line = bytes.TrimPrefix(line, utf8BOM)
	}
	switch {
	case err == nil:
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	case !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("read line %d: %w", r.number, err)
	case len(line) == 0:
		return nil, io.EOF
	case r.number == 1 && bytes.ContainsRune(line, '\r'):
		return nil, errors.New(`the input's lines end in CR alone; convert them to LF, for instance with tr '\r' '\n'`)
	}
	if len(line) > r.limit {
		return nil, r.tooLong()
	}
	return line, nil
}

func (r *lineReader) tooLong() error {
	return fmt.Errorf("line %d is longer than the %d bytes that a message may hold", r.number, r.limit)
}
