// Package client is the Go client of Quorate. It also works with an OpenMQ broker.
//
// [Dial] returns a [Conn], on which a [Session] makes a [Producer], [Consumer]
// or [Browser]. All of them are safe for concurrent use. A context bounds only
// the call that it is passed to.
//
// # Outcomes
//
// A send, an acknowledgement or a commit ends in one of three ways:
//
//   - nil: the broker confirmed it;
//   - an error that matches [ErrOutcomeUnknown]: it may have taken effect, or may yet;
//   - any other error: it did not take effect and never will.
//
// # Reconnecting
//
// A Conn replaces a broken socket by itself and restores all that was made on
// it. Calls wait meanwhile. With Quorate, unconfirmed sends are repeated in
// order and stored once, unconfirmed acknowledgements are repeated, and a
// message that the application already has is not handed to it again. An open
// transaction is rolled back. With OpenMQ nothing is repeated, and what was in
// flight ends with [ErrOutcomeUnknown].
package client

// How the package works inside:
//
//   - A Conn lasts until it is closed, and uses one socket at a time. Its reconnector replaces
//     a broken socket, and opens the Conn's sessions, producers and consumers again on the new one.
//   - A send goes from Producer.admit into Conn.unsent. The socket's writer takes it from there,
//     and keeps it until the reply. If the socket fails first, the send returns to Conn.unsent.
//   - A received message goes from the socket's reader into its Consumer's prefetch buffer. Once the
//     application has it, the source remembers it until it is acknowledged, to recognise a redelivery.
//
// Conn.mu guards the mutable state of a Conn and of all that belongs to it. It is never held
// across I/O that can wait. Unexported methods expect it to be held unless they take it
// themselves; those with a context release it while they wait.
