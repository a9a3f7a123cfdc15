// Package backup copies a live cluster into one stream (Capture), and makes a new cluster
// from such a stream (Open, Restore) or from the files of a stopped node (OpenSurvivor).
// docs/internals/formats.md describes the format.
//
// A backup is every Raft group at one instant. Each leader holds back its proposals
// and captures its copy-on-write state. When all have done so, all are released, and each
// proves that it committed nothing meanwhile. So a backup is as consistent as the cluster is
// after a power cut, and this package need not know about transactions or dead letters.
//
// Invariants:
//   - A leader keeps the hold, and the log that the backup still needs, only in memory.
//     Both end with their connection, or after a timeout if that falls silent.
//   - No state or body is copied during a hold.
//   - A stream counts only once its seal (the final checksum) has been checked. Until
//     then a reader's caller may write nothing that it cannot take back.
package backup
