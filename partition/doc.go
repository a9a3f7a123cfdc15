// Package partition puts one Raft group to work as a set of queues.
//
// Every replica applies the log to a state.State and snapshots it by size. The
// replica that leads also runs a Leader, which takes commands from nodes'
// Streams, packs them into entries, chooses deliveries, and keeps time.
//
// Invariants:
//
//   - One round of entries is in flight at a time, and holds whatever arrived
//     while the last was committing, or a part if that is much; see stride. It waits
//     for more only just after a commit of many sends or a slow one; see muster.
//   - A Stream reports only what has been applied, in log order. So a consumer
//     gets a message only once the log says that it holds it.
//   - A Leader keeps nothing that the next cannot rebuild from the state and
//     from what nodes restate when they attach.
//   - Attach answers only after a commit, so a deposed leader misleads nobody.
package partition
