package api

// Status is the cluster as one node sees it. Nodes are referred to by name.
// Lists are never null.
type Status struct {
	// Node is the node that answered, and Version its release.
	Node    string `json:"node"`
	Version string `json:"version"`
	// Ready says whether that node can serve. If not, Cause is a word for
	// programs and Reason a sentence for people.
	Ready  bool   `json:"ready"`
	Cause  string `json:"cause,omitempty"`
	Reason string `json:"reason,omitempty"`

	// ClusterID is empty until the cluster has formed.
	ClusterID string `json:"cluster_id"`
	// MetadataLeader is empty while there is none.
	MetadataLeader string `json:"metadata_leader"`

	Nodes      []Node      `json:"nodes"`
	Partitions []Partition `json:"partitions"`
	Queues     []Queue     `json:"queues"`
}

// Node is one member of the cluster. Its addresses are empty if the node that
// answered has not seen it since starting.
type Node struct {
	Name           string `json:"name"`
	ID             string `json:"id"`
	Address        string `json:"address"`
	ClusterAddress string `json:"cluster_address"`
	Alive          bool   `json:"alive"`
}

// Partition is one Raft group.
type Partition struct {
	ID uint32 `json:"id"`
	// Leader is empty while there is none.
	Leader   string   `json:"leader"`
	Term     uint64   `json:"term"`
	Replicas []string `json:"replicas"`
	// Missing lists the replicas whose node is alive but has lost its copy.
	Missing []string `json:"missing"`
}

// Queue is one queue.
type Queue struct {
	Name      string `json:"name"`
	Partition uint32 `json:"partition"`
	// Counts is null if the partition's leader did not answer.
	Counts *Counts `json:"counts"`
}

// Counts says what a queue holds.
type Counts struct {
	// Ready messages wait for a consumer, InProcess ones for an
	// acknowledgement and Scheduled ones for their time.
	Ready     int64 `json:"ready"`
	InProcess int64 `json:"in_process"`
	Scheduled int64 `json:"scheduled"`
	Bytes     int64 `json:"bytes"`
	Consumers int64 `json:"consumers"`
}
