package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness/allocation"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	secret      = "a secret of some length"
	otherSecret = "another one, as long"
)

type testPort struct {
	*Port
	admitted atomic.Int32
}

func (p *testPort) target() Target { return Target{Address: p.Addr().String(), Node: p.node} }

// listen returns a port that answers calls with the route and the request.
func listen(t *testing.T, c Config, cluster string) *testPort {
	t.Helper()
	if c.Listen == "" {
		c.Listen = "127.0.0.1:0"
	}
	port, err := Listen(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = port.Close() })
	if cluster != "" {
		port.SetCluster(cluster)
	}
	p := &testPort{Port: port}
	p.Serve(func(_ context.Context, r Route) (func(net.Conn), error) {
		if r.Group == 404 {
			return nil, errors.New("no such group")
		}
		p.admitted.Add(1)
		return func(conn net.Conn) {
			ServeCalls(conn, func(request []byte) ([]byte, error) { return fmt.Appendf(nil, "%v %s", r, request), nil })
		}, nil
	})
	return p
}

func TestRoutesReachTheirHandler(t *testing.T) {
	for _, secret := range []string{"", secret} {
		a, b := listen(t, Config{Node: "a", Secret: secret}, "c"), listen(t, Config{Node: "b", Secret: secret}, "c")
		conn, err := a.Dial(t.Context(), b.target(), Route{Raft, 7, 9})
		if err != nil {
			t.Fatal(err)
		}
		if _, bare := conn.(*net.TCPConn); bare != (secret == "") {
			t.Errorf("secret %q gives a %T", secret, conn)
		}
		if err := writeFrame(conn, []byte("hi")); err != nil {
			t.Fatal(err)
		}
		if got, err := readFrame(conn, 100); string(got) != "{3 7 9} hi" {
			t.Errorf("got %q, %v", got, err)
		}
		b.Close()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("read after the peer closed: %v", err)
		}
		conn.Close()
		if _, err := a.Dial(t.Context(), b.target(), Route{Raft, 7, 9}); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dial of a closed port: %v", err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		secrets, clusters [2]string
		node              string
		route             Route
		want              Refusal
	}{
		"other cluster":          {clusters: [2]string{"x", "y"}, route: Route{Gossip, 0, 9}, want: WrongCluster},
		"other cluster, forming": {clusters: [2]string{"x", "y"}, route: Route{Bootstrap, 0, 9}, want: WrongCluster},
		"dialler is fresh":       {clusters: [2]string{"", "x"}, route: Route{Raft, 1, 9}, want: WrongCluster},
		"listener is fresh":      {clusters: [2]string{"x", ""}, route: Route{Raft, 1, 9}, want: Unavailable},
		"other node":             {clusters: [2]string{"x", "x"}, node: "z", route: Route{Raft, 1, 9}, want: WrongNode},
		"no such group":          {clusters: [2]string{"x", "x"}, route: Route{PartitionSession, 404, 9}, want: Unavailable},
		"other secret":           {secrets: [2]string{secret, otherSecret}, route: Route{Bootstrap, 0, 9}, want: WrongSecret},
		"dialler has no secret":  {secrets: [2]string{"", secret}, route: Route{Bootstrap, 0, 9}, want: WrongSecret},
		"listener has no secret": {secrets: [2]string{secret, ""}, route: Route{Bootstrap, 0, 9}, want: WrongSecret},
	} {
		t.Run(name, func(t *testing.T) {
			a := listen(t, Config{Node: "a", Secret: c.secrets[0]}, c.clusters[0])
			b := listen(t, Config{Node: "b", Secret: c.secrets[1]}, c.clusters[1])
			_, err := a.Dial(t.Context(), Target{b.Addr().String(), c.node}, c.route)
			if refused, ok := errors.AsType[*RefusedError](err); !ok || refused.Refusal != c.want || b.admitted.Load() != 0 {
				t.Fatalf("got %v with %d admitted, want refusal %d", err, b.admitted.Load(), c.want)
			}
		})
	}
}

// A dialler with the wrong secret normally gives up first, which would hide a
// listener that checks nothing.
func TestListenerChecksTheSecretToo(t *testing.T) {
	b := listen(t, Config{Node: "b", Secret: secret}, "")
	for _, certificate := range []bool{true, false} {
		a := listen(t, Config{Node: "a", Secret: otherSecret}, "")
		a.keys.tls.VerifyConnection = nil
		if !certificate {
			a.keys.tls.Certificates = []tls.Certificate{}
		}
		if _, err := a.Dial(t.Context(), b.target(), Route{Bootstrap, 0, 9}); err == nil || b.admitted.Load() != 0 {
			t.Fatalf("admitted without the secret (certificate %v)", certificate)
		}
	}
}

func TestSecretHidesTraffic(t *testing.T) {
	for _, secret := range []string{"", secret} {
		a, b := listen(t, Config{Node: "a", Secret: secret}, "cluster-id"), listen(t, Config{Node: "b", Secret: secret}, "cluster-id")
		relay, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		var seen bytes.Buffer
		var wg sync.WaitGroup
		wg.Go(func() {
			in, _ := relay.Accept()
			out, _ := net.Dial("tcp", b.Addr().String())
			wg.Go(func() { _, _ = io.Copy(in, out) })
			_, _ = io.Copy(out, io.TeeReader(in, &seen))
			in.Close()
			out.Close()
		})
		if _, err := a.Call(t.Context(), Target{Address: relay.Addr().String()}, Bootstrap, []byte("payload")); err != nil {
			t.Fatal(err)
		}
		wg.Wait()
		relay.Close()
		for _, text := range []string{"payload", "cluster-id"} {
			if strings.Contains(seen.String(), text) != (secret == "") {
				t.Errorf("secret %q, text %q, traffic %q", secret, text, seen.String())
			}
		}
	}
}

func TestGarbageClosesOnlyItsConnection(t *testing.T) {
	a, b := listen(t, Config{Node: "a"}, "c"), listen(t, Config{Node: "b"}, "c")
	for _, garbage := range []string{
		"GET / HTTP/1.1\r\n\r\n",
		"QRTC\x09\x09\x00",
		"QRTC\x01\x01\x00\xff\xff\xff\xff",
		"QRTC\x01\x01\x00\x00\x00\x00\x02\x7f\x7f",
	} {
		conn, err := net.Dial("tcp", b.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(handshakeTimeout - time.Second))
		_, _ = io.WriteString(conn, garbage)
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || b.admitted.Load() != 0 {
			t.Errorf("%q was not refused", garbage)
		}
		conn.Close()
	}
	if _, err := a.Call(t.Context(), b.target(), Calls, nil); err != nil {
		t.Fatal(err)
	}
}

func TestVersionRanges(t *testing.T) {
	const latest = format.Latest
	for _, c := range []struct {
		oldest, newest, cluster format.Version
		refusal                 string
	}{
		{latest, latest, latest, ""},
		{latest, latest + 3, latest, ""},
		{format.V1, format.V1, latest, "stop all nodes"},
		{latest + 1, latest + 3, latest, "this node is too old"},
		{latest, latest, latest + 1, "that node is too old"},
	} {
		err := readPreamble(bytes.NewReader(append([]byte(magic), byte(c.oldest), byte(c.newest), 0)), c.cluster, false)
		refused, _ := errors.AsType[*RefusedError](err)
		if c.refusal == "" && err != nil || c.refusal != "" && (refused == nil || refused.Refusal != WrongVersion || !strings.Contains(refused.Reason, c.refusal)) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestCallsShareAConnectionAndSurviveARestart(t *testing.T) {
	a, b := listen(t, Config{Node: "a"}, "c"), listen(t, Config{Node: "b"}, "c")
	for range 2 {
		for range 5 {
			if got, err := a.Call(t.Context(), b.target(), Calls, []byte("x")); string(got) != "{5 0 0} x" {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if n := b.admitted.Load(); n != 1 {
			t.Fatalf("five calls made %d connections", n)
		}
		b.Close()
		b = listen(t, Config{Node: "b", Listen: b.Addr().String()}, "c")
	}
}

func TestDialOfASilentPeerEndsWithItsContext(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = listen(t, Config{Node: "a"}, "c").Dial(ctx, Target{Address: silent.Addr().String()}, Route{Raft, 1, 9})
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatal(err)
	}
}

func TestPortInUse(t *testing.T) {
	address := listen(t, Config{Node: "a"}, "").Addr().String()
	if _, err := Listen(Config{Listen: address}); err == nil || err.Error() != "cluster port "+address+": address already in use" {
		t.Fatal(err)
	}
}

func FuzzHandshake(f *testing.F) {
	seed := bytes.NewBuffer(preamble(format.V2, false))
	_ = Send(seed, hello{"c", "a", "b", Route{Raft, 3, 9}})
	_ = Send(seed, &RefusedError{WrongNode, "no"})
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.Bound(t, allocation.Usual)
		r := bytes.NewReader(data)
		_ = readPreamble(r, format.V2, false)
		h, err := Receive[hello](r)
		_, _ = Receive[*RefusedError](r)
		if err != nil {
			return
		}
		var again bytes.Buffer
		_ = Send(&again, h)
		if got, err := Receive[hello](&again); err != nil || got != h {
			t.Fatalf("%+v became %+v, %v", h, got, err)
		}
	})
}
