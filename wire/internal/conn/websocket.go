package conn

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/quoratemq/quorate/wire/auth"
)

// ServeWebSocket is Serve for a request that asks for a WebSocket with one of the subprotocols.
func (s *Server[H]) ServeWebSocket(w http.ResponseWriter, r *http.Request, subprotocols ...string) {
	s.serveWebSocket(w, r, false, subprotocols)
}

// ServeBinaryWebSocket is ServeWebSocket for a protocol whose messages are always binary, and may hold any number of frames.
func (s *Server[H]) ServeBinaryWebSocket(w http.ResponseWriter, r *http.Request, subprotocols ...string) {
	s.serveWebSocket(w, r, true, subprotocols)
}

func (s *Server[H]) serveWebSocket(w http.ResponseWriter, r *http.Request, binary bool, subprotocols []string) {
	peer, upgrade := auth.PeerOfRequest(r), &hijacker{ResponseWriter: w}
	ws, err := websocket.Accept(upgrade, r, &websocket.AcceptOptions{
		Subprotocols: subprotocols,
		// Any web page may connect. It has no credentials but those that it logs in with,
		// and auth.Guard refuses the user guest to a page of another origin.
		InsecureSkipVerify: true,
	})
	if err != nil {
		return // Accept has answered the request
	}
	defer func() { _ = ws.CloseNow() }()
	ws.SetReadLimit(-1) // messages are read as a stream, and the protocol limits the frames in it
	c := newConn(&s.options, upgrade.socket, peer)
	c.transport, c.oneByOne = &webSocket{conn: ws, binary: binary}, !binary
	s.serve(c)
}

// hijacker puts a socket between the WebSocket library and the connection that it takes over.
type hijacker struct {
	http.ResponseWriter
	socket *socket
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	h.socket = newSocket(conn)
	buffers.Writer.Reset(h.socket) // the library redirects the reader itself, and keeps what is buffered
	return h.socket, buffers, nil
}

// webSocket reads frames however they are split among messages. Each write is one message.
// The socket beneath it has the time limits, so its calls need no context.
type webSocket struct {
	conn    *websocket.Conn
	binary  bool
	message io.Reader // the one being read
}

func (t *webSocket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if t.message == nil {
			if _, t.message, err = t.conn.Reader(context.Background()); err != nil {
				break
			}
		}
		// Only a bare io.EOF ends a message. That of a broken socket is wrapped.
		if n, err = t.message.Read(p); err == io.EOF { //nolint:errorlint // see above
			t.message, err = nil, nil
		}
	}
	if websocket.CloseStatus(err) >= 0 || errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return n, err
}

// messageType is text where possible, because older clients accept nothing else.
func (t *webSocket) messageType(data []byte) websocket.MessageType {
	if !t.binary && utf8.Valid(data) {
		return websocket.MessageText
	}
	return websocket.MessageBinary
}

func (t *webSocket) Write(data []byte) (int, error) {
	if err := t.conn.Write(context.Background(), t.messageType(data), data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (t *webSocket) WriteFrame(head, body, tail []byte) error {
	w, err := t.conn.Writer(context.Background(), t.messageType(body))
	if err != nil {
		return err
	}
	if err := writeAll(w, head, body, tail); err != nil {
		return err
	}
	return w.Close()
}

func (t *webSocket) CloseWrite() error { return t.conn.Close(websocket.StatusNormalClosure, "") }
