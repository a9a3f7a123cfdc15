// Package storage keeps a Raft group's bytes on disk: its log, its snapshots, its vote, and the message bodies.
// It does not know what the bytes mean. OpenReplica opens a partition's directory, OpenMetadata the metadata group's.
//
// The log is also the message store. A body is written once, inside a log entry, and the state machine refers
// to it by a Ref. A snapshot lists the Refs that are still live, and holds no bodies. The files are:
//
//	segment    consecutive log entries; only the newest, the active one, takes appends (append.go)
//	pack       live bodies that compaction copied out of old files, or that a leader sent (pack.go)
//	snapshot   the state machine's state and its live Refs (snapshots.go, stream.go)
//	manifest   the list of files that count; its form in memory is the view (manifest.go, view.go)
//	watermark  how far the log is known to be synced, to tell damage from a torn write (watermark.go)
//	summaries  a cache that shortens the replay of a segment (summary.go)
//	stable.db  the Raft term and vote (stable.go)
//
// A send reaches the disk in Log.StoreLogs, which encodes a batch of entries as checksummed frames (format.go),
// appends them to the active segment with one write, and syncs it. After a snapshot, the reclaimer deletes the
// files that no Ref needs (reclaim.go). Package vfs is the interface to the file system. docs/internals/formats.md
// has the byte layouts, and docs/internals/storage.md explains snapshots and power cuts.
//
// Invariants:
//   - Whatever a call reports as stored is durable, and whatever it returns has passed a checksum.
//   - The manifest alone says which files count and which entries are in the log. A file is durable before the
//     manifest names it, and is removed only after a durable manifest has stopped naming it.
//   - No write or truncation touches a block that holds confirmed bytes, since a power cut can garble any block
//     that is being written.
//   - A Ref never changes. It is readable while its entry is in the log, or while the newest snapshot or an open
//     snapshot reader lists it. So a state machine need not pin bodies, provided that it never uses a Ref again
//     which one of its snapshots left out.
//   - Packs hold only committed bytes and are read before segments, which may still hold a deposed leader's
//     entries when a snapshot is installed over them.
//   - Readers take no lock that is held across disk access.
//   - Opening changes nothing until every check has passed.
package storage
