package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
)

func TestAHandshakeThatIsSlowerThanItsCallersStillGivesAConnection(t *testing.T) {
	for _, secret := range []string{"", secret} {
		a := listen(t, Config{Node: "a", Secret: secret}, "c")
		b, err := Listen(Config{Node: "b", Listen: "127.0.0.1:0", Secret: secret})
		if err != nil {
			t.Fatal(err)
		}
		defer b.Close()
		impatient, giveUp := context.WithCancel(t.Context())
		left := make(chan struct{})
		var handshakes atomic.Int32
		b.SetCluster("c")
		b.Serve(func(context.Context, Route) (func(net.Conn), error) {
			handshakes.Add(1)
			giveUp()
			<-left
			return func(conn net.Conn) { _, _ = io.WriteString(conn, "hi") }, nil
		})
		to, route := Target{Address: b.Addr().String()}, Route{Raft, 1, 9}
		_, err = a.Dial(impatient, to, route)
		if close(left); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		conn, err := a.Dial(t.Context(), to, route)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != "hi" || handshakes.Load() != 1 {
			t.Errorf("secret %q: read %q after %d handshakes", secret, got, handshakes.Load())
		}
		conn.Close()
	}
}

func TestALateReplyCostsNoConnection(t *testing.T) {
	a := listen(t, Config{Node: "a"}, "c")
	b, err := Listen(Config{Node: "b", Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	impatient, giveUp := context.WithCancel(t.Context())
	left := make(chan struct{})
	var handshakes atomic.Int32
	b.SetCluster("c")
	b.Serve(func(context.Context, Route) (func(net.Conn), error) {
		handshakes.Add(1)
		return func(conn net.Conn) {
			ServeCalls(conn, func(request []byte) ([]byte, error) {
				giveUp()
				<-left
				return request, nil
			})
		}, nil
	})
	to := Target{Address: b.Addr().String()}
	_, err = a.Call(impatient, to, Calls, []byte("first"))
	if close(left); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	wait.For(t, "the connection to be idle again", func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		return len(a.idle[callee{to, Calls}]) > 0
	})
	if got, err := a.Call(t.Context(), to, Calls, []byte("second")); string(got) != "second" || handshakes.Load() != 1 {
		t.Errorf("got %q, %v after %d handshakes", got, err, handshakes.Load())
	}
}

func TestABusyPeerGetsFewTLSHandshakesAtOnce(t *testing.T) {
	a := listen(t, Config{Node: "a", Secret: secret}, "c")
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer busy.Close()
	var begun atomic.Int32
	var servers, diallers sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	for group := range uint32(3 * maxSecuring) {
		servers.Go(func() {
			conn, err := busy.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			_, _ = conn.Write(preamble(format.V2, true))
			if n, _ := io.Copy(io.Discard, conn); n > int64(preambleSize) {
				begun.Add(1)
			}
		})
		diallers.Go(func() { _, _ = a.Dial(ctx, Target{Address: busy.Addr().String()}, Route{Raft, group, 9}) })
	}
	diallers.Wait()
	a.Close()
	busy.Close()
	servers.Wait()
	if begun.Load() > maxSecuring || len(a.gates)+len(a.unclaimed) > 0 {
		t.Errorf("%d handshakes were begun, and the closed port keeps %v and %v", begun.Load(), a.gates, a.unclaimed)
	}
}
