package cluster

import (
	"testing"
	"time"
)

// Its links attach at once, but leaders take a part of the election timeout to call a returning node.
func TestReturningNodeIsNotReadyBeforeItsReplicas(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 3, func(c *Config) { c.quorumGrace, c.ElectionTimeout = patience, 2*time.Second })
	stays, returns := nodes[0], nodes[2]
	stays.must(returns.Close())
	startTraffic(stays, "a", "b", "c").end()
	missed := make(map[uint32]uint64)
	for _, r := range stays.member.running() {
		missed[r.id] = r.group.Status().Applied
	}
	awaitReady(returns.start(stays))
	for _, r := range returns.member.running() {
		if applied := r.group.Status().Applied; r.id != metadataGroup && applied < missed[r.id] {
			t.Errorf("ready with %s at entry %d of %d", groupName(r.id), applied, missed[r.id])
		}
	}
}
