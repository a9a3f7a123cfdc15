// Package state is the replicated state machine of one partition: its queues and subscriptions, which consumer has
// which message, and the transactions under way.
//
// A State is a pure function of the log entries applied to it. Time arrives in each entry, maps are walked in sorted
// order wherever order can matter, and no command can cause a panic. Message bodies stay in the Raft log; the state
// keeps a [Record] that points at each.
//
// [State.Apply] decodes an [Entry] and runs its commands. Each [Command] is one type, with its encoding and its apply
// method side by side. To follow a message, read send.go and send_apply.go, then store.go, deliver.go and settle.go.
//
// The data is divided among parts. A part calls only the parts below it in this list, and none knows the State.
// Their exported methods only read.
//
//	Clients       partition sessions, connections, claimed names, send numbers
//	Transactions  prepared transactions, commit decisions, XA
//	Consumers     consumers and their unacknowledged deliveries
//	messageStore  moves records: ready lists, delays, expiry, redelivery, dead letters
//	Outboxes      messages on their way to another destination, and jobs; inbox is the receiving end
//	Queues        queues and subscriptions by ID, name, key and topic
//	Policies      settings, duplicate keys and tombstones of destinations
//	Bodies        chunk lists and other notes about bodies in the log
//	Refusals      the sends that are refused for want of disk space
//	temporaries, arrivals, env
//
// Invariants, most of which [Audit] checks:
//
//   - The commands of a node's session apply once each, in sequence, without gaps. Results other than plain success
//     are kept until the node confirms them.
//   - A client connection has one live epoch. A newer epoch fences the older: its unacknowledged messages return to
//     their queues, and its late commands are refused.
//   - A record is in exactly one of: a queue's ready list, the schedule, one consumer's unacknowledged list, one
//     transaction, one settlement, or one outbox.
//   - A message that returns to its queue keeps its SortKey, and so its position.
//   - A message group changes its consumer only when none of its messages can return.
//   - Leases, expiry, purging and deletion do not touch a prepared transaction, and it has reserved the capacity for
//     its sends. So finishing it cannot fail.
//   - An outbox is sent to one partition at a time, and to the next only after a [Seal] of that one. Entries are
//     withdrawn only after a Seal too, so none both arrives at its target and returns to its origin.
//   - A destination's settings arrive through the log, and never go back a version.
//
// The limits and periods in this package are part of what an entry means. A release that changed one would replay the
// same log into another state, so a new value must arrive through the log.
//
// A State is not safe for concurrent use, but a Snapshot taken from it is.
package state
