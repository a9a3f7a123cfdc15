package cluster

import "testing"

// An alert on free space must outlast the replica that a full disk stops.
func TestMetricsCoverReplicasThatAreNotRunning(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, func(c *Config) { c.Partitions = 2 })[0]
	n.crash()
	n.remove("partition-2")
	m := n.start().Metrics()
	if m.Groups != 3 || len(m.Replicas) != 2 || len(m.Stopped) != 1 || m.Stopped[0].Group != 2 || m.Stopped[0].DiskFree <= 0 {
		t.Errorf("%d groups, of which %d run, and stopped are %+v", m.Groups, len(m.Replicas), m.Stopped)
	}
}

// Its capacity is below four times the disk's reserve, so it would raise the alert for ever.
func TestPartitionInMemoryReportsNoDiskSpace(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1)[0]
	n.set(queue("ram"), "in_memory=true")
	id := n.locate("ram", true)
	n.await("the partition in memory", func() bool { return n.replicas.Get(id) != nil })
	if r := n.Metrics().Replicas[id]; !n.InMemory(id) || r.DiskFree != -1 {
		t.Errorf("partition %d has %d bytes of disk free", r.Group, r.DiskFree)
	}
}
