package admin

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/quoratemq/quorate/cluster/inspect"
	"github.com/quoratemq/quorate/cluster/readiness"
	"github.com/quoratemq/quorate/fsm/state"
)

var cutOff = inspect.Status{
	ID: "1", Name: "a", ClusterID: "c", ClusterVersion: 2,
	Health: readiness.Health{Cause: readiness.CauseNoQuorum, Reason: "a cannot reach <b>"},
	Nodes: []inspect.NodeStatus{
		{ID: "1", Name: "a", Address: "a:7677", ClientAddress: "a:7676", Alive: true,
			State: inspect.NodeDraining, Zone: "z", Priority: -1, Replicas: 2, Leads: 1, Voter: true, Supports: 3},
		{ID: "2", Name: "b", State: inspect.NodeActive},
	},
	Partitions: []inspect.PartitionStatus{
		{ID: 1, Leader: "1", Term: 4, Replicas: []string{"1", "2"}, Missing: []string{"2"},
			Name: "p", Wanted: 3, Allowed: []string{"a", "b"}, Preferred: "2", Leaving: []string{"1"},
			Joining: []inspect.JoiningReplica{{Node: "2", Behind: 7, Installing: true}},
			Faults:  []inspect.ReplicaFault{{Node: "2", Reason: "damaged"}}},
		{ID: 2},
	},
	Queues: []inspect.QueueStatus{
		{QueueStats: state.QueueStats{Name: "q", Ready: 5, Held: 6, Scheduled: 7, Consumers: 8, Bytes: 9,
			Totals: state.Totals{Enqueued: 1, Acknowledged: 2, Redelivered: 3, Expired: 4, Dead: 5, Duplicates: 6, Dropped: 7}}, Partition: 1, Counted: true},
		{QueueStats: state.QueueStats{Name: "r"}, Partition: 2},
	},
	Subscriptions: []inspect.QueueStatus{
		{QueueStats: state.QueueStats{Topic: "t", Name: `durable "c" "a \"b\""`}, Partition: 2},
		{QueueStats: state.QueueStats{Topic: "t", Name: `shared "c" "t" "x > 1"`}, Partition: 2},
		{QueueStats: state.QueueStats{Topic: "t"}, Partition: 2},
	},
	Metadata: inspect.PartitionStatus{Leader: "2", Term: 2},
	Paused:   true, Waiting: "paused",
}

// Programs depend on these names: add to the document, and change nothing in it.
func TestStatusDocument(t *testing.T) {
	const published = `{
		"node": "a", "node_id": "1", "version": "v1", "ready": false, "cause": "no-quorum", "reason": "a cannot reach \u003cb\u003e",
		"cluster_id": "c", "cluster_version": 2, "metadata_leader": "b",
		"nodes": [
			{"name": "a", "id": "1", "address": "a:7676", "cluster_address": "a:7677", "alive": true,
				"state": "draining", "zone": "z", "priority": -1, "replicas": 2, "leads": 1, "metadata_voter": true, "max_cluster_version": 3},
			{"name": "b", "id": "2", "address": "", "cluster_address": "", "alive": false,
				"state": "active", "zone": "", "priority": 0, "replicas": 0, "leads": 0, "metadata_voter": false, "max_cluster_version": 0}],
		"partitions": [
			{"id": 1, "leader": "a", "term": 4, "replicas": ["a", "b"], "missing": ["b"],
				"name": "p", "wanted_replicas": 3, "allowed_nodes": ["a", "b"], "preferred_leader": "b",
				"joining": [{"node": "b", "entries_behind": 7, "installing_snapshot": true}], "leaving": ["a"],
				"faults": [{"node": "b", "reason": "damaged"}]},
			{"id": 2, "leader": "", "term": 0, "replicas": [], "missing": [],
				"name": "", "wanted_replicas": 0, "allowed_nodes": [], "preferred_leader": "", "joining": [], "leaving": [], "faults": []}],
		"queues": [
			{"name": "q", "partition": 1, "counts": {"ready": 5, "in_process": 6, "scheduled": 7, "bytes": 9, "consumers": 8},
				"totals": {"enqueued": 1, "acknowledged": 2, "redelivered": 3, "expired": 4, "dead": 5, "dropped": 7, "duplicates": 6, "purged": 0, "moved": 0}},
			{"name": "r", "partition": 2, "counts": null, "totals": null}],
		"subscriptions": [
			{"topic": "t", "name": "a \"b\"", "client_id": "c", "partition": 2, "counts": null, "totals": null},
			{"topic": "t", "name": "", "client_id": "c", "partition": 2, "counts": null, "totals": null},
			{"topic": "t", "name": "", "client_id": "", "partition": 2, "counts": null, "totals": null}],
		"metadata": {"id": 0, "leader": "b", "term": 2, "replicas": [], "missing": [],
			"name": "", "wanted_replicas": 0, "allowed_nodes": [], "preferred_leader": "", "joining": [], "leaving": [], "faults": []},
		"controller": {"paused": true, "settled": false, "waiting": "paused"}}`
	var want bytes.Buffer
	if err := json.Compact(&want, []byte(published)); err != nil {
		t.Fatal(err)
	}
	if got, err := json.Marshal(statusDocument(cutOff, "v1")); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("got  %s\nwant %s\n%v", got, &want, err)
	}
}
