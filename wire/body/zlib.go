package body

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"sync"

	"github.com/quoratemq/quorate/fsm/message"
)

// ErrTooLarge says that a result would exceed the caller's limit. Its text suits the highest limit, which is the only one that users meet.
var ErrTooLarge = fmt.Errorf("it grows to more than %d bytes", message.MaxBodySize)

// Inflate decompresses a zlib stream of at most limit bytes. Together with an error it returns the bytes that it got,
// which are nil only if data does not start like a zlib stream.
func Inflate(data []byte, limit int) ([]byte, error) {
	inflater, err := zlib.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	inflated, err := io.ReadAll(io.LimitReader(inflater, int64(limit)+1))
	if len(inflated) > limit {
		err = ErrTooLarge
	}
	return inflated, err
}

// deflaters are pooled because each holds most of a megabyte.
var deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// Deflate compresses data to a zlib stream.
func Deflate(data []byte) []byte {
	var out bytes.Buffer
	deflater := deflaters.Get().(*zlib.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(&out)
	_, _ = deflater.Write(data) // a Buffer cannot fail
	_ = deflater.Close()
	return out.Bytes()
}
