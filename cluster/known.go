package cluster

import (
	"maps"

	"github.com/quoratemq/quorate/fsm/message"
)

// KnownTopics returns the topics that this node has heard of, with their
// partitions, without asking anyone. A node with a metadata replica hears of a
// new topic within moments; any other, at its next call of Destinations.
//
// generation changes when the answer may have. If it still equals since, topics is nil.
func (n *Node) KnownTopics(since int) (topics map[message.Destination]uint32, generation int) {
	m := n.joined()
	if m == nil {
		return nil, since
	}
	c := m.catalog
	c.mu.RLock()
	defer c.mu.RUnlock()
	if generation = 1 + c.state.DestinationCount() + len(c.answered); generation == since {
		return nil, since
	}
	topics = maps.Clone(c.answered)
	maps.DeleteFunc(topics, func(d message.Destination, _ uint32) bool { return d.Kind != message.Topic })
	for _, p := range c.state.Placements(message.Topic) {
		topics[p.Destination] = p.Partition
	}
	return topics, generation
}
