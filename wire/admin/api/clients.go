package api

import "time"

// The routes of connections and transactions.
var (
	// ListConnections lists the clients of every node. A search covers IDs, users, client IDs, addresses and nodes.
	ListConnections = route[Search, Page[Connection]]("list-connections", "GET /connections", Monitor)
	// CloseConnection closes a client's connection. Its messages return, and it may reconnect.
	CloseConnection = route[IDRef, Empty]("close-connection", "DELETE /connections/{id}", Admin)
	// ListTransactions lists the transactions that hold work. A search covers IDs, states, users and connections.
	ListTransactions = route[Search, Page[Transaction]]("list-transactions", "GET /transactions", Monitor)
	// CommitTransaction commits a prepared XA transaction in place of its transaction manager.
	CommitTransaction = route[IDRef, Empty]("commit-transaction", "POST /transactions/{id}/commit", Admin)
	// RollBackTransaction rolls an XA transaction back in place of its transaction manager.
	RollBackTransaction = route[IDRef, Empty]("roll-back-transaction", "POST /transactions/{id}/rollback", Admin)
	// ForceTransaction also ends a branch of a bridge that has been removed, or is another cluster's. The two routes above refuse that.
	ForceTransaction = route[ForcedOutcome, Empty]("force-transaction", "POST /transactions/{id}/force", Admin)
)

// ForcedOutcome says how an XA transaction is to end.
type ForcedOutcome struct {
	IDRef
	// Outcome is "commit" or "rollback".
	Outcome string `json:"outcome"`
}

// IDRef names a connection or a transaction.
type IDRef struct {
	// ID is from a listing.
	ID string `json:"-" path:"id"`
}

// Connection is one client's connection.
type Connection struct {
	ID       string `json:"id"`
	Node     string `json:"node"`
	User     string `json:"user"`
	ClientID string `json:"client_id"`
	Protocol string `json:"protocol"`
	// Agent is what the client says that it is.
	Agent string `json:"agent"`
	// Address is the client's.
	Address string `json:"address"`
	TLS     bool   `json:"tls"`
	// Certificate is the subject of the client's, if it showed one.
	Certificate  string    `json:"certificate,omitempty"`
	Since        time.Time `json:"since"`
	Sessions     int       `json:"sessions"`
	Producers    int       `json:"producers"`
	Consumers    int       `json:"consumers"`
	Transactions int       `json:"transactions"`
	// InProcess counts the messages that its consumers hold unacknowledged.
	InProcess int `json:"in_process"`
	// Paused says that its sends are held back.
	Paused bool `json:"paused"`
	// Slowed is set while it is being slowed: destination_full, partition, paced, memory or not_reading.
	Slowed string `json:"slowed,omitempty"`
	// SlowedReason says the same for people, with the destination or the partition.
	SlowedReason string `json:"slowed_reason,omitempty"`
}

// The states of a transaction.
const (
	TransactionOpen       = "open"
	TransactionEnded      = "ended"
	TransactionPrepared   = "prepared"
	TransactionCommitting = "committing"
)

// Transaction is a transaction that holds work.
type Transaction struct {
	ID string `json:"id"`
	// State is "open" (its work waits at the client's node), "ended" (an XA branch that awaits
	// prepare), "prepared" or "committing" (decided, and not yet finished everywhere).
	State string `json:"state"`
	// XID is FORMAT:GLOBAL:BRANCH with the last two in hex, or absent for a local transaction.
	XID        string `json:"xid,omitempty"`
	User       string `json:"user,omitempty"`
	Connection string `json:"connection"`
	// Node holds the work of an open one, and Partitions that of any other.
	Node             string    `json:"node,omitempty"`
	Partitions       []uint32  `json:"partitions"`
	Since            time.Time `json:"since,omitzero"`
	Sends            int       `json:"sends"`
	Acknowledgements int       `json:"acknowledgements"`
	// Stuck says that recovery_retries attempts have failed to resolve it.
	Stuck bool `json:"stuck"`
}
