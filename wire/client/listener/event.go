package listener

import "github.com/quoratemq/quorate/wire/client"

// EventKind says what happened to a listener. Later versions may add kinds.
type EventKind string

// The kinds of event.
const (
	EventReceiving    EventKind = "receiving"     // for the first time or again
	EventRetrying     EventKind = "retrying"      // it could not connect or receive
	EventFailed       EventKind = "failed"        // a handler, or the reply, acknowledgement or commit after it
	EventReplyDropped EventKind = "reply dropped" // it had nowhere to go
	EventStopped      EventKind = "stopped"
)

// Event is something that a log should hold. See [WithEventHook].
type Event struct {
	Kind     EventKind
	Listener *Listener
	Message  client.MessageID // for EventFailed and EventReplyDropped
	Err      error            // nil for EventReceiving, and for EventStopped after Stop
}

// State is where a listener is in its life. Later versions may add states.
type State string

// The states of a listener.
const (
	Stopped    State = "stopped"
	Connecting State = "connecting" // for the first time, or after a failure
	Receiving  State = "receiving"
	Stopping   State = "stopping" // its last handlers are finishing
)

// Status is a listener at one moment.
type Status struct {
	State State
	// Workers are running, and Busy of them have a message.
	Workers, Busy int
	// Handled and Failed count the deliveries that ended well and badly.
	Handled, Failed int64
	// Err is why it is connecting again or has stopped by itself, and otherwise nil.
	Err error
}
