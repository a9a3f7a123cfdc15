package api

// The routes of purges, moves and redrives, each of which is a job.
var (
	// CountMessages counts what a purge, a move or a redrive would take now, and gives a token that holds it to those.
	CountMessages = route[CountQuery, Counted]("count-messages", "GET /destinations/{destination}/count", Admin)
	// Purge deletes the messages that no consumer holds.
	Purge = route[Selection, Affected]("purge", "POST /destinations/{destination}/purge", Admin)
	// Move puts the messages that no consumer holds in another queue. It answers once each has arrived or waits for room there.
	Move = route[Transfer, Affected]("move", "POST /destinations/{destination}/move", Admin)
	// Redrive returns dead messages to where they came from. It answers as a move does.
	Redrive = route[Selection, Affected]("redrive", "POST /destinations/{destination}/redrive", Admin)
	// GetJob says what a purge, a move or a redrive has done so far.
	GetJob = route[JobRef, Affected]("get-job", "GET /destinations/{destination}/jobs/{job}", Monitor)
	// CancelJob stops a purge, a move or a redrive, and takes back the messages that wait for their target.
	CancelJob = route[JobRef, Affected]("cancel-job", "POST /destinations/{destination}/jobs/{job}/cancel", Admin)
	// ListTransfers counts the messages that have left one destination and are not in the next yet.
	ListTransfers = route[Paging, Page[PendingTransfer]]("list-transfers", "GET /transfers", Monitor)
)

// What a count can be for.
const (
	ActionPurge   = "purge"
	ActionMove    = "move"
	ActionRedrive = "redrive"
)

// CountQuery says what is about to be done.
type CountQuery struct {
	DestinationRef
	// Action is "purge", "move" or "redrive".
	Action string `json:"-" query:"action"`
	// Selector is a JMS selector, or absent for all.
	Selector string `json:"-" query:"selector"`
}

// Counted is the ready and scheduled messages that an action would take.
type Counted struct {
	Messages int64 `json:"messages"`
	// Skipped counts further ones that match and that a redrive would leave, because they have nowhere to return to.
	Skipped int64 `json:"skipped"`
	// Token goes in the action's request, through any node.
	Token string `json:"token"`
	// Job is the ID that the action will have.
	Job string `json:"job"`
}

// Selection is some of a destination's messages.
type Selection struct {
	DestinationRef
	// Selector is a JMS selector, or absent for all.
	Selector string `json:"selector,omitempty"`
	// Token is from a count of the same destination, action and selector. With it only the messages
	// that were counted are taken, and the request is safe to repeat. Without it, those that are there now are.
	Token string `json:"token,omitempty"`
}

// Transfer is messages and where they are to go.
type Transfer struct {
	Selection
	// To is "queue:NAME".
	To string `json:"to"`
}

// JobRef names a job by its ID and the destination that it takes from.
type JobRef struct {
	DestinationRef
	Job string `json:"-" path:"job"`
}

// Affected is what a job has done.
type Affected struct {
	// Messages counts those that were purged, or have reached their target.
	Messages int64 `json:"messages"`
	// Waiting counts those that have left, and go on by themselves once their target takes them.
	Waiting int64 `json:"waiting"`
	// Returned counts those that were taken back, after a cancel or because their target was deleted.
	Returned int64 `json:"returned"`
	// Skipped counts those that a redrive left, because they have nowhere to return to. Only the redrive's own answer has it.
	Skipped   int64 `json:"skipped"`
	Cancelled bool  `json:"cancelled"`
	// Job is its ID, while messages wait.
	Job string `json:"job,omitempty"`
}

// PendingTransfer counts the messages that are on their way from one destination to another.
type PendingTransfer struct {
	// Origin and Target are "queue:NAME" or "topic:NAME". The origin may have been deleted since.
	Origin string `json:"origin"`
	Target string `json:"target"`
	// OriginSubscription and TargetSubscription name the durable or shared subscription, if it is one.
	OriginSubscription string `json:"origin_subscription,omitempty"`
	TargetSubscription string `json:"target_subscription,omitempty"`
	// OriginID is what the routes call the origin.
	OriginID string `json:"origin_id"`
	// Reason is "moved", "redriven", "dead", "expired" or "overflowed".
	Reason string `json:"reason"`
	// Job is the ID of the move or the redrive.
	Job      string `json:"job,omitempty"`
	Messages int64  `json:"messages"`
}
