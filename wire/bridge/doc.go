// Package bridge carries out the settings push_to and pull_from. Each bridge
// runs on the leader of its destination's partition, and is a client of both
// this cluster and the provider, which is the broker at the other end.
//
// The Manager starts and stops bridges. A bridge is a series of runs: a run
// connects, finishes the batches that earlier runs left in doubt, and then moves
// batches of messages until anything fails. A run reaches this cluster through
// a local, and a provider through a remote, which speaks OpenMQ's protocol or STOMP.
//
// A batch is moved in one XA transaction, with a branch at each end:
//
//  1. the local branch ends, which records it in this cluster;
//  2. each remote branch ends and is prepared;
//  3. the local branch is prepared: this is the decision to commit;
//  4. each remote branch commits;
//  5. the local branch commits.
//
// Invariants:
//
//   - The local branch is the only transaction log. If it is prepared, the batch commits
//     everywhere. If it is not, it is first marked rollback-only and then rolled back
//     everywhere. So any number of nodes may recover the same batch at once.
//   - A run fences earlier runs, and finishes all their batches, before it takes a message.
//   - A message is removed from its source only when it is forwarded, dead-lettered, or
//     dropped as a topic's copy that is in a routing loop. Each case is counted.
//   - Only the broker that was given a branch can say that it has been committed.
//   - A message that may have arrived incomplete is never acknowledged.
//   - A failure of the provider never counts as a failed delivery of a message.
package bridge
