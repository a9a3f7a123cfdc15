package client_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/meta"
	"github.com/quoratemq/quorate/fsm/state"
	"github.com/quoratemq/quorate/jepsen/harness/wait"
	"github.com/quoratemq/quorate/partition"
	"github.com/quoratemq/quorate/wire/client"
)

// sockets are those of one client, which a test can make deaf or cut.
type sockets struct {
	deaf atomic.Bool // what the broker writes is lost

	mu   sync.Mutex
	open []net.Conn
}

type deafSocket struct {
	net.Conn
	deaf *atomic.Bool
}

func (s deafSocket) Read(p []byte) (int, error) {
	for {
		if n, err := s.Conn.Read(p); err != nil || !s.deaf.Load() {
			return n, err
		}
	}
}

func (s *sockets) dial(t *testing.T, options ...client.Option) *client.Conn {
	return s.dialAt(t, solo.address, options...)
}

func (s *sockets) dialAt(t *testing.T, address string, options ...client.Option) *client.Conn {
	return dial(t, address, append(options, client.WithPingTimeout(0),
		client.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			s.open = append(s.open, conn)
			return deafSocket{conn, &s.deaf}, nil
		}))...)
}

// cut closes the sockets without a goodbye. The next ones can hear.
func (s *sockets) cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.open {
		conn.Close()
	}
	s.deaf.Store(false)
}

func destinationOf(d client.Destination) message.Destination {
	if d.IsTopic() {
		return message.Destination{Kind: message.Topic, Name: d.Name()}
	}
	return message.Destination{Kind: message.Queue, Name: d.Name()}
}

// configure gives a destination of the shared node settings, as pairs of key and text.
func configure(t *testing.T, d client.Destination, pairs ...string) client.Destination {
	change := meta.Configure{Destination: destinationOf(d)}
	for i := 0; i < len(pairs); i += 2 {
		check(change.Set.Set(pairs[i], pairs[i+1]))
	}
	check(solo.Editor.Configure(testContext(t), change))
	return d
}

// statsOf describes a queue, or the only subscription to a topic.
func statsOf(t *testing.T, d client.Destination) (stats state.QueueStats) {
	wait.For(t, "the stats of "+d.Name(), func() bool {
		rows, err := solo.Inspector.DestinationStats(testContext(t), partition.StatsQuery{Address: state.Address{Destination: destinationOf(d)}})
		if err != nil || len(rows) == 0 {
			return false
		}
		stats = rows[0].QueueStats
		return rows[0].Counted
	})
	return stats
}
