package partition

import (
	"slices"

	"github.com/quoratemq/quorate/fsm/message"
)

// followSuspensions makes the consumers of a wildcard subscription search for their
// messages while it covers a suspended topic, and take their turns again afterwards.
func (l *Leader) followSuspensions(q *queueFeeds) {
	if q.suspensions == l.p.state.Policies.Suspensions() {
		return
	}
	q.suspensions = l.p.state.Policies.Suspensions()
	suspended := l.p.state.Queues.SuspendedTopics(q.id)
	if slices.Equal(suspended, q.suspended) {
		return
	}
	// A subscription's consumers have no selectors of their own, so nothing is lost by starting afresh.
	feeds := slices.Concat(q.plain, q.selective)
	*q = queueFeeds{id: q.id, dirty: q.dirty, expected: q.expected, suspensions: q.suspensions, suspended: suspended}
	for _, f := range feeds {
		q.add(f, nil)
	}
}

// withholds reports whether the messages of a topic are kept from q's consumers.
// Given a pattern, it reports whether those of any topic that matches are.
func (q *queueFeeds) withholds(topic message.Destination) bool {
	if topic.Wildcard() {
		return slices.ContainsFunc(q.suspended, func(name string) bool { return message.MatchTopic(topic.Name, name) })
	}
	_, found := slices.BinarySearch(q.suspended, topic.Name)
	return found && topic.Kind == message.Topic
}
