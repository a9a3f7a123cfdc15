// Package conn is the connection runtime that all front ends share. It knows no protocol.
//
// A front end makes one [Server] and hands it each socket. The Server wraps the socket in a [Conn] and runs two
// goroutines for it. The reader is the front end's [Handler], which logs the client in and then translates its
// requests into calls on wire/session. The writer belongs to this package. It writes what anyone has put in the
// connection's [Queue], as many frames at a time as have gathered.
//
// A connection closes in order in three steps:
//
//  1. Closing: no new request is accepted. Those already accepted have a grace period to be answered.
//  2. Sealed: no new frame is queued. The writer writes what is left, then the closing frame, then the end of the stream.
//  3. Ended: the client has closed its side, or Options.CloseTimeout has passed. The socket is closed.
//
// [Conn.End] goes straight to the last step.
//
// Invariants:
//
//   - Adding to a Queue never blocks, so wire/session may do it while it holds a lock.
//   - Frames are written in the order in which they were queued.
//   - Unwritten bytes are bounded. The reader waits while there are too many replies, a browser waits while there are
//     too many browsed messages, and the session bounds deliveries.
//   - What a client sends has memory from the node's budget before it is allocated. A reader that needs more than a small
//     buffer calls [Conn.GrowBuffer], [Conn.Reserve] or [Conn.Borrow], and [Conn.FinishRequest] after every request.
//   - Every wait for a client has a time limit, except the wait for its next request if it has promised no heartbeats.
//   - When [Server.Serve] returns, the connection's goroutines and its session have ended.
package conn
