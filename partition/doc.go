// Package partition runs one Raft group as a set of queues.
//
// A Partition is this node's replica. Every replica applies the log to a state.State (machine.go), takes
// snapshots (compaction.go) and watches its disk (disk.go). The replica that leads also runs a Leader, which
// proposes all entries, and limits the backlogs as a disk fills (backlogs.go, stuck.go).
// Partition.Queries reads the state, and Partition.Operator changes it for an operator.
//
// A send takes this path:
//
//  1. A node's session (package cluster/route) attaches to the leader and gets a Stream (attach.go).
//  2. Stream.Submit validates the command and puts it in the leader's inbox (stream.go).
//  3. Leader.run packs the inbox into a round: a few log entries that share one disk sync (proposer.go).
//     Package groupcommit decides when a round starts and how large it is. The dispatcher adds grants, which
//     tell the state machine to deliver messages to consumers that have credit (dispatcher.go).
//  4. Package consensus replicates the round, and package storage writes and syncs it on each replica.
//  5. Once a majority has it, machine.Apply applies it. The state machine reports results and deliveries to
//     the leader's observer (leader.go), and Stream.Next returns them to the node as events (deliveries.go).
//     The node fetches large bodies by itself (fetch.go).
//
// Invariants:
//
//   - One round is in flight at a time, so the leader always chooses deliveries from applied state.
//   - A Stream reports only what has been applied. So a consumer gets a message only once the log records that
//     delivery. Results may pass deliveries, but a delivery never follows the result of a command that ended it.
//   - A Leader keeps nothing that the next one cannot rebuild from the state and
//     from what nodes repeat when they attach.
//   - Attach answers only after a commit, so a deposed leader cannot answer from stale state.
//   - One mutex, the machine's, guards the state, the Leader and its streams.
package partition
