package api

import "time"

// The routes of queues, topics and subscriptions.
var (
	// ListDestinations lists queues, topics and subscriptions with their stats.
	ListDestinations = route[DestinationQuery, Page[Destination]]("list-destinations", "GET /destinations", Monitor)
	// CreateDestination creates a queue or a topic, unless it exists, and gives it settings.
	CreateDestination = route[NewDestination, Empty]("create-destination", "PUT /destinations/{destination}", Admin)
	// GetDestination shows one destination's stats.
	GetDestination = route[DestinationRef, Destination]("get-destination", "GET /destinations/{destination}", Monitor)
	// DeleteDestination deletes a destination with its messages, and a topic with its subscriptions.
	DeleteDestination = route[DestinationRef, Empty]("delete-destination", "DELETE /destinations/{destination}", Admin)
	// GetHistory shows the hourly counts of a queue or a subscription.
	GetHistory = route[DestinationRef, History]("get-history", "GET /destinations/{destination}/history", Monitor)
	// ResetHistory forgets the hourly counts.
	ResetHistory = route[DestinationRef, Empty]("reset-history", "DELETE /destinations/{destination}/history", Admin)
	// ResetCounters sets the totals to zero.
	ResetCounters = route[DestinationRef, Empty]("reset-counters", "DELETE /destinations/{destination}/totals", Admin)
	// ListConsumers lists a destination's consumers.
	ListConsumers = route[ConsumerQuery, Page[Consumer]]("list-consumers", "GET /destinations/{destination}/consumers", Monitor)
	// GetWhy says why a queue or a subscription delivers nothing.
	GetWhy = route[DestinationRef, Why]("get-why", "GET /destinations/{destination}/why", Monitor)
	// SetOwner gives a durable subscription that has no consumer to a user, with its messages. If its client ID
	// includes a user's name, that changes, and so does its ID.
	SetOwner = route[NewOwner, Destination]("set-owner", "PUT /destinations/{destination}/owner", Admin)
	// Suspend stops the deliveries of a queue or a topic. Sends are still accepted.
	Suspend = route[DestinationRef, Empty]("suspend", "POST /destinations/{destination}/suspend", Admin)
	// Resume starts deliveries again.
	Resume = route[DestinationRef, Empty]("resume", "POST /destinations/{destination}/resume", Admin)
)

// The kinds of destination, which begin their IDs.
const (
	KindQueue        = "queue"
	KindTopic        = "topic"
	KindSubscription = "subscription"
)

// DestinationRef names a destination.
type DestinationRef struct {
	// Destination is "queue:NAME", "topic:NAME", or a subscription's ID from a listing.
	Destination string `json:"-" path:"destination"`
}

// DestinationQuery chooses and orders destinations.
type DestinationQuery struct {
	Search
	// Kind is "queue", "topic", "subscription", or absent for all.
	Kind string `json:"-" query:"kind"`
	// Topic keeps only the subscriptions that receive from this topic.
	Topic string `json:"-" query:"topic"`
	// Sort is "name" (the default), or with the greatest first "depth", "bytes", "consumers", "oldest" or "rate".
	Sort string `json:"-" query:"sort"`
}

// NewDestination describes a queue or a topic to create.
type NewDestination struct {
	DestinationRef
	// Settings has values by key, written as in the configuration file.
	Settings map[string]string `json:"settings,omitempty"`
}

// NewOwner says who is to have a durable subscription.
type NewOwner struct {
	DestinationRef
	// Owner is a user's name.
	Owner string `json:"owner"`
}

// Destination is a queue, a topic or a subscription. A topic's stats are the sums over the
// subscriptions that name it exactly. A subscription with a wildcard spans partitions: it is
// listed once if it is durable or shared, and else once for each.
type Destination struct {
	// ID is what the routes call it.
	ID string `json:"id"`
	// Kind is "queue", "topic" or "subscription".
	Kind string `json:"kind"`
	// Name is empty for a subscription that is neither durable nor shared.
	Name      string `json:"name"`
	Partition uint32 `json:"partition"`
	Temporary bool   `json:"temporary"`
	Suspended bool   `json:"suspended"`
	// Stalled says that messages are ready, a consumer is idle, and for 10 s nothing was delivered.
	Stalled bool `json:"stalled"`
	// Refused is "disk-low" or "large-backlog" while its sends are refused for want of disk space.
	Refused string `json:"refused,omitempty"`

	// Topic, ClientID, Selector, Durable and Shared describe a subscription.
	Topic    string `json:"topic,omitempty"`
	ClientID string `json:"client_id,omitempty"`
	Selector string `json:"selector,omitempty"`
	Durable  bool   `json:"durable,omitempty"`
	Shared   bool   `json:"shared,omitempty"`
	// Owner is the user who alone may resume a durable subscription, admins aside.
	Owner string `json:"owner,omitempty"`
	// Subscriptions counts a topic's.
	Subscriptions int `json:"subscriptions,omitempty"`

	// Depth counts the messages that it holds, in any state.
	Depth int64 `json:"depth"`
	// Outgoing counts the moved, redriven and dead messages that have left it and wait for their target, and
	// Incoming those that wait to enter it. Neither is part of its depth.
	Outgoing int64 `json:"outgoing"`
	Incoming int64 `json:"incoming"`
	// Receivers are the consumers that have credit and wait for a message.
	Receivers int `json:"receivers"`
	// Counts and Totals are null if the partition's leader did not answer.
	Counts *Counts `json:"counts"`
	Totals *Totals `json:"totals"`
	Rates  *Rates  `json:"rates"`
	// OldestAgeMillis is how long the oldest message has been there, or 0.
	OldestAgeMillis int64 `json:"oldest_age_ms"`
	// LastMessage is when the latest message arrived.
	LastMessage time.Time `json:"last_message,omitzero"`
	// DuplicateKeys counts the keys that it remembers, and DuplicateKeysEvicted those that it forgot early.
	DuplicateKeys        int    `json:"duplicate_keys"`
	DuplicateKeysEvicted uint64 `json:"duplicate_keys_evicted"`
}

// History is a destination's counts by the hour, oldest first. An hour without traffic is left out.
type History struct {
	Hours []Hour `json:"hours"`
}

// Hour is the traffic of one hour.
type Hour struct {
	Start time.Time `json:"start"`
	Totals
}

// ConsumerQuery chooses among a destination's consumers.
type ConsumerQuery struct {
	DestinationRef
	Paging
	// Receivers keeps only those that have credit and wait for a message.
	Receivers bool `json:"-" query:"receivers"`
}

// Consumer is one consumer of a queue or a subscription.
type Consumer struct {
	ID string `json:"id"`
	// Subscription is the name of the durable or shared one that it consumes from.
	Subscription string `json:"subscription,omitempty"`
	// Connection is an ID in the list of connections.
	Connection string `json:"connection"`
	Node       string `json:"node"`
	Selector   string `json:"selector"`
	// InProcess counts the messages that it holds unacknowledged.
	InProcess int64 `json:"in_process"`
	// InProcessSince is when the oldest of those was delivered.
	InProcessSince time.Time `json:"in_process_since,omitzero"`
	Delivered      uint64    `json:"delivered"`
	// Closed says that it is listed only for the messages that it still holds.
	Closed bool `json:"closed"`
	// Receiver says that it has credit for more.
	Receiver bool `json:"receiver"`
}

// Why is what stands between a destination's messages and its consumers.
type Why struct {
	// Reasons is never empty, and begins with the weightiest.
	Reasons []Reason `json:"reasons"`
}

// Reason is one thing that holds deliveries up, or says that nothing does.
type Reason struct {
	// Cause is a word for programs, such as "no-consumer", "suspended" or "no-quorum".
	Cause string `json:"cause"`
	// Text is a sentence for people.
	Text string `json:"text"`
}

// The values of a Destination's Refused, which are also causes of a Reason.
const (
	RefusedDiskLow = "disk-low"
	RefusedBacklog = "large-backlog"
)
