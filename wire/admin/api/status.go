package api

// Status is the cluster as one node sees it. Nodes are referred to by name.
// Lists are never null.
type Status struct {
	// Node is the node that answered, and Version its release.
	Node    string `json:"node"`
	NodeID  string `json:"node_id"`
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
	// Subscriptions lists one with a wildcard once for each partition that it spans.
	Subscriptions []Subscription `json:"subscriptions"`

	// Metadata is the metadata group, as a partition with the ID 0.
	Metadata   Partition  `json:"metadata"`
	Controller Controller `json:"controller"`
}

// Controller is the state of the work that puts replicas where they belong.
type Controller struct {
	Paused bool `json:"paused"`
	// Settled says that nothing is left to move.
	Settled bool `json:"settled"`
	// Waiting is a sentence on what holds a move up, or empty.
	Waiting string `json:"waiting"`
}

// The states of a node. A drained one has given up all that others can take.
const (
	NodeActive   = "active"
	NodeDraining = "draining"
	NodeDrained  = "drained"
	NodeRemoving = "removing"
)

// Node is one member of the cluster. Its addresses are empty if the node that
// answered has not seen it since starting.
type Node struct {
	Name           string `json:"name"`
	ID             string `json:"id"`
	Address        string `json:"address"`
	ClusterAddress string `json:"cluster_address"`
	Alive          bool   `json:"alive"`
	State          string `json:"state"`
	Zone           string `json:"zone"`
	Priority       int    `json:"priority"`
	// Replicas and Leads count partitions.
	Replicas      int  `json:"replicas"`
	Leads         int  `json:"leads"`
	MetadataVoter bool `json:"metadata_voter"`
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

	// Name is empty in the pool.
	Name           string `json:"name"`
	WantedReplicas int    `json:"wanted_replicas"`
	// AllowedNodes is empty if any node may hold it.
	AllowedNodes    []string `json:"allowed_nodes"`
	PreferredLeader string   `json:"preferred_leader"`
	// Joining replicas have no vote yet, and Leaving ones are to be removed.
	Joining []Joining `json:"joining"`
	Leaving []string  `json:"leaving"`
	Faults  []Fault   `json:"faults"`
}

// Joining is a new replica's progress.
type Joining struct {
	Node               string `json:"node"`
	EntriesBehind      uint64 `json:"entries_behind"`
	InstallingSnapshot bool   `json:"installing_snapshot"`
}

// Fault says why a node's replica is not running.
type Fault struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Queue is one queue.
type Queue struct {
	Name      string `json:"name"`
	Partition uint32 `json:"partition"`
	// Counts and Totals are null if the partition's leader did not answer.
	Counts *Counts `json:"counts"`
	Totals *Totals `json:"totals"`
}

// Subscription is one subscription to a topic.
type Subscription struct {
	Topic string `json:"topic"`
	// Name is empty unless it is durable or shared.
	Name      string  `json:"name"`
	ClientID  string  `json:"client_id"`
	Partition uint32  `json:"partition"`
	Counts    *Counts `json:"counts"`
	Totals    *Totals `json:"totals"`
}

// Totals counts what has happened to a queue's messages since it was created.
type Totals struct {
	Enqueued     uint64 `json:"enqueued"`
	Acknowledged uint64 `json:"acknowledged"`
	Redelivered  uint64 `json:"redelivered"`
	Expired      uint64 `json:"expired"`
	Dead         uint64 `json:"dead"`
	// Dropped messages expired while the dead message queue was full.
	Dropped uint64 `json:"dropped"`
	// Duplicates are resends that were recognised, and not stored again.
	Duplicates uint64 `json:"duplicates"`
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
