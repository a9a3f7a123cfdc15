// Package bridge carries out the settings push_to and pull_from. Each bridge
// runs on the leader of its destination's partition, as a client of both ends.
//
// A batch crosses in one XA transaction, with a branch at each end:
//
//  1. the local branch ends, which records it in this cluster;
//  2. each remote branch ends and is prepared;
//  3. the local branch is prepared: this is the decision to commit;
//  4. each remote branch commits;
//  5. the local branch commits.
//
// Invariants:
//
//   - The local branch is the only log. If it is prepared, the batch commits
//     everywhere. If it is not, it is first made unpreparable and then rolled back
//     everywhere. So any number of nodes may settle a batch at once.
//   - A bridge fences its predecessor and settles all that it left before it takes a message.
//   - A message leaves its source only by crossing, by being dead-lettered, or as a
//     topic's copy that has come round in a loop. Each is counted.
//   - Only the broker that was given a branch can say that it has been committed.
//   - A message that may not have arrived whole is never acknowledged.
//   - A failure at the far end is never blamed on the messages.
package bridge
