package api

import "time"

// The routes that show the whole cluster. Both answer without a quorum.
var (
	// GetStatus shows nodes, partitions and every queue, in one document.
	GetStatus = route[StatusQuery, Status]("get-status", "GET /status", Monitor)
	// GetOverview shows nodes, partitions and the sums over all destinations. It suits polling.
	GetOverview = route[Empty, Overview]("get-overview", "GET /overview", Monitor)
)

// StatusQuery can shorten a Status.
type StatusQuery struct {
	// Brief leaves the lists of queues and subscriptions empty, so that the cost does not grow with them.
	Brief bool `json:"-" query:"brief"`
	// Limit keeps only so many queues, and so many subscriptions: those with the most messages. The default is all.
	Limit int `json:"-" query:"limit"`
}

// Overview is the cluster at a glance.
type Overview struct {
	Time time.Time `json:"time"`
	// Status has its lists of queues and subscriptions left empty.
	Status Status `json:"status"`

	Queues        int `json:"queues"`
	Topics        int `json:"topics"`
	Subscriptions int `json:"subscriptions"`
	Connections   int `json:"connections"`
	// DeadMessages is the depth of mq.sys.dmq.
	DeadMessages int64 `json:"dead_messages"`
	// InTransfer counts the moved, redriven and dead messages that wait for their target, and are in no queue.
	InTransfer int64 `json:"in_transfer"`
	// Counts, Totals and Rates are summed over queues and subscriptions.
	Counts Counts `json:"counts"`
	Totals Totals `json:"totals"`
	Rates  *Rates `json:"rates"`
	// Warnings say what is missing because a node or a partition did not answer.
	Warnings []string `json:"warnings,omitempty"`
}

// Rates are messages a second, over the last second or so of polling. They are
// null if the node was not asked in the minute before.
type Rates struct {
	Enqueued     float64 `json:"enqueued"`
	Acknowledged float64 `json:"acknowledged"`
}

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
	// ClusterVersion rises once every node supports a higher one. It is 0 until the cluster has formed.
	ClusterVersion int `json:"cluster_version"`
	// MetadataLeader is empty while there is none.
	MetadataLeader string `json:"metadata_leader"`

	Nodes      []Node      `json:"nodes"`
	Partitions []Partition `json:"partitions"`
	Queues     []Queue     `json:"queues"`
	// Subscriptions lists one with a wildcard once for each partition that it spans.
	Subscriptions []Subscription `json:"subscriptions"`
	// QueuesOmitted and SubscriptionsOmitted count what the request's limit has left out.
	QueuesOmitted        int `json:"queues_omitted,omitempty"`
	SubscriptionsOmitted int `json:"subscriptions_omitted,omitempty"`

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
	// MaxClusterVersion is the highest that its release supports, or 0 if it has not said.
	MaxClusterVersion int `json:"max_cluster_version"`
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

	// Directory is where each node keeps its replica, if not in its data directory.
	Directory string `json:"directory,omitempty"`
	// InMemory says that it serves in_memory destinations, and touches no disk.
	InMemory bool `json:"in_memory,omitempty"`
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

// Totals counts what has happened to a queue's messages since it was created, or its counters were reset.
type Totals struct {
	Enqueued     uint64 `json:"enqueued"`
	Acknowledged uint64 `json:"acknowledged"`
	Redelivered  uint64 `json:"redelivered"`
	Expired      uint64 `json:"expired"`
	Dead         uint64 `json:"dead"`
	// Dropped messages were discarded under a setting, refused to a sender that did not wait, or expired while the dead message queue was full.
	Dropped uint64 `json:"dropped"`
	// Duplicates are resends that were recognised, and not stored again.
	Duplicates uint64 `json:"duplicates"`
	// Purged and Moved messages were taken by an operator.
	Purged uint64 `json:"purged"`
	Moved  uint64 `json:"moved"`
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
