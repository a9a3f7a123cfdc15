// Package state is the replicated state machine of one partition: its queues
// and subscriptions, who holds which message, and the transactions under way.
//
// State is a pure function of the entries applied to it. Time arrives in each
// entry, maps are only ever walked in sorted order where order can matter, and
// nothing a command says can cause a panic. Bodies stay in the Raft log; the
// state keeps a Record that points at each.
//
// Invariants:
//
//   - A node session's commands apply once each, without gaps, in sequence.
//     Results other than plain success are kept until the node confirms them.
//   - A client connection has one live epoch. A newer epoch fences the older:
//     its holdings return and its late commands are refused.
//   - A record is in exactly one of: a queue's ready list, the schedule, one
//     consumer's holdings, one transaction, or one outbox.
//   - A returned message takes its old place again.
//   - A group changes owner only when none of its messages can come back.
//   - A prepared transaction is out of reach of leases, expiry, purging and deletion,
//     and has reserved its room, so that finishing it cannot fail.
//   - An outbox is sent to one partition at a time, and to the next only once that one is sealed.
//     Letters are taken back only after such a seal, so none both arrives and returns.
//   - A destination's settings arrive through the log, and never go back a version.
//
// The limits and periods in this package are part of what an entry means. A
// release that changed one would replay the same log into another state, so a
// new value must arrive through the log.
//
// A State is not safe for concurrent use, but a Snapshot taken from it is.
package state
