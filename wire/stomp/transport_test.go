package stomp

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/wire/internal/conn"
	"github.com/quoratemq/quorate/wire/port"
	"github.com/quoratemq/quorate/wire/stomp/frame"
)

func (f *frontEnd) dialWeb(url string, options websocket.DialOptions) *websocket.Conn {
	f.t.Helper()
	conn, _, err := websocket.Dial(f.t.Context(), url, &options) //nolint:bodyclose // Dial closes it
	check(f.t, err)
	conn.SetReadLimit(-1)
	f.t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func (f *frontEnd) webPeer(url string, options websocket.DialOptions) *peer {
	f.t.Helper()
	return newPeer(f.t, websocket.NetConn(f.t.Context(), f.dialWeb(url, options), websocket.MessageText))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t)
	own := authority.Issue("node")
	certificates, err := port.LoadTLS(port.TLSSettings{Certificate: own.File, Key: own.KeyFile, Required: true})
	check(t, err)
	f := start(t, setup{tls: certificates})
	conn, err := tls.Dial("tcp", f.address, authority.ClientConfig())
	check(t, err)
	https := &http.Client{Transport: &http.Transport{TLSClientConfig: authority.ClientConfig()}}
	for _, p := range []*peer{newPeer(t, conn), f.webPeer("wss://"+f.address+"/wsjms/mqstomp", websocket.DialOptions{HTTPClient: https})} {
		queue := newQueue()
		p.logIn()
		p.subscribe(queue).send(queue, "secret")
		p.receive("secret")
		p.do(frame.Disconnect)
		p.closed()
	}
	plain := f.dial()
	plain.post(frame.Connect)
	plain.closed()
}

// A client may split and join frames as it likes, and gets each in a message of its own.
func TestWebSocketMessages(t *testing.T) {
	f, queue, ctx := startPlain(t), newQueue(), t.Context()
	ws := f.dialWeb("ws://"+f.address+"/stomp", websocket.DialOptions{Subprotocols: []string{"v10.stomp", "v12.stomp"}})
	if ws.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", ws.Subprotocol())
	}
	bodies := []string{"é", "\xff", pad(conn.LargeBody), "after a large one", pad(conn.LargeBody) + "\xff"}
	f.connect().sendAll(queue, bodies...)
	check(t, ws.Write(ctx, websocket.MessageText, []byte("CON")))
	check(t, ws.Write(ctx, websocket.MessageText, nil))
	check(t, ws.Write(ctx, websocket.MessageBinary, []byte("NECT\n\n\x00SUBSCRIBE\ndestination:"+queue+"\n\n\x00")))
	_, _, err := ws.Read(ctx)
	check(t, err)
	for _, body := range bodies {
		kind, data, err := ws.Read(ctx)
		check(t, err)
		ending, binary := "\n\n"+body+"\x00", body[len(body)-1] == 0xFF
		if text := string(data); text[:8] != "MESSAGE\n" || text[max(0, len(text)-len(ending)):] != ending || binary != (kind == websocket.MessageBinary) {
			t.Fatalf("got %v %.300q, want %.20q", kind, data, body)
		}
	}
}

func TestForeignPageCannotBeGuest(t *testing.T) {
	f := startPlain(t)
	from := func(origin string) *peer {
		return f.webPeer("ws://"+f.address+"/stomp", websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
	}
	from("http://" + f.address).logIn()
	for _, login := range [][]string{nil, {"login", "guest", "passcode", "guest"}} {
		p := from("http://elsewhere.example")
		p.post(frame.Connect, login...)
		p.refused("another site's page")
	}
}

func TestWebSocketHasTheSameTimeLimits(t *testing.T) {
	t.Parallel()
	f := start(t, setup{Config: Config{options: conn.Options{LoginTimeout: 50 * time.Millisecond}}})
	f.webPeer("ws://"+f.address+"/stomp", websocket.DialOptions{}).closed()
	f.awaitLog("no login within")

	f = start(t, setup{Config: Config{minHeartBeat: time.Millisecond}})
	p := f.webPeer("ws://"+f.address+"/stomp", websocket.DialOptions{})
	p.post(frame.Connect, "accept-version", "1.2", "heart-beat", "10,0")
	f.awaitLog("no heart-beat")
}

// A script may write its frames and close without waiting.
func TestSendsBeforeTheEndOfInputAreStored(t *testing.T) {
	f, queue := startPlain(t), newQueue()
	p := f.dial()
	p.raw("CONNECT\n\n\x00SEND\ndestination:" + queue + "\n\nhello\x00")
	check(t, p.conn.(*net.TCPConn).CloseWrite())
	p.expect(frame.Connected)
	p.closed()
	f.connect().subscribe(queue).receive("hello")
}

func TestOnlyAWebSocketThatHasNotLoggedInMakesWay(t *testing.T) {
	f := start(t, setup{table: admission.NewTable(admission.Limits{Pending: 2}), Config: Config{options: conn.Options{LoginTimeout: time.Hour}}})
	member, queue := f.webPeer("ws://"+f.address+"/stomp", websocket.DialOptions{}), newQueue()
	member.logIn()
	stranger := f.webPeer("ws://"+f.address+"/stomp", websocket.DialOptions{})
	for range 3 {
		f.dial()
	}
	stranger.closed()
	member.subscribe(queue).send(queue, "still here")
	member.receive("still here")
}
