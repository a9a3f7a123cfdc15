package stomp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quoratemq/quorate/wire/stomp/frame"
)

// peer is a STOMP client that fails its test on anything unexpected.
type peer struct {
	t     *testing.T
	conn  net.Conn
	in    *frame.Reader
	early []*frame.Frame // messages that came while it waited for something else
}

func newPeer(t *testing.T, conn net.Conn) *peer {
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	return &peer{t: t, conn: conn, in: frame.NewReader(conn, frameLimits)}
}

func (f *frontEnd) dial() *peer {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.address)
	check(f.t, err)
	return newPeer(f.t, conn)
}

// connect logs in with 1.2, unless the headers say otherwise.
func (f *frontEnd) connect(headers ...string) *peer {
	f.t.Helper()
	p := f.dial()
	p.logIn(headers...)
	return p
}

func (p *peer) logIn(headers ...string) {
	p.t.Helper()
	p.post(frame.Connect, append(headers, "accept-version", "1.2")...)
	connected := p.expect(frame.Connected)
	p.in.Version, _ = frame.Negotiate(connected.Get("version"))
}

func (p *peer) raw(text string) {
	p.t.Helper()
	_, err := io.WriteString(p.conn, text)
	check(p.t, err)
}

func (p *peer) write(f *frame.Frame) { p.t.Helper(); p.raw(string(f.Append(nil, p.in.Version))) }

// post sends a frame and waits for nothing.
func (p *peer) post(command frame.Command, headers ...string) {
	p.t.Helper()
	p.write(frame.New(command, headers...))
}

// do sends a frame and waits for its receipt.
func (p *peer) do(command frame.Command, headers ...string) {
	p.t.Helper()
	p.confirm(frame.New(command, headers...))
}

func (p *peer) confirm(f *frame.Frame) {
	p.t.Helper()
	receipt := uniqueName()
	f.Add("receipt", receipt)
	p.write(f)
	p.has(p.expect(frame.Receipt), "receipt-id", receipt)
}

func sendFrame(destination, body string, headers ...string) *frame.Frame {
	f := frame.New(frame.Send, append(headers, "destination", destination)...)
	f.Body = []byte(body)
	return f
}

func (p *peer) send(destination, body string, headers ...string) {
	p.t.Helper()
	p.confirm(sendFrame(destination, body, headers...))
}

func (p *peer) sendAll(destination string, bodies ...string) {
	p.t.Helper()
	for _, body := range bodies {
		p.send(destination, body)
	}
}

// subscribe returns the peer, whose subscription has the destination as its ID.
func (p *peer) subscribe(destination string, headers ...string) *peer {
	p.t.Helper()
	p.do(frame.Subscribe, append(headers, "destination", destination, "id", destination)...)
	return p
}

// settle acknowledges or rejects a message in the way of the peer's version.
func (p *peer) settle(command frame.Command, m *frame.Frame, headers ...string) {
	p.t.Helper()
	switch p.in.Version {
	case frame.V12:
		headers = append(headers, "id", m.Get("ack"))
	case frame.V11:
		headers = append(headers, "message-id", m.Get("message-id"), "subscription", m.Get("subscription"))
	default:
		headers = append(headers, "message-id", m.Get("message-id"))
	}
	p.do(command, headers...)
}

func (p *peer) read() (*frame.Frame, error) {
	f := new(frame.Frame)
	err := p.in.Read(f)
	f.Body = bytes.Clone(f.Body)
	return f, err
}

func (p *peer) expect(command frame.Command) *frame.Frame {
	p.t.Helper()
	if command == frame.Message && len(p.early) > 0 {
		f := p.early[0]
		p.early = p.early[1:]
		return f
	}
	for {
		f, err := p.read()
		switch {
		case err != nil:
			p.t.Fatalf("waiting for %s: %v", command, err)
		case f.Command == command:
			return f
		case f.Command != frame.Message:
			p.t.Fatalf("waiting for %s: got %.200q", command, f)
		}
		p.early = append(p.early, f)
	}
}

// receive expects the next message to have this body and these headers.
func (p *peer) receive(body string, headers ...string) *frame.Frame {
	p.t.Helper()
	m := p.expect(frame.Message)
	if string(m.Body) != body {
		p.t.Fatalf("got %.200q, want the body %.200q", m, body)
	}
	p.has(m, headers...)
	return m
}

func (p *peer) has(f *frame.Frame, headers ...string) {
	p.t.Helper()
	for _, h := range frame.New("", headers...).Headers {
		if got := f.Get(h.Name); got != h.Value {
			p.t.Fatalf("%s has %s %q, want %q", f.Command, h.Name, got, h.Value)
		}
	}
}

// refused expects an ERROR that gives the reason, and then the end of the stream.
func (p *peer) refused(reason string) *frame.Frame {
	p.t.Helper()
	f := p.expect(frame.Error)
	if !strings.Contains(f.Get("message"), reason) {
		p.t.Fatalf("refused for %q, want %q", f.Get("message"), reason)
	}
	p.closed()
	return f
}

func (p *peer) closed() {
	p.t.Helper()
	if f, err := p.read(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("waiting for the end: got %.200q, %v", f, err)
	}
	p.conn.Close()
}

// holds checks all that is left in a queue, and consumes it.
func (f *frontEnd) holds(queue string, bodies ...string) {
	f.t.Helper()
	p := f.connect()
	p.send(queue, "the end", "priority", "0")
	p.subscribe(queue)
	for _, body := range append(bodies, "the end") {
		p.receive(body)
	}
	p.do(frame.Disconnect)
	p.closed()
}
