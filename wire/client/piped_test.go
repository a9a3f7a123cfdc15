package client_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quoratemq/quorate/wire/client"
	"github.com/quoratemq/quorate/wire/openmq/packet"
)

// piped runs a test on a fake clock, with a mock that is reached through memory.
func piped(test func(*testing.T, *mock)) func(*testing.T) {
	return func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			// Pings keep the fake clock going, so a test that hangs would spin.
			defer time.AfterFunc(24*time.Hour, func() { panic(t.Name() + " hangs") }).Stop()
			m := &mock{t: t, peers: make(chan *peer, 1000)}
			m.services.Store(&[]packet.Service{packet.QuorateService(1)})
			m.heal()
			var running sync.WaitGroup
			ctx, cancel := context.WithCancel(context.Background())
			t.Cleanup(func() {
				cancel()
				running.Wait()
			})
			m.pipe = func(dialing context.Context, _, hostPort string) (net.Conn, error) {
				near, far := net.Pipe()
				context.AfterFunc(ctx, func() { far.Close() })
				switch host, _, _ := strings.Cut(hostPort, ":"); host {
				case "refusing":
					return nil, errors.New("refused")
				case "unreachable":
					<-dialing.Done()
					return nil, dialing.Err()
				case "silent":
				default:
					running.Go(func() { m.serve(far) })
				}
				return near, nil
			}
			test(t, m)
		})
	}
}

// with reads properties that are parted by spaces.
func with(properties string) client.Option {
	return client.WithProperties(must(client.ReadProperties(strings.NewReader(strings.ReplaceAll(properties, " ", "\n")))))
}

// timed returns how long f takes, which on the fake clock is exact.
func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// unread returns the packets of a type that have come and not been looked at, and drops the others.
func (p *peer) unread(t packet.Type) (packets []received) {
	for synctest.Wait(); len(p.received) > 0; {
		if r := <-p.received; r.Type == t {
			packets = append(packets, r)
		}
	}
	return packets
}

func (m *mock) ignore(t packet.Type) { m.on(t, func(*packet.Packet) *packet.Packet { return nil }) }
