package client

import (
	"strings"

	"github.com/quoratemq/quorate/fsm/message"
)

// Destination is a queue or a topic. Destinations can be compared with ==, and
// the zero value means none.
type Destination struct{ d message.Destination }

// Queue returns the queue with that name. The name is checked when it is used.
func Queue(name string) Destination {
	return Destination{message.Destination{Kind: message.Queue, Name: name}}
}

// Topic returns the topic with that name, which may hold the wildcards *, ** and >.
func Topic(name string) Destination {
	return Destination{message.Destination{Kind: message.Topic, Name: name}}
}

// ParseDestination reads "topic:NAME", "queue:NAME", or a bare queue name.
func ParseDestination(text string) (Destination, error) {
	d := Queue(strings.TrimPrefix(text, "queue:"))
	if name, ok := strings.CutPrefix(text, "topic:"); ok {
		d = Topic(name)
	}
	if err := d.validate(); err != nil {
		return Destination{}, err
	}
	return d, nil
}

// Name returns the name without the kind.
func (d Destination) Name() string { return d.d.Name }

// IsQueue reports whether d is a queue.
func (d Destination) IsQueue() bool { return d.d.Kind == message.Queue }

// IsTopic reports whether d is a topic.
func (d Destination) IsTopic() bool { return d.d.Kind == message.Topic }

// IsTemporary reports whether d ends with the connection that made it.
func (d Destination) IsTemporary() bool { return d.d.Temporary() }

// IsZero reports whether d is no destination.
func (d Destination) IsZero() bool { return d == Destination{} }

// String returns the form that [ParseDestination] reads, or "" for none.
func (d Destination) String() string { return d.d.String() }

func (d Destination) validate() error {
	if err := d.d.Validate(); err != nil {
		return invalid("%v", err)
	}
	return nil
}
