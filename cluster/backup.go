package cluster

import (
	"context"
	"errors"
	"net"

	"github.com/quoratemq/quorate/cluster/backup"
	"github.com/quoratemq/quorate/cluster/transport"
	"github.com/quoratemq/quorate/fsm/meta"
)

// Capture cuts the whole cluster at one instant, for a backup. The caller closes the result.
func (n *Node) Capture(ctx context.Context) (*backup.Cut, error) {
	m := n.joined()
	if m == nil {
		return nil, errors.New("this node has no cluster yet")
	}
	return backup.Capture(ctx, leaders{m})
}

// leaders is the cluster as a backup sees it.
type leaders struct{ *member }

func (l leaders) Partitions(ctx context.Context) (int, error) {
	all, err := l.node.CurrentPartitions(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the metadata group has no leader")
	}
	return len(all), err
}

func (l leaders) DialLeader(ctx context.Context, group uint32) (net.Conn, error) {
	var node string
	if group == metadataGroup {
		node = l.likelyLeader("")
	} else if link := l.node.Session(group); link != nil {
		node = link.Leader()
	}
	if node == "" {
		return nil, errors.New("it has no leader")
	}
	return l.dial(ctx, node, transport.Route{Service: transport.Backup, Group: group})
}

// serveBackup answers a node that takes a backup, on behalf of a replica.
func (m *member) serveBackup(r *replica) func(net.Conn) {
	source := backup.Source{Group: r.group, Partition: r.partition, Metadata: func() (encoded []byte, err error) {
		err = m.machine.read(func(s *meta.State) { encoded = s.Snapshot() })
		return encoded, err
	}}
	return func(conn net.Conn) { source.Serve(m.node.ctx, conn) }
}
