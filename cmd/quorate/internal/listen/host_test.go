package listen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/quoratemq/quorate/cmd/quorate/internal/command"
	"github.com/quoratemq/quorate/jepsen/harness"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/wire/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestListenersShareThePoolsConnections(t *testing.T) {
	address := harness.Start(t, harness.Options{Nodes: 1}).Nodes[0].Address
	text := fmt.Sprintf("[pool]\nconnections = 2\n[factory.default]\nimqAddressList = 'mqtcp://%s'\n", address)
	for i := range 3 {
		text += fmt.Sprintf("[[listener]]\ndestination = 'listen.pooled'\nname = 'l%d'\nexec = 'cat'\n", i)
	}
	plan, err := readListenText(t, text)
	if err != nil {
		t.Fatal(err)
	}
	var sockets atomic.Int64
	factory := plan.factories["default"]
	factory.options = append(factory.options, client.WithConnectTimeout(wait.Timeout),
		client.WithDialer(func(ctx context.Context, network, hostPort string) (net.Conn, error) {
			sockets.Add(1)
			return new(net.Dialer).DialContext(ctx, network, hostPort)
		}))
	plan.factories["default"] = factory
	host, err := newHost(plan, hclog.NewNullLogger(), io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer host.container.Close()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Timeout)
	defer cancel()
	for _, l := range host.listeners {
		if err := l.Start(ctx); err != nil {
			t.Fatal(err)
		}
	}
	if sockets.Load() != 2 {
		t.Errorf("three listeners opened %d connections", sockets.Load())
	}
}

func TestHurriedShutdownBlamesNoHandlerIfNoneRan(t *testing.T) {
	plan, err := readListenText(t, fmt.Sprintf("[factory.default]\nimqAddressList = %q\n[[listener]]\ndestination = 'q'\nexec = 'true'",
		harness.Loopback(harness.ReservePorts(t))))
	if err != nil {
		t.Fatal(err)
	}
	hurried, hurry := context.WithCancel(t.Context())
	hurry()
	host, err := newHost(plan, hclog.NewNullLogger(), io.Discard, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	if err := host.shutDown(hurried); err != nil && !errors.Is(err, command.ErrInterrupted) {
		t.Errorf("with no handler running: %v", err)
	}
}
