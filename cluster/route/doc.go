// Package route carries a node's commands to a partition's leader, wherever that
// is, and brings results and deliveries back.
//
// A Link is one node session. It numbers commands, keeps each until its result
// is in, and after an election attaches to the new leader and sends the rest
// again. The state machine applies each number once, so a change of leader is a
// pause and nothing more. When this node leads, there is no socket in between.
//
// Each client connection has a Lane on the link. Commands wait there, without a
// number, until the link's window has room; lanes take turns.
//
// Invariants:
//
//   - A lane's commands take effect in the order submitted, each at most once.
//   - Results and deliveries reach their callbacks in log order, on one
//     goroutine at a time, with no lock of this package held.
//   - If the session expires, every lane is told that it is lost, and its
//     unanswered commands never get a result: their outcome is unknown.
package route
