package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/quoratemq/quorate/partition/memory"
)

const (
	// requestMemory is what any request takes from the budget. It is small, so it passes those that wait for much.
	requestMemory = 32 << 10
	// bodyCopies is how many times a body is in memory on its way into JSON or out of it.
	bodyCopies = 5
)

// reserve waits until the request may take size more bytes. They are released when it has been answered.
func (c *Call) reserve(size int) error {
	ctx, cancel := context.WithTimeout(c, usual.time)
	defer cancel()
	held := c.memory.Held()
	c.memory.Release(held) // it must not hold memory while it waits for more
	if c.memory.Acquire(ctx, held+size) != nil {
		return refuse(http.StatusTooManyRequests, "other requests have all of this node's memory for queries; try again")
	}
	return nil
}

// readBody decodes the request's JSON, which may have up to limit bytes.
func (c *Call) readBody(w http.ResponseWriter, limit int64, body any) error {
	size := c.request.ContentLength
	if size > limit {
		return tooLarge(limit)
	} else if size < 0 {
		size = limit
	}
	if err := c.reserve(requestMemory + bodyCopies*int(size)); err != nil {
		return err
	}
	if size == 0 {
		return nil
	}
	// The waits so far were not the caller's doing.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestTimeout)) // the read reports a closed connection
	in := http.MaxBytesReader(w, c.request.Body, limit)
	err := decodeBody(in, body)
	if err == nil {
		return nil
	}
	_, rest := io.Copy(io.Discard, in) // a body that is both too large and malformed is too large
	if _, over := errors.AsType[*http.MaxBytesError](rest); over {
		return tooLarge(limit)
	} else if errors.Is(rest, os.ErrDeadlineExceeded) {
		return refuse(http.StatusRequestTimeout, "the request's body did not arrive within %v", requestTimeout)
	}
	return invalid(fmt.Errorf("the request's body: %w", err))
}

func tooLarge(limit int64) error {
	size, unit := limit>>10, "KiB"
	if limit%(1<<20) == 0 {
		size, unit = limit>>20, "MiB"
	}
	return refuse(http.StatusRequestEntityTooLarge, "the request's body is larger than the limit of %d %s", size, unit)
}

// decodeBody refuses unknown fields: a misspelt one must not fall back to a default.
func decodeBody(r io.Reader, body any) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("it holds more than one JSON object")
	}
	return nil
}

// countedWriter counts an answer in the budget while the caller reads it, if it is larger than what was reserved.
type countedWriter struct {
	deadlineWriter
	memory *memory.Holder
}

func (w countedWriter) Write(p []byte) (int, error) {
	w.memory.Force(max(2*len(p)-w.memory.Held(), 0)) // the document and its JSON
	return w.deadlineWriter.Write(p)
}
