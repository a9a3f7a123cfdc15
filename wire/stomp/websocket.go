package stomp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/quoratemq/quorate/wire/auth"
)

// WebSocketPatterns are the routes of net/http for a Server's ServeHTTP: ours and OpenMQ's.
var WebSocketPatterns = []string{"GET /stomp", "GET /wsjms/mqstomp"}

// ServeHTTP upgrades a request to a WebSocket, and serves its client until it leaves.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	peer, upgrade := auth.PeerOfRequest(r), &upgrade{ResponseWriter: w, server: s}
	conn, err := websocket.Accept(upgrade, r, &websocket.AcceptOptions{
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "mqstomp"},
		// Any page may connect. It has no credentials but those in its CONNECT,
		// and the Guard refuses guest to a page of another origin.
		InsecureSkipVerify: true,
	})
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1) // messages are read as a stream, and the frames in it have limits
	s.serve(upgrade.socket, &webTransport{conn: conn}, peer)
}

// upgrade slips a socket between the WebSocket and the connection that it takes over.
type upgrade struct {
	http.ResponseWriter
	server *Server
	socket *socket
}

func (u *upgrade) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(u.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	early, _ := buffers.Peek(buffers.Reader.Buffered())
	u.socket = u.server.newSocket(conn, bytes.Clone(early))
	buffers.Reader.Reset(u.socket)
	buffers.Writer.Reset(u.socket)
	return u.socket, buffers, nil
}

// webTransport takes frames however they are split among messages, and sends one
// in each, as clients expect. Its calls are bounded by the socket, not by contexts.
type webTransport struct {
	conn    *websocket.Conn
	message io.Reader // being read
}

func (t *webTransport) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if t.message == nil {
			if _, t.message, err = t.conn.Reader(context.Background()); err != nil {
				break
			}
		}
		// Only the bare value ends a message; a broken socket's is wrapped.
		if n, err = t.message.Read(p); err == io.EOF { //nolint:errorlint // see above
			t.message, err = nil, nil
		}
	}
	if websocket.CloseStatus(err) >= 0 || errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return n, err
}

// messageType is text where it can be, since older clients take nothing else.
func messageType(data []byte) websocket.MessageType {
	if utf8.Valid(data) {
		return websocket.MessageText
	}
	return websocket.MessageBinary
}

func (t *webTransport) writeFrames(data []byte, ends []int) error {
	start := 0
	for _, end := range ends {
		if err := t.conn.Write(context.Background(), messageType(data[start:end]), data[start:end]); err != nil {
			return err
		}
		start = end
	}
	return nil
}

func (t *webTransport) writeLarge(head, body []byte) error {
	w, err := t.conn.Writer(context.Background(), messageType(body))
	if err != nil {
		return err
	}
	if err := writeParts(w, head, body); err != nil {
		return err
	}
	return w.Close()
}

func (t *webTransport) finish() { _ = t.conn.Close(websocket.StatusNormalClosure, "") }
