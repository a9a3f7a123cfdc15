package conn

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// maxWriteSize is how many bytes a client must read within Options.StallTimeout.
const maxWriteSize = 256 << 10

// ErrSilent is wrapped by the error of a read for which the client has kept silent too long.
var ErrSilent = errors.New("no heart-beat")

// Transport carries a connection's frames: a plain socket or a WebSocket. On a WebSocket, each write is one message.
type Transport interface {
	io.ReadWriter
	// WriteFrame writes one frame from its parts, without copying them.
	WriteFrame(head, body, tail []byte) error
	// CloseWrite tells the client that nothing more will come.
	CloseWrite() error
}

// socket puts time limits on a client's connection. It is the plain Transport, and it also lies beneath a WebSocket.
type socket struct {
	net.Conn
	origin time.Time // when it was opened

	silence time.Duration // how long one read may take; zero means no limit. It belongs to the reader.

	// These belong to the writer.
	stallTimeout  time.Duration
	writeDeadline time.Duration // measured from origin
	progress      func()        // is called after each full piece of a long write

	// writingSince is when the write that is under way began, measured from origin. It is zero between writes.
	writingSince atomic.Int64
}

func newSocket(conn net.Conn) *socket { return &socket{Conn: conn, origin: time.Now()} }

// stalled reports whether the client has left a write waiting for a while. It is safe for concurrent use.
func (s *socket) stalled() bool {
	since := time.Duration(s.writingSince.Load())
	return since != 0 && time.Since(s.origin)-since > time.Second
}

func (s *socket) Read(p []byte) (int, error) {
	if s.silence == 0 {
		return s.Conn.Read(p)
	}
	_ = s.SetReadDeadline(time.Now().Add(s.silence)) // if this fails, so does the read
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("%w for %v", ErrSilent, s.silence)
	}
	return n, err
}

func (s *socket) Write(data []byte) (written int, _ error) {
	for piece := range slices.Chunk(data, maxWriteSize) {
		// Moving a deadline is costly beside a small write. Setting it a little late means that it seldom has to move.
		now := time.Since(s.origin)
		if s.writeDeadline-now < s.stallTimeout {
			s.writeDeadline = now + s.stallTimeout + s.stallTimeout/32
			_ = s.SetWriteDeadline(s.origin.Add(s.writeDeadline)) // if this fails, so does the write
		}
		s.writingSince.Store(int64(now) + 1)
		n, err := s.Conn.Write(piece)
		s.writingSince.Store(0)
		if written += n; errors.Is(err, os.ErrDeadlineExceeded) {
			return written, fmt.Errorf("the client has stopped reading for %v", s.stallTimeout)
		} else if err != nil {
			return written, err
		}
		if n == maxWriteSize {
			s.progress()
			// Hundreds of writers may have the same large body. Other connections wait for one piece of each.
			runtime.Gosched()
		}
	}
	return written, nil
}

func (s *socket) WriteFrame(head, body, tail []byte) error { return writeAll(s, head, body, tail) }

func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// writeAll skips empty parts, which a WebSocket would send as empty messages.
func writeAll(w io.Writer, parts ...[]byte) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
