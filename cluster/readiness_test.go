package cluster

import (
	"testing"
	"time"

	"github.com/quoratemq/quorate/cluster/datadir"
	"github.com/quoratemq/quorate/fsm/meta"
)

// Its partition sessions attach at once, but leaders take a part of the election timeout to call a returning node.
func TestReturningNodeIsNotReadyBeforeItsReplicas(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.quorumGrace, c.ElectionTimeout = timeout, 2*time.Second })
	stays, returns := nodes[0], nodes[2]
	stays.must(returns.Close())
	startTraffic(stays, "a", "b", "c").end()
	missed := make(map[uint32]uint64)
	for _, r := range stays.replicas.Running() {
		missed[r.GroupID] = r.Group.Status().Applied
	}
	awaitReady(returns.start(stays))
	for _, r := range returns.replicas.Running() {
		if applied := r.Group.Status().Applied; r.GroupID != meta.MetadataGroup && applied < missed[r.GroupID] {
			t.Errorf("ready with %s at entry %d of %d", datadir.GroupName(r.GroupID), applied, missed[r.GroupID])
		}
	}
}
