package api

import "time"

// The routes of messages. What a message holds is for admins alone.
var (
	// ListMessages lists the messages of a queue or a subscription, without consuming them.
	ListMessages = route[MessageQuery, Page[Message]]("list-messages", "GET /destinations/{destination}/messages", Admin)
	// GetMessage shows one message, with more of its body than a list does.
	GetMessage = route[MessageRef, Message]("get-message", "GET /destinations/{destination}/messages/{message}", Admin)
	// SendMessage sends a message, and answers once a majority has synced it. Repeating it sends another.
	SendMessage = route[NewMessage, Sent]("send-message", "POST /destinations/{destination}/messages", Admin)
	// ListDeadGroups counts a queue's dead messages by origin and reason. Each page covers a stretch
	// of the queue, so a group may recur on later pages: add its counts up.
	ListDeadGroups = route[DeadGroupQuery, Page[DeadGroup]]("list-dead-groups", "GET /destinations/{destination}/dead-groups", Monitor)
)

// The states of a message.
const (
	Ready     = "ready"
	Scheduled = "scheduled"
	InProcess = "in_process"
	Outgoing  = "outgoing"
	Incoming  = "incoming"
)

// MessageQuery chooses messages.
type MessageQuery struct {
	DestinationRef
	Paging
	// State is "ready" (the default), "scheduled", "in_process", or for those in transfer "outgoing" or "incoming".
	State string `json:"-" query:"state"`
	// Selector is a JMS selector.
	Selector string `json:"-" query:"selector"`
	// BodyBytes is how much of each body to show, up to 65,536. The default is 1,024.
	BodyBytes int `json:"-" query:"body_bytes"`
}

// MessageRef names a message.
type MessageRef struct {
	DestinationRef
	// Message is "ref" from a listing.
	Message string `json:"-" path:"message"`
	// BodyBytes is how much of the body to show, up to 64 MiB. The default is 1 MiB.
	BodyBytes int `json:"-" query:"body_bytes"`
}

// Message is a stored message.
type Message struct {
	// Ref finds the message again while it is in this destination.
	Ref string `json:"ref"`
	// Arrived is about when it took its place here, and Due when a scheduled one will be ready.
	Arrived time.Time `json:"arrived,omitzero"`
	Due     time.Time `json:"due,omitzero"`
	// Consumer is the ID of the one that holds it.
	Consumer string `json:"consumer,omitempty"`
	// Origin and Target are the two ends of its way, while it is in transfer.
	Origin string `json:"origin,omitempty"`
	Target string `json:"target,omitempty"`

	// ID is JMSMessageID.
	ID string `json:"id"`
	// Destination is where it was sent.
	Destination   string     `json:"destination"`
	Timestamp     time.Time  `json:"timestamp,omitzero"`
	Expiration    time.Time  `json:"expiration,omitzero"`
	DeliveryTime  time.Time  `json:"delivery_time,omitzero"`
	Priority      int        `json:"priority"`
	Persistent    bool       `json:"persistent"`
	DeliveryCount int        `json:"delivery_count"`
	CorrelationID string     `json:"correlation_id,omitempty"`
	Type          string     `json:"type,omitempty"`
	ReplyTo       string     `json:"reply_to,omitempty"`
	Properties    []Property `json:"properties"`

	// BodyType is "text", "bytes", "map", "stream", "object" or "none".
	BodyType string `json:"body_type"`
	// BodySize is the bytes of the whole body, as it was sent.
	BodySize int `json:"body_size"`
	// Body has a text, or a map or a stream written as JSON.
	Body string `json:"body,omitempty"`
	// BodyBase64 has any other body, and one that is not what its type says.
	BodyBase64 []byte `json:"body_base64,omitempty"`
	// Truncated says that only the body's beginning is here.
	Truncated bool `json:"truncated"`
}

// Property is a typed value. It is written as text, since JSON's numbers cannot hold every long.
type Property struct {
	Name string `json:"name"`
	// Type is "string" (the default), "boolean", "byte", "short", "int", "long", "float" or "double".
	Type  string `json:"type,omitempty"`
	Value string `json:"value"`
}

// NewMessage is a persistent message to send to a queue or a topic.
type NewMessage struct {
	DestinationRef
	// Body makes a text message.
	Body string `json:"body,omitempty"`
	// BodyBase64 makes a bytes message instead.
	BodyBase64 []byte     `json:"body_base64,omitzero"`
	Properties []Property `json:"properties,omitempty"`
	// Priority is from 0 to 9. The default is 4.
	Priority *int `json:"priority,omitempty"`
	// TTLMillis is how long it lives, or absent for ever.
	TTLMillis int64 `json:"ttl_ms,omitempty"`
	// DelayMillis is how long it waits before it may be delivered.
	DelayMillis   int64  `json:"delay_ms,omitempty"`
	CorrelationID string `json:"correlation_id,omitempty"`
	Type          string `json:"type,omitempty"`
	// ReplyTo is "queue:NAME" or "topic:NAME".
	ReplyTo string `json:"reply_to,omitempty"`
}

// Sent identifies a message that was stored.
type Sent struct {
	ID string `json:"id"`
}

// DeadGroupQuery asks for the groups in one stretch of a queue.
type DeadGroupQuery struct {
	DestinationRef
	// Cursor is "next" from the page before, or absent for the first.
	Cursor string `json:"-" query:"cursor"`
}

// DeadGroup is the dead messages of one origin and reason.
type DeadGroup struct {
	// Origin is "queue:NAME" or "topic:NAME".
	Origin   string `json:"origin"`
	Reason   string `json:"reason"`
	Messages int64  `json:"messages"`
	// First and Last are when the earliest and the latest of them died.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Selector matches the group, for listing, redriving or purging it.
	Selector string `json:"selector"`
}
