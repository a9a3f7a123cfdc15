package cluster

import (
	"testing"

	"github.com/quoratemq/quorate/cluster/controller"
	"github.com/quoratemq/quorate/storage"
	"github.com/quoratemq/quorate/storage/vfs"
)

// A release checks only its data directory before it starts.
func TestReplicaInItsOwnDirectoryLeavesItsFormatInTheDataDirectory(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 1 })[0]
	id, err := n.Operator.CreatePartition(n.context(), controller.PartitionSpec{Name: "ledger", Directory: t.TempDir()})
	n.must(err)
	n.await("the file with the format", func() bool {
		_, err := storage.ReadFile(vfs.OS, n.dir().FormatMarker(id))
		return err == nil
	})
}
