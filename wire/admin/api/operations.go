package api

// The routes that change a cluster's layout. Each answers once the decision is
// committed; Status shows the work that follows. All are safe to repeat.
var (
	// DrainNode moves a node's clients, leads and replicas to the others.
	DrainNode = route[NodeRef, Empty]("drain-node", "POST /nodes/{node}/drain", Admin)
	// UndrainNode puts a node back to work, or calls off its removal.
	UndrainNode = route[NodeRef, Empty]("undrain-node", "POST /nodes/{node}/undrain", Admin)
	// RemoveNode takes a node out of the cluster for good.
	RemoveNode = route[NodeRef, Empty]("remove-node", "DELETE /nodes/{node}", Admin)
	// CreatePartition adds a named partition.
	CreatePartition = route[NewPartition, Created]("create-partition", "POST /partitions", Admin)
	// TransferLeader makes a node the leader of a partition.
	TransferLeader = route[Leader, Empty]("transfer-leader", "PUT /partitions/{partition}/leader", Admin)
	// GrowPool adds partitions to the pool.
	GrowPool = route[Pool, Empty]("grow-pool", "PUT /pool", Admin)
	// PauseController stops the moving of replicas.
	PauseController = route[Empty, Empty]("pause-controller", "POST /controller/pause", Admin)
	// ResumeController lets replicas move again.
	ResumeController = route[Empty, Empty]("resume-controller", "POST /controller/resume", Admin)
)

// NodeRef names a node.
type NodeRef struct {
	// Node is a name or an ID.
	Node string `json:"-" path:"node"`
}

// NewPartition describes a partition to create.
type NewPartition struct {
	Name string `json:"name"`
	// Replicas is absent for as many as the pool's partitions have.
	Replicas int `json:"replicas,omitempty"`
	// AllowedNodes names the nodes that may hold it. None means any.
	AllowedNodes []string `json:"allowed_nodes,omitempty"`
	// Directory is where each node keeps its replica, if not in its data directory.
	Directory string `json:"directory,omitempty"`
}

// Created identifies a new partition.
type Created struct {
	ID uint32 `json:"id"`
}

// Leader says which node is to lead a partition.
type Leader struct {
	// Partition is a name, a number or "metadata".
	Partition string `json:"-" path:"partition"`
	Node      string `json:"node"`
}

// Pool is the partitions without a name.
type Pool struct {
	// Size is how many they are to be.
	Size int `json:"size"`
}
