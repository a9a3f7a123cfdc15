package tunnel

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"

	"github.com/quoratemq/quorate/jepsen/harness/allocation"
	"github.com/quoratemq/quorate/wire/auth"
	"github.com/quoratemq/quorate/wire/tunnel/carrier"
)

// fixture is a server that echoes, called without sockets.
type fixture struct {
	*Server
	peers chan auth.Peer
	ended chan error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{peers: make(chan auth.Peer, 2*maxNew), ended: make(chan error, 2*maxNew)}
	f.Server = NewServer(func(conn net.Conn, peer auth.Peer) {
		f.peers <- peer
		_, err := io.CopyBuffer(conn, conn, make([]byte, 64))
		f.ended <- err
	})
	t.Cleanup(f.Close)
	return f
}

func onFakeClock(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

// caller makes the requests of one tunnel.
type caller struct {
	*fixture
	id     int32
	name   string
	change func(*http.Request)
}

func (c caller) request(method, query string, body []byte) (status int, frames []carrier.Frame) {
	r := httptest.NewRequest(method, "http://localhost/imq/tunnel", bytes.NewReader(body))
	r.URL.RawQuery, r.RemoteAddr = query, "127.0.0.1:5000"
	if c.change != nil {
		c.change(r)
	}
	w := httptest.NewRecorder()
	c.serveTunnel(w, r)
	for {
		f, err := carrier.ReadFrame(w.Body)
		if err != nil {
			return w.Code, frames
		}
		frames = append(frames, f)
	}
}

// connect returns a caller whose ID is 0 if it was refused.
func (f *fixture) connect(query string, change func(*http.Request)) caller {
	c := caller{fixture: f, change: change}
	if _, frames := c.request("POST", "Type=connect"+query, carrier.Frame{Kind: carrier.Connect}.Append(nil)); len(frames) == 1 {
		c.id, c.name = frames[0].Tunnel, string(frames[0].Body)
	}
	return c
}

func (c caller) push(f carrier.Frame) {
	f.Tunnel = c.id
	c.request("POST", "Type=push&"+c.name, f.Append(nil))
	synctest.Wait()
}

// expect polls, and checks the kinds of frame that come.
func (c caller) expect(t *testing.T, want ...carrier.Kind) []carrier.Frame {
	t.Helper()
	_, frames := c.request("GET", fmt.Sprintf("Type=pull&ConnId=%d&%s", c.id, c.name), nil)
	var got []carrier.Kind
	for _, f := range frames {
		got = append(got, f.Kind)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got frames of the kinds %v, want %v", got, want)
	}
	return frames
}

func (c caller) greet(t *testing.T) caller {
	t.Helper()
	c.expect(t, carrier.Accepted)
	c.expect(t, carrier.Option)
	c.push(carrier.Frame{Kind: carrier.Ack, Window: 64})
	return c
}

func TestLifeOfATunnel(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		c := f.connect("", nil).greet(t)
		c.push(carrier.Frame{Kind: carrier.Data, Body: []byte("hello")})
		c.expect(t, carrier.Ack, carrier.Data) // and suppose that this is lost
		if again := c.expect(t, carrier.Data); string(again[0].Body) != "hello" {
			t.Errorf("got %q", again[0].Body)
		}
		c.push(carrier.Frame{Kind: carrier.Ack, Sequence: 1, Window: 64})
		began := time.Now()
		for range 3 {
			c.expect(t, carrier.Ack)
		}
		if time.Since(began) != 3*longPoll {
			t.Errorf("three idle polls took %v", time.Since(began))
		}
		c.push(carrier.Frame{Kind: carrier.Close, Sequence: 1})
		if err := <-f.ended; err != nil {
			t.Error(err)
		}
		c.expect(t, carrier.Abort)
	})
}

func TestAbandonedTunnelEnds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		began := time.Now()
		c, slow := f.connect("", nil), f.connect("", nil).greet(t)
		slow.push(carrier.Frame{Kind: carrier.Option, Body: []byte{0, 0, 0, 1, 0, 0, 0, 60}})
		slow.expect(t, carrier.Ack)
		slow.expect(t, carrier.NoOp)
		for _, want := range []time.Duration{maxPause, maxPause + time.Minute} {
			if err := <-f.ended; !errors.Is(err, errAbandoned) || time.Since(began) != want {
				t.Errorf("ended after %v with %v, want %v", time.Since(began), err, want)
			}
		}
		c.expect(t, carrier.Abort)
	})
}

func TestNewTunnelsAreBounded(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		quiet := f.connect("", func(r *http.Request) { r.RemoteAddr = "127.1.2.3:5000" })
		for range maxNew + 10 {
			f.connect("", nil)
		}
		if synctest.Wait(); len(f.tunnels) != maxNew || f.tunnels[quiet.id] == nil {
			t.Fatalf("there are %d tunnels, and that of another address is %v", len(f.tunnels), f.tunnels[quiet.id])
		}
		f.connect("", nil).greet(t)
		f.Close()
		if len(f.tunnels) != 0 || f.connect("", nil).id != 0 {
			t.Errorf("a closed server has %d tunnels", len(f.tunnels))
		}
	})
}

func TestOnlyItsOpenerUsesATunnel(t *testing.T) {
	from := func(address string) func(*http.Request) { return func(r *http.Request) { r.RemoteAddr = address } }
	foreignPage := func(r *http.Request) { r.Header.Set("Origin", "https://page.example") }
	onFakeClock(t, func(t *testing.T, f *fixture) {
		for _, test := range []struct {
			query, name   string
			opener, other func(*http.Request)
		}{
			{name: "ServerName=guess"},
			{other: foreignPage},
			{other: func(r *http.Request) { r.Host = "rebound.example" }},
			{other: from("192.0.2.1:1")},
			{opener: func(r *http.Request) { r.TLS = new(tls.ConnectionState) }},
			{query: "&ServerName=known", opener: from("192.0.2.1:1"), other: from("192.0.2.2:1")},
		} {
			c := f.connect(test.query, test.opener).greet(t)
			other := c
			if other.change = test.other; test.name != "" {
				other.name = test.name
			}
			other.push(carrier.Frame{Kind: carrier.Data, Body: []byte("forged")})
			other.expect(t, carrier.Abort)
			c.push(carrier.Frame{Kind: carrier.Data, Body: []byte("own")})
			if echo := c.expect(t, carrier.Ack, carrier.Data)[1].Body; string(echo) != "own" {
				t.Errorf("got %q", echo)
			}
		}
	})
	onFakeClock(t, func(t *testing.T, f *fixture) {
		if f.connect("", nil); !(<-f.peers).Local {
			t.Error("a program on this machine is not local")
		}
		if f.connect("", foreignPage); (<-f.peers).Local {
			t.Error("a foreign page is local")
		}
	})
}

func TestWebSocketOfAForeignPageIsNotLocal(t *testing.T) {
	f := newFixture(t)
	web := httptest.NewServer(http.HandlerFunc(f.serveWebSocket))
	defer web.Close()
	for origin, local := range map[string]bool{web.URL: true, "https://page.example": false} {
		socket, _, err := websocket.Dial(t.Context(), web.URL, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}) //nolint:bodyclose // Dial closes it
		if err != nil {
			t.Fatal(err)
		}
		if peer := <-f.peers; peer.Local != local {
			t.Errorf("from %s: %+v", origin, peer)
		}
		_ = socket.CloseNow()
		if err := <-f.ended; err != nil {
			t.Errorf("a hang-up reads as %v", err)
		}
	}
}

func FuzzRequests(f *testing.F) {
	connect := carrier.Frame{Kind: carrier.Connect}.Append(nil)
	for _, query := range []string{"", "Type=connect", "Type=connect&a=%zz", "Type=push&ServerName=n", "Type=pull&ConnId=99999999999"} {
		f.Add(query, connect)
		f.Add(query, connect[:9])
	}
	f.Add("Type=push", carrier.Frame{Kind: carrier.Data, Body: make([]byte, carrier.MaxData+1)}.Append(nil))
	f.Fuzz(func(t *testing.T, query string, body []byte) {
		allocation.Bound(t, allocation.Usual)
		status, frames := caller{fixture: newFixture(t)}.request("POST", query, body)
		if status != http.StatusBadRequest && (status != http.StatusOK || len(frames) != 1 || !strings.Contains(query, "=")) {
			t.Fatalf("got status %d and %v", status, frames)
		}
	})
}

// A broker ends a client that does not log in by a deadline.
func TestDeadlineEndsASilentWebSocket(t *testing.T) {
	ended := make(chan error, 1)
	s := NewServer(func(conn net.Conn, _ auth.Peer) {
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		_, err := conn.Read(make([]byte, 1))
		ended <- err
	})
	defer s.Close()
	web := httptest.NewServer(http.HandlerFunc(s.serveWebSocket))
	defer web.Close()
	conn, err := carrier.Dialer{Dial: new(net.Dialer).DialContext}.DialWebSocket(t.Context(), web.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || <-ended == nil {
		t.Errorf("the client read %v", err)
	}
}
