package api

import "time"

// The routes of bridges, which the settings push_to and pull_from make.
var (
	// ListBridges lists the bridges of the whole cluster. A search covers destinations, routes, states and nodes.
	ListBridges = route[Search, Page[Bridge]]("list-bridges", "GET /bridges", Monitor)
)

// The directions of a bridge.
const (
	BridgePush = "push"
	BridgePull = "pull"
)

// The states of a bridge.
const (
	BridgeStarting = "starting"
	BridgeRunning  = "running"
	BridgeStalled  = "stalled"
	BridgeRetrying = "retrying"
	BridgeStopping = "stopping"
)

// Bridge is a destination's push_to, or one route of its pull_from.
type Bridge struct {
	// ID stays the same on every node. It is part of the names of the bridge's subscription and client ID.
	ID string `json:"id"`
	// Destination is this cluster's end, as in "queue:orders".
	Destination string `json:"destination"`
	// Direction is "push" or "pull".
	Direction string `json:"direction"`
	// Routes are the far ends, as in "queue:orders@east".
	Routes []string `json:"routes"`
	// ExactlyOnce is false if a route's provider speaks STOMP, where a failure may repeat messages.
	ExactlyOnce bool `json:"exactly_once"`
	// State is "starting", "running", "stalled" (a batch is waiting for its target), "retrying" (LastError
	// says why), or "stopping" (its setting is gone, and it has yet to drain its subscription or settle its last batch).
	State string `json:"state"`
	// Node runs it, and is empty while none does.
	Node string `json:"node"`
	// Since is when that node took it over. The counts start then.
	Since time.Time `json:"since,omitzero"`
	// Forwarded counts the messages that crossed, Dead those that could not be routed, and
	// Looped those that were kept from a destination where they had been before.
	Forwarded uint64 `json:"forwarded"`
	Dead      uint64 `json:"dead"`
	Looped    uint64 `json:"looped"`
	// Failures counts the times that it had to start again.
	Failures uint64 `json:"failures"`
	// LastError is the latest failure, or why the latest message was dead-lettered. It stays after recovery.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}
