package state

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/codec"
	"github.com/quoratemq/quorate/fsm/format"
	"github.com/quoratemq/quorate/fsm/message"
)

// A wildcard subscription has the messages of many topics in one queue, and a record does not
// say which topic it came from. So while some of those topics are suspended, the leader reads
// the messages and chooses the deliveries, as it does for a selector.
//
// A stored message names its topic, unless it was sent to a wildcard or is a dead letter.
// For those the state keeps the topic, in a topicNote.

// topicNote gives the topic of a body that names another destination.
type topicNote struct {
	body  uint64 // its position
	topic string
	users int // the records with flagNoted that point at the body
}

func (n topicNote) key() key { return key{minor: n.body} }

// noteTopic flags the record of a send to some subscriptions, if its topic has to be kept.
func (s *State) noteTopic(c *Send, targets []*queue, r *Record) {
	if c.Destination.Kind != message.Topic || len(s.wildcards) == 0 || s.entryVersion < format.V2 || message.SentTo(c.Data, c.Destination) {
		return
	}
	if slices.ContainsFunc(targets, func(q *queue) bool { return q.subscription.wildcard() }) {
		r.flags |= flagNoted
		s.topicNotes.insert(topicNote{body: r.Body.position(), topic: c.Destination.Name, users: len(targets)})
	}
}

func (s *State) releaseTopicNote(r Record) {
	note, _ := s.topicNotes.get(key{minor: r.Body.position()})
	if note.users--; note.users > 0 {
		s.topicNotes.insert(note)
	} else {
		s.topicNotes.remove(key{minor: r.Body.position()})
	}
}

// TopicOf returns the topic through which a record reached a wildcard subscription, given its
// message's destination. That can be a pattern only if an entry of version 1 stored the message.
func (x *Bodies) TopicOf(r Record, sentTo message.Destination) message.Destination {
	s := (*State)(x)
	if r.flags&flagNoted == 0 {
		return sentTo
	}
	note, _ := s.topicNotes.get(key{minor: r.Body.position()})
	return message.Destination{Kind: message.Topic, Name: note.topic}
}

// noteSuspension follows a change of a destination's settings.
func (s *State) noteSuspension(d message.Destination, suspended bool) {
	at, was := slices.BinarySearch(s.suspended, d.Name)
	if d.Kind != message.Topic || d.Wildcard() || was == suspended {
		return
	}
	if s.suspensions++; suspended {
		s.suspended = slices.Insert(s.suspended, at, d.Name)
	} else {
		s.suspended = slices.Delete(s.suspended, at, at+1)
	}
	for _, q := range s.wildcards {
		if message.MatchTopic(q.subscription.Topic, d.Name) {
			s.observer.Deliverable(q.id)
		}
	}
}

// SuspendedTopics returns, in order, the suspended topics that a wildcard subscription covers.
func (x *Queues) SuspendedTopics(id QueueID) (topics []string) {
	s := (*State)(x)
	if q := s.queues[id]; q != nil && q.subscription != nil && q.subscription.wildcard() {
		for _, topic := range s.suspended {
			if message.MatchTopic(q.subscription.Topic, topic) {
				topics = append(topics, topic)
			}
		}
	}
	return topics
}

// Suspensions grows whenever Queues.SuspendedTopics may have changed. Replicas need not agree on it.
func (x *Policies) Suspensions() uint64 {
	s := (*State)(x)
	return s.suspensions
}

func appendTopicNotes(dst []byte, s *State) []byte {
	for n := range s.topicNotes.all() {
		dst = codec.AppendCount(codec.AppendString(codec.AppendUint(dst, n.body), n.topic), n.users)
	}
	return dst
}

func readTopicNotes(r *codec.Reader, s *State) {
	for r.Len() > 0 && r.Err() == nil {
		s.topicNotes.insert(topicNote{body: r.Uint(), topic: r.Text(), users: int(r.Uint32())})
	}
}
