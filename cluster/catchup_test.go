package cluster

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quoratemq/quorate/storage/vfs"
)

// behind returns why the node has not caught up, or "".
func (n *testNode) behind() string {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	if err := n.AwaitCaughtUp(ctx); err != nil {
		return err.Error()
	}
	return ""
}

// heldDisk keeps appends to existing segments waiting until release is closed.
type heldDisk struct {
	vfs.FS
	release chan struct{}
}

type heldFile struct {
	vfs.File
	release chan struct{}
}

func (d heldDisk) Open(path string) (vfs.File, error) {
	f, err := d.FS.Open(path)
	return heldFile{f, d.release}, err
}

func (f heldFile) Append(offset int64, padding int, parts ...[]byte) error {
	<-f.release
	return f.File.Append(offset, padding, parts...)
}

func TestNodeThatIsBehindServesClientsButHasNotCaughtUp(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.Partitions, c.quorumGrace = 1, 200*time.Millisecond })
	stays, returns := nodes[0], nodes[2]
	for _, n := range nodes {
		n.must(n.AwaitCaughtUp(n.context()))
	}
	stays.must(returns.Close())
	load := startTraffic(stays)
	stays.await("some messages", func() bool { return stays.Inspector.Status(t.Context()).Queues[0].Ready > 3 })
	missed := stays.replicas.Get(1).Group.Status().Applied

	disk := heldDisk{vfs.OS, make(chan struct{})}
	release := sync.OnceFunc(func() { close(disk.release) })
	defer release()
	returns.settings.fs = disk
	awaitReady(returns.start(stays))
	returns.await("its lag", func() bool { return strings.Contains(returns.behind(), "partition-1 to catch up") })

	release()
	returns.must(returns.AwaitCaughtUp(returns.context())) // while the traffic goes on
	if applied := returns.replicas.Get(1).Group.Status().Applied; applied < missed {
		t.Errorf("caught up at entry %d of %d", applied, missed)
	}
	load.verify(stays)
	if reason := stays.behind(); reason != "" {
		t.Errorf("a node that kept running is now %s", reason)
	}
}
