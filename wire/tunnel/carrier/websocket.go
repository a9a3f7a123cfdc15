package carrier

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// webSocket is a stream whose writes are binary messages. The boundaries
// between incoming messages are ignored, and no message is held in memory whole.
type webSocket struct {
	net.Conn
	socket        *websocket.Conn
	local, remote net.Addr
}

func newWebSocket(socket *websocket.Conn) *webSocket {
	conn := websocket.NetConn(context.Background(), socket, websocket.MessageBinary)
	return &webSocket{Conn: conn, socket: socket, local: conn.LocalAddr(), remote: conn.RemoteAddr()}
}

// DialWebSocket upgrades a request for an http or https URL.
func (d Dialer) DialWebSocket(ctx context.Context, target string) (net.Conn, error) {
	client := d.client(ctx)
	defer client.CloseIdleConnections()
	socket, _, err := websocket.Dial(ctx, target, &websocket.DialOptions{HTTPClient: &client.Client}) //nolint:bodyclose // Dial closes it
	if err != nil {
		return nil, withoutURL(err)
	}
	w := newWebSocket(socket)
	w.local, w.remote = client.local, client.remote
	return w, nil
}

// AcceptWebSocket upgrades a request from any origin, which the caller must
// check. After an error the request has been answered.
func AcceptWebSocket(w http.ResponseWriter, r *http.Request) (net.Conn, error) {
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, err
	}
	return newWebSocket(socket), nil
}

// Read treats a closed WebSocket as the end of the stream, as on a socket.
func (w *webSocket) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.EOF
	}
	return n, err
}

// Close skips the closing handshake, which would wait for a silent peer.
func (w *webSocket) Close() error {
	err := w.socket.CloseNow()
	_ = w.Conn.Close() // stops its timers, and fails because the socket is closed
	return err
}

func (w *webSocket) LocalAddr() net.Addr  { return w.local }
func (w *webSocket) RemoteAddr() net.Addr { return w.remote }
