package partition

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// followSuspensions gives the consumers of a wildcard subscription a search while it covers a suspended topic,
// so that they skip that topic's messages. Afterwards they go back to plain rotation.
func (d *dispatcher) followSuspensions(q *queueReceivers) {
	if q.suspensions == d.state.Policies.Suspensions() {
		return
	}
	q.suspensions = d.state.Policies.Suspensions()
	suspended := d.state.Queues.SuspendedTopics(q.id)
	if slices.Equal(suspended, q.suspended) {
		return
	}
	// A subscription's consumers have no selectors of their own, so nothing is lost by starting afresh.
	receivers := slices.Concat(q.plain, q.selective)
	*q = queueReceivers{id: q.id, dirty: q.dirty, expected: q.expected, suspensions: q.suspensions, suspended: suspended}
	for _, f := range receivers {
		q.add(f, nil)
	}
}

// withholds reports whether the messages of a topic are kept from q's consumers.
// Given a pattern, it reports whether those of any topic that matches are.
func (q *queueReceivers) withholds(topic message.Destination) bool {
	if topic.Wildcard() {
		return slices.ContainsFunc(q.suspended, func(name string) bool { return message.MatchTopic(topic.Name, name) })
	}
	_, found := slices.BinarySearch(q.suspended, topic.Name)
	return found && topic.Kind == message.Topic
}
