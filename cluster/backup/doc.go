// Package backup copies a live cluster into one stream, reads such a stream back,
// and salvages what a stopped node has. docs/internals/formats.md describes the format.
//
// A backup is every Raft group at one instant. Each leader holds its proposals
// and captures its copy-on-write state; when all have, all are released, and each
// proves that nothing was committed meanwhile. So whatever survives a power cut,
// be it a transaction, a dead letter or an application's own order of send and
// acknowledgement, is whole in a backup, and nothing here needs to know about it.
//
// Invariants:
//   - A hold and a pin exist only in a leader's memory. Both end with their
//     connection, and by themselves if that falls silent.
//   - No state or body is copied during a hold.
//   - A stream counts only once its seal has been checked. Until then a reader's
//     caller may write nothing that it cannot take back.
package backup
