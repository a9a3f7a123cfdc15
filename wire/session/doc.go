// Package session gives a client connection its JMS meaning, free of any wire
// protocol: sessions, producers, consumers, acknowledgement and transactions.
// A front end translates packets into calls on a Connection, and implements Client.
//
// Calls without a context never block, and take effect in the order made. Calls
// with one wait for the cluster, for RequestTimeout at most. Send and Commit say
// where they are exceptions.
//
// Invariants:
//
//   - Success is reported only for what a majority has committed. Work inside a
//     transaction is the exception: it waits in this node's memory until commit.
//   - An outcome that cannot be known is never reported. The connection is
//     dropped instead, and the call returns ErrUnknown.
//   - What a connection has waiting, in either direction, is bounded in bytes,
//     and so are the deliveries of all connections together.
//   - Rights are checked here, on the real destination, by the node's latest
//     catalog. What a user may no longer do stops on connections that are open.
package session
