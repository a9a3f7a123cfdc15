package port

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/cluster/admission"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo answers with its name and then everything that the client sent.
func echo(name string, prefixes ...string) Protocol {
	return Protocol{Prefixes: prefixes, Serve: func(conn net.Conn) {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(name+":"), conn))
	}}
}

var protocols = []Protocol{echo("mapper", "101\n"), echo("packets", "\x1b\xff\xe3\xc2"), echo("http", "GET ", "POST ", "PUT ")}

type fixture struct {
	*Server
	t  *testing.T
	mu sync.Mutex
	sb strings.Builder
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sb.Write(line)
}

func (f *fixture) log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sb.String()
}

func start(t *testing.T, config Config) *fixture {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t}
	if config.Protocols == nil {
		config.Protocols = protocols
	}
	config.Logger = hclog.New(&hclog.LoggerOptions{Output: f})
	f.Server = Serve(listener, config)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) dial(greeting string) *net.TCPConn {
	f.t.Helper()
	conn, err := net.DialTCP("tcp", nil, f.listener.Addr().(*net.TCPAddr))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = conn.Write([]byte(greeting)) // a refused connection may already be closed
	return conn
}

// drain returns what arrives until the server closes or resets the connection.
func (f *fixture) drain(conn net.Conn) string {
	f.t.Helper()
	got, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		f.t.Fatal("the server did not close the connection")
	}
	return string(got)
}

func (f *fixture) expect(conn net.Conn, want string) {
	f.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		f.t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func TestEachProtocolGetsItsWholeStream(t *testing.T) {
	f := start(t, Config{})
	for name, sent := range map[string]string{
		"mapper":  "101\n",
		"packets": "\x1b\xff\xe3\xc2" + strings.Repeat("x", 100),
		"http":    "PUT /readyz HTTP/1.1\r\n\r\n",
	} {
		conn := f.dial(sent)
		_ = conn.CloseWrite()
		if got := f.drain(conn); got != name+":"+sent {
			t.Errorf("sent %q, got %q", sent, got)
		}
	}
	if f.log() != "" {
		t.Errorf("logged %q", f.log())
	}
}

func TestBadGreetingClosesOnlyThatConnection(t *testing.T) {
	for sent, want := range map[string]string{
		"hello\n":      "unknown protocol, first bytes 68656c6c6f0a",
		"102\n":        "unknown protocol",
		"\x1b\xff":     "truncated greeting 1bff",
		"\x16\x03\x01": "TLS",
	} {
		f := start(t, Config{})
		good := f.dial("GET ")
		f.expect(good, "http:GET ")

		bad := f.dial(sent)
		_ = bad.CloseWrite()
		if got := f.drain(bad); got != "" {
			t.Errorf("%q was answered with %q", sent, got)
		}
		if log := f.log(); strings.Count(log, "\n") != 1 || !strings.Contains(log, want) {
			t.Errorf("%q logged %q, want one line with %q", sent, log, want)
		}
		_, _ = good.Write([]byte("more"))
		f.expect(good, "more")
	}
}

func TestRefusalsAreLoggedOnceInAWhileAndCounted(t *testing.T) {
	f := start(t, Config{})
	refuseAfter := func(sinceLastLine time.Duration) {
		f.greetingLog.mu.Lock()
		f.greetingLog.last = time.Now().Add(-sinceLastLine)
		f.greetingLog.mu.Unlock()
		f.drain(f.dial("hello\n"))
	}
	f.drain(f.dial("hello\n"))
	for range 3 {
		refuseAfter(-time.Hour) // however slow this machine is
	}
	refuseAfter(logInterval)
	if log := f.log(); strings.Count(log, "[WARN]") != 2 || !strings.HasSuffix(log, "others_since_last_line=3\n") {
		t.Errorf("logged %q", log)
	}
}

func TestPortCheckIsNotLogged(t *testing.T) {
	f := start(t, Config{})
	conn := f.dial("")
	_ = conn.CloseWrite()
	f.drain(conn)
	if f.log() != "" {
		t.Errorf("logged %q", f.log())
	}
}

func TestGreetingTimeoutEndsWithTheGreeting(t *testing.T) {
	f := start(t, Config{GreetingTimeout: time.Second})
	identified := f.dial("101\n")
	f.expect(identified, "mapper:101\n")

	f.drain(f.dial("10"))
	if !strings.Contains(f.log(), "fell silent") {
		t.Errorf("logged %q", f.log())
	}
	_, _ = identified.Write([]byte("later"))
	f.expect(identified, "later")
}

func TestConnectionsAreBounded(t *testing.T) {
	f := start(t, Config{Table: admission.NewTable(admission.Limits{Total: 1})})
	older := f.dial("GET ")
	f.expect(older, "http:GET ")
	for range 2 {
		newer := f.dial("GET ")
		f.expect(newer, "http:GET ")
		f.drain(older)
		older = newer
	}
	if strings.Count(f.log(), "at the limit") != 1 {
		t.Errorf("logged %q, want the limit named once", f.log())
	}
}

func TestStopAcceptingSparesConnectionsAndCloseEndsThem(t *testing.T) {
	f := start(t, Config{})
	silent, served := f.dial(""), f.dial("GET ")
	f.expect(served, "http:GET ")

	f.StopAccepting()
	_, _ = served.Write([]byte("bye"))
	f.expect(served, "bye")

	f.Close()
	f.drain(silent)
	f.drain(served)
}

// FuzzIdentify checks that the verdict follows the bytes, however they are split.
func FuzzIdentify(f *testing.F) {
	for _, seed := range []string{"", "101\n", "P", "POST /", "\x1b\xff\xe3\xc2\x01", "\x16\x03"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		want := ""
		for _, protocol := range protocols {
			for _, prefix := range protocol.Prefixes {
				if bytes.HasPrefix(data, []byte(prefix)) {
					want = protocol.Prefixes[0]
				}
			}
		}
		for _, r := range []io.Reader{bytes.NewReader(data), iotest.OneByteReader(bytes.NewReader(data))} {
			protocol, first, err := identify(r, protocols)
			if (err == nil) != (want != "") {
				t.Fatalf("identify(%q): %v", data, err)
			}
			if err != nil {
				continue
			}
			rest, _ := io.ReadAll(r)
			if protocol.Prefixes[0] != want || string(first)+string(rest) != string(data) {
				t.Fatalf("identify(%q) = %q, read %q, left %q", data, protocol.Prefixes, first, rest)
			}
		}
	})
}
