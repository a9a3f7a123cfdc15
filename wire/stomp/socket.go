package stomp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quoratemq/quorate/wire/session"
)

// maxWriteSize is how much a client must take within the stall timeout.
const maxWriteSize = 1 << 20

// socket puts time limits on a client's connection, beneath any WebSocket.
type socket struct {
	net.Conn
	stallTimeout time.Duration
	// session, once there is one, hears that a long write is getting on.
	session atomic.Pointer[session.Connection]

	// These belong to the reader.
	unread  []byte
	silence time.Duration // how long one read may take, if not zero
}

func (s *Server) newSocket(conn net.Conn, unread []byte) *socket {
	return &socket{Conn: conn, unread: unread, stallTimeout: s.config.stallTimeout}
}

func (s *socket) Read(p []byte) (int, error) {
	if len(s.unread) > 0 {
		n := copy(p, s.unread)
		s.unread = s.unread[n:]
		return n, nil
	}
	if s.silence == 0 {
		return s.Conn.Read(p)
	}
	_ = s.SetReadDeadline(time.Now().Add(s.silence)) // fails only if reading will
	n, err := s.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("no heart-beat for %v", s.silence)
	}
	return n, err
}

func (s *socket) Write(data []byte) (written int, _ error) {
	for piece := range slices.Chunk(data, maxWriteSize) {
		_ = s.SetWriteDeadline(time.Now().Add(s.stallTimeout)) // fails only if writing will
		n, err := s.Conn.Write(piece)
		if written += n; errors.Is(err, os.ErrDeadlineExceeded) {
			return written, fmt.Errorf("the client has stopped reading for %v", s.stallTimeout)
		} else if err != nil {
			return written, err
		}
		if owner := s.session.Load(); owner != nil && n == maxWriteSize {
			owner.Written(0)
		}
	}
	return written, nil
}

// close interrupts a reader or a writer that is blocked.
func (s *socket) close() { _ = s.Close() }

// transport carries frames over a socket.
type transport interface {
	io.Reader
	// writeFrames sends data, in which a frame ends at each of the offsets.
	writeFrames(data []byte, ends []int) error
	// writeLarge sends one frame without copying its body.
	writeLarge(head, body []byte) error
	// finish tells the client that nothing more will come. Closing at once, with
	// its frames unread, would reset the connection and lose our last ones.
	finish()
}

type plainTransport struct{ *socket }

func (t plainTransport) writeFrames(data []byte, _ []int) error {
	_, err := t.Write(data)
	return err
}

func (t plainTransport) writeLarge(head, body []byte) error { return writeParts(t, head, body) }

func (t plainTransport) finish() {
	if conn, ok := t.Conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite() // the linger timeout closes it anyway
	}
}

func writeParts(w io.Writer, head, body []byte) error {
	for _, part := range [...][]byte{head, body, {0}} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
