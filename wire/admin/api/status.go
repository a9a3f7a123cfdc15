package api

// Status is the cluster as one node sees it.
type Status struct {
	// Node is the name of the node that answered, and Version its release.
	Node    string `json:"node"`
	Version string `json:"version"`
	// Ready says whether that node can serve. If not, Cause is a word for
	// programs and Reason a sentence for people.
	Ready  bool   `json:"ready"`
	Cause  string `json:"cause,omitempty"`
	Reason string `json:"reason,omitempty"`

	Nodes      []Node      `json:"nodes"`
	Partitions []Partition `json:"partitions"`
	Queues     []Queue     `json:"queues"`
}

// Node is one member of the cluster.
type Node struct {
	Name           string `json:"name"`
	Address        string `json:"address"`
	ClusterAddress string `json:"cluster_address"`
	Alive          bool   `json:"alive"`
}

// Partition is one Raft group. Leader and Replicas are node names; Leader is
// empty while none is known.
type Partition struct {
	Name     string   `json:"name"`
	Leader   string   `json:"leader"`
	Replicas []string `json:"replicas"`
}

// Queue is one queue and the name of the partition that holds it.
type Queue struct {
	Name      string `json:"name"`
	Partition string `json:"partition"`
}
