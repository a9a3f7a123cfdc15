// Package storage keeps a Raft group's bytes on disk: its log, its snapshots,
// its vote, and the message bodies that live inside log entries.
// docs/storage.md describes the files.
//
// Invariants:
//   - Whatever a call reports as stored is durable, and whatever it returns has
//     passed a checksum.
//   - The manifest alone says which files count and which entries are in the log.
//     A file is durable before the manifest names it, and is removed only after
//     a durable manifest has stopped naming it.
//   - No write or truncation touches a block that holds confirmed bytes, since a
//     power cut can garble any block that is being written.
//   - A Ref never changes. It is readable while its entry is in the log, or while
//     the newest snapshot or an open snapshot reader lists it. So a state machine
//     need not pin bodies, provided that it never revives a Ref which one of its
//     snapshots left out.
//   - Packs hold only committed bytes and outrank segments, which may still hold
//     a deposed leader's entries when a snapshot is installed over them.
//   - Readers take no lock that is held across disk access.
//   - Opening changes nothing until every check has passed.
package storage
