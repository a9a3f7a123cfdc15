package state

import (
	"github.com/quoratemq/quorate/fsm/message"
	"github.com/quoratemq/quorate/fsm/ordered"
)

// Bodies is what the state knows about message bodies beyond their records. The bodies themselves are in the log.
// Several records can share one body, so each note here counts its records, and goes with the last of them.
type Bodies struct {
	chunked    map[Ref]*chunkedBody // by the first part
	topicNotes ordered.Set[topicNote]

	// These describe the entry that was applied last.
	cold    []uint64
	unread  []unread
	scratch message.Message
}

// chunkedBody is the rest of a message that spans several commands.
type chunkedBody struct {
	parts []Ref
	users int
}

// Parts returns what follows r.Body in a chunked message, or nil. The slice never changes.
func (bs *Bodies) Parts(r Record) []Ref {
	if r.flags&flagChunked == 0 {
		return nil
	}
	return bs.chunked[r.Body].parts
}

// PartsAfter is Parts for the message that begins at first. It returns nil once no record has that message.
func (bs *Bodies) PartsAfter(first Ref) []Ref {
	if body := bs.chunked[first]; body != nil {
		return body.parts
	}
	return nil
}

func (bs *Bodies) size(r Record) uint64 {
	n := uint64(r.Body.Length)
	for _, part := range bs.Parts(r) {
		n += uint64(part.Length)
	}
	return n
}

// retain must be called for each new record, and release for each that ends.
func (bs *Bodies) retain(r Record, parts []Ref) {
	if r.flags&flagChunked == 0 {
		return
	}
	if bs.chunked[r.Body] == nil {
		bs.chunked[r.Body] = &chunkedBody{parts: parts}
	}
	bs.chunked[r.Body].users++
}

func (bs *Bodies) release(r Record) {
	if r.flags&flagNoted != 0 {
		bs.releaseTopicNote(r)
	}
	if r.flags&flagChunked == 0 {
		return
	}
	body := bs.chunked[r.Body]
	if body.users--; body.users == 0 {
		delete(bs.chunked, r.Body)
	}
}

// topicNote keeps the topic of a body whose message names another destination: it was sent to a wildcard, or is a dead
// letter. A wildcard subscription has the messages of many topics in one queue, and a record does not say which. While
// some of those topics are suspended, the leader reads each message's topic and chooses the deliveries.
type topicNote struct {
	body  uint64 // its position
	topic string
	users int // the records with flagNoted that point at the body
}

func (n topicNote) OrderKey() ordered.Key { return ordered.Key{Minor: n.body} }

func (bs *Bodies) releaseTopicNote(r Record) {
	note, _ := bs.topicNotes.Get(ordered.Key{Minor: r.Body.position()})
	if note.users--; note.users > 0 {
		bs.topicNotes.Insert(note)
	} else {
		bs.topicNotes.Remove(ordered.Key{Minor: r.Body.position()})
	}
}

// TopicOf returns the topic through which a record reached a wildcard subscription, given its
// message's destination. That can be a pattern only if an entry of version 1 stored the message.
func (bs *Bodies) TopicOf(r Record, sentTo message.Destination) message.Destination {
	if r.flags&flagNoted == 0 {
		return sentTo
	}
	note, _ := bs.topicNotes.Get(ordered.Key{Minor: r.Body.position()})
	return message.Destination{Kind: message.Topic, Name: note.topic}
}

// noteCold lists the log entries that hold a record's body, because its queue is beyond max_in_memory.
func (bs *Bodies) noteCold(r Record) {
	note := func(ref Ref) {
		if n := len(bs.cold); n == 0 || bs.cold[n-1] != ref.Index {
			bs.cold = append(bs.cold, ref.Index)
		}
	}
	note(r.Body)
	for _, part := range bs.Parts(r) {
		note(part)
	}
}

// Cold returns the log entries that should not stay cached, as found by the last Apply. It is valid until the next.
func (bs *Bodies) Cold() []uint64 { return bs.cold }
