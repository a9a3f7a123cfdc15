// Package route carries a node's commands to a partition's leader, on whichever node that is, and brings
// results and deliveries back.
//
// A Session is this node's session with one partition. Each client connection has a Channel on it.
// A command takes this path:
//
//  1. Channel.Submit, or SubmitSend for a small message, encodes it and queues it on the channel.
//  2. The session's sender (Session.send) takes commands from the channels in turn, while the window has
//     space, and gives each the next sequence number. It may first wait briefly for more; see linger.go.
//  3. It submits them to the leader's partition.Stream. If another node leads, they travel as frames
//     (remote.go) to Serve on that node.
//  4. The session's receiver (Session.receive) reads the stream's events, and calls the command's callback.
//
// The session keeps each command until it has the result. After an election it attaches to the new leader and
// sends those commands again. The state machine applies each sequence number once, so clients see only a pause.
//
// A delivery's event brings a small message with it. The node fetches a large one when it has the memory (fetch.go).
//
// Invariants:
//
//   - A channel's commands take effect in the order submitted, each at most once. Only while the leader paces its
//     sends may acknowledgements overtake those; see pacing.go.
//   - Results reach their callbacks in log order, and so do each consumer's deliveries. A delivery follows the
//     results of all earlier commands, and never follows the result of one that ended it.
//   - Callbacks run on one goroutine at a time, with no lock of this package held.
//   - If the session expires, every channel is told that it is lost, and its
//     unanswered commands never get a result: their outcome is unknown.
package route
